// The tiles of an attention kernel's scores: which of them its mask leaves, and its scalar regions
// on one.
//
// Tensors here have the dimensions [batch, head, group, query, key], with size 1 along those that
// they do not vary in.
#pragma once

#include "codegen/xla/Ops.h"
#include "ir/MaskBounds.h"

namespace mw::xla {

constexpr int64_t kQueryDim = 3, kKeyDim = 4;

/// The queries or the keys, in tiles of which the last may be padded.
struct Tiling {
  int64_t size, tile, count;

  Tiling(int64_t size, int64_t block, int64_t multiple);
  int64_t padded() const { return tile * count; }
};

class ScoreTiles {
public:
  /// Writes what all tiles share, so it comes before their loops.
  ScoreTiles(Writer &w, Operation *kernel, Dims sizes, int64_t block, int64_t multiple,
             Lookup lookUp);

  const Tiling queries, keys;
  /// The first query and the first key of a tile.
  using Corner = std::array<Tensor, 2>;

  /// Runs `body` for each tile in which some query may see some key, of those whose index along
  /// `fixedDim` is `index`. First come the tiles that need no mask.
  Tensors
  forEachVisible(int64_t fixedDim, const Tensor &index, Tensors carries,
                 function_ref<Tensors(const Corner &, bool isMasked, const Tensors &)> body);

  /// What the score or the dropout region yields.
  Tensors evaluate(Region &region, const Corner &corner, const Tensors &arguments = {});
  /// False for a key of padding too.
  Tensor sees(const Corner &corner);

private:
  const Tiling &along(int64_t dim) const { return dim == kQueryDim ? queries : keys; }
  using Values = DenseMap<Value, Tensor>;
  Tensor compute(Value scalar, Values &known);
  Tensor viewOf(LoadOp load, const Tensor &tensor);
  Tensor extremeByTile(Combiner how, const Tensor &x);
  /// Two vectors over the tiles along the other dimension: whether any pair is seen, and whether
  /// all are.
  std::array<Tensor, 2> classify(int64_t fixedDim, const Tensor &index);

  Writer &w;
  Region &mask;
  Shape sizes;
  /// The loads of all regions, padded to whole tiles.
  Values loads;
  std::optional<MaskBounds> bounds;
  /// The bounds of the mask's inputs, with a tile for each query and key.
  SmallVector<std::pair<Value, Tensor>> inputBounds;
};

} // namespace mw::xla
