// A layer: two branches that each add to the residual stream.
#pragma once

#include "frontends/nn/ModelBuilder.h"

namespace mw {

struct DecoderLayer {
  /// Each is blocks in sequence, such as a norm and then attention. The first mixes tokens, and the
  /// second works on each token alone.
  std::vector<ModelBlock> mixer, feedForward;
  /// Whether both read the layer's input. Otherwise the second sees what the first has added.
  bool isParallel = false;
  /// Multiplies what each branch adds.
  double branchScale = 1;

  Value operator()(ModelBuilder &b, Value x) const;
};

} // namespace mw
