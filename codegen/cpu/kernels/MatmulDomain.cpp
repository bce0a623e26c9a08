// Sorts a matmul's dimensions by which operands they move.
#include "codegen/cpu/kernels/MatmulDomain.h"

#include "codegen/cpu/emit/RegionEvaluator.h"
#include "ir/Types.h"

namespace mw::cpu {

MatmulDomain::MatmulDomain(MatmulKernelOp op)
    : op(op), element(getAccumulatorType(elementOf(op.getLhs()))),
      left{op.getLhs(), op.getLhsAccess()}, right{op.getRhs(), op.getRhsAccess()} {
  ArrayRef<int64_t> domain = op.getDomain();
  size_t kept = domain.size() - op.getContractedDims();
  SmallVector<size_t> batchDims, rowDims, columnDims;
  for (size_t dim = 0; dim < kept; ++dim) {
    bool inLeft = left.access.getStrides()[dim] != 0, inRight = right.access.getStrides()[dim] != 0;
    if (domain[dim] > 1)
      (inLeft == inRight ? batchDims : inLeft ? rowDims : columnDims).push_back(dim);
  }
  batches = LoopAxis(domain, batchDims);
  rows = LoopAxis(domain, rowDims);
  columns = LoopAxis(domain, columnDims);
  depth = LoopAxis::range(domain, kept, domain.size());
  resultStrides = rowMajorStrides(domain.take_front(kept));
  if (!rowDims.empty() && (columnDims.empty() || rowDims.back() > columnDims.back()))
    transpose();
}

int64_t MatmulDomain::Operand::elementBytes() const { return bytesOfScalar(elementOf(tensor)); }

void MatmulDomain::transpose() {
  std::swap(left, right);
  std::swap(rows, columns);
}

bool MatmulDomain::takePairs() {
  Shape domain = op.getDomain().vec();
  if (!elementOf(left.tensor).isBF16() || depth.size() == 1)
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
  Region &epilogue = op.getEpilogue();
  TensorView result = task.view(op.getResult(), resultStrides);
  task.b.loop(someRows.count, [&](Expr row) {
    Point start = batch.with(rows, someRows.first + row);
    RegionEvaluator atRow(task, start);
    atRow.hoist(epilogue, columns);
    forEachVector(task.b, someColumns, sums.lanes(), [&](Lanes indices, Expr column) {
      Point point = start.with(columns, indices);
      RegionEvaluator evaluator = atRow.at(point);
      evaluator.bind(epilogue.getArgument(0), sums.at(row, column).load(indices.count));
      result.store(point, evaluator.evaluateYield(epilogue)[0]);
    });
  });
}

} // namespace mw::cpu
