// Matmul kernels with so few rows that reading the right operand is most of the work.
//
// That operand is never packed: it is read once, as a few streams that are far apart. The hardware
// prefetches those, about 1.5 times as fast as it does neighbouring rows. Its vectors run along the
// depth or along the columns, and there is an emitter for each case.
#include "codegen/cpu/emit/Elements.h"
#include "codegen/cpu/kernels/Families.h"
#include "codegen/cpu/kernels/MatmulDomain.h"
#include "codegen/cpu/kernels/RegisterTile.h"

namespace mw::cpu {
namespace {

/// Roughly what one core reads from memory.
constexpr int64_t kBytesPerCycle = 4;

/// Sums each product lane by lane, and combines its lanes at the end. A unit is a block of columns.
/// A tile takes one column from each quarter of the block.
class DotProductsEmitter : public KernelEmitter, MatmulDomain {
public:
  static constexpr int64_t kMostRows = 20;

  DotProductsEmitter(const MatmulDomain &domain, const std::string &name,
                     const CpuSubtarget &subtarget);

  KernelPlan plan() const override {
    return {.kernel = {.stages = {stage.describe()}, .localBytes = local.bytes()},
            .flops = flops()};
  }
  void emit(Builder &b) const override {
    stage.emit(b, op, [&](const Task &task, Expr unit) { emitUnit(task, unit); });
  }

private:
  static constexpr int64_t kTileColumns = 4, kBlockBytes = 128 << 10, kMostColumns = 256;
  /// A tile's columns stay in the first-level cache for so much of the depth, while all rows pass.
  static constexpr int64_t kLongestSlice = 384;
  /// Rounding errors grow with the length of a running sum, so no lane takes more terms in a slice.
  static constexpr int64_t kLongestRun = 1024;

  void emitUnit(const Task &task, Expr unit) const;
  void multiplyBlock(const Task &task, const RowBlock &block, const Span &mine) const;
  void multiplyTile(const Task &task, const RowBlock &block, Expr row, Expr column, Expr apart,
                    const Span &slice) const;
  void forEachDepthVector(Builder &b, const Span &slice,
                          function_ref<void(function_ref<Point(const Point &)>)> body) const;
  int64_t passes() const { return ceilDiv(usualRows(), tileRows); }
  /// The sums, lane by lane, of a row with one of a tile's columns.
  Pointer laneSumsAt(const Task &task, Expr row, int64_t column) const {
    return laneSums.in(task.local) + (row * kTileColumns + column) * lanes;
  }

  int lanes;
  int64_t tileRows, blockColumns, sliceDepth;
  bool takesPairs;
  Workspace local;
  Workspace::Array laneSums, sums;
  ParallelStage stage;
};

DotProductsEmitter::DotProductsEmitter(const MatmulDomain &domain, const std::string &name,
                                       const CpuSubtarget &subtarget)
    : MatmulDomain(domain), lanes(subtarget.lanes(bytesOfScalar(element))),
      tileRows(evenChunk(usualRows(), subtarget.vectorRegisters / 2 / kTileColumns, 1)) {
  int64_t columnBytes = depth.size() * right.elementBytes();
  blockColumns =
      evenChunk(columns.size(), std::min(ceilDiv(kBlockBytes, columnBytes), kMostColumns),
                roundUp(lanes, kTileColumns));
  takesPairs = depth.size() % 2 == 0 && depth.stride(left.access.getStrides()) == 1 &&
               depth.stride(right.access.getStrides()) == 1 && takePairs();
  int64_t longest =
      passes() > 1 && depth.size() > 2 * kLongestSlice ? kLongestSlice : kLongestRun * lanes;
  sliceDepth = evenChunk(depth.size(), op.isWidened() ? depth.size() : longest, lanes);
  laneSums = local.add(element, passes() * tileRows * kTileColumns * lanes);
  sums = local.add(element, usualRows() * blockColumns);
  stage = ParallelStage(name, countRowBlocks(usualRows()) * ceilDiv(columns.size(), blockColumns),
                        blockColumns * columnBytes / kBytesPerCycle);
}

void DotProductsEmitter::emitUnit(const Task &task, Expr unit) const {
  Digits digits(unit);
  Span mine =
      Span::chunk(columns, blockColumns, digits.take(ceilDiv(columns.size(), blockColumns)));
  RowBlock block = rowBlock(task, digits.rest(), usualRows());
  task.b.when(
      block.hasTerms, [&] { multiplyBlock(task, block, mine); },
      [&] { finishWithZeros(task, block, mine); });
}

void DotProductsEmitter::multiplyBlock(const Task &task, const RowBlock &block,
                                       const Span &mine) const {
  Panel results{sums.in(task.local), blockColumns};
  Expr apart = (mine.count + (kTileColumns - 1)) / kTileColumns;
  task.b.loop(apart, [&](Expr column) {
    task.b.loop(ceilDiv(depth.size(), sliceDepth), [&](Expr slice) {
      task.b.loop(0, block.rows.count, tileRows, [&](Expr row) {
        multiplyTile(task, block, row, mine.first + column, apart,
                     Span::chunk(depth, sliceDepth, slice));
      });
    });
    task.b.loop(block.rows.count, [&](Expr row) {
      for (int64_t index = 0; index < kTileColumns; ++index)
        results.at(row, column + apart * index)
            .store(combineLanes(laneSumsAt(task, row, index).load(lanes), operator+));
    });
  });
  finish(task, block.batch, block.rows, mine, results);
  task.countFlops(mine.count * (block.rows.count * flopsPerResult()));
}

/// `body` gets a function that moves a point to the next vector of terms. The loop is unrolled over
/// a group of narrow weights, whose scale and bytes are then loaded once.
void DotProductsEmitter::forEachDepthVector(
    Builder &b, const Span &slice,
    function_ref<void(function_ref<Point(const Point &)>)> body) const {
  constexpr int64_t kLargestGroup = 128;
  ArrayRef<int64_t> domain = op.getDomain();
  size_t groups = domain.size() - 2;
  if (!op.isWidened() || op.getContractedDims() < 3 || domain.back() % lanes != 0 ||
      domain[groups] * domain.back() > kLargestGroup)
    return forEachVector(b, slice, lanes, [&](Lanes indices, Expr) {
      body([&](const Point &start) { return start.with(depth, indices); });
    });
  LoopAxis outer = LoopAxis::range(domain, domain.size() - op.getContractedDims(), groups),
           places(domain, groups), bytes(domain, groups + 1);
  b.loop(outer.size(), [&](Expr group) {
    for (int64_t byte = 0; byte < bytes.size(); byte += lanes)
      for (int64_t place = 0; place < places.size(); ++place)
        body([&](const Point &start) {
          return start.with(outer, group).with(places, place).with(bytes, Lanes{byte, lanes});
        });
  });
}

/// A tile that overhangs the result repeats its last row or column.
void DotProductsEmitter::multiplyTile(const Task &task, const RowBlock &block, Expr row,
                                      Expr column, Expr apart, const Span &slice) const {
  Builder &b = task.b;
  auto linesFrom = [&](const LoopAxis &axis, Expr first, Expr step, int64_t count) {
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t index) {
      return block.batch.with(axis, min(first + step * index, axis.size() - 1));
    });
  };
  auto myRows = linesFrom(block.rows.axis, block.rows.first + row, 1, tileRows);
  auto myColumns = linesFrom(columns, column, apart, kTileColumns);
  SmallVector<Variable> totals;
  for (int64_t index = 0; index < tileRows * kTileColumns; ++index)
    totals.push_back(b.variable(vectorOf(element, lanes), 0));

  TensorView streamed = right.in(task);
  // The passes over the rows each prefetch a part of the next slice. Otherwise memory would be busy
  // only during the first.
  int64_t perPass = ceilDiv(kTileColumns, passes()), ahead = sliceDepth * (takesPairs ? 2 : 1);
  auto fetched = linesFrom(columns, column + row / tileRows * perPass % kTileColumns * apart, apart,
                           passes() > 1 ? perPass : 0);
  forEachDepthVector(b, slice, [&](function_ref<Point(const Point &)> atTerms) {
    SmallVector<Expr> factors;
    for (const Point &start : myColumns)
      factors.push_back(streamed.load(atTerms(start)));
    for (const Point &start : fetched)
      (streamed.at(atTerms(start)) + ahead).prefetch();
    for (auto [index, start] : llvm::enumerate(myRows)) {
      Expr x = left.in(task).load(atTerms(start));
      for (auto [total, factor] :
           llvm::zip(ArrayRef(totals).drop_front(index * kTileColumns), factors))
        total.set((takesPairs ? addPairProducts : multiplyAdd)(x, factor, total.get()));
    }
  });
  if (sliceDepth < depth.size())
    b.when(slice.first != 0, [&] {
      for (auto [index, total] : llvm::enumerate(totals))
        total.set(total.get() + laneSumsAt(task, row, static_cast<int64_t>(index)).load(lanes));
    });
  for (auto [index, total] : llvm::enumerate(totals))
    laneSumsAt(task, row, static_cast<int64_t>(index)).store(total.get());
}

/// Adds up multiples of the right operand's rows. Narrow blocks of columns would read those rows in
/// short chunks, so the depth is split among the units (split-k), and a second stage adds the
/// parts.
class ScaledRowsEmitter : public KernelEmitter, MatmulDomain {
public:
  static constexpr int64_t kMostRows = 8;

  ScaledRowsEmitter(const MatmulDomain &domain, const std::string &name,
                    const CpuSubtarget &subtarget);

  KernelPlan plan() const override {
    return {.kernel = {.stages = {stage.describe(), combiningStage.describe()},
                       .sharedBytes = shared.bytes(),
                       .localBytes = local.bytes()},
            .flops = flops()};
  }
  void emit(Builder &b) const override {
    stage.emit(b, op, [&](const Task &task, Expr unit) {
      Block block = blockAt(task, unit / parts);
      b.when(block.hasTerms, [&] { sumPart(task, block, unit); });
    });
    combiningStage.emit(b, op, [&](const Task &task, Expr index) {
      Block block = blockAt(task, index);
      b.when(
          block.hasTerms, [&] { combineParts(task, block, index * parts); },
          [&] { finishWithZeros(task, block, block.columns); });
    });
  }

private:
  static constexpr int64_t kMostColumns = 1024, kWantedUnits = 16;
  static constexpr int64_t kShortestPart = 64, kLongestPart = 4096;

  /// A block of the result.
  struct Block : RowBlock {
    Span columns;
  };

  Block blockAt(const Task &task, Expr index) const;
  void sumPart(const Task &task, const Block &block, Expr unit) const;
  void combineParts(const Task &task, const Block &block, Expr firstUnit) const;

  Panel sumsOf(const Task &task, Expr unit) const {
    return {partSums.in(task.shared) + unit * (usualRows() * sumsPitch), sumsPitch};
  }

  /// A cache line of sums, however many registers that takes.
  int lanes;
  /// So many rows of the right operand are added at a time.
  int64_t streams;
  int64_t blockColumns, sumsPitch, partDepth, parts;
  Workspace shared, local;
  Workspace::Array partSums, packedLeft;
  ParallelStage stage, combiningStage;
};

ScaledRowsEmitter::ScaledRowsEmitter(const MatmulDomain &domain, const std::string &name,
                                     const CpuSubtarget &subtarget)
    : MatmulDomain(domain), lanes(static_cast<int>(kCacheLine / bytesOfScalar(element))),
      streams(8 * subtarget.vectorBytes / kCacheLine),
      blockColumns(evenChunk(columns.size(), kMostColumns, lanes)),
      sumsPitch(spreadingPitch(blockColumns, lanes)) {
  int64_t blocks = countRowBlocks(usualRows()) * ceilDiv(columns.size(), blockColumns);
  int64_t longest =
      std::clamp(ceilDiv(depth.size(), ceilDiv(kWantedUnits, blocks)), kShortestPart, kLongestPart);
  partDepth = evenChunk(depth.size(), longest, lanes);
  parts = ceilDiv(depth.size(), partDepth);
  partSums = shared.add(element, blocks * parts * usualRows() * sumsPitch);
  packedLeft = local.add(element, roundUp(usualRows(), lanes) * spreadingPitch(partDepth, lanes));
  stage = ParallelStage(name, blocks * parts,
                        partDepth * blockColumns * right.elementBytes() / kBytesPerCycle);
  combiningStage = ParallelStage(name + "_combine", blocks, parts * usualRows() * blockColumns / 4);
}

ScaledRowsEmitter::Block ScaledRowsEmitter::blockAt(const Task &task, Expr index) const {
  Digits digits(index);
  Span span =
      Span::chunk(columns, blockColumns, digits.take(ceilDiv(columns.size(), blockColumns)));
  return {rowBlock(task, digits.rest(), usualRows()), span};
}

void ScaledRowsEmitter::sumPart(const Task &task, const Block &block, Expr unit) const {
  Builder &b = task.b;
  Span part = Span::chunk(depth, partDepth, unit % parts);
  Panel scalars{packedLeft.in(task.local), spreadingPitch(partDepth, lanes)},
      sums = sumsOf(task, unit);
  pack(left.in(task), block.batch, block.rows, part, scalars);
  fill(sums.data, block.rows.count * sumsPitch, 0);

  TensorView streamed = right.in(task);
  Expr apart = part.count / streams;
  int64_t ahead = depth.runs(streamed.strides)[0].stride;
  auto addSteps = [&](Expr first, int64_t steps) {
    forEachVector(b, block.columns, lanes, [&](Lanes indices, Expr column) {
      SmallVector<Expr> factors;
      for (int64_t step = 0; step < steps; ++step) {
        Point point =
            block.batch.with(depth, part.first + first + apart * step).with(columns, indices);
        factors.push_back(streamed.load(point));
        if (ahead)
          (streamed.at(point) + ahead).prefetch();
      }
      b.loop(block.rows.count, [&](Expr row) {
        Expr sum = sums.at(row, column).load(lanes);
        for (auto [step, factor] : llvm::enumerate(factors))
          sum = multiplyAdd((scalars.at(row, first) + apart * step).load(), factor, sum);
        sums.at(row, column).store(sum);
      });
    });
  };
  b.loop(apart, [&](Expr first) { addSteps(first, streams); });
  if (part.granule % streams != 0)
    b.loop(apart * streams, part.count, 1, [&](Expr first) { addSteps(first, 1); });
  task.countFlops(block.columns.count * part.count * (2 * block.rows.count));
}

void ScaledRowsEmitter::combineParts(const Task &task, const Block &block, Expr firstUnit) const {
  Panel totals = sumsOf(task, firstUnit);
  task.b.loop(1, parts, 1, [&](Expr part) {
    Pointer sums = sumsOf(task, firstUnit + part).data;
    task.b.loop(0, block.rows.count * sumsPitch, lanes, [&](Expr index) {
      Pointer total = totals.data + index;
      total.store(total.load(lanes) + (sums + index).load(lanes));
    });
  });
  finish(task, block.batch, block.rows, block.columns, totals);
}

} // namespace

Emitter createFewRowsMatmulEmitter(MatmulKernelOp op, const std::string &name,
                                   const CpuSubtarget &subtarget) {
  MatmulDomain domain(op);
  if (domain.groupsDepth())
    return nullptr;
  if (!domain.groupsRows() && domain.columns.size() < domain.rows.size())
    domain.transpose();
  int lanes = subtarget.lanes(bytesOfScalar(domain.element));
  auto isContiguousAlong = [&](const MatmulDomain::Operand &operand, const LoopAxis &axis) {
    return axis.size() >= lanes && axis.laneStride(operand.access.getStrides(), lanes) == 1;
  };
  if (domain.usualRows() <= DotProductsEmitter::kMostRows &&
      isContiguousAlong(domain.left, domain.depth) && isContiguousAlong(domain.right, domain.depth))
    return std::make_unique<DotProductsEmitter>(domain, name, subtarget);
  // A shallow product's partial sums would be about as large as its operand.
  if (domain.usualRows() <= ScaledRowsEmitter::kMostRows &&
      isContiguousAlong(domain.right, domain.columns) &&
      domain.depth.size() >= 8 * domain.usualRows())
    return std::make_unique<ScaledRowsEmitter>(domain, name, subtarget);
  return nullptr;
}

} // namespace mw::cpu
