#include "passes/propagate/RowStatistics.h"

#include "ir/Types.h"

namespace mw {

std::vector<RowStatistic> findRowStatistics(func::FuncOp function) {
  std::vector<RowStatistic> all;
  function.walk([&](ReduceOp reduction) {
    SetVector<Value> values;
    values.insert(reduction);
    bool goesBack = false;
    for (size_t next = 0; next < values.size(); ++next) {
      SmallVector<Operation *> ops(values[next].getUsers());
      goesBack |= llvm::any_of(ops, llvm::IsaPred<BroadcastOp>);
      if (Operation *producer = values[next].getDefiningOp())
        ops.push_back(producer);
      // What a matmul takes or gives is no mere statistic.
      if (llvm::any_of(ops,
                       llvm::IsaPred<Contraction, AnyAttention, RecurrenceOp, RecurrenceGradOp>))
        return;
      for (Operation *op : llvm::make_filter_range(ops, isElementwise))
        values.insert_range(getTensors(op));
    }
    if (goesBack)
      all.push_back({reduction, values.takeVector()});
  });
  return all;
}

} // namespace mw
