// The ops that bring a region of scalars: reductions, over dimensions or windows, and sorts.
#include "frontends/lowering/Reductions.h"

#include "frontends/lowering/Windows.h"
#include "frontends/stablehlo/lower/Site.h"

namespace mw::stablehlo {
namespace {

/// The inputs of a reduction, their first values, and the region that combines two of each.
class Reducer {
public:
  explicit Reducer(Site &site) : site(site), b(site.b), body(site.region(0)) {
    size_t count = site.op->getNumResults();
    site.require(count > 0 && site.operands.size() == 2 * count &&
                     body.getNumArguments() == 2 * count,
                 "needs an input, a first value and two arguments for each result");
    for (size_t index = 0; index < count; ++index) {
      Type element = loweredType(site.op->getResult(index).getType()).getElementType();
      inits.push_back(site.scalar(count + index, element));
      inputs.push_back(site.operands[index]);
      site.require(loweredType(site.op->getOperand(index).getType()) ==
                       RankedTensorType::get(inputShape(), element),
                   "needs inputs of one shape, that hold what its results do");
    }
  }

  Values reduce() {
    Numbers dims = site.dims("dimensions", inputShape().size()), kept;
    for (auto [dim, size] : llvm::enumerate(inputShape()))
      if (!llvm::is_contained(dims, dim))
        kept.push_back(size);
    site.requireShape(kept);
    if (!inputs.front())
      return initsOf(kept);
    if (std::optional<Reduction> reduction = reductionOf(body)) {
      Values reduced{b.reduce(*reduction, inputs.front(), dims)};
      return startsNeutral(*reduction) ? reduced : combine(initsOf(kept), reduced);
    }
    if (std::optional<Reduction> reduction = argReduction(dims))
      return {b.reduce(*reduction, inputs[0], dims),
              b.convert(argReduce(b, *reduction, inputs[0], dims.front()), elementOf(inputs[1]))};

    for (int64_t dim : dims)
      halve(dim);
    return combine(initsOf(kept),
                   each(inputs, [&](Value input) { return b.reshape(input, kept); }));
  }

  /// One dimension at a time.
  Values reduceWindows() {
    size_t rank = rankOf(site[0]);
    Numbers taps = site.numbers("window_dimensions", rank),
            edges = site.numbers("padding", 2 * rank, 0);
    Numbers strides = site.steps("window_strides", rank),
            spread = site.steps("base_dilations", rank);
    Numbers dilations = site.steps("window_dilations", rank), shape;
    SmallVector<Window> windows;
    for (size_t dim = 0; dim < rank; ++dim) {
      site.require(taps[dim] > 0, "has an empty window");
      windows.push_back({taps[dim],
                         strides[dim],
                         dilations[dim],
                         {edges[2 * dim], edges[2 * dim + 1], spread[dim] - 1}});
      shape.push_back(windows.back().places(inputShape()[dim]));
    }
    site.requireShape(shape);
    for (auto [dim, window] : llvm::enumerate(windows))
      if (!accumulate(dim, window))
        slide(dim, window);
    std::optional<Reduction> reduction = reductionOf(body);
    return reduction && startsNeutral(*reduction) ? inputs : combine(initsOf(shape), inputs);
  }

private:
  ArrayRef<int64_t> inputShape() const { return shapeOf(site.op->getOperand(0)); }

  static Values each(ArrayRef<Value> tensors, function_ref<Value(Value)> change) {
    return llvm::map_to_vector(tensors, change);
  }

  Values initsOf(ArrayRef<int64_t> shape) {
    return each(inits, [&](Value init) { return b.broadcast(init, shape, {}); });
  }

  Values part(ArrayRef<Value> tensors, size_t dim, int64_t start, int64_t size,
              int64_t stride = 1) {
    Numbers shape(shapeOf(tensors.front())), starts(shape.size()), strides(shape.size(), 1);
    shape[dim] = size;
    starts[dim] = start;
    strides[dim] = stride;
    return each(tensors,
                [&](Value tensor) { return stridedSlice(b, tensor, starts, strides, shape); });
  }

  Values combine(Values first, ArrayRef<Value> second) {
    llvm::append_range(first, second);
    Values results = site.importer.mapRegion(body, first);
    site.require(llvm::equal(ValueRange(results).getTypes(), ValueRange(second).getTypes()),
                 "needs a region that returns what its results hold");
    return results;
  }

  /// Whether the first input's first value changes nothing.
  bool startsNeutral(Reduction reduction) {
    Attribute given, neutral;
    return matchPattern(inits.front(), m_Constant(&given)) &&
           matchPattern(b.identity(inits.front().getType(), toCombiner(reduction)),
                        m_Constant(&neutral)) &&
           given == neutral;
  }

  /// JAX's argmax and argmin: a NaN wins, and of equal values the first.
  std::optional<Reduction> argReduction(ArrayRef<int64_t> dims) {
    std::string text = spell(body);
    StringRef direction = text;
    if (inputs.size() != 2 || dims.size() != 1 || isUnsigned(body.getArgument(0)) ||
        !direction.consume_back(" 0 2, NE 0 0, or 4 5, EQ 0 2, LT 1 3, and 7 8, or 6 9, "
                                "select 6 0 2, select 10 1 3, return 11 12") ||
        (direction != "GT" && direction != "LT"))
      return std::nullopt;
    Reduction reduction = direction == "GT" ? Reduction::Max : Reduction::Min;
    auto places = inputs[1].getDefiningOp<IotaOp>();
    if (!places || places.getDimAttr().getInt() != dims.front() || !startsNeutral(reduction) ||
        !matchPattern(inits[1], m_Zero()))
      return std::nullopt;
    return reduction;
  }

  /// Brings a dimension down to size 1. Each odd size leaves one element over.
  void halve(size_t dim) {
    Values result;
    for (int64_t size = inputShape()[dim]; size > 0; size /= 2) {
      if (size % 2 == 1) {
        Values last = part(inputs, dim, size - 1, 1);
        result = result.empty() ? last : combine(last, result);
      }
      if (size > 1) {
        Values front = part(inputs, dim, 0, size / 2);
        inputs = combine(front, part(inputs, dim, size / 2, size / 2));
      }
    }
    inputs = result;
  }

  /// Lowers the window that `cumsum` becomes, which reaches from each element to one end.
  bool accumulate(size_t dim, const Window &window) {
    auto [low, high, interior] = window.padding;
    if (reductionOf(body) != Reduction::Sum || !startsNeutral(Reduction::Sum) || window.taps == 1 ||
        window.taps != inputShape()[dim] || window.stride != 1 || window.dilation != 1 ||
        interior != 0 || std::min(low, high) != 0 || low + high != window.taps - 1)
      return false;
    auto turn = [&](Value tensor) -> Value {
      return low > 0 ? tensor : ReverseOp::create(b, tensor, ArrayRef(static_cast<int64_t>(dim)));
    };
    inputs.front() = turn(CumsumOp::create(b, turn(inputs.front()), dim));
    return true;
  }

  /// Windows of 1, 2, 4, ... taps are each made of two of the size before, and the one that is
  /// asked for of those that its binary digits name.
  void slide(size_t dim, const Window &window) {
    SmallVector<Padding> padding(inputShape().size());
    padding[dim] = window.padding;
    for (auto [input, init] : llvm::zip(inputs, inits))
      input = pad(b, input, padding, init);
    int64_t places = window.places(inputShape()[dim]), done = 0;
    Values result;
    for (int64_t taps = 1; done < window.taps; taps *= 2) {
      if (taps > 1) {
        int64_t apart = taps / 2 * window.dilation, size = shapeOf(inputs.front())[dim] - apart;
        Values front = part(inputs, dim, 0, size);
        inputs = combine(front, part(inputs, dim, apart, size));
      }
      if (window.taps & taps) {
        Values next = part(inputs, dim, done * window.dilation, places, window.stride);
        result = result.empty() ? next : combine(result, next);
        done += taps;
      }
    }
    inputs = result;
  }

  Site &site;
  TensorBuilder &b;
  Region &body;
  Values inputs, inits;
};

} // namespace

//===------------------------------------------------------------------------------------------===//
// Sorting
//===------------------------------------------------------------------------------------------===//

static Value takeAlong(TensorBuilder &b, Value tensor, size_t dim, Value places) {
  std::string all = Subscripts::alphabet(rankOf(tensor)), table = all;
  table[dim] = 'z';
  return b.gather(table + "," + all + "->" + all, tensor, places);
}

/// The places along `dim` in stable sorted order, where `precedes` compares the elements at two
/// tensors of places. It is a bitonic network whose comparisons all point one way, so that the size
/// need not be a power of two: an element whose partner is beyond the end stays.
static Value sortedPlaces(TensorBuilder &b, ArrayRef<int64_t> shape, size_t dim,
                          function_ref<Value(Value, Value)> precedes) {
  Numbers masks;
  for (int64_t run = 1; run < shape[dim]; run *= 2) {
    masks.push_back(2 * run - 1);
    for (int64_t apart = run / 2; apart > 0; apart /= 2)
      masks.push_back(apart);
  }
  Value first = b.iota(shape, dim);
  if (masks.empty())
    return first;
  Value stages = arith::ConstantOp::create(b, b.getI64TensorAttr(masks));
  auto scan = ScanOp::create(b, std::ssize(masks), first, stages, TypeRange());
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(scan.getBody());

  Value position = b.iota(shape, dim), own = scan.getCarries().front();
  Value partner =
      b.apply<arith::XOrIOp>(position, b.broadcast(scan.getSlices().front(), shape, {}));
  Value other = takeAlong(b, own, dim, partner);
  Value before = precedes(other, own), tied = b.equal(before, precedes(own, other));
  before = b.select(tied, b.less(other, own), before);
  Value swaps = b.equal(before, b.less(position, partner));
  swaps = b.both(swaps, b.less(partner, static_cast<double>(shape[dim])));
  YieldOp::create(b, b.select(swaps, other, own));
  return scan.getResult(0);
}

static Values sort(Site &site) {
  TensorBuilder &b = site.b;
  ArrayRef<int64_t> shape = shapeOf(site[0]);
  int64_t rank = std::ssize(shape), dim = site.numbers("dimension", 1, -1).front();
  site.require(dim >= -rank && dim < rank, "has no such dimension");
  dim = (dim + rank) % rank;
  for (size_t index = 0; index < site.operands.size(); ++index)
    site.require(shapeOf(site[index]) == shape, "needs operands of one shape");

  Value places = sortedPlaces(b, shape, dim, [&](Value lhs, Value rhs) {
    Values pairs;
    for (Value operand : site.operands)
      pairs.append({takeAlong(b, operand, dim, lhs), takeAlong(b, operand, dim, rhs)});
    Values results = site.importer.mapRegion(site.region(0), pairs);
    site.require(results.size() == 1 && elementOf(results[0]).isInteger(1),
                 "needs a comparator that returns one i1");
    return results[0];
  });
  return llvm::map_to_vector(site.operands,
                             [&](Value operand) { return takeAlong(b, operand, dim, places); });
}

static Values topK(Site &site) {
  TensorBuilder &b = site.b;
  ArrayRef<int64_t> shape = shapeOf(site[0]), kept = site.shape();
  site.require(!shape.empty() && kept.size() == shape.size() && kept.back() <= shape.back() &&
                   kept.drop_back() == shape.drop_back(),
               "can only shorten the last dimension");
  size_t dim = shape.size() - 1;
  Value keys = elementOf(site[0]).isFloat() ? totalOrder(b, site[0]) : site[0];
  bool asUnsigned = isUnsigned(site.op->getOperand(0)) || elementOf(keys).isInteger(1);
  Value places = sortedPlaces(b, shape, dim, [&](Value lhs, Value rhs) {
    Value first = takeAlong(b, keys, dim, lhs);
    return b.apply<arith::CmpIOp>(asUnsigned ? arith::CmpIPredicate::ugt
                                             : arith::CmpIPredicate::sgt,
                                  first, takeAlong(b, keys, dim, rhs));
  });
  places = b.slice(places, Numbers(shape.size()), kept);
  return {takeAlong(b, site[0], dim, places), b.convert(places, b.getI32Type())};
}

void addReductions(Lowerings &lowerings) {
  lowerings["stablehlo.reduce"] = [](Site &site) { return Reducer(site).reduce(); };
  lowerings["stablehlo.reduce_window"] = [](Site &site) { return Reducer(site).reduceWindows(); };
  lowerings["stablehlo.sort"] = sort;
  lowerings["chlo.top_k"] = lowerings["stablehlo.custom_call @mhlo.topk"] = topK;
}

} // namespace mw::stablehlo
