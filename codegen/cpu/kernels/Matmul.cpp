// Matmul kernels.
//
// A unit of work is a block of the result. For each block of the depth it packs its columns of the
// right operand into panels, which stay in the second-level cache, and then passes strips of the
// left operand, one register tile high, across them. Each tile is finished as soon as it is summed.
//
// A transposed left operand, as in a weight's gradient, has one short segment of each strip in each
// of many distant cache lines, which evict one another. So it is packed in bands one line wide, and
// each tile fetches and packs a slice of the next band.
#include "codegen/cpu/kernels/Families.h"
#include "codegen/cpu/kernels/MatmulDomain.h"
#include "codegen/cpu/kernels/RegisterTile.h"
#include "ir/Types.h"

namespace mw::cpu {
namespace {

/// The panels should take under half of the second-level cache, which grows with the vectors.
constexpr int64_t kPanelBytesPerVectorByte = 8 << 10, kMostPanels = 8;
/// Each block of rows packs the panels anew, so blocks are made smaller only to make enough units.
constexpr int64_t kMostRows = 1024, kFewestRows = 256, kWantedMatmulUnits = 16;
/// With so few rows, packing a deep weight would take about as long as multiplying by it.
constexpr int64_t kMostRowsToSwap = 64, kLeastWeightToSwap = 1024;
constexpr size_t kMostPrefetches = 2;

class MatmulEmitter : public KernelEmitter, MatmulDomain {
public:
  MatmulEmitter(MatmulKernelOp op, const std::string &name, const CpuSubtarget &subtarget);

  KernelPlan plan() const override;
  void emit(Builder &b) const override;

private:
  /// What a unit works on, within one block of the depth.
  struct Block {
    const Task &task;
    Point batch;
    Span rows, columns, depth;
    /// Whether this part of the depth follows another, and whether it is the last.
    Expr continues, isLast;
  };

  void chooseBlocks(const CpuSubtarget &subtarget);
  int64_t units() const;

  void emitUnit(const Task &task, Expr unit) const;
  Span wholePairs(const Span &slice) const;
  void packDepthRows(const Block &block, const Operand &operand, const Span &slice,
                     const Span &across, const Panel &panel) const;
  void packPanels(const Block &block) const;
  void multiplyStrip(const Block &block, Expr row) const;
  RegisterTile::Scalars loadStrip(const Block &block, Expr row) const;
  Span sliceOfNextBand(const Block &block, Expr row, Expr column) const;
  void packBand(const Block &block, Expr band, const Span &slice) const;
  SmallVector<Prefetch> prefetchLeft(const Block &block, Expr row, Expr column) const;
  SmallVector<Prefetch> prefetchEpilogue(const Block &block, Expr row, Expr column) const;

  Pointer panelAt(const Block &block, Expr column) const {
    return panels.in(block.task.local) + column * blockDepth;
  }
  /// Bands are double-buffered.
  Panel bandAt(const Block &block, Expr band) const {
    return {packedLeft.in(block.task.local) + band % 2 * (blockDepth * leftPitch), leftPitch};
  }
  bool splitsDepth() const { return blockDepth < depth.size(); }

  /// Whether the weight is the left operand, and is read in place, though the result is then
  /// scattered.
  bool isSwapped;
  RegisterTile tile;
  int64_t blockRows = 1, blockColumns = 1, blockDepth = 1;
  /// How tiles get at the left operand.
  enum class Reading { InPlace, Strips, Bands } reading = Reading::Strips;
  int64_t leftPitch = 0, bandRows = 1;

  Workspace local;
  Workspace::Array panels, packedLeft, sums;
  ParallelStage stage;
};

MatmulEmitter::MatmulEmitter(MatmulKernelOp op, const std::string &name,
                             const CpuSubtarget &subtarget)
    : MatmulDomain(op) {
  isSwapped = !op.isGrouped() && rows.size() > subtarget.lanes(bytesOfScalar(element)) &&
              rows.size() <= kMostRowsToSwap &&
              std::min(columns.size(), depth.size()) >= kLeastWeightToSwap &&
              depth.stride(right.access.getStrides()) == 1;
  if (isSwapped)
    transpose();
  tile = (isSwapped ? RegisterTile::chooseEven : RegisterTile::choose)(
      subtarget, element, usualRows(), columns.size(), flops());
  ArrayRef<int64_t> strides = left.access.getStrides();
  std::optional<int64_t> depthStride = depth.stride(strides);
  tile.takesPairs = subtarget.dotsBF16 && takePairs();
  bool holdsOperands =
      tile.takesPairs ? !oddDepth && depthStride == 1 && rows.stride(strides).value_or(1) % 2 == 0
                      : elementOf(left.tensor) == element;
  // Grouped rows lie anywhere, so they are packed, and each is read along its own elements.
  if (op.isGrouped())
    reading = groupsRows() ? Reading::Strips : Reading::Bands;
  else if (rows.stride(strides) == 1 && depthStride != 1)
    reading = Reading::Bands;
  else if (holdsOperands && rows.stride(strides) && depthStride && std::abs(*depthStride) <= 1)
    reading = Reading::InPlace;
  chooseBlocks(subtarget);

  panels = local.add(element, blockDepth * blockColumns);
  if (reading == Reading::Strips) {
    leftPitch = spreadingPitch(blockDepth, tile.lanes);
    packedLeft = local.add(element, tile.rows * leftPitch);
  } else if (reading == Reading::Bands) {
    bandRows = kCacheLine / bytesOfScalar(elementOf(left.tensor)) / tile.rows * tile.rows;
    leftPitch = roundUp(bandRows, tile.lanes);
    packedLeft = local.add(element, 2 * blockDepth * leftPitch);
  }
  sums = local.add(element, splitsDepth() ? blockRows * blockColumns : tile.rows * tile.columns());
  stage = ParallelStage(name, units(),
                        (blockRows + 16) * blockColumns * depth.size() /
                            (2 * tile.lanes * (groupsDepth() ? batches.size() : 1)));
}

void MatmulEmitter::chooseBlocks(const CpuSubtarget &subtarget) {
  int64_t bytes = bytesOfScalar(element);
  bool readsInPlace = reading == Reading::InPlace;
  // The bytes of one row of a strip. Where the cache is small, a short one leaves room for more
  // panels. A depth of up to twice this is not split if it is read in place.
  int64_t depthBytes = subtarget.vectorBytes >= 64 ? 3 << 10 : 1 << 10;
  bool wholeDepth = readsInPlace && depth.size() * bytes <= 2 * depthBytes;
  blockDepth = evenChunk(depth.size(), wholeDepth ? depth.size() : depthBytes / bytes, tile.lanes);
  int64_t fitting = kPanelBytesPerVectorByte * subtarget.vectorBytes / (blockDepth * bytes);
  // A single strip uses each panel once, so it is best used straight after it is packed.
  int64_t mostPanels =
      usualRows() <= tile.rows ? 1 : std::clamp<int64_t>(fitting / tile.columns(), 1, kMostPanels);
  // Each block of columns packs the strips anew, unless they are read in place.
  int64_t fewestPanels = isSwapped ? kMostPanels : readsInPlace ? 1 : kMostPanels / 2;
  auto setBlocks = [&](int64_t mostRows) {
    blockRows = evenChunk(usualRows(), mostRows, reading == Reading::Bands ? 16 : tile.rows);
    blockRows = roundUp(blockRows, tile.rows);
    blockColumns = evenChunk(columns.size(), mostPanels * tile.columns(), tile.columns());
  };
  setBlocks(kMostRows);
  while (units() < kWantedMatmulUnits && mostPanels > fewestPanels) {
    --mostPanels;
    setBlocks(kMostRows);
  }
  for (int64_t mostRows = kMostRows / 2; units() < kWantedMatmulUnits && mostRows >= kFewestRows;
       mostRows /= 2)
    setBlocks(mostRows);
}

int64_t MatmulEmitter::units() const {
  return countRowBlocks(blockRows) * ceilDiv(columns.size(), blockColumns);
}

KernelPlan MatmulEmitter::plan() const {
  return {.kernel = {.stages = {stage.describe()}, .localBytes = local.bytes()}, .flops = flops()};
}

void MatmulEmitter::emit(Builder &b) const {
  stage.emit(b, op, [&](const Task &task, Expr unit) { emitUnit(task, unit); });
}

void MatmulEmitter::emitUnit(const Task &task, Expr unit) const {
  Builder &b = task.b;
  Digits digits(unit);
  Span myColumns =
      Span::chunk(columns, blockColumns, digits.take(ceilDiv(columns.size(), blockColumns)));
  RowBlock mine = rowBlock(task, digits.rest(), blockRows);
  auto multiply = [&](Expr index) {
    Expr start = splitsDepth() ? index * blockDepth : 0;
    Span slice = mine.depth.chunkAt(start, blockDepth);
    Block block{task,
                mine.batch,
                mine.rows,
                myColumns,
                slice,
                start != 0,
                start + slice.count == mine.depth.count};
    packPanels(block);
    if (reading == Reading::Bands)
      packBand(block, 0, block.depth);
    b.loop(0, mine.rows.count, tile.rows, [&](Expr row) { multiplyStrip(block, row); });
  };
  b.when(
      mine.hasTerms,
      [&] {
        b.loop((mine.depth.count + (blockDepth - 1)) / blockDepth, multiply);
        task.countFlops(mine.rows.count * myColumns.count *
                        (groupsDepth() ? 2 * mine.depth.count : flopsPerResult()));
      },
      [&] { finishWithZeros(task, mine, myColumns); });
}

/// The slice, without an odd depth's last element.
Span MatmulEmitter::wholePairs(const Span &slice) const {
  return oddDepth ? Span{depth, slice.first, min(slice.count, depth.size() - 1 - slice.first)}
                  : slice;
}

/// Gives `panel` a row for each index of the slice. A lone bf16 is held as its pair with zero.
void MatmulEmitter::packDepthRows(const Block &block, const Operand &operand, const Span &slice,
                                  const Span &across, const Panel &panel) const {
  Span whole = wholePairs(slice);
  pack(operand.in(block.task), block.batch, whole, across, panel);
  if (oddDepth)
    block.task.b.when(whole.count < slice.count, [&] {
      pack(operand.unpaired(block.task), block.batch.with(*oddDepth, oddDepth->size() - 1),
           Span::all(LoopAxis()), across, panel.from(whole.count));
    });
}

void MatmulEmitter::packPanels(const Block &block) const {
  Builder &b = block.task.b;
  TensorView source = right.in(block.task);
  // Memory is read fastest in the order of its addresses.
  bool byRows = source.isContiguousAlong(columns, static_cast<int>(tile.lanes));
  int64_t rowsAtOnce = byRows ? kRowsFetchedAhead : blockDepth;
  b.loop(0, block.depth.count, rowsAtOnce, [&](Expr start) {
    Span slice = block.depth.chunkAt(start, rowsAtOnce);
    b.loop(0, block.columns.count, tile.columns(), [&](Expr column) {
      Span some = block.columns.chunkAt(column, tile.columns());
      Panel panel{panelAt(block, column) + start * tile.columns(), tile.columns()};
      // Idle lanes are computed too, and would be slow if they held subnormal numbers.
      b.when(some.count <= tile.columns() - tile.lanes,
             [&] { fill(panel.data, slice.count * tile.columns(), 0); });
      packDepthRows(block, right, slice, some, panel);
    });
  });
}

/// The part of the depth that the tile at this place in the block packs.
Span MatmulEmitter::sliceOfNextBand(const Block &block, Expr row, Expr column) const {
  Expr tilesInStrip = (block.columns.count + (tile.columns() - 1)) / tile.columns();
  Expr tiles = tilesInStrip * (bandRows / tile.rows);
  Expr length = (block.depth.count + tiles - 1) / tiles;
  Expr start = (row % bandRows / tile.rows * tilesInStrip + column / tile.columns()) * length;
  return {block.depth.axis, block.depth.first + start, min(length, block.depth.count - start)};
}

void MatmulEmitter::packBand(const Block &block, Expr band, const Span &slice) const {
  block.task.b.when(band * bandRows < block.rows.count, [&] {
    packDepthRows(block, left, slice, block.rows.chunkAt(band * bandRows, bandRows),
                  {bandAt(block, band).at(slice.first - block.depth.first), leftPitch});
  });
}

RegisterTile::Scalars MatmulEmitter::loadStrip(const Block &block, Expr row) const {
  if (reading == Reading::Bands)
    return {bandAt(block, row / bandRows).at(0, row % bandRows), 1, leftPitch};
  TensorView source = left.in(block.task);
  Expr first = block.rows.first + row;
  if (int64_t each = tile.takesPairs ? 2 : 1; reading == Reading::InPlace)
    return {source.at(block.batch.with(rows, first).with(depth, block.depth.first)).as(element),
            rows.runs(source.strides)[0].stride / each,
            depth.runs(source.strides)[0].stride / each};
  Panel packed{packedLeft.in(block.task.local), leftPitch};
  Span whole = wholePairs(block.depth);
  block.task.b.loop(tile.rows, [&](Expr index) {
    Point start = block.batch.with(block.rows.axis, first + index);
    pack(source, start, Span::all(LoopAxis()), whole, packed.from(index));
    if (oddDepth)
      block.task.b.when(whole.count < block.depth.count, [&] {
        packed.at(index, whole.count)
            .store(left.unpaired(block.task).load(start.with(*oddDepth, oddDepth->size() - 1)));
      });
  });
  return {packed.data, leftPitch, 1};
}

void MatmulEmitter::multiplyStrip(const Block &block, Expr row) const {
  Builder &b = block.task.b;
  // A short last strip is moved up to be whole, and the rows that it repeats are dropped.
  Span strip = block.rows.chunkAt(row, tile.rows);
  Expr repeated = reading == Reading::Bands ? 0 : tile.rows - strip.count;
  RegisterTile::Scalars scalars = loadStrip(block, row - repeated);

  b.loop(0, block.columns.count, tile.columns(), [&](Expr column) {
    Panel tileSums{sums.in(block.task.local), tile.columns()};
    SmallVector<Prefetch> prefetches = prefetchEpilogue(block, row, column);
    if (splitsDepth()) {
      tileSums.data = tileSums.data + (row * blockColumns + column * tile.rows);
      for (Prefetch &early : prefetches)
        early.start.address = select(block.isLast, early.start.address, block.task.local);
      prefetches.push_back(
          {tileSums.data, tile.columns(), tile.vectors * b.subtarget.vectorBytes / kCacheLine});
    }
    llvm::append_range(prefetches, prefetchLeft(block, row, column));
    tile.multiply({.scalars = scalars,
                   .panel = {panelAt(block, column), tile.columns()},
                   .depth = block.depth.count,
                   .sums = tileSums,
                   .adds = block.continues,
                   .prefetches = prefetches});
    if (reading == Reading::Bands)
      packBand(block, row / bandRows + 1, sliceOfNextBand(block, row, column));
    b.when(block.isLast, [&] {
      finish(block.task, block.batch, strip, block.columns.chunkAt(column, tile.columns()),
             tileSums.from(repeated));
    });
  });
}

/// The part of the next strip or band that this tile prefetches.
SmallVector<Prefetch> MatmulEmitter::prefetchLeft(const Block &block, Expr row, Expr column) const {
  TensorView source = left.in(block.task);
  int64_t tiles = blockColumns / tile.columns();
  if (groupsDepth())
    return {};
  if (groupsRows()) {
    // Each tile takes one row, in as many pieces as a prefetch has rows.
    int64_t piece = ceilDiv(blockDepth * (tile.takesPairs ? 2 : 1), tile.rows);
    Point start = block.batch
                      .with(block.rows.axis, block.rows.first + row + tile.rows +
                                                 column / tile.columns() % tile.rows)
                      .with(depth, block.depth.first);
    return {{source.at(start), piece, ceilDiv(piece * left.elementBytes(), kCacheLine)}};
  }
  if (reading != Reading::Bands) {
    int64_t perTile = ceilDiv(blockDepth, tiles);
    Point start = block.batch.with(rows, block.rows.first + row + tile.rows)
                      .with(depth, block.depth.first + column / tile.columns() * perTile);
    return {{source.at(start), rows.runs(source.strides)[0].stride,
             ceilDiv(perTile * (tile.takesPairs ? 4 : left.elementBytes()), kCacheLine)}};
  }

  Expr lastRow = block.rows.first + (row / bandRows + 2) * bandRows - 1;
  Pointer start = source.at(
      block.batch.with(rows, lastRow).with(depth, sliceOfNextBand(block, row, column).first));
  int64_t stride = depth.runs(source.strides)[0].stride;
  int64_t lines = ceilDiv(blockDepth, tiles * (bandRows / tile.rows));
  int64_t streams = std::min<int64_t>(ceilDiv(lines, ceilDiv(blockDepth, 8)), 2);
  SmallVector<Prefetch> result;
  for (int64_t stream = 0; stream < streams; ++stream)
    result.push_back({start + stream * stride, streams * stride,
                      ceilDiv(lines, streams * tile.rows),
                      streams * tile.rows * stride * bytesOfScalar(start.element)});
  return result;
}

SmallVector<Prefetch> MatmulEmitter::prefetchEpilogue(const Block &block, Expr row,
                                                      Expr column) const {
  SmallVector<Prefetch> result;
  if (groupsRows())
    return result;
  Point corner =
      block.batch.with(rows, block.rows.first + row).with(columns, block.columns.first + column);
  auto add = [&](const TensorView &view) {
    result.push_back({view.at(corner), rows.runs(view.strides)[0].stride,
                      ceilDiv(tile.columns() * bytesOfScalar(view.origin.element), kCacheLine)});
  };
  add(block.task.view(op.getResult(), resultStrides));
  for (LoadOp load : op.getEpilogue().getOps<LoadOp>()) {
    TensorView view = block.task.view(load.getTensor(), load.getAccess());
    if (result.size() < kMostPrefetches && rows.moves(view.strides) && columns.moves(view.strides))
      add(view);
  }
  return result;
}

} // namespace

Emitter createMatmulEmitter(MatmulKernelOp op, const std::string &name,
                            const CpuSubtarget &subtarget) {
  return std::make_unique<MatmulEmitter>(op, name, subtarget);
}

} // namespace mw::cpu
