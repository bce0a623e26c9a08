#include "tests/unit/property/RandomProgram.h"

#include "ir/Program.h"
#include "ir/TensorBuilder.h"
#include "tests/unit/property/Dice.h"

namespace mw {
namespace {

const std::vector<std::string> kMeshAxes{"dp", "tp", "sp"};
const std::vector<std::string> kLogicalAxes{"batch", "length", "heads", "embed"};
constexpr int64_t kMostDevices = 12, kMostElements = 2000;

class Generator {
public:
  Generator(ModuleOp module, uint64_t seed)
      : dice(seed), b(module.getLoc(), module.getBodyRegion()) {
    element = dice.oneIn(3) ? Type(b.getF32Type()) : b.getF64Type();
    function = func::FuncOp::create(b, "main", b.getFunctionType({}, {}));
    b.setInsertionPointToStart(function.addEntryBlock());
    drawMesh(module);
    drawRules(module);
  }

  void generate(int64_t firstKind, bool loss) {
    argument(shape(dice.between(2, 3)));
    addOp(firstKind);
    addOps(dice.between(2, 7));

    // What nothing uses, and now and then something that is used too.
    SmallVector<Value> results;
    for (Value value : pool)
      if (value.use_empty() || dice.oneIn(12))
        results.push_back(value);
    if (loss) {
      Value total = weighedSum(results.pop_back_val());
      for (Value result : results)
        total = b.add(total, weighedSum(result));
      results = {total};
    }
    func::ReturnOp::create(b, results);
    function.setType(b.getFunctionType(function.getArgumentTypes(), ValueRange(results)));
  }

private:
  //===----------------------------------------------------------------------------------------===//
  // Meshes and shardings
  //===----------------------------------------------------------------------------------------===//

  void drawMesh(ModuleOp module) {
    do {
      std::vector<Mesh::Dimension> axes;
      for (const std::string &name : dice.shuffled(kMeshAxes))
        axes.push_back({name, dice.pick<int64_t>({1, 1, 2, 2, 3, 4, 6})});
      mesh = Mesh(axes);
    } while (mesh.deviceCount() > kMostDevices);
    setMesh(module, mesh);
  }

  void drawRules(ModuleOp module) {
    Rules rules;
    for (const std::string &name : dice.shuffled(kLogicalAxes)) {
      rules.push_back({name, dice.shuffled(kMeshAxes)});
      rules.back().axes.resize(dice.pick<size_t>({0, 1, 1, 1, 2}));
    }
    setRules(module, rules);
  }

  /// Deals whole axes and sub-axes to the dimensions, of which `favourite` gets the first.
  ShardingAttr sharding(int64_t rank, std::optional<int64_t> favourite = {}) {
    std::vector<Axis> axes;
    for (const auto &[name, size] : mesh.dimensions()) {
      Axis axis = *mesh.find(name);
      if (size >= 4 && dice.oneIn(3))
        llvm::append_values(axes, axis.head(2), axis.tail(2));
      else if (size > 1)
        axes.push_back(axis);
    }
    Sharding dealt = Sharding::replicated(rank);
    for (Axis axis : dice.shuffled(axes)) {
      if (!favourite && (rank == 0 || dice.oneIn(4)))
        continue;
      Splits &splits = dealt.dims[std::exchange(favourite, {}).value_or(dice.below(rank))];
      splits.push_back({axis, dice.oneIn(6) ? Placement::Zigzag : Placement::Contiguous});
      splits = canonical(splits);
    }
    return ShardingAttr::get(b.getContext(), dealt, mesh);
  }

  std::vector<std::string> names(size_t rank) {
    std::vector<std::string> drawn(rank);
    for (std::string &name : drawn)
      name = dice.oneIn(4) ? "" : dice.pick(kLogicalAxes);
    return drawn;
  }

  Value shard(Value x, std::optional<int64_t> favourite = {}) {
    return ConstrainOp::create(b, x.getType(), x, AxesAttr(), sharding(rankOf(x), favourite));
  }

  //===----------------------------------------------------------------------------------------===//
  // Operands
  //===----------------------------------------------------------------------------------------===//

  int64_t size() { return dice.pick<int64_t>({1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 19}); }
  int64_t dimOf(Value x) { return dice.below(rankOf(x)); }
  /// At least one of the dimensions, in any order.
  Shape someDimsOf(Value x) { return dice.sample(1 + dimOf(x), rankOf(x)); }

  Shape shape(size_t rank) {
    Shape drawn(rank);
    do
      std::ranges::generate(drawn, [&] { return size(); });
    while (elementCount(drawn) > kMostElements);
    return drawn;
  }

  BlockArgument declare(ArrayRef<int64_t> shape, Type type) {
    NamedAttrList attributes;
    if (dice.oneIn(2))
      attributes.set(kShardingAttr, sharding(shape.size()));
    else if (dice.oneIn(2))
      attributes.set(kAxesAttr, AxesAttr::get(b.getContext(), ArrayRef(names(shape.size()))));
    (void)function.insertArgument(function.getNumArguments(), RankedTensorType::get(shape, type),
                                  attributes.getDictionary(b.getContext()), b.getLoc());
    return function.getArguments().back();
  }

  Value argument(ArrayRef<int64_t> shape) { return pool.emplace_back(declare(shape, element)); }

  /// From `low` to just below `high`.
  Value integers(ArrayRef<int64_t> shape, int64_t low, int64_t high) {
    BlockArgument declared = declare(shape, b.getIntegerType(dice.pick<unsigned>({8, 32, 64})));
    function.setArgAttr(declared.getArgNumber(), kRangeAttr, b.getDenseI64ArrayAttr({low, high}));
    return declared;
  }

  /// One of the latest values that have a dimension and are small enough to build on.
  Value recent() {
    for (Value value : llvm::reverse(pool))
      if (rankOf(value) >= 1 && rankOf(value) <= 4 &&
          typeOf(value).getNumElements() <= kMostElements && !dice.oneIn(3))
        return value;
    return argument(shape(dice.between(1, 3)));
  }

  /// Something of this shape that depends on `x`.
  Value fit(Value x, ArrayRef<int64_t> shape) {
    while (rankOf(x) > shape.size())
      x = b.reduce(Reduction::Max, x, dimOf(x));
    ArrayRef<int64_t> last = shape.take_back(rankOf(x));
    if (shapeOf(x) != last)
      x = b.pad(x, Shape(last.size()), last, 0.5);
    return b.expand(x, shape, llvm::to_vector(llvm::seq<int64_t>(shape.size() - last.size())));
  }

  Value operand(ArrayRef<int64_t> shape) {
    for (Value value : dice.shuffled(pool))
      if (shapeOf(value) == shape && dice.oneIn(2))
        return value;
    return dice.oneIn(4) ? fit(recent(), shape) : argument(shape);
  }

  Value squash(Value x) { return b.apply<math::TanhOp>(x); }

  Value weighedSum(Value x) {
    x = b.mul(x, declare(shapeOf(x), element));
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

  void addOps(int64_t count) {
    while (count-- > 0)
      addOp(dice.below(kKindsOfOp));
  }

  void addOp(int64_t kind) {
    using G = Generator;
    static constexpr std::array kKinds{&G::attention, &G::einsum,  &G::scan,    &G::gather,
                                       &G::reshape,   &G::pad,     &G::reduce,  &G::attention,
                                       &G::concat,    &G::scatter, &G::slice,   &G::binary,
                                       &G::cumsum,    &G::unary,   &G::softmax, &G::broadcast,
                                       &G::select,    &G::reverse, &G::einsum,  &G::transpose};
    static_assert(kKinds.size() == kKindsOfOp);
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
  Value cumsum(Value x) { return CumsumOp::create(b, x, dimOf(x)); }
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

  Value attention(Value x) {
    int64_t batch = dice.between(1, 2), heads = dice.between(1, 4), group = dice.between(1, 3);
    int64_t keys = dice.oneIn(4) ? dice.between(20, 80) : size();
    int64_t queries = dice.oneIn(4) ? dice.between(1, keys) : keys, depth = size();
    Shape headDims = dice.oneIn(2) ? Shape{heads, group} : Shape{heads * group};
    Shape queryShape{batch, queries, depth};
    queryShape.insert(queryShape.begin() + 2, headDims.begin(), headDims.end());

    Value query = b.add(declare(queryShape, element), squash(fit(x, queryShape)));
    Value key = declare({batch, keys, heads, depth}, element);
    Value value = dice.oneIn(4) ? key : operand({batch, keys, heads, size()});
    auto op = AttentionOp::create(b, dice.oneIn(6) ? query : shard(query, 1), key, value);

    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(op);
    op.setCausal(dice.oneIn(2));
    if (dice.oneIn(3))
      op.setWindow(dice.between(1, keys));
    if (dice.oneIn(4))
      op.setScaleAttr(b.getF64FloatAttr(0.3));
    if (dice.oneIn(4))
      op.setSoftcapAttr(b.getF64FloatAttr(2));
    if (dice.oneIn(5))
      op.getAlibiMutable().assign(b.mul(b.convert(integers(headDims, 0, 4), element), 0.125));
    if (dice.oneIn(4))
      op.getPaddingMutable().assign(declare({batch, keys}, b.getI1Type()));
    if (dice.oneIn(5))
      op.getLengthsMutable().assign(integers({batch}, 0, keys + 1));
    if (dice.oneIn(4))
      op.getDocumentsMutable().assign(integers({batch, keys}, 0, 2));
    if (dice.oneIn(2))
      addRegions(op);
    return op.getResult();
  }

  /// Each region depends on the positions, and on an extra operand over any dimensions.
  void addRegions(AttentionOp op) {
    std::string letters;
    Shape extra;
    for (int64_t dim : dice.sample(dice.between(0, 3), 5)) {
      letters += AttentionOp::kScoreLetters[dim];
      extra.push_back(op.getScoreShape()[dim]);
    }
    op.addExtra(b.convert(integers(extra, 0, 3), b.getI64Type()), letters);

    auto openWithThirds = [&](Region &region, TypeRange first) {
      Block *block = b.createBlock(&region, {}, first, SmallVector(first.size(), b.getLoc()));
      Value sum = block->addArgument(b.getI64Type(), b.getLoc());
      for (int64_t dim : dice.sample(dice.between(0, 2), 5))
        sum = b.add(sum, PositionOp::create(b, static_cast<ScoreDim>(dim)));
      return b.apply<arith::RemSIOp>(sum, b.constantLike(sum, 3));
    };
    if (dice.oneIn(2)) {
      Value bias = b.convert(openWithThirds(op.getScore(), element), element);
      YieldOp::create(b, b.add(b.mul(op.getScore().getArgument(0), b.add(bias, -0.5)), bias));
    }
    if (dice.oneIn(2))
      YieldOp::create(b, b.less(openWithThirds(op.getMask(), {}), 2));
    if (dice.oneIn(3))
      YieldOp::create(b, b.convert(openWithThirds(op.getDropout(), {}), element));
  }

  Dice dice;
  TensorBuilder b;
  func::FuncOp function;
  Mesh mesh;
  Type element;
  /// The floats that the next op may use, oldest first.
  std::vector<Value> pool;
};

} // namespace

OwningOpRef<ModuleOp> drawProgram(MLIRContext &context, uint64_t seed, bool loss) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  Generator(*module, seed).generate(static_cast<int64_t>(seed % kKindsOfOp), loss);
  return module;
}

} // namespace mw
