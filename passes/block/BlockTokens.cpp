// Runs each wide region on a block of its tokens at a time.

#include "ir/DeadCode.h"
#include "ir/Types.h"
#include "passes/Passes.h"
#include "passes/block/BlockLoop.h"
#include "passes/block/Tokens.h"

namespace mw {

#define GEN_PASS_DEF_BLOCKTOKENS
#include "passes/Passes.h.inc"

namespace {

/// Where an einsum's tokens are split: along the longest of their dimensions.
struct TokenDims {
  size_t longest;
  /// The tokens at one index of that dimension.
  int64_t rows = 1;
};

TokenDims readTokenDims(Contraction op, ArrayRef<int64_t> dims) {
  ArrayRef<int64_t> shape = shapeOf(op.getResult());
  int64_t longest = *std::ranges::max_element(dims, {}, [&](int64_t dim) { return shape[dim]; });
  Subscripts subscripts = op.getSubscripts();
  StringRef operand =
      subscripts.lhs.contains(subscripts.result[longest]) ? subscripts.lhs : subscripts.rhs;
  TokenDims found{static_cast<size_t>(longest)};
  for (int64_t dim : dims)
    if (dim != longest && operand.contains(subscripts.result[dim]))
      found.rows *= shape[dim];
  return found;
}

struct BlockTokens : impl::BlockTokensBase<BlockTokens> {
  using Base::Base;

  void runOnOperation() override {
    llvm::MapVector<Operation *, TokenDims> seeds;
    getOperation().walk([&](Contraction op) {
      if (auto dims = dyn_cast_if_present<DenseI64ArrayAttr>(op->removeAttr(kTokenDimsAttr)))
        seeds.insert({op, readTokenDims(op, dims)});
    });
    if (tokens == 0)
      return;

    DenseSet<Operation *> erased;
    for (auto [op, dims] : seeds) {
      if (erased.contains(op))
        continue;
      auto seed = cast<Contraction>(op);
      Blocks blocks = Blocks::of(shapeOf(seed.getResult())[dims.longest],
                                 std::max<int64_t>(tokens / dims.rows, 1));
      auto region = blocks.tripCount > 1 ? findWideRegion(seed, dims.longest) : std::nullopt;
      if (!region)
        continue;
      erased.insert_range(region->ops.keys());
      ScanOp loop = buildBlockLoop(*region, blocks, seed);
      loop->setAttr(kTokenBlockAttr, Builder(loop).getI64IntegerAttr(blocks.size * dims.rows));
    }
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mw
