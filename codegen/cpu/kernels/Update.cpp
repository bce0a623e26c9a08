// Scatter kernels that write into a tensor, as into a cache.

#include "codegen/cpu/emit/RegionEvaluator.h"
#include "codegen/cpu/kernels/Families.h"
#include "codegen/cpu/kernels/LoopNest.h"
#include "ir/Types.h"

namespace mw::cpu {
namespace {

constexpr int64_t kUpdatedTogether = 128;

class UpdateEmitter : public KernelEmitter {
public:
  UpdateEmitter(ScatterKernelOp op, const std::string &name, const CpuSubtarget &subtarget)
      : op(op), lanes(subtarget.lanes(sizeof(float))),
        colliding(LoopAxis::range(op.getDomain(), 0, op.getCollidingDims())) {
    SmallVector<ArrayRef<int64_t>> accesses = stridesIn(op.getBody());
    accesses.push_back(op.getAccess().getStrides());
    nest = LoopNest(op.getDomain(), accesses, op.getCollidingDims(), op.getDomain().size(), lanes,
                    kUpdatedTogether);
    writing =
        ParallelStage(name, nest.chunks(), colliding.size() * nest.chunkCost(op.getBody(), lanes));
  }

  KernelPlan plan() const override {
    return {.kernel = {.stages = {writing.describe()}},
            .flops = countFloatOps(op.getBody()) * elementCount(op.getDomain())};
  }

  void emit(Builder &b) const override {
    writing.emit(b, op, [&](const Task &task, Expr chunk) { write(task, chunk); });
  }

private:
  void write(const Task &task, Expr chunk) const {
    Region &body = op.getBody();
    TensorView result = task.view(op.getResult(), op.getAccess());
    auto [row, span] = nest.chunk({}, chunk);
    task.b.loop(colliding.size(), [&](Expr index) {
      Point start = row.with(colliding, index);
      forEachVector(task.b, span, lanes, [&](Lanes indices, Expr) {
        SmallVector<Expr> yielded =
            RegionEvaluator(task, start.with(nest.inner, indices)).evaluateYield(body);
        Expr shift = yielded[1], isKept = shift >= 0;
        if (shift.lanes() > 1)
          indices.mask = indices.mask ? indices.mask & isKept : isKept;
        task.b.when(shift.lanes() > 1 ? 1 : isKept,
                    [&] { result.store(start.with(nest.inner, indices), yielded[0], shift); });
      });
    });
    task.countFlops(span.count * (colliding.size() * countFloatOps(body)));
  }

  mutable ScatterKernelOp op;
  int lanes;
  LoopAxis colliding;
  LoopNest nest;
  ParallelStage writing;
};

} // namespace

Emitter createUpdateEmitter(ScatterKernelOp op, const std::string &name,
                            const CpuSubtarget &subtarget) {
  return std::make_unique<UpdateEmitter>(op, name, subtarget);
}

} // namespace mw::cpu
