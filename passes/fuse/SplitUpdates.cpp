#include "passes/fuse/SplitUpdates.h"

#include "ir/Letters.h"
#include "ir/TensorBuilder.h"

namespace mw {

static void splitRows(UpdateOp op) {
  auto reshape = op.getUpdates().getDefiningOp<ReshapeOp>();
  if (!reshape || !reshape->hasOneUse() || !reshape.getInput().getDefiningOp() ||
      !isPointwise(reshape.getInput().getDefiningOp()))
    return;
  auto [updates, indices, table] = op.getSubscripts();
  ArrayRef<int64_t> merged = shapeOf(reshape), split = shapeOf(reshape.getInput());
  if (merged.empty() || split.size() <= merged.size() ||
      split.take_front(merged.size() - 1) != merged.drop_back() || updates.back() != table.back() ||
      indices.contains(table.back()))
    return;

  std::string added, used = op.getSubscripts().letters();
  for (char letter : Subscripts::alphabet(26))
    if (added.size() < split.size() - merged.size() && !StringRef(used).contains(letter))
      added += letter;
  if (added.size() < split.size() - merged.size())
    return;
  Shape shape = shapeOf(op).drop_back().vec();
  llvm::append_range(shape, split.drop_front(merged.size() - 1));

  TensorBuilder b(op);
  Value rows = b.reshape(op.getTable(), shape);
  Value updated = UpdateOp::create(b, rows.getType(),
                                   spell(updates.str() + added, indices, table.str() + added),
                                   reshape.getInput(), op.getIndices(), rows);
  op.replaceAllUsesWith(b.reshape(updated, shapeOf(op)));
  op.erase();
  reshape.erase();
}

void splitUpdatedRows(func::FuncOp function) { function.walk(splitRows); }

} // namespace mw
