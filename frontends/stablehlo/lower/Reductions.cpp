// Reductions over dimensions and over windows. StableHLO lets their combiners be applied in any
// tree, but keeps the order of the operands, so a combiner need not be commutative.
#include "frontends/lowering/Reductions.h"

#include "frontends/lowering/Windows.h"
#include "frontends/stablehlo/lower/Combiners.h"
#include "frontends/stablehlo/lower/Lowerings.h"

namespace mw::stablehlo {

/// The window along each dimension of operand 0. Checks that their positions make up `expected`.
static SmallVector<Window> readWindows(const OpSite &site, ArrayRef<int64_t> expected) {
  size_t rank = rankOf(site[0]);
  Numbers taps = site.numbers("window_dimensions", rank),
          edges = site.numbers("padding", 2 * rank, 0);
  Numbers strides = site.steps("window_strides", rank), spread = site.steps("base_dilations", rank);
  Numbers dilations = site.steps("window_dilations", rank), shape;
  SmallVector<Window> windows;
  for (size_t dim = 0; dim < rank; ++dim) {
    site.require(taps[dim] > 0, "has an empty window");
    windows.push_back({taps[dim],
                       strides[dim],
                       dilations[dim],
                       {edges[2 * dim], edges[2 * dim + 1], spread[dim] - 1}});
    shape.push_back(windows.back().positions(shapeOf(site[0])[dim]));
  }
  site.require(ArrayRef(shape) == expected, "has windows that give the shape " +
                                                formatShape(shape) + ", not " +
                                                formatShape(expected));
  return windows;
}

namespace {

/// The inputs of a reduction, their initial values, and the region that combines two of each.
class ReductionLowering {
public:
  explicit ReductionLowering(OpSite &site) : site(site), b(site.b), body(site.region(0)) {
    size_t count = site.op->getNumResults();
    site.require(count > 0 && site.operands.size() == 2 * count &&
                     body.getNumArguments() == 2 * count,
                 "needs an input, an initial value and two arguments for each result");
    for (size_t index = 0; index < count; ++index) {
      Type element = loweredType(site.op->getResult(index).getType()).getElementType();
      inits.push_back(site.scalar(count + index, element));
      inputs.push_back(site.operands[index]);
      site.require(loweredType(site.op->getOperand(index).getType()) ==
                       RankedTensorType::get(inputShape(), element),
                   "needs inputs of one shape, that hold what its results do");
    }
  }

  Values overDimensions() {
    Numbers dims = site.dims("dimensions", inputShape().size()), kept;
    for (auto [dim, size] : llvm::enumerate(inputShape()))
      if (!llvm::is_contained(dims, dim))
        kept.push_back(size);
    site.requireShape(kept);
    if (!inputs.front())
      return broadcastInits();
    if (std::optional<Reduction> reduction = reductionOf(body))
      return includeInits({b.reduce(*reduction, inputs.front(), dims)});
    if (std::optional<Reduction> reduction = matchArgReduction(dims))
      return {b.reduce(*reduction, inputs[0], dims),
              b.convert(argReduce(b, *reduction, inputs[0], dims.front()), elementOf(inputs[1]))};

    // From the last dimension to the first, which keeps the elements in row-major order.
    llvm::sort(dims);
    for (int64_t dim : llvm::reverse(dims))
      inputs = reduceInOrder(b, inputs, dim, *this);
    return includeInits(inputs);
  }

  Values overWindows() {
    SmallVector<Window> windows = readWindows(site, site.shape());
    for (size_t dim : llvm::reverse(llvm::seq(windows.size()))) {
      Value sums = lowerCumsum(dim, windows[dim]);
      inputs = sums ? Values{sums} : reduceWindows(b, inputs, inits, dim, windows[dim], *this);
    }
    return includeInits(inputs);
  }

  Values operator()(ValueRange lhs, ValueRange rhs) const {
    return applyCombiner(site, body, lhs, rhs);
  }

private:
  ArrayRef<int64_t> inputShape() const { return shapeOf(site.op->getOperand(0)); }

  Values broadcastInits() {
    return llvm::map_to_vector(inits,
                               [&](Value init) { return b.broadcast(init, site.shape(), {}); });
  }

  Values includeInits(const Values &reduced) {
    std::optional<Reduction> reduction = reductionOf(body);
    return reduction && startsFromIdentity(*reduction) ? reduced
                                                       : (*this)(broadcastInits(), reduced);
  }

  /// Whether the first initial value is the reduction's identity.
  bool startsFromIdentity(Reduction reduction) {
    Attribute given, identity;
    return matchPattern(inits.front(), m_Constant(&given)) &&
           matchPattern(b.identity(inits.front().getType(), toCombiner(reduction)),
                        m_Constant(&identity)) &&
           given == identity;
  }

  /// JAX's argmax and argmin: a NaN wins, and of equal values the first.
  std::optional<Reduction> matchArgReduction(ArrayRef<int64_t> dims) {
    std::string text = spellRegion(body);
    StringRef direction = text;
    if (inputs.size() != 2 || dims.size() != 1 || isUnsigned(body.getArgument(0)) ||
        !direction.consume_back(" 0 2, NE 0 0, or 4 5, EQ 0 2, LT 1 3, and 7 8, or 6 9, "
                                "select 6 0 2, select 10 1 3, return 11 12") ||
        (direction != "GT" && direction != "LT"))
      return std::nullopt;
    Reduction reduction = direction == "GT" ? Reduction::Max : Reduction::Min;
    auto indices = inputs[1].getDefiningOp<IotaOp>();
    if (!indices || indices.getDimAttr().getInt() != dims.front() ||
        !startsFromIdentity(reduction) || !matchPattern(inits[1], m_Zero()))
      return std::nullopt;
    return reduction;
  }

  /// `cumsum` becomes a window that reaches from each element to one end. Null for any other.
  Value lowerCumsum(size_t dim, const Window &window) {
    auto [low, high, interior] = window.padding;
    if (reductionOf(body) != Reduction::Sum || !startsFromIdentity(Reduction::Sum) ||
        window.taps == 1 || window.taps != inputShape()[dim] || window.stride != 1 ||
        window.dilation != 1 || interior != 0 || std::min(low, high) != 0 ||
        low + high != window.taps - 1)
      return {};
    return CumsumOp::create(b, inputs.front(), dim, /*reverse=*/low == 0);
  }

  OpSite &site;
  TensorBuilder &b;
  Region &body;
  Values inputs, inits;
};

} // namespace

/// The gradient of max pooling. Each window selects an element, whose coordinates then say where
/// the window's source value is scattered. Padding has the coordinates -1, and is never selected.
static Values selectAndScatter(OpSite &site) {
  TensorBuilder &b = site.b;
  Value operand = site[0], source = site[1], init = site.scalar(2, elementOf(source));
  ArrayRef<int64_t> shape = shapeOf(operand);
  SmallVector<Window> windows = readWindows(site, shapeOf(source));
  site.require(!windows.empty(), "needs an operand of at least one dimension");
  auto dims = llvm::filter_to_vector(llvm::seq(shape.size()),
                                     [&](size_t dim) { return windows[dim] != Window(); });
  if (dims.empty())
    dims.push_back(0);

  Values best{operand}, fills{b.scalarTensor(elementOf(operand), 0)};
  for (size_t dim : dims) {
    best.push_back(b.iota(shape, dim));
    fills.push_back(b.scalarTensor(b.getI64Type(), -1));
  }
  auto choose = [&](ValueRange lhs, ValueRange rhs) {
    Values selected = site.importer.mapRegion(site.region(0), {lhs[0], rhs[0]});
    site.require(selected.size() == 1 && elementOf(selected[0]).isInteger(1),
                 "needs a selector that returns one i1");
    Value keepsLhs =
        b.max(b.less(rhs[1], 0),
              b.select(b.less(lhs[1], 0), b.constantLike(selected[0], 0), selected[0]));
    Values chosen;
    for (auto [first, second] : llvm::zip(lhs, rhs))
      chosen.push_back(b.select(keepsLhs, first, second));
    return chosen;
  };
  for (size_t dim : llvm::reverse(dims))
    best = reduceWindows(b, best, fills, dim, windows[dim], choose);

  Lookup lookup;
  for (int64_t dim : llvm::seq(typeOf(operand).getRank())) {
    lookup.dims.push_back({.along = dim});
    lookup.startDims.push_back(dim);
  }
  for (auto [dim, coordinate] : llvm::zip(dims, llvm::drop_begin(best)))
    lookup.dims[dim] = {.start = coordinate};
  return scatterByCombiner(site, site.region(1), b.broadcast(init, shape, {}), lookup, source,
                           /*areUnique=*/false);
}

void addReductions(Lowerings &lowerings) {
  lowerings["stablehlo.reduce"] = [](OpSite &site) {
    return ReductionLowering(site).overDimensions();
  };
  lowerings["stablehlo.reduce_window"] = [](OpSite &site) {
    return ReductionLowering(site).overWindows();
  };
  lowerings["stablehlo.select_and_scatter"] = selectAndScatter;
}

} // namespace mw::stablehlo
