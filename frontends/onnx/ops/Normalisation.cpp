// The normalisations. Their statistics are in at least f32.
#include "frontends/onnx/ops/Translations.h"

namespace mw::onnx {

constexpr int64_t kFloat32 = 1;
constexpr double kEpsilon = 1e-5F;

static Value widened(NodeSite &n, size_t index) {
  return n.b.convert(n.floats(index), getAccumulatorType(elementOf(n.floats(0))));
}

/// The first input, in the type that the node asks for if that is wider.
static Value stashed(NodeSite &n) {
  Type stash = n.elementType("stash_type", kFloat32);
  return stash.isF64() ? n.b.convert(n.floats(0), stash) : widened(n, 0);
}

static Value mean(TensorBuilder &b, Value x, ArrayRef<int64_t> dims) {
  Value sum = b.reduce(Reduction::Sum, x, dims);
  int64_t count = typeOf(x).getNumElements() / typeOf(sum).getNumElements();
  return b.div(sum, double(count));
}

static Value inverseRoot(NodeSite &n, Value variance) {
  return n.b.apply<math::RsqrtOp>(n.b.add(variance, n.real("epsilon", kEpsilon)));
}

namespace {

struct Standardised {
  Value result, mean, inverseDeviation;
};

} // namespace

static Standardised standardise(NodeSite &n, Value x, ArrayRef<int64_t> dims) {
  TensorBuilder &b = n.b;
  Value centre = mean(b, x, dims), centred = b.sub(x, b.expand(centre, shapeOf(x), dims));
  Value inverse = inverseRoot(n, mean(b, b.mul(centred, centred), dims));
  return {b.mul(centred, b.expand(inverse, shapeOf(x), dims)), centre, inverse};
}

static Shape trailingDims(NodeSite &n) {
  size_t rank = rankOf(n.floats(0));
  return dimRange(n.axis(n.integer("axis", -1), rank), rank);
}

static Value layerNorm(NodeSite &n) {
  TensorBuilder &b = n.b;
  Shape dims = trailingDims(n), shape = shapeOf(n.input(0)).vec(), rows = shape;
  auto [y, centre, inverse] = standardise(n, stashed(n), dims);
  std::fill(rows.begin() + dims.front(), rows.end(), 1);
  n.give(1, b.reshape(b.convert(centre, n.elementType("stash_type", kFloat32)), rows));
  n.give(2, b.reshape(b.convert(inverse, n.elementType("stash_type", kFloat32)), rows));
  y = b.mul(b.convert(y, elementOf(n.input(0))), n.broadcast(n.floats(1), shape));
  return n.has(2) ? b.add(y, n.broadcast(n.floats(2), shape)) : y;
}

static Value rmsNorm(NodeSite &n) {
  TensorBuilder &b = n.b;
  Shape dims = trailingDims(n);
  Value x = stashed(n), scale = n.broadcast(n.floats(1), shapeOf(x));
  Value y = b.mul(x, b.expand(inverseRoot(n, mean(b, b.mul(x, x), dims)), shapeOf(x), dims));
  return b.mul(b.convert(y, elementOf(scale)), scale);
}

static void requireChannels(NodeSite &n) {
  n.require(rankOf(n.floats(0)) >= 2, "its input needs a batch and channels");
}

/// An input that has a number for each index of dimension 1 of `x`, shaped and typed like `x`.
static Value perChannel(NodeSite &n, size_t index, Value x) {
  Value numbers = n.broadcast(n.b.convert(n.floats(index), elementOf(x)), shapeOf(x)[1]);
  return n.b.broadcast(numbers, shapeOf(x), 1);
}

static Value scaleAndShift(NodeSite &n, Value x) {
  Value scaled = n.b.mul(x, perChannel(n, 1, x));
  return n.b.convert(n.b.add(scaled, perChannel(n, 2, x)), elementOf(n.input(0)));
}

static Value instanceNorm(NodeSite &n) {
  requireChannels(n);
  return scaleAndShift(n, standardise(n, widened(n, 0), dimRange(2, rankOf(n.input(0)))).result);
}

static Value groupNorm(NodeSite &n) {
  requireChannels(n);
  Shape shape = shapeOf(n.input(0)).vec(), grouped = shape;
  int64_t groups = n.integer("num_groups");
  n.require(groups > 0 && shape[1] % groups == 0, "its num_groups must divide its channels");
  grouped[1] /= groups;
  grouped.insert(grouped.begin() + 1, groups);
  Value y = standardise(n, n.b.reshape(stashed(n), grouped), dimRange(2, grouped.size())).result;
  // Before opset 21, the scale and the bias have a number for each group.
  return n.opset < 21 ? n.b.reshape(scaleAndShift(n, y), shape)
                      : scaleAndShift(n, n.b.reshape(y, shape));
}

static Value batchNorm(NodeSite &n) {
  requireChannels(n);
  n.ignore("momentum");
  n.require(!n.flag("training_mode"),
            "it is in training mode; call model.eval() before the export");
  Value x = widened(n, 0), centred = n.b.sub(x, perChannel(n, 3, x));
  return scaleAndShift(n, n.b.mul(centred, inverseRoot(n, perChannel(n, 4, x))));
}

static Value lpNorm(NodeSite &n) {
  TensorBuilder &b = n.b;
  Value x = widened(n, 0);
  int64_t dim = n.axis(n.integer("axis", -1), rankOf(x)), p = n.integer("p", 2);
  n.require(p == 1 || p == 2, "its p must be 1 or 2");
  Value norm = b.reduce(Reduction::Sum, p == 1 ? b.apply<math::AbsFOp>(x) : b.mul(x, x), dim);
  norm = b.select(b.equal(norm, 0), b.constantLike(norm, 1), norm);
  norm = p == 1 ? norm : b.apply<math::SqrtOp>(norm);
  return b.convert(b.div(x, b.expand(norm, shapeOf(x), dim)), elementOf(n.input(0)));
}

static Value meanVarianceNorm(NodeSite &n) {
  TensorBuilder &b = n.b;
  Value x = widened(n, 0);
  Shape dims = n.axes(n.integers("axes", {0, 2, 3}), rankOf(x));
  Value centred = b.sub(x, b.expand(mean(b, x, dims), shapeOf(x), dims));
  Value deviation = b.add(b.apply<math::SqrtOp>(mean(b, b.mul(centred, centred), dims)), 1e-9);
  return b.convert(b.div(centred, b.expand(deviation, shapeOf(x), dims)), elementOf(n.input(0)));
}

Translations normalisationOps() {
  return {
      {"BatchNormalization", batchNorm},
      {"GroupNormalization", groupNorm},
      {"InstanceNormalization", instanceNorm},
      {"LayerNormalization", layerNorm},
      {"LpNormalization", lpNorm},
      {"MeanVarianceNormalization", meanVarianceNorm},
      {"RMSNormalization", rmsNorm},
  };
}

} // namespace mw::onnx
