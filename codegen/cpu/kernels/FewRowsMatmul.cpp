// Matmul kernels with so few rows that reading the right operand is most of the work.
//
// That operand is never packed: it is read once, in the order in which it lies, and fetched ahead.
// Its vectors lie along the depth or along the columns, and there is an emitter for each case.
#include "codegen/cpu/emit/Elements.h"
#include "codegen/cpu/kernels/Families.h"
#include "codegen/cpu/kernels/MatmulDomain.h"
#include "codegen/cpu/kernels/RegisterTile.h"

namespace mw::cpu {
namespace {

/// Roughly what one core reads from memory.
constexpr int64_t kBytesPerCycle = 4;

/// Sums each product lane by lane, and combines its lanes at the end. A unit is a block of columns.
class DotProductsEmitter : public KernelEmitter, MatmulDomain {
public:
  static constexpr int64_t kMostRows = 16;

  DotProductsEmitter(const MatmulDomain &domain, const std::string &name, const Machine &machine);

  KernelPlan plan() const override {
    return {.kernel = {.stages = {stage.describe()}, .localBytes = local.bytes()},
            .flops = flops()};
  }
  void emit(Builder &b) const override {
    stage.emit(b, op, [&](const Task &task, Expr unit) { emitUnit(task, unit); });
  }

private:
  static constexpr int64_t kTileColumns = 4, kBytesFetchedAhead = 4 << 10;

  void emitUnit(const Task &task, Expr unit) const;
  void multiplyTile(const Task &task, const Point &batch, Expr row, Expr column,
                    const Panel &results) const;

  int lanes;
  int64_t tileRows, blockColumns, columnBytes;
  bool takesPairs;
  Workspace local;
  Workspace::Array sums;
  Stage stage;
};

DotProductsEmitter::DotProductsEmitter(const MatmulDomain &domain, const std::string &name,
                                       const Machine &machine)
    : MatmulDomain(domain), lanes(machine.lanes(bytesOfScalar(element))),
      tileRows(evenPiece(rows.size(), machine.vectorRegisters / 2 / kTileColumns, 1)),
      blockColumns(roundUp(lanes, kTileColumns)), columnBytes(depth.size() * right.elementBytes()) {
  takesPairs = machine.dotsBF16 && depth.size() % 2 == 0 &&
               depth.stride(left.access.getStrides()) == 1 &&
               depth.stride(right.access.getStrides()) == 1 && takePairs();
  sums = local.add(element, roundUp(rows.size(), tileRows) * blockColumns);
  stage = Stage(name, batches.size() * ceilDiv(columns.size(), blockColumns),
                blockColumns * columnBytes / kBytesPerCycle);
}

void DotProductsEmitter::emitUnit(const Task &task, Expr unit) const {
  Digits digits(unit);
  Span mine =
      Span::piece(columns, blockColumns, digits.take(ceilDiv(columns.size(), blockColumns)));
  Point batch = Point().with(batches, digits.rest());
  Panel results{sums.in(task.local), blockColumns};
  task.b.loop(0, mine.count, kTileColumns, [&](Expr column) {
    task.b.loop(0, rows.size(), tileRows, [&](Expr row) {
      multiplyTile(task, batch, row, mine.first + column, results.from(row, column));
    });
  });
  finish(task, batch, Span::all(rows), mine, results);
  task.countFlops(mine.count * (rows.size() * flopsPerResult()));
}

/// A tile that overhangs the result repeats its last row or column.
void DotProductsEmitter::multiplyTile(const Task &task, const Point &batch, Expr row, Expr column,
                                      const Panel &results) const {
  Builder &b = task.b;
  auto linesFrom = [&](const Axis &axis, Expr first, int64_t count) {
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t index) {
      return batch.with(axis, min(first + index, axis.size() - 1));
    });
  };
  auto myRows = linesFrom(rows, row, tileRows);
  auto myColumns = linesFrom(columns, column, kTileColumns);
  SmallVector<Variable> totals;
  for (int64_t index = 0; index < tileRows * kTileColumns; ++index)
    totals.push_back(b.variable(vectorOf(element, lanes), 0));

  View streamed = right.in(task);
  int64_t ahead = ceilDiv(kBytesFetchedAhead, kTileColumns * columnBytes) * kTileColumns *
                  columns.runs(streamed.strides)[0].stride;
  // The passes over the rows share out the columns to fetch, so that memory is busy during all.
  int64_t share = ceilDiv(kTileColumns, ceilDiv(rows.size(), tileRows));
  auto fetched =
      linesFrom(columns, column + row / tileRows * share % kTileColumns, ahead ? share : 0);
  forEachVector(b, Span::all(depth), lanes, [&](Lanes indices, Expr) {
    SmallVector<Expr> factors;
    for (const Point &start : myColumns)
      factors.push_back(streamed.load(start.with(depth, indices)));
    for (const Point &start : fetched)
      (streamed.at(start.with(depth, indices)) + ahead).prefetch();
    for (auto [index, start] : llvm::enumerate(myRows)) {
      Expr x = left.in(task).load(start.with(depth, indices));
      for (auto [total, factor] :
           llvm::zip(ArrayRef(totals).drop_front(index * kTileColumns), factors))
        total.set((takesPairs ? addPairProducts : multiplyAdd)(x, factor, total.get()));
    }
  });
  for (auto [index, total] : llvm::enumerate(totals))
    results.at(index / kTileColumns, index % kTileColumns)
        .store(combineLanes(total.get(), operator+));
}

/// Adds up multiples of the right operand's rows. Cutting its columns finely would break those
/// into short pieces, so units are made by cutting the depth, and a second stage adds the parts.
class ScaledRowsEmitter : public KernelEmitter, MatmulDomain {
public:
  static constexpr int64_t kMostRows = 8;

  ScaledRowsEmitter(const MatmulDomain &domain, const std::string &name, const Machine &machine);

  KernelPlan plan() const override {
    return {.kernel = {.stages = {stage.describe(), combiningStage.describe()},
                       .sharedBytes = shared.bytes(),
                       .localBytes = local.bytes()},
            .flops = flops()};
  }
  void emit(Builder &b) const override {
    stage.emit(b, op, [&](const Task &task, Expr unit) { sumPart(task, unit); });
    combiningStage.emit(b, op, [&](const Task &task, Expr block) { combineParts(task, block); });
  }

private:
  /// So many rows of the right operand are added at a time.
  static constexpr int64_t kSteps = 8;
  static constexpr int64_t kMostColumns = 1024, kWantedUnits = 16;
  static constexpr int64_t kShortestPart = 64, kLongestPart = 4096;

  void sumPart(const Task &task, Expr unit) const;
  void combineParts(const Task &task, Expr block) const;

  /// The batch and the columns of a block of the result.
  std::pair<Point, Span> blockAt(Expr index) const;
  Panel sumsOf(const Task &task, Expr unit) const {
    return {partSums.in(task.shared) + unit * (rows.size() * blockColumns), blockColumns};
  }

  int lanes;
  int64_t blockColumns, partDepth, parts;
  Workspace shared, local;
  Workspace::Array partSums, packedLeft;
  Stage stage, combiningStage;
};

ScaledRowsEmitter::ScaledRowsEmitter(const MatmulDomain &domain, const std::string &name,
                                     const Machine &machine)
    : MatmulDomain(domain), lanes(machine.lanes(bytesOfScalar(element))),
      blockColumns(evenPiece(columns.size(), kMostColumns, lanes)) {
  int64_t blocks = batches.size() * ceilDiv(columns.size(), blockColumns);
  int64_t longest =
      std::clamp(ceilDiv(depth.size(), ceilDiv(kWantedUnits, blocks)), kShortestPart, kLongestPart);
  partDepth = evenPiece(depth.size(), longest, roundUp(kSteps, lanes));
  parts = ceilDiv(depth.size(), partDepth);
  partSums = shared.add(element, blocks * parts * rows.size() * blockColumns);
  packedLeft = local.add(element, roundUp(rows.size(), lanes) * partDepth);
  stage =
      Stage(name, blocks * parts, partDepth * blockColumns * right.elementBytes() / kBytesPerCycle);
  combiningStage = Stage(name + "_combine", blocks, parts * rows.size() * blockColumns / 4);
}

std::pair<Point, Span> ScaledRowsEmitter::blockAt(Expr index) const {
  Digits digits(index);
  Span span =
      Span::piece(columns, blockColumns, digits.take(ceilDiv(columns.size(), blockColumns)));
  return {Point().with(batches, digits.rest()), span};
}

void ScaledRowsEmitter::sumPart(const Task &task, Expr unit) const {
  Builder &b = task.b;
  auto [batch, mine] = blockAt(unit / parts);
  Span part = Span::piece(depth, partDepth, unit % parts);
  Panel scalars{packedLeft.in(task.local), partDepth}, sums = sumsOf(task, unit);
  pack(left.in(task), batch, Span::all(rows), part, scalars);
  fill(sums.data, rows.size() * blockColumns, 0);

  View streamed = right.in(task);
  int64_t ahead = kSteps * depth.runs(streamed.strides)[0].stride;
  auto addSteps = [&](Expr first, int64_t steps) {
    forEachVector(b, mine, lanes, [&](Lanes indices, Expr column) {
      SmallVector<Expr> factors;
      for (int64_t step = 0; step < steps; ++step) {
        Point point = batch.with(depth, part.first + first + step).with(columns, indices);
        factors.push_back(streamed.load(point));
        if (ahead)
          (streamed.at(point) + ahead).prefetch();
      }
      b.loop(rows.size(), [&](Expr row) {
        Expr sum = sums.at(row, column).load(lanes);
        for (auto [step, factor] : llvm::enumerate(factors))
          sum = multiplyAdd((scalars.at(row, first) + step).load(), factor, sum);
        sums.at(row, column).store(sum);
      });
    });
  };
  Expr whole = part.count & -kSteps;
  b.loop(0, whole, kSteps, [&](Expr first) { addSteps(first, kSteps); });
  if (part.granule % kSteps != 0)
    b.loop(whole, part.count, 1, [&](Expr first) { addSteps(first, 1); });
  task.countFlops(mine.count * part.count * (2 * rows.size()));
}

void ScaledRowsEmitter::combineParts(const Task &task, Expr block) const {
  Panel totals = sumsOf(task, block * parts);
  task.b.loop(1, parts, 1, [&](Expr part) {
    Pointer sums = sumsOf(task, block * parts + part).data;
    task.b.loop(0, rows.size() * blockColumns, lanes, [&](Expr index) {
      Pointer total = totals.data + index;
      total.store(total.load(lanes) + (sums + index).load(lanes));
    });
  });
  auto [batch, mine] = blockAt(block);
  finish(task, batch, Span::all(rows), mine, totals);
}

} // namespace

Emitter createFewRowsMatmulEmitter(MatmulKernelOp op, const std::string &name,
                                   const Machine &machine) {
  MatmulDomain domain(op);
  if (domain.columns.size() < domain.rows.size())
    domain.transpose();
  int lanes = machine.lanes(bytesOfScalar(domain.element));
  auto liesAlong = [&](const MatmulDomain::Operand &operand, const Axis &axis) {
    return axis.size() >= lanes && axis.laneStride(operand.access.getStrides(), lanes) == 1;
  };
  if (domain.rows.size() <= DotProductsEmitter::kMostRows && liesAlong(domain.left, domain.depth) &&
      liesAlong(domain.right, domain.depth))
    return std::make_unique<DotProductsEmitter>(domain, name, machine);
  // A shallow product's partial sums would be about as large as its operand.
  if (domain.rows.size() <= ScaledRowsEmitter::kMostRows &&
      liesAlong(domain.right, domain.columns) && domain.depth.size() >= 8 * domain.rows.size())
    return std::make_unique<ScaledRowsEmitter>(domain, name, machine);
  return nullptr;
}

} // namespace mw::cpu
