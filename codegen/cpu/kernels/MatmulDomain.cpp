// Sorts a matmul's dimensions by which operands they move.
#include "codegen/cpu/kernels/MatmulDomain.h"

#include "codegen/RowTiles.h"
#include "codegen/cpu/emit/RegionEvaluator.h"
#include "ir/Types.h"

namespace mw::cpu {

MatmulDomain::MatmulDomain(MatmulKernelOp op)
    : op(op), element(getAccumulatorType(elementOf(op.getLhs()))),
      left{op.getLhs(), op.getLhsAccess()}, right{op.getRhs(), op.getRhsAccess()} {
  right.widening = op.isWidened() ? &op.getWidening() : nullptr;
  ArrayRef<int64_t> domain = op.getDomain();
  size_t kept = domain.size() - op.getContractedDims();
  SmallVector<size_t> batchDims, rowDims, columnDims;
  for (size_t dim = 0; dim < kept; ++dim) {
    bool inLeft = left.access.getStrides()[dim] != 0, inRight = op.rhsMovesAlong(dim);
    if (groupsRows())
      inRight = !(inLeft = dim < op.getRowDims());
    else if (groupsDepth() && dim > 0)
      inLeft = !inRight;
    if (domain[dim] > 1)
      (inLeft == inRight ? batchDims : inLeft ? rowDims : columnDims).push_back(dim);
  }
  batches = LoopAxis(domain, batchDims);
  rows = LoopAxis(domain, rowDims);
  columns = LoopAxis(domain, columnDims);
  depth = LoopAxis::range(domain, kept, domain.size());
  resultStrides = rowMajorStrides(domain.take_front(kept));
  if (groupsRows()) {
    // The groups are a dimension after the domain's, along which only the right operand moves.
    Shape withGroups = domain.vec();
    withGroups.push_back(op.getGroupCount());
    batches = LoopAxis(withGroups, domain.size());
  } else if (!rowDims.empty() && (columnDims.empty() || rowDims.back() > columnDims.back())) {
    transpose();
  }
}

int64_t MatmulDomain::usualRows() const {
  return groupsRows()
             ? std::min(std::max<int64_t>(2 * rows.size() / batches.size(), 1), rows.size())
             : rows.size();
}

int64_t MatmulDomain::countRowBlocks(int64_t height) const {
  return groupsRows() ? RowTiles(rows.size(), batches.size(), height).count
                      : batches.size() * ceilDiv(rows.size(), height);
}

static Pointer startOf(const Task &task, Value tensor) {
  return task.view(tensor, ArrayRef<int64_t>()).origin;
}

MatmulDomain::RowBlock MatmulDomain::rowBlock(const Task &task, Expr index, int64_t height) const {
  if (groupsRows())
    return blockOfGroupedRows(task, index, height);
  Digits digits(index);
  Span mine = Span::chunk(rows, height, digits.take(ceilDiv(rows.size(), height)));
  Point batch = Point().with(batches, digits.rest());
  if (!groupsDepth())
    return {batch, mine, Span::all(depth), true};
  Pointer bounds = startOf(task, op.getBounds()) + digits.rest();
  Expr first = bounds.load(), count = (bounds + 1).load() - first;
  return {batch, mine, {depth.through(startOf(task, op.getOrder())), first, count}, count > 0};
}

MatmulDomain::RowBlock MatmulDomain::blockOfGroupedRows(const Task &task, Expr index,
                                                        int64_t height) const {
  Builder &b = task.b;
  int64_t groups = batches.size();
  RowTiles tiles(rows.size(), groups, height);
  Pointer bounds = startOf(task, op.getBounds());
  auto firstTileOf = [&](Expr group) {
    return (bounds + group).load() / tiles.quantum + group * tiles.gap;
  };
  Variable found = b.variable(b.i64, 0);
  b.loop(1, groups + 1, 1,
         [&](Expr group) { found.set(select(firstTileOf(group) <= index, group, found.get())); });

  Expr group = found.get(), offset = (index - firstTileOf(group)) * tiles.quantum;
  Expr first = (bounds + group).load() + offset;
  Expr end = select(group < groups, (bounds + min(group + 1, groups)).load(), rows.size());
  Expr count = select(b.typed(offset % height) == 0, max(min(end - first, height), 0), 0);
  return {Point().with(batches, group),
          {rows.through(startOf(task, op.getOrder())), first, count},
          Span::all(depth),
          (count > 0) & (group < groups)};
}

TensorView MatmulDomain::Operand::unpaired(const Task &task) const {
  TensorView view = task.view(tensor, access);
  if (widening)
    view.widen = [&task, region = widening](const Point &point, Expr codes) {
      RegionEvaluator evaluator(task, point);
      evaluator.bind(region->getArgument(0), codes);
      return evaluator.evaluateYield(*region)[0];
    };
  return view;
}

int64_t MatmulDomain::Operand::elementBytes() const { return bytesOfScalar(elementOf(tensor)); }

void MatmulDomain::transpose() {
  std::swap(left, right);
  std::swap(rows, columns);
}

bool MatmulDomain::takePairs() {
  Shape domain = op.getDomain().vec();
  if (!elementOf(left.tensor).isBF16() || depth.size() == 1 || groupsDepth() || op.isWidened())
    return false;
  if (domain[depth.dimensions().back()] % 2 != 0) {
    if (depth.dimensions().size() > 1)
      return false;
    oddDepth = depth;
  }
  left.pairedDim = right.pairedDim = depth.dimensions().back();
  domain[*left.pairedDim] = ceilDiv(domain[*left.pairedDim], 2);
  depth = LoopAxis(domain, depth.dimensions());
  return true;
}

void MatmulDomain::finish(const Task &task, const Point &batch, const Span &someRows,
                          const Span &someColumns, const Panel &sums) const {
  runEpilogue(task, batch, someRows, someColumns,
              [&](Expr row, Expr column, int lanes) { return sums.at(row, column).load(lanes); });
}

void MatmulDomain::finishWithZeros(const Task &task, const RowBlock &block,
                                   const Span &someColumns) const {
  runEpilogue(task, block.batch, block.rows, someColumns,
              [&](Expr, Expr, int lanes) { return task.b.as(vectorOf(element, lanes), 0); });
}

void MatmulDomain::runEpilogue(const Task &task, const Point &batch, const Span &someRows,
                               const Span &someColumns,
                               function_ref<Expr(Expr, Expr, int)> sumsAt) const {
  int lanes = task.b.subtarget.lanes(bytesOfScalar(element));
  Region &epilogue = op.getEpilogue();
  TensorView result = task.view(op.getResult(), resultStrides);
  task.b.loop(someRows.count, [&](Expr row) {
    Point start = batch.with(someRows.axis, someRows.first + row);
    RegionEvaluator atRow(task, start);
    atRow.hoist(epilogue, columns);
    forEachVector(task.b, someColumns, lanes, [&](Lanes indices, Expr column) {
      Point point = start.with(columns, indices);
      RegionEvaluator evaluator = atRow.at(point);
      evaluator.bind(epilogue.getArgument(0), sumsAt(row, column, indices.count));
      result.store(point, evaluator.evaluateYield(epilogue)[0]);
    });
  });
}

} // namespace mw::cpu
