// Scatter kernels.
//
// Points that differ in a dimension that does not collide never share a place, so those dimensions
// are cut into units and vectors, and each unit takes the colliding ones in order.
#include "codegen/cpu/emit/Elements.h"
#include "codegen/cpu/emit/RegionEvaluator.h"
#include "codegen/cpu/kernels/Accumulator.h"
#include "codegen/cpu/kernels/Families.h"
#include "codegen/cpu/kernels/Sweep.h"
#include "ir/Types.h"

namespace mw::cpu {
namespace {

constexpr int64_t kAddedTogether = 128, kFilledTogether = 8192;

class ScatterEmitter : public KernelEmitter {
public:
  ScatterEmitter(ScatterKernelOp op, const std::string &name, const Machine &machine);

  KernelPlan plan() const override;
  void emit(Builder &b) const override;

private:
  void forEachPlace(const Task &task, Expr piece, function_ref<void(const Point &)> body) const;
  void scatter(const Task &task, Expr piece) const;
  View totalsView(const Task &task, ArrayRef<int64_t> strides, int64_t offset = 0) const;

  mutable ScatterKernelOp op;
  int lanes;
  Accumulator accumulator;
  Axis colliding, places;
  Sweep sweep;
  Stage clearing, scattering, rounding;

  /// Sums of 16-bit floats are kept here as f32, and rounded once. Other totals are in the result.
  std::optional<Workspace::Array> wideTotals;
  Workspace shared;
};

ScatterEmitter::ScatterEmitter(ScatterKernelOp op, const std::string &name, const Machine &machine)
    : op(op), lanes(machine.lanes(sizeof(float))),
      accumulator{op.getReduction(), heldType(elementOf(op.getResult()))},
      colliding(Axis::range(op.getDomain(), 0, op.getCollidingDims())),
      places(Axis::range(typeOf(op.getResult()).getNumElements(), 0, 1)) {
  SmallVector<ArrayRef<int64_t>> accesses = stridesIn(op.getBody());
  accesses.push_back(op.getAccess().getStrides());
  ArrayRef<int64_t> domain = op.getDomain();
  sweep = Sweep(domain, accesses, op.getCollidingDims(), domain.size(), lanes, kAddedTogether);
  scattering = Stage(name, sweep.pieces(), colliding.size() * sweep.pieceCost(op.getBody(), lanes));

  int64_t pieces = ceilDiv(places.size(), kFilledTogether);
  clearing = Stage(name + "_clear", pieces, kFilledTogether / 2);
  rounding = Stage(name + "_round", pieces, kFilledTogether);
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
  clearing.emit(b, op, [&](const Task &task, Expr piece) {
    forEachPlace(task, piece, [&](const Point &place) {
      totalsView(task, 1).store(place, b.as(accumulator.type, accumulator.identity()));
    });
  });
  scattering.emit(b, op, [&](const Task &task, Expr piece) { scatter(task, piece); });
  if (!wideTotals)
    return;
  rounding.emit(b, op, [&](const Task &task, Expr piece) {
    View result = task.view(op.getResult(), 1);
    forEachPlace(task, piece, [&](const Point &place) {
      result.store(place, roundTo(totalsView(task, 1).load(place), result.element));
    });
  });
}

View ScatterEmitter::totalsView(const Task &task, ArrayRef<int64_t> strides, int64_t offset) const {
  if (wideTotals)
    return {wideTotals->in(task.shared).address, accumulator.type, strides, offset};
  return task.view(op.getResult(), strides, offset);
}

void ScatterEmitter::forEachPlace(const Task &task, Expr piece,
                                  function_ref<void(const Point &)> body) const {
  forEachVector(task.b, Span::piece(places, kFilledTogether, piece), lanes,
                [&](Lanes indices, Expr) { body(Point().with(places, indices)); });
}

void ScatterEmitter::scatter(const Task &task, Expr piece) const {
  Region &body = op.getBody();
  View totals = totalsView(task, op.getAccess().getStrides(), op.getAccess().getOffset());
  auto [row, span] = sweep.piece({}, piece);
  task.b.loop(colliding.size(), [&](Expr index) {
    Point start = row.with(colliding, index);
    RegionEvaluator atRow(task, start);
    atRow.hoist(body, sweep.inner);
    forEachVector(task.b, span, lanes, [&](Lanes indices, Expr) {
      Point point = start.with(sweep.inner, indices);
      SmallVector<Expr> yielded = atRow.at(point).evaluateYield(body);
      Expr update = yielded[0], shift = yielded[1];
      totals.store(point, accumulator.combine(totals.load(point, shift), update), shift);
    });
  });
  task.countFlops(span.count * (colliding.size() * countFloatOps(body)));
}

} // namespace

Emitter createScatterEmitter(ScatterKernelOp op, const std::string &name, const Machine &machine) {
  return std::make_unique<ScatterEmitter>(op, name, machine);
}

} // namespace mw::cpu
