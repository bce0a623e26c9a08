#include "frontends/nn/DecoderLayer.h"

namespace mw {

/// A residual add has the location of the block before it, whose partial sums are reduced there.
Value DecoderLayer::operator()(ModelBuilder &b, Value x) const {
  llvm::SaveAndRestore ownDropout(b.dropout,
                                  b.dropout ? b.dropout.inLayer(b, b.layerNumber()) : Dropout());
  auto branch = [&](ArrayRef<ModelBlock> blocks, Dropout::Site site) {
    Value y = x;
    for (const ModelBlock &block : blocks)
      y = block(b, y);
    return b.dropout.apply(b, site,
                           branchScale == 1 ? y : b.narrow(b.mul(b.widen(y), branchScale)));
  };
  Value mixed = branch(mixer, Dropout::Site::AttentionOutput);
  if (!isParallel)
    x = b.onStream(b.add(x, mixed));
  Value term = branch(feedForward, Dropout::Site::MlpOutput);
  return b.onStream(b.add(x, isParallel ? b.add(mixed, term) : term));
}

} // namespace mw
