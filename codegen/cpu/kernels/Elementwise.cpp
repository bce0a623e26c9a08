// Map kernels that do not reduce.
#include "codegen/cpu/emit/RegionEvaluator.h"
#include "codegen/cpu/kernels/Families.h"
#include "codegen/cpu/kernels/Sweep.h"

namespace mw::cpu {
namespace {

constexpr int64_t kLongestPiece = 8192;

class ElementwiseEmitter : public KernelEmitter {
public:
  ElementwiseEmitter(MapKernelOp op, const std::string &name, const Machine &machine)
      : op(op), body(op.getBody()), domain(op.getDomain()), results(op.getResults()),
        lanes(machine.lanes(sizeof(float))),
        sweep(domain, stridesIn(body), 0, domain.size(), lanes, kLongestPiece),
        stage(name, sweep.pieces(), sweep.pieceCost(body, lanes)) {}

  KernelPlan plan() const override {
    return {.kernel = {.stages = {stage.describe()}},
            .flops = countFloatOps(body) * elementCount(domain)};
  }

  void emit(Builder &b) const override {
    stage.emit(b, op, [&](const Task &task, Expr piece) { emitPiece(task, piece); });
  }

private:
  void emitPiece(const Task &task, Expr piece) const {
    auto [row, span] = sweep.piece({}, piece);
    RegionEvaluator atRow(task, row);
    atRow.hoist(body, sweep.inner);
    forEachVector(task.b, span, lanes, [&](Lanes indices, Expr) {
      Point point = row.with(sweep.inner, indices);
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
  Sweep sweep;
  Stage stage;
};

} // namespace

Emitter createElementwiseEmitter(MapKernelOp op, const std::string &name, const Machine &machine) {
  return std::make_unique<ElementwiseEmitter>(op, name, machine);
}

} // namespace mw::cpu
