#include "passes/fuse/RowOrder.h"

#include "ir/Letters.h"
#include "passes/partition/Sorting.h"
#include "passes/reshard/ShardedType.h"

namespace mw {

/// Gives the reduction, or null if the result has all the rows' dimensions already.
static ReduceOp separateSum(GroupedMatmulOp op) {
  auto [lhs, rhs, result] = op.getSubscripts();
  size_t kept = op.countRowDims(result), all = op.getRowLetters().size();
  if (kept == 0 || kept == all)
    return nullptr;
  RankedTensorType summed = op.getType();
  Shape shape = shapeOf(op.getGroups()).vec();
  llvm::append_range(shape, summed.getShape().drop_front(kept));
  op.setSpec(spell(lhs, rhs, (op.getRowLetters() + result.drop_front(kept)).str()));
  retype(op, summed.clone(shape));

  TensorBuilder b(op);
  b.setInsertionPointAfter(op);
  auto sum = b.reduce(Reduction::Sum, op, llvm::to_vector(llvm::seq<int64_t>(kept, all)))
                 .getDefiningOp<ReduceOp>();
  op.getResult().replaceAllUsesExcept(sum, sum);
  return sum;
}

/// If `sum` is only added to another like it, adds the rows first, which the second matmul can do.
static void addBeforeSumming(ReduceOp sum) {
  auto add = sum->hasOneUse() ? dyn_cast<arith::AddFOp>(*sum->user_begin()) : nullptr;
  if (!add)
    return;
  auto left = add.getLhs().getDefiningOp<ReduceOp>(),
       right = add.getRhs().getDefiningOp<ReduceOp>();
  auto isAlike = [&](ReduceOp term) {
    return term && term->hasOneUse() && term.getInput().getDefiningOp<GroupedMatmulOp>() &&
           term.getReduction() == Reduction::Sum &&
           term.getInput().getType() == sum.getInput().getType() && term.getDims() == sum.getDims();
  };
  if (!isAlike(left) || !isAlike(right))
    return;
  TensorBuilder b(add);
  add.replaceAllUsesWith(
      b.reduce(Reduction::Sum, b.add(left.getInput(), right.getInput()), sum.getDims()));
  for (Operation *old : {add.getOperation(), left.getOperation(), right.getOperation()})
    old->erase();
}

static RowOrder sortRows(GroupedMatmulOp op, int64_t count) {
  TensorBuilder b(op);
  int64_t rows = typeOf(op.getGroups()).getNumElements();
  Value groups = b.convert(b.reshape(op.getGroups(), rows), b.getI64Type());
  Value none = b.constantLike(groups, static_cast<double>(count));
  Value keys = b.convert(b.apply<arith::MinUIOp>(groups, none), b.getI32Type());
  return {argsort(b, keys, 0, rows), countKeysBelow(b, keys, count + 1)};
}

DenseMap<Operation *, RowOrder> orderRows(func::FuncOp function) {
  SmallVector<GroupedMatmulOp> ops;
  function.walk([&](GroupedMatmulOp op) { ops.push_back(op); });
  DenseMap<Operation *, RowOrder> orders;
  DenseMap<std::tuple<Value, Block *, int64_t>, RowOrder> sorted;
  for (GroupedMatmulOp op : ops) {
    if (ReduceOp sum = separateSum(op))
      addBeforeSumming(sum);
    int64_t count = shapeOf(op.getGrouped()).front();
    RowOrder &known = sorted[{op.getGroups(), op->getBlock(), count}];
    if (!known.order)
      known = sortRows(op, count);
    orders[op] = known;
  }
  return orders;
}

} // namespace mw
