// Multi-head latent attention (arXiv 2405.04434): all heads' keys and values are projections of one
// short vector for each token.
#pragma once

#include "frontends/nn/LinearLayer.h"
#include "frontends/nn/Norm.h"
#include "frontends/nn/Rope.h"

namespace mw {

struct LatentAttention {
  std::string name;
  /// Blocks in sequence, which end with "hgd".
  std::vector<ModelBlock> query;
  /// Gives "a": the latent, and then the rotated elements that all heads' keys share.
  LinearLayer compress;
  Norm latentNorm;
  /// The module whose weight takes the latent to each head's "y": the rest of its key, and its
  /// value.
  std::string expand;
  /// Takes "hgz".
  LinearLayer output;
  std::shared_ptr<const Rope> rope;
  double scale = 1;

  /// With a cache, that holds only the latent, and the expansion is absorbed into the queries and
  /// the outputs.
  Value operator()(ModelBuilder &b, Value x) const;
};

} // namespace mw
