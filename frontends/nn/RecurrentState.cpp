#include "frontends/nn/RecurrentState.h"

#include "ir/State.h"

namespace mw {

RecurrentState::RecurrentState(ModelBuilder &b, StringRef name, StringRef letters) : b(b) {
  if (!b.tokens.cache)
    return;
  Shape shape{shapeOf(b.tokens.ids).front()};
  std::vector<std::string> axes{"batch"};
  llvm::append_range(shape, b.sizes.shapeOf(letters));
  llvm::append_range(axes, b.sizes.axesOf(letters));
  all = b.addState({("cache." + name).str(), getDType(b.wideType()), shape}, axes);
  b.entry().setArgAttr(all.getArgNumber(), kStateAttr, b.getStringAttr(kCacheState));
  value = b.sliceForLayer(all);
}

void RecurrentState::update(Value next) {
  if (all)
    b.update(all, b.reshape(b.widen(next), shapeOf(value)));
}

Value fillPadding(ModelBuilder &b, Value x, double fill) {
  return b.tokens.mask ? b.select(b.broadcast(b.tokens.mask, shapeOf(x), {0, 1}), x, fill) : x;
}

Value fillStarts(ModelBuilder &b, Value x, double fill) {
  if (!b.tokens.starts)
    return x;
  Value starts = b.broadcast(b.tokens.starts, shapeOf(x), {0, 1});
  return b.select(starts, b.constantLike(x, fill), x);
}

} // namespace mw
