// Scatter kernels.
//
// Points that differ in a dimension that does not collide never share a place, so those dimensions
// are divided into units and vectors, and each unit takes the colliding ones in order.
#include "codegen/cpu/emit/Elements.h"
#include "codegen/cpu/emit/RegionEvaluator.h"
#include "codegen/cpu/kernels/Accumulator.h"
#include "codegen/cpu/kernels/Families.h"
#include "codegen/cpu/kernels/LoopNest.h"
#include "ir/Types.h"

namespace mw::cpu {
namespace {

constexpr int64_t kAddedTogether = 128, kFilledTogether = 8192;

class ScatterEmitter : public KernelEmitter {
public:
  ScatterEmitter(ScatterKernelOp op, const std::string &name, const CpuSubtarget &subtarget);

  KernelPlan plan() const override;
  void emit(Builder &b) const override;

private:
  void forEachPlace(const Task &task, Expr chunk, function_ref<void(const Point &)> body) const;
  void scatter(const Task &task, Expr chunk) const;
  TensorView totalsView(const Task &task, ArrayRef<int64_t> strides, int64_t offset = 0) const;

  mutable ScatterKernelOp op;
  int lanes;
  Accumulator accumulator;
  LoopAxis colliding, places;
  LoopNest nest;
  ParallelStage clearing, scattering, rounding;

  /// Sums of 16-bit floats are kept here as f32, and rounded once. Other totals are in the result.
  std::optional<Workspace::Array> wideTotals;
  Workspace shared;
};

ScatterEmitter::ScatterEmitter(ScatterKernelOp op, const std::string &name,
                               const CpuSubtarget &subtarget)
    : op(op), lanes(subtarget.lanes(sizeof(float))),
      accumulator{op.getReduction(), heldType(elementOf(op.getResult()))},
      colliding(LoopAxis::range(op.getDomain(), 0, op.getCollidingDims())),
      places(LoopAxis::range(typeOf(op.getResult()).getNumElements(), 0, 1)) {
  SmallVector<ArrayRef<int64_t>> accesses = stridesIn(op.getBody());
  accesses.push_back(op.getAccess().getStrides());
  ArrayRef<int64_t> domain = op.getDomain();
  nest = LoopNest(domain, accesses, op.getCollidingDims(), domain.size(), lanes, kAddedTogether);
  scattering =
      ParallelStage(name, nest.chunks(), colliding.size() * nest.chunkCost(op.getBody(), lanes));

  int64_t chunks = ceilDiv(places.size(), kFilledTogether);
  clearing = ParallelStage(name + "_clear", chunks, kFilledTogether / 2);
  rounding = ParallelStage(name + "_round", chunks, kFilledTogether);
  if (op.getReduction() == Reduction::Sum && accumulator.type != elementOf(op.getResult()))
    wideTotals = shared.add(accumulator.type, places.size());
}

KernelPlan ScatterEmitter::plan() const {
  Kernel kernel{.stages = {clearing.describe(), scattering.describe()},
                .sharedBytes = shared.bytes()};
  if (wideTotals)
    kernel.stages.push_back(rounding.describe());
  return {.kernel = kernel, .flops = countFloatOps(op.getBody()) * elementCount(op.getDomain())};
}

void ScatterEmitter::emit(Builder &b) const {
  clearing.emit(b, op, [&](const Task &task, Expr chunk) {
    forEachPlace(task, chunk, [&](const Point &place) {
      totalsView(task, 1).store(place, b.as(accumulator.type, accumulator.identity()));
    });
  });
  scattering.emit(b, op, [&](const Task &task, Expr chunk) { scatter(task, chunk); });
  if (!wideTotals)
    return;
  rounding.emit(b, op, [&](const Task &task, Expr chunk) {
    TensorView result = task.view(op.getResult(), 1);
    forEachPlace(task, chunk, [&](const Point &place) {
      result.store(place, roundTo(totalsView(task, 1).load(place), result.element));
    });
  });
}

TensorView ScatterEmitter::totalsView(const Task &task, ArrayRef<int64_t> strides,
                                      int64_t offset) const {
  if (wideTotals)
    return {wideTotals->in(task.shared).address, accumulator.type, strides, offset};
  return task.view(op.getResult(), strides, offset);
}

void ScatterEmitter::forEachPlace(const Task &task, Expr chunk,
                                  function_ref<void(const Point &)> body) const {
  forEachVector(task.b, Span::chunk(places, kFilledTogether, chunk), lanes,
                [&](Lanes indices, Expr) { body(Point().with(places, indices)); });
}

void ScatterEmitter::scatter(const Task &task, Expr chunk) const {
  Region &body = op.getBody();
  TensorView totals = totalsView(task, op.getAccess().getStrides(), op.getAccess().getOffset());
  auto [row, span] = nest.chunk({}, chunk);
  task.b.loop(colliding.size(), [&](Expr index) {
    Point start = row.with(colliding, index);
    RegionEvaluator atRow(task, start);
    atRow.hoist(body, nest.inner);
    forEachVector(task.b, span, lanes, [&](Lanes indices, Expr) {
      Point point = start.with(nest.inner, indices);
      SmallVector<Expr> yielded = atRow.at(point).evaluateYield(body);
      Expr update = yielded[0], shift = yielded[1];
      totals.store(point, accumulator.combine(totals.load(point, shift), update), shift);
    });
  });
  task.countFlops(span.count * (colliding.size() * countFloatOps(body)));
}

} // namespace

Emitter createScatterEmitter(ScatterKernelOp op, const std::string &name,
                             const CpuSubtarget &subtarget) {
  return std::make_unique<ScatterEmitter>(op, name, subtarget);
}

} // namespace mw::cpu
