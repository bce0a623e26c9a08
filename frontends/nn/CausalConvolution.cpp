// Each tap sees the one before it, a token later. Under sequence parallelism such a shift sends one
// token, and the compiler finds it a way over any placement.
#include "frontends/nn/CausalConvolution.h"

#include "frontends/nn/RecurrentState.h"

namespace mw {

/// `x`, in which padding repeats the last real token, or else `before`. That is a recurrence
/// whose state each real token replaces, so it crosses any amount of padding on any number of
/// devices.
static Value holdOverPadding(ModelBuilder &b, Value x, Value before) {
  Shape shape = shapeOf(x).vec();
  if (!b.tokens.mask)
    return x;
  if (shape[1] == 1) {
    if (before)
      x = b.select(b.broadcast(b.tokens.mask, shape, {0, 1}), x,
                   b.narrow(b.expand(before, shape, 1)));
    return x;
  }
  Shape heads{shape[0], shape[1], shape[2], 1}, values = shape;
  if (values.size() == 4)
    values.insert(values.begin() + 3, 1);
  Value ones = b.constant(typeOf(x).clone(heads), 1);
  heads.back() = values[3];
  Value decay =
      fillPadding(b, b.constant(RankedTensorType::get(heads, b.wideType()), -HUGE_VAL), 0);
  if (before)
    before = b.reshape(before, {values[0], values[2], values[3], 1, values[4]});
  auto held = RecurrenceOp::create(b, ones, ones, b.reshape(fillPadding(b, x, 0), values), decay,
                                   Value(), before);
  return b.reshape(held.getResult(), shape);
}

/// `x` a token later, with `before` or else 0 at first.
static Value delay(ModelBuilder &b, Value x, Value before) {
  Shape shape = shapeOf(x).vec(), offsets(shape.size());
  offsets[1] = 1;
  if (!before)
    return b.pad(x, offsets, shape, 0);
  Value first = b.narrow(b.expand(before, shape, 1));
  if (shape[1] == 1)
    return first;
  Value later = b.pad(x, offsets, shape, 0);
  return b.select(b.equal(b.iota(shape, 1), 0), first, later);
}

Value convolveCausally(ModelBuilder &b, Value x, Value taps, StringRef letters, StringRef name) {
  auto term = [&](Value delayed, int64_t lag) {
    Value column = b.sliceAlong(taps, rankOf(taps) - 1, b.sizes.taps - 1 - lag, 1);
    Value tap = b.reshape(column, b.sizes.shapeOf(letters));
    delayed = b.widen(delayed);
    return b.mul(delayed, b.spread(b.widen(tap), shapeOf(x)));
  };
  Value sum = term(x, 0), delayed = x;
  for (int64_t lag = 1; lag < b.sizes.taps; ++lag) {
    RecurrentState state(b, (name + "." + Twine(lag)).str(), letters);
    Value held = holdOverPadding(b, delayed, state.old());
    if (state.old())
      state.update(lastToken(b, held));
    delayed = fillStarts(b, delay(b, held, state.old()), 0);
    sum = b.add(sum, term(delayed, lag));
  }
  return sum;
}

} // namespace mw
