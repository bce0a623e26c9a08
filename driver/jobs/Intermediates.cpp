#include "driver/jobs/Intermediates.h"

#include "ir/Program.h"
#include "ir/Types.h"

namespace mw {

std::vector<SmallVector<Value>> batchIntermediates(func::FuncOp function, int64_t bytes) {
  std::vector<SmallVector<Value>> batches;
  int64_t room = 0;
  function.walk([&](Operation *op) {
    if (!getFactorRule(op) || isa<arith::ConstantOp, BroadcastOp>(op))
      return;
    Value result = op->getResult(0);
    int64_t size = bytesOf(result);
    for (auto loop = op->getParentOfType<ScanOp>(); loop; loop = loop->getParentOfType<ScanOp>())
      size *= loop.getTurnsAttr().getInt();
    if (size > room) {
      batches.emplace_back();
      room = bytes;
    }
    batches.back().push_back(result);
    room -= size;
  });
  return batches;
}

/// Has each loop around `value` stack it.
static Value liftOutOfLoops(Value value) {
  while (auto scan = dyn_cast<ScanOp>(value.getParentBlock()->getParentOp()))
    value = scan.withStacked(value).getResults().back();
  return value;
}

OwningOpRef<ModuleOp> withResults(ModuleOp module, ArrayRef<Value> values) {
  IRMapping copies;
  OwningOpRef<ModuleOp> copy = cast<ModuleOp>(module->clone(copies));
  func::FuncOp function = getEntry(*copy);
  Operation *terminator = function.front().getTerminator();
  for (Value value : values) {
    Value lifted = liftOutOfLoops(copies.lookup(value));
    terminator->insertOperands(terminator->getNumOperands(), lifted);
    unsigned index = function.getNumResults();
    (void)function.insertResult(index, lifted.getType(), nullptr);
    function.setResultAttr(index, kNameAttr,
                           StringAttr::get(module.getContext(), "intermediate " + Twine(index)));
  }
  return copy;
}

HostTensor sliceAt(const HostTensor &stacked, ArrayRef<int64_t> turns) {
  int64_t first = 0;
  for (auto [turn, stride] : llvm::zip(turns, rowMajorStrides(stacked.shape)))
    first += turn * stride;
  return {stacked.dtype,
          ArrayRef(stacked.shape).drop_front(turns.size()).vec(),
          {stacked.data, stacked.data.get() + first * byteWidth(stacked.dtype)}};
}

} // namespace mw
