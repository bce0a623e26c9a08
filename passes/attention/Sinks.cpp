#include "passes/attention/Sinks.h"

namespace mw {

Value applySinks(TensorBuilder &b, AttentionOp op, Value sinks) {
  Value output = op.getResult(), max = op.getStatistics()[0], sum = op.getStatistics()[1];
  sinks = b.convert(sinks, elementOf(max));
  // A row may have no key, and a sink of -inf too.
  Value shift = b.max(max, sinks);
  shift =
      b.apply<StopGradientOp>(b.select(b.less(b.constantLike(shift, -HUGE_VAL), shift), shift, 0));
  Value ofKeys = b.mul(sum, b.apply<math::ExpOp>(b.sub(max, shift)));
  Value total = b.add(ofKeys, b.apply<math::ExpOp>(b.sub(sinks, shift)));
  Value kept = b.div(ofKeys, b.select(b.equal(total, 0), b.constantLike(total, 1), total));
  kept = b.expand(kept, shapeOf(output), typeOf(kept).getRank());
  return b.convert(b.mul(b.widen(output), kept), elementOf(output));
}

} // namespace mw
