#include "frontends/nn/Norm.h"

namespace mw {

Value Norm::operator()(ModelBuilder &b, Value x) const {
  ModelBuilder::Scope scope = b.enter(name);
  ArrayRef<int64_t> shape = shapeOf(x);
  auto dims = llvm::to_vector(
      llvm::seq<int64_t>(std::ssize(shape) - std::ssize(letters), std::ssize(shape)));
  auto mean = [&](Value all) {
    auto count = static_cast<double>(elementCount(shape.take_back(dims.size())));
    return b.div(b.reduce(Reduction::Sum, all, dims), count);
  };
  // A norm across heads has its weight sharded as they are.
  auto parameter = [&](StringRef suffix) {
    return b.widen(dims.size() > 1 ? b.weight(suffix, {letters})
                                   : b.unnamedWeight(suffix, letters));
  };

  x = b.widen(x);
  if (isLayerNorm)
    x = b.sub(x, b.expand(mean(x), shape, dims));
  Value scale = b.apply<math::RsqrtOp>(b.add(mean(b.mul(x, x)), epsilon));
  x = b.mul(x, b.expand(scale, shape, dims));
  Value gain = b.spread(parameter("weight"), shape);
  // Random gains are drawn around 1.
  if (isZeroCentered)
    gain = b.sizes.isShrunk ? b.mul(b.add(gain, 1), 0.5) : b.add(gain, 1);
  x = b.mul(x, gain);
  if (isLayerNorm)
    x = b.add(x, b.spread(parameter("bias"), shape));
  return b.narrow(x);
}

} // namespace mw
