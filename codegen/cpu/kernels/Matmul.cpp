// Matmul kernels.
//
// A unit of work is a block of the result. For each block of the depth it packs its columns of the
// right operand into panels, which stay in the second-level cache, and then passes strips of the
// left operand, one register tile high, across them. Each tile is finished as soon as it is summed.
#include "codegen/cpu/emit/RegionEvaluator.h"
#include "codegen/cpu/kernels/Families.h"
#include "codegen/cpu/kernels/RegisterTile.h"
#include "ir/Types.h"

namespace mw::cpu {
namespace {

/// The bytes of one row of a strip. A depth of up to twice this is not cut if it is read in place.
constexpr int64_t kDepthBytes = 3 << 10;
/// The panels should take under half of the second-level cache, which grows with the vectors.
constexpr int64_t kPanelBytesPerVectorByte = 8 << 10, kMostPanels = 8;
/// Each block of rows packs the panels anew, so blocks are cut short only to make enough units.
constexpr int64_t kMostRows = 1024, kFewestRows = 256, kWantedUnits = 16;
constexpr size_t kMostLookaheads = 3;

struct Operand {
  Value tensor;
  AccessAttr access;
};

class MatmulEmitter : public KernelEmitter {
public:
  MatmulEmitter(MatmulKernelOp op, const std::string &name, const Machine &machine);

  KernelPlan plan() const override;
  void emit(Builder &b) const override;

private:
  /// What a unit works on, within one block of the depth.
  struct Block {
    const Task &task;
    Point batch;
    Span rows, columns, depth;
  };

  void classifyDimensions();
  void chooseBlocks(const Machine &machine);
  int64_t units() const;
  int64_t flops() const { return 2 * elementCount(op.getDomain()); }

  void emitUnit(const Task &task, Expr unit) const;
  void packPanels(const Block &block) const;
  void multiplyStrip(const Block &block, Expr row) const;
  RegisterTile::Scalars loadStrip(const Block &block, const Span &strip) const;
  SmallVector<Lookahead> lookAhead(const Block &block, const Span &strip, Expr column) const;
  void finishTile(const Block &block, const Span &strip, const Span &tileColumns,
                  const Panel &tileSums) const;

  Pointer panelAt(const Block &block, Expr column) const {
    return panels.in(block.task.local) + column * blockDepth;
  }
  bool splitsDepth() const { return blockDepth < depth.size(); }

  mutable MatmulKernelOp op;
  Type element;
  Operand left, right;
  Axis batches, rows, columns, depth;
  Shape resultStrides;

  RegisterTile tile;
  int64_t blockRows = 1, blockColumns = 1, blockDepth = 1;
  /// Whether tiles read the left operand where it lies, and otherwise how a strip is packed.
  bool readsInPlace = false, packsStripByDepth = false;
  int64_t stripPitch = 0;

  Workspace local;
  Workspace::Array panels, packedStrip, sums;
  Stage stage;
};

MatmulEmitter::MatmulEmitter(MatmulKernelOp op, const std::string &name, const Machine &machine)
    : op(op), element(getAccumulatorType(elementOf(op.getLhs()))),
      left{op.getLhs(), op.getLhsAccess()}, right{op.getRhs(), op.getRhsAccess()} {
  classifyDimensions();
  tile = RegisterTile::choose(machine, element, rows.size(), columns.size(), flops());
  ArrayRef<int64_t> strides = left.access.getStrides();
  std::optional<int64_t> depthStride = depth.stride(strides);
  packsStripByDepth = rows.stride(strides) == 1 && depthStride != 1;
  readsInPlace = elementOf(left.tensor) == element && rows.stride(strides) && depthStride &&
                 std::abs(*depthStride) <= 1;
  chooseBlocks(machine);

  stripPitch =
      packsStripByDepth ? roundUp(tile.rows, tile.lanes) : spreadingPitch(blockDepth, tile.lanes);

  panels = local.add(element, blockDepth * blockColumns);
  if (!readsInPlace)
    packedStrip = local.add(element, stripPitch * (packsStripByDepth ? blockDepth : tile.rows));
  sums = local.add(element, splitsDepth() ? blockRows * blockColumns : tile.rows * tile.columns());
  stage = Stage(name, units(), (blockRows + 16) * blockColumns * depth.size() / (2 * tile.lanes));
}

/// Vectors lie along the columns, so those are the ones that the result has innermost.
void MatmulEmitter::classifyDimensions() {
  ArrayRef<int64_t> domain = op.getDomain();
  size_t kept = domain.size() - op.getContractedDims();
  SmallVector<size_t> batchDims, rowDims, columnDims;
  for (size_t dim = 0; dim < kept; ++dim) {
    bool inLeft = left.access.getStrides()[dim] != 0, inRight = right.access.getStrides()[dim] != 0;
    if (domain[dim] > 1)
      (inLeft == inRight ? batchDims : inLeft ? rowDims : columnDims).push_back(dim);
  }
  if (!rowDims.empty() && (columnDims.empty() || rowDims.back() > columnDims.back())) {
    std::swap(left, right);
    std::swap(rowDims, columnDims);
  }
  batches = Axis(domain, batchDims);
  rows = Axis(domain, rowDims);
  columns = Axis(domain, columnDims);
  depth = Axis::range(domain, kept, domain.size());
  resultStrides = rowMajorStrides(domain.take_front(kept));
}

void MatmulEmitter::chooseBlocks(const Machine &machine) {
  int64_t bytes = bytesOfScalar(element);
  bool wholeDepth = readsInPlace && depth.size() * bytes <= 2 * kDepthBytes;
  blockDepth = evenPiece(depth.size(), wholeDepth ? depth.size() : kDepthBytes / bytes, tile.lanes);
  int64_t fitting = kPanelBytesPerVectorByte * machine.vectorBytes / (blockDepth * bytes);
  // A single strip uses each panel once, so it is best used straight after it is packed.
  int64_t mostPanels =
      rows.size() <= tile.rows ? 1 : std::clamp<int64_t>(fitting / tile.columns(), 1, kMostPanels);
  // Each block of columns packs the strips anew, unless they are read in place.
  int64_t fewestPanels = readsInPlace ? 1 : kMostPanels / 2;
  auto cut = [&](int64_t mostRows) {
    blockRows = evenPiece(rows.size(), mostRows, tile.rows);
    blockColumns = evenPiece(columns.size(), mostPanels * tile.columns(), tile.columns());
  };
  cut(kMostRows);
  while (units() < kWantedUnits && mostPanels > fewestPanels) {
    --mostPanels;
    cut(kMostRows);
  }
  for (int64_t mostRows = kMostRows / 2; units() < kWantedUnits && mostRows >= kFewestRows;
       mostRows /= 2)
    cut(mostRows);
}

int64_t MatmulEmitter::units() const {
  return batches.size() * ceilDiv(rows.size(), blockRows) * ceilDiv(columns.size(), blockColumns);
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
      Span::piece(columns, blockColumns, digits.take(ceilDiv(columns.size(), blockColumns)));
  Span myRows = Span::piece(rows, blockRows, digits.take(ceilDiv(rows.size(), blockRows)));
  Point batch = Point().with(batches, digits.rest());

  b.loop(ceilDiv(depth.size(), blockDepth), [&](Expr index) {
    Block block{task, batch, myRows, myColumns, Span::piece(depth, blockDepth, index)};
    packPanels(block);
    b.loop(0, myRows.count, tile.rows, [&](Expr row) { multiplyStrip(block, row); });
  });
  task.countFlops(myRows.count * myColumns.count * (2 * depth.size()));
}

void MatmulEmitter::packPanels(const Block &block) const {
  Builder &b = block.task.b;
  View source = block.task.view(right.tensor, right.access);
  b.loop(0, block.columns.count, tile.columns(), [&](Expr column) {
    Span some = block.columns.pieceAt(column, tile.columns());
    Panel panel{panelAt(block, column), tile.columns()};
    // Idle lanes are computed too, and would be slow if they held subnormal numbers.
    b.when(some.count <= tile.columns() - tile.lanes,
           [&] { fill(panel.data, block.depth.count * tile.columns(), 0); });
    pack(source, block.batch, block.depth, some, panel);
  });
}

RegisterTile::Scalars MatmulEmitter::loadStrip(const Block &block, const Span &strip) const {
  View source = block.task.view(left.tensor, left.access);
  if (readsInPlace)
    return {source.at(block.batch.with(rows, strip.first).with(depth, block.depth.first)),
            rows.runs(source.strides)[0].stride, depth.runs(source.strides)[0].stride};
  Panel packed{packedStrip.in(block.task.local), stripPitch};
  if (packsStripByDepth) {
    pack(source, block.batch, block.depth, strip, packed);
    return {packed.data, 1, stripPitch};
  }
  block.task.b.loop(strip.count, [&](Expr row) {
    pack(source, block.batch.with(rows, strip.first + row), Span::all(Axis()), block.depth,
         {packed.at(row), stripPitch});
  });
  return {packed.data, stripPitch, 1};
}

void MatmulEmitter::multiplyStrip(const Block &block, Expr row) const {
  Builder &b = block.task.b;
  // A short last strip is moved up to be whole, and the rows that it repeats are dropped.
  Span strip = block.rows.pieceAt(row, tile.rows);
  Expr repeated = tile.rows - strip.count;
  RegisterTile::Scalars scalars =
      loadStrip(block, {rows, strip.first - repeated, tile.rows, tile.rows});

  b.loop(0, block.columns.count, tile.columns(), [&](Expr column) {
    Panel tileSums{sums.in(block.task.local), tile.columns()};
    if (splitsDepth())
      tileSums.data = tileSums.data + (row * blockColumns + column * tile.rows);
    tile.multiply({.scalars = scalars,
                   .panel = panelAt(block, column),
                   .depth = block.depth.count,
                   .sums = tileSums.data,
                   .adds = block.depth.first != 0,
                   .lookaheads = lookAhead(block, strip, column)});
    b.when(block.depth.first + block.depth.count == depth.size(), [&] {
      finishTile(block, strip, block.columns.pieceAt(column, tile.columns()),
                 {tileSums.at(repeated), tile.columns()});
    });
  });
}

/// While a tile is summed, it fetches its share of the next strip and what its epilogue will touch.
SmallVector<Lookahead> MatmulEmitter::lookAhead(const Block &block, const Span &strip,
                                                Expr column) const {
  const Task &task = block.task;
  SmallVector<Lookahead> result;
  auto add = [&](const View &view, const Point &point, int64_t elements) {
    result.push_back({view.at(point), rows.runs(view.strides)[0].stride,
                      ceilDiv(elements * bytesOfScalar(view.origin.element), kCacheLine)});
  };
  int64_t share = ceilDiv(blockDepth, blockColumns / tile.columns());
  add(task.view(left.tensor, left.access),
      block.batch.with(rows, strip.first + tile.rows)
          .with(depth, block.depth.first + column / tile.columns() * share),
      share);

  Point corner = block.batch.with(rows, strip.first).with(columns, block.columns.first + column);
  add(task.view(op.getResult(), resultStrides), corner, tile.columns());
  for (LoadOp load : op.getEpilogue().getOps<LoadOp>()) {
    View view = task.view(load.getTensor(), load.getAccess());
    if (result.size() < kMostLookaheads && rows.moves(view.strides) && columns.moves(view.strides))
      add(view, corner, tile.columns());
  }
  return result;
}

void MatmulEmitter::finishTile(const Block &block, const Span &strip, const Span &tileColumns,
                               const Panel &tileSums) const {
  Builder &b = block.task.b;
  Region &epilogue = op.getEpilogue();
  View result = block.task.view(op.getResult(), resultStrides);
  b.loop(strip.count, [&](Expr row) {
    Point start = block.batch.with(rows, strip.first + row);
    RegionEvaluator atRow(block.task, start);
    atRow.hoist(epilogue, columns);
    forEachVector(b, tileColumns, tileSums.lanes(), [&](Lanes indices, Expr column) {
      Point point = start.with(columns, indices);
      RegionEvaluator evaluator = atRow.at(point);
      evaluator.bind(epilogue.getArgument(0), tileSums.at(row, column).load(indices.count));
      result.store(point, evaluator.evaluateYield(epilogue)[0]);
    });
  });
}

} // namespace

Emitter createMatmulEmitter(MatmulKernelOp op, const std::string &name, const Machine &machine) {
  return std::make_unique<MatmulEmitter>(op, name, machine);
}

} // namespace mw::cpu
