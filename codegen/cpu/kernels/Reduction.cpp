// Map kernels that reduce. Floats are summed in f64, so that long sums stay accurate.
#include "codegen/cpu/emit/Elements.h"
#include "codegen/cpu/emit/RegionEvaluator.h"
#include "codegen/cpu/kernels/Accumulator.h"
#include "codegen/cpu/kernels/Families.h"
#include "codegen/cpu/kernels/LoopNest.h"
#include "ir/Types.h"

namespace mw::cpu {
namespace {

constexpr int64_t kLongestRun = 8192, kMostColumns = 256;
/// A reduction with fewer results than this is split into about so many parts, if it is long.
constexpr int64_t kWantedParts = 64, kShortestPart = 1 << 16;

class ReductionEmitter : public KernelEmitter {
public:
  ReductionEmitter(MapKernelOp op, const std::string &name, const CpuSubtarget &subtarget);

  KernelPlan plan() const override;
  void emit(Builder &b) const override;

private:
  enum class Method {
    AlongRows,  ///< A vector holds terms of one result.
    AcrossRows, ///< A vector holds one term of several results.
    Running,    ///< Scalars, one after another.
  };

  void reduceAlongRow(const Task &task, Expr unit) const;
  void combineParts(const Task &task, Expr row) const;
  void reduceAcrossRows(const Task &task, Expr chunk) const;
  void accumulateRunning(const Task &task, Expr row) const;

  SmallVector<Variable> startTotals(Builder &b, int count) const;
  void store(const Task &task, size_t result, const Point &point, Expr total) const;

  MapKernelOp op;
  Region &body;
  int lanes;
  LoopAxis kept, reduced;
  Shape resultStrides;
  SmallVector<Accumulator> accumulators;

  Method method = Method::Running;
  LoopNest nest;
  ParallelStage stage;

  // Along rows, a long row is reduced in parts, whose totals a second stage combines.
  int64_t parts = 1, chunksPerPart = 1;
  Workspace shared;
  SmallVector<Workspace::Array> partTotals;
  ParallelStage combiningStage;
};

ReductionEmitter::ReductionEmitter(MapKernelOp op, const std::string &name,
                                   const CpuSubtarget &subtarget)
    : op(op), body(op.getBody()), lanes(subtarget.lanes(sizeof(float))) {
  ArrayRef<int64_t> domain = op.getDomain();
  size_t keptDims = domain.size() - op.getReducedDims();
  kept = LoopAxis::range(domain, 0, keptDims);
  reduced = LoopAxis::range(domain, keptDims, domain.size());
  resultStrides = rowMajorStrides(op.getCumulative() ? domain : domain.take_front(keptDims));
  Reduction reduction = op.getReduction().value_or(Reduction::Sum);
  for (Value result : op.getResults()) {
    Type held = heldType(elementOf(result));
    bool sumsFloats = reduction == Reduction::Sum && isa<FloatType>(held);
    accumulators.push_back({reduction, sumsFloats ? Float64Type::get(op.getContext()) : held});
  }

  if (op.getCumulative()) {
    stage = ParallelStage(name, kept.size(), 4 * reduced.size());
    return;
  }

  LoopNest along(domain, stridesIn(body), keptDims, domain.size(), lanes, kLongestRun);
  LoopNest across(domain, stridesIn(body), 0, keptDims, lanes, kMostColumns);
  auto terms = static_cast<double>(reduced.size());
  // Along rows, each result also pays for combining its lanes.
  int64_t alongCost = std::llround(along.pointCost(body, lanes) * terms) + lanes;
  int64_t acrossCost = std::llround(across.pointCost(body, lanes) * terms);
  if (acrossCost < alongCost && kept.size() > 1) {
    method = Method::AcrossRows;
    nest = across;
    stage = ParallelStage(name, nest.chunks(),
                          acrossCost * std::min(nest.chunkLength, nest.inner.size()));
    return;
  }

  method = Method::AlongRows;
  nest = along;
  int64_t wanted = std::min(kWantedParts / kept.size(), reduced.size() / kShortestPart);
  chunksPerPart = ceilDiv(nest.chunks(), std::max<int64_t>(wanted, 1));
  parts = ceilDiv(nest.chunks(), chunksPerPart);
  stage = ParallelStage(name, kept.size() * parts, alongCost / parts);
  if (parts == 1)
    return;
  for (const Accumulator &accumulator : accumulators)
    partTotals.push_back(shared.add(accumulator.type, kept.size() * parts));
  combiningStage = ParallelStage(name + "_combine", kept.size(), parts);
}

KernelPlan ReductionEmitter::plan() const {
  Kernel kernel{.stages = {stage.describe()}, .sharedBytes = shared.bytes()};
  if (parts > 1)
    kernel.stages.push_back(combiningStage.describe());
  return {.kernel = kernel, .flops = countFloatOps(body) * kept.size() * reduced.size()};
}

void ReductionEmitter::emit(Builder &b) const {
  stage.emit(b, op, [&](const Task &task, Expr unit) {
    switch (method) {
    case Method::AlongRows:
      return reduceAlongRow(task, unit);
    case Method::AcrossRows:
      return reduceAcrossRows(task, unit);
    case Method::Running:
      return accumulateRunning(task, unit);
    }
  });
  if (parts > 1)
    combiningStage.emit(b, op, [&](const Task &task, Expr row) { combineParts(task, row); });
}

SmallVector<Variable> ReductionEmitter::startTotals(Builder &b, int count) const {
  return llvm::map_to_vector(accumulators, [&](const Accumulator &accumulator) {
    return b.variable(vectorOf(accumulator.type, count), accumulator.identity());
  });
}

void ReductionEmitter::store(const Task &task, size_t result, const Point &point,
                             Expr total) const {
  TensorView view = task.view(op->getResult(result), resultStrides);
  view.store(point, roundTo(total, view.element));
}

void ReductionEmitter::reduceAlongRow(const Task &task, Expr unit) const {
  Builder &b = task.b;
  Point result = Point().with(kept, unit / parts);
  SmallVector<Variable> totals = startTotals(b, lanes);
  Span part = Span::chunk(LoopAxis::range(nest.chunks(), 0, 1), chunksPerPart, unit % parts);
  b.loop(part.count, [&](Expr index) {
    auto [row, span] = nest.chunk(result, part.first + index);
    RegionEvaluator atRow(task, row);
    atRow.hoist(body, nest.inner);
    forEachVector(b, span, lanes, [&](Lanes indices, Expr) {
      SmallVector<Expr> terms = atRow.at(row.with(nest.inner, indices)).evaluateYield(body);
      for (auto [accumulator, total, term] : llvm::zip_equal(accumulators, totals, terms)) {
        Expr counted = indices.mask ? select(indices.mask, term, accumulator.identity()) : term;
        total.set(accumulator.combine(total.get(), counted));
      }
    });
    task.countFlops(span.count * countFloatOps(body));
  });

  for (auto [index, accumulator] : llvm::enumerate(accumulators)) {
    Expr total = combineLanes(totals[index].get(),
                              [&](Expr x, Expr y) { return accumulator.combine(x, y); });
    if (parts == 1)
      store(task, index, result, total);
    else
      (partTotals[index].in(task.shared) + unit).store(total);
  }
}

void ReductionEmitter::combineParts(const Task &task, Expr row) const {
  SmallVector<Variable> totals = startTotals(task.b, 1);
  for (auto [index, accumulator, total] : llvm::enumerate(accumulators, totals)) {
    Pointer ofRow = partTotals[index].in(task.shared) + row * parts;
    task.b.loop(parts, [&](Expr part) {
      total.set(accumulator.combine(total.get(), (ofRow + part).load()));
    });
    store(task, index, Point().with(kept, row), total.get());
  }
}

void ReductionEmitter::reduceAcrossRows(const Task &task, Expr chunk) const {
  Builder &b = task.b;
  auto [row, span] = nest.chunk({}, chunk);
  SmallVector<TensorView> totals;
  for (const Accumulator &accumulator : accumulators) {
    Type type = accumulator.type;
    totals.emplace_back(b.stack(storedType(type), nest.chunkLength).address, type, 1);
  }
  LoopAxis columns = LoopAxis::range(nest.chunkLength, 0, 1);
  auto column = [&](Expr start) { return Point().with(columns, Lanes{start, lanes}); };

  b.loop(0, span.count, lanes, [&](Expr start) {
    for (auto [accumulator, total] : llvm::zip_equal(accumulators, totals))
      total.store(column(start), b.as(accumulator.type, accumulator.identity()));
  });
  b.loop(reduced.size(), [&](Expr index) {
    Point termRow = row.with(reduced, index);
    RegionEvaluator atRow(task, termRow);
    atRow.hoist(body, nest.inner);
    forEachVector(b, span, lanes, [&](Lanes indices, Expr start) {
      SmallVector<Expr> terms = atRow.at(termRow.with(nest.inner, indices)).evaluateYield(body);
      for (auto [accumulator, total, term] : llvm::zip_equal(accumulators, totals, terms))
        total.store(column(start), accumulator.combine(total.load(column(start)), term));
    });
  });
  forEachVector(b, span, lanes, [&](Lanes indices, Expr start) {
    for (auto [index, total] : llvm::enumerate(totals))
      store(task, index, row.with(nest.inner, indices), total.load(column(start)));
  });
  task.countFlops(span.count * (reduced.size() * countFloatOps(body)));
}

void ReductionEmitter::accumulateRunning(const Task &task, Expr row) const {
  SmallVector<Variable> totals = startTotals(task.b, 1);
  task.b.loop(reduced.size(), [&](Expr index) {
    Point point = Point().with(kept, row).with(reduced, index);
    SmallVector<Expr> terms = RegionEvaluator(task, point).evaluateYield(body);
    for (auto [result, accumulator, total, term] : llvm::enumerate(accumulators, totals, terms)) {
      total.set(accumulator.combine(total.get(), term));
      store(task, result, point, total.get());
    }
  });
  task.countFlops(reduced.size() * countFloatOps(body));
}

} // namespace

Emitter createReductionEmitter(MapKernelOp op, const std::string &name,
                               const CpuSubtarget &subtarget) {
  return std::make_unique<ReductionEmitter>(op, name, subtarget);
}

} // namespace mw::cpu
