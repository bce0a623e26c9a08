// Reductions, top-k, running sums, softmaxes and losses.
#include "frontends/lowering/Reductions.h"

#include "frontends/onnx/ops/Translations.h"

namespace mw::onnx {

/// Reduces `dims` away.
using ReduceFunction = Value (*)(TensorBuilder &b, Value x, ArrayRef<int64_t> dims);

static Shape without(ArrayRef<int64_t> shape, ArrayRef<int64_t> dims, bool keepAsOne = false) {
  Shape rest;
  for (auto [dim, size] : llvm::enumerate(shape))
    if (bool reduced = llvm::is_contained(dims, int64_t(dim)); !reduced || keepAsOne)
      rest.push_back(reduced ? 1 : size);
  return rest;
}

template <Reduction Kind>
static Value combine(TensorBuilder &b, Value x, ArrayRef<int64_t> dims) {
  if (isEmpty(x))
    return b.identity(typeOf(x).clone(without(shapeOf(x), dims)), toCombiner(Kind));
  return dims.empty() ? x : b.reduce(Kind, x, dims);
}

constexpr ReduceFunction kSum = combine<Reduction::Sum>, kMax = combine<Reduction::Max>;

static Value average(TensorBuilder &b, Value x, ArrayRef<int64_t> dims) {
  double count = 1;
  for (int64_t dim : dims)
    count *= double(shapeOf(x)[dim]);
  return b.div(kSum(b, x, dims), count);
}

static Value product(TensorBuilder &b, Value x, ArrayRef<int64_t> dims) {
  if (isEmpty(x))
    return b.constant(typeOf(x).clone(without(shapeOf(x), dims)), 1);
  for (int64_t dim : llvm::reverse(dims))
    x = reduceInOrder(b, {x}, dim, [&](ValueRange lhs, ValueRange rhs) {
          return SmallVector<Value>{b.mul(lhs[0], rhs[0])};
        }).front();
  return x;
}

static Value sumOfSquares(TensorBuilder &b, Value x, ArrayRef<int64_t> dims) {
  return kSum(b, b.mul(x, x), dims);
}

static Value norm1(TensorBuilder &b, Value x, ArrayRef<int64_t> dims) {
  return kSum(b, elementOf(x).isFloat() ? b.apply<math::AbsFOp>(x) : b.apply<math::AbsIOp>(x),
              dims);
}

static Value norm2(TensorBuilder &b, Value x, ArrayRef<int64_t> dims) {
  return b.apply<math::SqrtOp>(sumOfSquares(b, x, dims));
}

static Value logSum(TensorBuilder &b, Value x, ArrayRef<int64_t> dims) {
  return b.apply<math::LogOp>(kSum(b, x, dims));
}

static Value logSumExp(TensorBuilder &b, Value x, ArrayRef<int64_t> dims) {
  Value largest = kMax(b, x, dims);
  largest = b.select(b.less(b.apply<math::AbsFOp>(largest), HUGE_VAL), largest, 0);
  Value shifted = b.sub(x, b.expand(largest, shapeOf(x), dims));
  return b.add(logSum(b, b.apply<math::ExpOp>(shifted), dims), largest);
}

/// `InFloats` is for those that integers have no op for.
template <ReduceFunction Function, bool InFloats = false>
static Value reduce(NodeSite &n) {
  Value x = n.any(0);
  Shape dims = n.axes(n.has(1) ? n.knownIntegers(1) : n.integers("axes", {}), rankOf(x));
  if (!n.flag("noop_with_empty_axes") && dims.empty())
    dims = dimRange(0, rankOf(x));
  llvm::sort(dims);
  Type element = elementOf(x);
  Type wide = InFloats && !element.isFloat() ? n.b.getF64Type() : getAccumulatorType(element);
  Value result = n.b.convert(Function(n.b, n.b.convert(x, wide), dims), element);
  return n.b.reshape(result, without(shapeOf(x), dims, n.flag("keepdims", true)));
}

template <Reduction Kind>
static Value argExtreme(NodeSite &n) {
  Value x = n.input(0);
  int64_t dim = n.axis(n.integer("axis", 0), rankOf(x));
  Value indices = argReduce(n.b, Kind, x, dim, n.flag("select_last_index"));
  return n.b.reshape(indices, without(shapeOf(x), dim, n.flag("keepdims", true)));
}

/// The results are sorted whether or not the node asks for that.
static Value topK(NodeSite &n) {
  Value x = n.any(0);
  int64_t dim = n.axis(n.integer("axis", -1), rankOf(x)), k = n.knownInteger(1);
  n.require(k >= 0 && k <= shapeOf(x)[dim],
            "it takes " + Twine(k) + " of " + Twine(shapeOf(x)[dim]) + " elements");
  n.ignore("sorted");
  bool smallest = !n.flag("largest", true);
  Shape shape = shapeOf(x).vec();
  shape[dim] = k;
  if (isEmpty(shape)) {
    n.give(1, makeEmpty(n.b, shape, n.b.getI64Type()));
    return makeEmpty(n.b, shape, elementOf(x));
  }
  auto best = TopKOp::create(n.b, typeOf(x).clone(shape),
                             RankedTensorType::get(shape, n.b.getI64Type()), x, dim, smallest);
  n.give(1, best.getIndices());
  return best.getValues();
}

static Value runningSum(NodeSite &n) {
  Value x = n.any(0);
  int64_t dim = n.axis(n.knownInteger(1), rankOf(x));
  bool reverses = n.flag("reverse");
  Shape offsets(rankOf(x));
  offsets[dim] = reverses ? -1 : 1;
  if (n.flag("exclusive"))
    x = n.b.pad(x, offsets, shapeOf(x), 0);
  return CumsumOp::create(n.b, x, dim, reverses);
}

static Value softmax(NodeSite &n) {
  Value x = n.any(0);
  int64_t dim = n.axis(n.integer("axis", -1), rankOf(x));
  size_t kept = rankOf(x) - dim;
  Value source = unmerged(x, kept);
  return n.b.reshape(SoftmaxOp::create(n.b, source, rankOf(source) - kept), shapeOf(x));
}

/// In at least f32.
static Value logProbabilities(TensorBuilder &b, Value x, int64_t dim) {
  x = b.convert(x, getAccumulatorType(elementOf(x)));
  Value shifted = b.sub(x, b.expand(kMax(b, x, dim), shapeOf(x), dim));
  return b.sub(shifted, b.expand(logSum(b, b.apply<math::ExpOp>(shifted), dim), shapeOf(x), dim));
}

static Value logSoftmax(NodeSite &n) {
  Value x = n.floats(0);
  int64_t dim = n.axis(n.integer("axis", -1), rankOf(x));
  return n.b.convert(logProbabilities(n.b, x, dim), elementOf(x));
}

template <bool FromScores>
static Value loss(NodeSite &n) {
  TensorBuilder &b = n.b;
  Value x = n.floats(0), labels = n.indices(1);
  Type element = elementOf(x), wide = getAccumulatorType(element);
  n.require(rankOf(x) >= 2 && ArrayRef(without(shapeOf(x), 1)) == shapeOf(labels),
            "its labels must have the shape of its scores without axis 1");
  Shape labelShape = shapeOf(labels).vec();
  Value logs = rankOf(x) == 2 ? unmerged(x, 1) : x;
  int64_t classes = rankOf(x) == 2 ? int64_t(rankOf(logs)) - 1 : 1;
  labels = reshape(b, labels, without(shapeOf(logs), classes));
  logs = FromScores ? logProbabilities(b, logs, classes) : b.convert(logs, wide);
  if (FromScores)
    n.give(1, b.reshape(b.convert(logs, element), shapeOf(x)));

  std::string letters = Subscripts::alphabet(rankOf(labels)), table = letters;
  table.insert(classes, "z");
  Value picked = b.gather(table + "," + letters + "->" + letters, logs, labels);
  Value weights = b.constantLike(picked, 1);
  if (n.has(2)) {
    Value perClass = n.broadcast(b.convert(n.floats(2), wide), shapeOf(x)[1]);
    weights = b.gather("z," + letters + "->" + letters, perClass, labels);
    picked = b.mul(picked, weights);
  }
  Value terms = b.negate(picked);
  if (const auto *label = n.find<int64_t>("ignore_index")) {
    n.require(*label >= -kMaxDimension && *label <= kMaxDimension, "its ignore_index is too large");
    Value ignored = b.equal(labels, double(*label)), zero = b.constantLike(terms, 0);
    terms = b.select(ignored, zero, terms);
    weights = b.select(ignored, zero, weights);
  }

  StringRef reduction = n.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none")
    return b.reshape(b.convert(terms, element), labelShape);
  Shape all = dimRange(0, rankOf(terms));
  Value total = kSum(b, terms, all);
  return b.convert(reduction == "sum" ? total : b.div(total, kSum(b, weights, all)), element);
}

Translations reductionOps() {
  return {
      {"ArgMax", argExtreme<Reduction::Max>},
      {"ArgMin", argExtreme<Reduction::Min>},
      {"CumSum", runningSum},
      {"LogSoftmax", logSoftmax},
      {"NegativeLogLikelihoodLoss", loss<false>},
      {"ReduceL1", reduce<norm1>},
      {"ReduceL2", reduce<norm2, true>},
      {"ReduceLogSum", reduce<logSum, true>},
      {"ReduceLogSumExp", reduce<logSumExp, true>},
      {"ReduceMax", reduce<kMax>},
      {"ReduceMean", reduce<average>},
      {"ReduceMin", reduce<combine<Reduction::Min>>},
      {"ReduceProd", reduce<product>},
      {"ReduceSum", reduce<kSum>},
      {"ReduceSumSquare", reduce<sumOfSquares>},
      {"Softmax", softmax},
      {"SoftmaxCrossEntropyLoss", loss<true>},
      {"TopK", topK},
  };
}

} // namespace mw::onnx
