// Map kernels that do not reduce.
#include "codegen/cpu/emit/RegionEvaluator.h"
#include "codegen/cpu/kernels/Families.h"
#include "codegen/cpu/kernels/LoopNest.h"

namespace mw::cpu {
namespace {

constexpr int64_t kLongestChunk = 8192;

class ElementwiseEmitter : public KernelEmitter {
public:
  ElementwiseEmitter(MapKernelOp op, const std::string &name, const CpuSubtarget &subtarget)
      : op(op), body(op.getBody()), domain(op.getDomain()), results(op.getResults()),
        lanes(subtarget.lanes(sizeof(float))),
        nest(domain, stridesIn(body), 0, domain.size(), lanes, kLongestChunk),
        stage(name, nest.chunks(), nest.chunkCost(body, lanes)) {}

  KernelPlan plan() const override {
    return {.kernel = {.stages = {stage.describe()}},
            .flops = countFloatOps(body) * elementCount(domain)};
  }

  void emit(Builder &b) const override {
    stage.emit(b, op, [&](const Task &task, Expr chunk) { emitChunk(task, chunk); });
  }

private:
  void emitChunk(const Task &task, Expr chunk) const {
    auto [row, span] = nest.chunk({}, chunk);
    RegionEvaluator atRow(task, row);
    atRow.hoist(body, nest.inner);
    forEachVector(task.b, span, lanes, [&](Lanes indices, Expr) {
      Point point = row.with(nest.inner, indices);
      // All loads come before any store, since a result may replace an operand.
      SmallVector<Expr> values = atRow.at(point).evaluateYield(body);
      for (auto [result, value] : llvm::zip_equal(results, values))
        task.view(result, rowMajorStrides(domain)).store(point, value);
    });
    task.countFlops(span.count * countFloatOps(body));
  }

  MapKernelOp op;
  Region &body;
  ArrayRef<int64_t> domain;
  ValueRange results;
  int lanes;
  LoopNest nest;
  ParallelStage stage;
};

} // namespace

Emitter createElementwiseEmitter(MapKernelOp op, const std::string &name,
                                 const CpuSubtarget &subtarget) {
  return std::make_unique<ElementwiseEmitter>(op, name, subtarget);
}

} // namespace mw::cpu
