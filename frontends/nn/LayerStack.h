// A stack of layers of several kinds, as loops, so that compile time does not grow with depth.
//
// Each run of equal layers is one loop, and runs that repeat stand in a loop of their own. With S
// for a sliding layer and G for a global one, Gemma 3's 62 layers are 10 x (5 x S, 1 x G), 2 x S.
// Every layer is thus the body of a loop, which is what rematerialisation takes for a layer.
#pragma once

#include "frontends/nn/ModelBuilder.h"

namespace mw {

struct LayerStack {
  std::string name;
  std::vector<ModelBlock> kinds;
  /// For each layer, its index in `kinds`.
  std::vector<size_t> order;

  Value operator()(ModelBuilder &b, Value x) const;

  /// Drops layers until no loop has more than `tripCount` iterations.
  void shorten(int64_t tripCount);
};

} // namespace mw
