#include "tests/unit/property/RandomProgram.h"

#include "tests/unit/property/LayerDraft.h"

#include <numeric>

namespace mw {
namespace {

class Generator : LayerDraft {
public:
  Generator(ModuleOp module, uint64_t seed, Repertoire repertoire)
      : LayerDraft(module, seed), repertoire(repertoire) {}

  void generate(uint64_t seed, bool loss) {
    argument(shape(dice.between(2, 3)));
    // The kinds that only this repertoire has come first in turn.
    int64_t added = kAddedKinds[static_cast<size_t>(repertoire)];
    addOp(countKinds() - added + static_cast<int64_t>(seed % added));

    addOps(dice.between(2, 7));

    // What nothing uses, and now and then something that is used too.
    SmallVector<Value> results;
    for (Value value : pool)
      if (value.use_empty() || dice.oneIn(12))
        results.push_back(value);
    if (loss) {
      Value total = squaredError(results.pop_back_val());
      for (Value result : results)
        total = b.add(total, squaredError(result));
      results = {total};
    }
    func::ReturnOp::create(b, results);
    function.setType(b.getFunctionType(function.getArgumentTypes(), ValueRange(results)));
  }

private:
  /// A sum of squares. Terms of both signs could cancel, and leave a loss that is mostly rounding.
  Value squaredError(Value x) {
    x = b.sub(x, declare(shapeOf(x), element));
    x = b.mul(x, x);
    return rankOf(x) == 0 ? x : b.reduce(Reduction::Sum, x, dice.sample(rankOf(x), rankOf(x)));
  }

  /// The letters of an einsum, a gather or a scatter, with their sizes.
  struct Letters {
    Shape sizes;

    std::string all() const { return Subscripts::alphabet(sizes.size()); }
    char add(int64_t size) {
      sizes.push_back(size);
      return all().back();
    }
    Shape shape(StringRef word) const {
      Shape result;
      for (char letter : word)
        result.push_back(sizes[all().find(letter)]);
      return result;
    }
  };

  //===----------------------------------------------------------------------------------------===//
  // Ops
  //===----------------------------------------------------------------------------------------===//

  int64_t countKinds() const {
    return llvm::sum_of(ArrayRef(kAddedKinds).take_front(static_cast<size_t>(repertoire) + 1),
                        int64_t{0});
  }

  void addOps(int64_t count) {
    while (count-- > 0)
      addOp(dice.below(countKinds()));
  }

  void addOp(int64_t kind) {
    using G = Generator;
    using Kind = Value (G::*)(Value);
    static constexpr auto kKinds = std::to_array<Kind>({&G::attention,      &G::einsum,
                                                        &G::scan,           &G::gather,
                                                        &G::reshape,        &G::pad,
                                                        &G::reduce,         &G::attention,
                                                        &G::concat,         &G::scatter,
                                                        &G::slice,          &G::binary,
                                                        &G::cumsum,         &G::unary,
                                                        &G::softmax,        &G::broadcast,
                                                        &G::select,         &G::reverse,
                                                        &G::einsum,         &G::transpose,
                                                        &G::branch,         &G::loop,
                                                        &G::remat,          &G::barrier,
                                                        &G::customGradient, &G::sort,
                                                        &G::topK,           &G::gate,
                                                        &G::groupedMatmul,  &G::experts,
                                                        &G::sumByGroup,     &G::attentionWithSinks,
                                                        &G::recurrence,     &G::packedAttention,
                                                        &G::packedHybrid,   &G::roll});
    static_assert(std::ssize(kKinds) ==
                  std::accumulate(kAddedKinds.begin(), kAddedKinds.end(), int64_t{0}));
    Value made = (this->*kKinds[kind])(recent());
    if (dice.oneIn(4))
      made = dice.oneIn(2) ? shard(made) : b.constrain(made, names(rankOf(made)));
    pool.push_back(made);
  }

  Value unary(Value x) {
    auto positive = [&] { return b.add(b.mul(x, x), 1); };
    switch (dice.below(7)) {
    case 0:
      return b.apply<math::ExpOp>(squash(x));
    case 1:
      return b.apply<math::LogOp>(positive());
    case 2:
      return b.apply<math::RsqrtOp>(positive());
    case 3:
      return b.div(x, positive());
    case 4:
      return b.apply<math::ErfOp>(x);
    case 5:
      return b.apply<arith::NegFOp>(x);
    default:
      return b.convert(b.mul(b.convert(x, b.getF64Type()), 0.75), element);
    }
  }

  Value binary(Value x) {
    switch (dice.below(5)) {
    case 0:
      return b.mul(x, operand(shapeOf(x)));
    case 1:
      return b.sub(argument(shapeOf(x)), x);
    case 2:
      return b.max(x, argument(shapeOf(x)));
    case 3:
      return b.add(x, b.mul(b.convert(b.iota(shapeOf(x), dimOf(x)), element), 0.125));
    default:
      return b.add(x, operand(shapeOf(x)));
    }
  }

  /// By a condition that integers have worked out along one dimension.
  Value select(Value x) {
    int64_t dim = dimOf(x);
    Value counts = CumsumOp::create(b, b.convert(integers(shapeOf(x), 0, 3), b.getI64Type()), dim);
    Value condition = b.less(counts, b.iota(shapeOf(x), dim));
    if (dice.oneIn(3))
      condition = b.expand(b.reduce(Reduction::Max, condition, dim), shapeOf(x), dim);
    return b.select(condition, operand(shapeOf(x)), x);
  }

  Value einsum(Value x) {
    Letters letters{shapeOf(x)};
    std::string lhs = letters.all(), rhs, result;
    for (char letter : lhs) {
      int64_t role = dice.below(5);
      if (role >= 2)
        rhs += letter;
      if (role <= 2)
        result += letter;
    }
    if (!dice.oneIn(4)) {
      rhs += letters.add(size());
      result += rhs.back();
    }
    rhs = dice.shuffled(rhs);
    return b.einsum(lhs + "," + rhs + "->" + dice.shuffled(result), x, operand(letters.shape(rhs)));
  }

  Value gather(Value table) {
    Letters letters{shapeOf(table)};
    int64_t dim = dimOf(table), rows = letters.sizes[dim];
    std::string lhs = letters.all(), result = letters.all().erase(dim, 1), rhs;
    llvm::copy_if(result, std::back_inserter(rhs), [&](char) { return dice.oneIn(3); });
    if (!dice.oneIn(4)) {
      rhs += letters.add(size());
      result += rhs.back();
    }
    rhs = dice.shuffled(rhs);
    return b.gather(lhs + "," + rhs + "->" + dice.shuffled(result), table,
                    integers(letters.shape(rhs), -1, rows + 1));
  }

  Value scatter(Value updates) {
    Letters letters{shapeOf(updates)};
    std::string lhs = letters.all(), rhs, result;
    for (char letter : lhs) {
      int64_t role = dice.below(3);
      if (role >= 1)
        rhs += letter;
      if (role <= 1)
        result += letter;
    }
    int64_t rows = size();
    result = dice.shuffled(result + letters.add(rows));
    rhs = dice.shuffled(rhs);
    auto reduction = dice.pick<Reduction>({Reduction::Sum, Reduction::Sum, Reduction::Max});
    Value table = ScatterOp::create(b, RankedTensorType::get(letters.shape(result), element),
                                    reduction, lhs + "," + rhs + "->" + result, updates,
                                    integers(letters.shape(rhs), -1, rows + 1));
    return reduction == Reduction::Max ? b.max(table, b.constantLike(table, -0.3)) : table;
  }

  Value broadcast(Value x) {
    Shape dims = dice.sample(rankOf(x), rankOf(x) + 1), wider(rankOf(x) + 1, size());
    for (auto [dim, had] : llvm::zip(dims, shapeOf(x)))
      wider[dim] = had == 1 ? dice.between(1, 3) : had;
    return b.broadcast(x, wider, dims);
  }

  Value transpose(Value x) { return b.transpose(x, dice.sample(rankOf(x), rankOf(x))); }
  Value reverse(Value x) { return ReverseOp::create(b, x, someDimsOf(x)); }
  Value cumsum(Value x) { return CumsumOp::create(b, x, dimOf(x), /*reverse=*/rankOf(x) % 2 != 0); }
  Value roll(Value x) {
    size_t dim = dimOf(x);
    return RollOp::create(b, shard(x, dim), dim, dice.below(shapeOf(x)[dim]));
  }
  Value softmax(Value x) { return SoftmaxOp::create(b, x, dimOf(x)); }

  Value reduce(Value x) {
    return b.reduce(
        dice.pick<Reduction>({Reduction::Sum, Reduction::Sum, Reduction::Max, Reduction::Min}), x,
        someDimsOf(x));
  }

  /// Regroups the prime factors, which now and then change places.
  Value reshape(Value x) {
    Shape primes, regrouped{1};
    for (int64_t left : shapeOf(x))
      for (int64_t prime = 2; left > 1; ++prime)
        for (; left % prime == 0; left /= prime)
          primes.push_back(prime);
    for (int64_t prime : dice.oneIn(4) ? dice.shuffled(primes) : primes) {
      if (regrouped.size() < 4 && dice.oneIn(2))
        regrouped.push_back(1);
      regrouped.back() *= prime;
    }
    return b.reshape(x, regrouped);
  }

  Value slice(Value x) {
    Shape offsets(rankOf(x)), box = shapeOf(x);
    for (int64_t dim : someDimsOf(x)) {
      offsets[dim] = dice.below(box[dim]);
      box[dim] = dice.between(1, box[dim] - offsets[dim]);
    }
    return b.slice(x, offsets, box);
  }

  Value pad(Value x) {
    Shape offsets(rankOf(x)), outer = shapeOf(x);
    for (int64_t dim : someDimsOf(x)) {
      offsets[dim] = dice.between(-1, 2);
      outer[dim] = std::max<int64_t>(2, outer[dim] + dice.between(-2, 3));
    }
    return b.pad(x, offsets, outer, dice.oneIn(2) ? 0 : -1.5);
  }

  Value concat(Value x) {
    int64_t dim = dimOf(x);
    Shape part = shapeOf(x), whole = part;
    std::vector<Value> parts{x};
    for (int64_t more = dice.between(1, 2); more > 0; --more) {
      whole[dim] += part[dim] = size();
      parts.push_back(operand(part));
    }
    return ConcatOp::create(b, RankedTensorType::get(whole, element), dice.shuffled(parts), dim);
  }

  Value scan(Value x) {
    int64_t tripCount = dice.between(1, 3);
    std::vector<Value> inits{x};
    if (dice.oneIn(2))
      inits.push_back(recent());
    Shape layers = dice.oneIn(2) ? shapeOf(x).vec() : shape(2);
    layers.insert(layers.begin(), tripCount);
    auto loop = ScanOp::create(b, tripCount, inits, operand(layers), TypeRange(), dice.oneIn(3));

    size_t outside = pool.size();
    b.setInsertionPointToStart(loop.getBody());
    llvm::append_range(pool, llvm::reverse(loop.getBody()->getArguments()));
    addOps(dice.between(1, 3));
    Value last = pool.back();
    std::vector<Value> next{squash(b.add(fit(last, shapeOf(x)), fit(pool[outside], shapeOf(x))))};
    if (inits.size() == 2)
      next.push_back(dice.oneIn(2) ? loop.getCarries()[dice.below(2)] : recent());
    next.back() = fit(next.back(), shapeOf(inits.back()));
    YieldOp::create(b, next);
    if (dice.oneIn(2))
      loop = loop.withStacked(last);

    pool.resize(outside);
    b.setInsertionPointAfter(loop);
    llvm::append_range(pool, loop.getResults().drop_front());
    return loop.getResult(0);
  }

  /// Draws ops at the end of `block`, and gives a value of the shape of `x` that depends on them.
  Value addBody(Block *block, Value x) {
    size_t outside = pool.size();
    b.setInsertionPointToEnd(block);
    pool.push_back(x);
    addOps(dice.between(1, 2));
    Value made = squash(fit(pool.back(), shapeOf(x)));
    pool.resize(outside);
    return made;
  }

  Value branch(Value x) {
    auto op = IfOp::create(b, x.getType(), declare({}, b.getI1Type()));
    for (Region &region : op->getRegions()) {
      b.setInsertionPointToEnd(&region.front());
      YieldOp::create(b, dice.oneIn(4) ? x : addBody(&region.front(), x));
    }
    b.setInsertionPointAfter(op);
    return op.getResult(0);
  }

  /// Its trip count is an argument. That leaves it without a gradient, so `x` also goes round it.
  Value loop(Value x) {
    Value left = b.convert(integers({}, 0, 3), b.getI64Type()), none = b.constantLike(left, 0);
    auto op = WhileOp::create(b, ValueRange{b.less(none, left), left, x});
    Value next = addBody(op.getBody(), op.getCarries()[2]);
    left = b.add(op.getCarries()[1], -1);
    YieldOp::create(b, ValueRange{b.less(none, left), left, next});
    b.setInsertionPointAfter(op);
    return b.add(x, StopGradientOp::create(b, op.getResult(2)));
  }

  Value remat(Value x) {
    auto op = RematOp::create(b, x.getType());
    YieldOp::create(b, addBody(op.getBody(), x));
    b.setInsertionPointAfter(op);
    return op.getResult(0);
  }

  Value barrier(Value x) {
    SmallVector<Value> inputs{x, recent()};
    auto op = BarrierOp::create(b, TypeRange(ValueRange(inputs)), inputs);
    pool.push_back(op.getResult(1));
    return op.getResult(0);
  }

  /// Its backward pass is not the derivative of its forward pass.
  Value customGradient(Value x) {
    Value y = squash(x);
    auto op = CustomGradientOp::create(b, x.getType(), y, x);
    Block *backward = b.createBlock(&op.getBackward(), {}, x.getType(), b.getLoc());
    YieldOp::create(b, b.mul(backward->getArgument(0), b.add(y, 2)));
    b.setInsertionPointAfter(op);
    return op.getResult(0);
  }

  /// The keys are exact, so that rounding cannot change their order. Integers have many ties.
  Value sort(Value x) {
    SmallVector<Value> inputs{declare(shapeOf(x), element), x};
    if (dice.oneIn(2))
      inputs.insert(inputs.begin(), integers(shapeOf(x), -1, 2));
    int64_t dim = dimOf(x), keys = dice.between(1, std::ssize(inputs) - 1);
    return SortOp::create(b, TypeRange(ValueRange(inputs)), inputs, dim, keys, dice.oneIn(2))
        .getResults()
        .back();
  }

  Value topK(Value x) {
    int64_t dim = dimOf(x);
    Shape best = shapeOf(x);
    best[dim] = dice.between(1, best[dim]);
    auto op = TopKOp::create(b, typeOf(x).clone(best), typeOf(x).clone(best, b.getI64Type()),
                             declare(shapeOf(x), element), dim, dice.oneIn(2));
    Value places = b.mul(b.convert(op.getIndices(), element), 0.125);
    return b.mul(b.add(op.getValues(), places), fit(x, best));
  }

  Value gate(Value x) { return b.mul(b.apply<LogisticOp>(x), b.apply<SoftplusOp>(squash(x))); }

  Repertoire repertoire;
};

} // namespace

OwningOpRef<ModuleOp> drawProgram(MLIRContext &context, uint64_t seed, Repertoire repertoire,
                                  bool loss) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  Generator(*module, seed, repertoire).generate(seed, loss);
  return module;
}

} // namespace mw
