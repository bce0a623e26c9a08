// Matmul kernels, as one call of cuBLAS. An operand that is no batch of strided matrices is first
// packed, narrow weights are first widened into the workspace, and an epilogue that does more than
// round, and add a tensor and a bias, follows as a stage of its own.

#include "codegen/cuda/kernels/Families.h"
#include "codegen/cuda/kernels/LinearEpilogue.h"
#include "codegen/cuda/kernels/Pointwise.h"
#include "codegen/cuda/kernels/Widening.h"

namespace mw::cuda {

namespace {

using Dims = SmallVector<size_t>;

/// Some dimensions that an access steps through evenly.
struct Line {
  int64_t size = 1, stride = 0;
};

class MatmulPrinter {
public:
  MatmulPrinter(Printer &out, MatmulKernelOp op);
  void print();

private:
  std::optional<Line> lineOf(const Dims &dims, const DeviceView &view) const;
  std::optional<Gemm::Matrix> describe(const DeviceView &view, const Dims &rows,
                                       const Dims &columns) const;
  DeviceView addMatrices(Type element, const Dims &rows, const Dims &columns, Gemm::Matrix &matrix);
  Gemm::Matrix operand(int number, const Dims &own, bool isLeft);
  void orderDepth();
  Gemm::Matrix inBuffer(Gemm::Matrix matrix, Value tensor) const;
  bool takeEpilogue(Gemm &gemm, const DeviceView &result) const;
  DeviceView addSums(Gemm &gemm);

  Shape sizesOf(const Dims &dims) const { return pick(domain, dims); }
  static Shape pick(ArrayRef<int64_t> values, const Dims &dims) {
    Shape picked;
    for (size_t dim : dims)
      picked.push_back(values[dim]);
    return picked;
  }

  Printer &out;
  mutable MatmulKernelOp op;
  ArrayRef<int64_t> domain;
  std::array<DeviceView, 2> operands;
  /// cuBLAS has column-major results, so `rows` are the dimensions that the result has innermost.
  Dims batches, rows, columns, depth;
  /// Which operand has the rows.
  int left = 1;
};

MatmulPrinter::MatmulPrinter(Printer &out, MatmulKernelOp op)
    : out(out), op(op), domain(op.getDomain()),
      operands{out.view(op.getLhs(), op.getLhsAccess()), out.view(op.getRhs(), op.getRhsAccess())} {
  for (auto [dim, size] : llvm::enumerate(domain)) {
    bool inFirst = operands[0].strides[dim] != 0, inSecond = op.rhsMovesAlong(dim);
    if (size > 1)
      (dim + op.getContractedDims() >= domain.size() ? depth
       : !inSecond                                   ? columns
       : inFirst                                     ? batches
                                                     : rows)
          .push_back(dim);
  }
  if (!columns.empty() && (rows.empty() || columns.back() > rows.back())) {
    std::swap(rows, columns);
    left = 0;
  }
  if (op.isWidened())
    operands[1] = printWidening(out, op);
  orderDepth();
}

/// The sum may be taken in any order, so it follows the larger operand.
void MatmulPrinter::orderDepth() {
  const DeviceView &larger = operands[bytesOf(op.getRhs()) > bytesOf(op.getLhs()) ? 1 : 0];
  llvm::stable_sort(depth,
                    [&](size_t a, size_t b) { return larger.strides[a] > larger.strides[b]; });
}

std::optional<Line> MatmulPrinter::lineOf(const Dims &dims, const DeviceView &view) const {
  Line line;
  for (size_t dim : llvm::reverse(dims)) {
    if (line.size == 1)
      line.stride = view.strides[dim];
    if (line.stride <= 0 || view.strides[dim] != line.size * line.stride)
      return std::nullopt;
    line.size *= domain[dim];
  }
  return line;
}

/// Nothing if cuBLAS cannot read such matrices in place.
std::optional<Gemm::Matrix> MatmulPrinter::describe(const DeviceView &view, const Dims &rowDims,
                                                    const Dims &columnDims) const {
  std::optional<Line> batch = lineOf(batches, view), down = lineOf(rowDims, view),
                      across = lineOf(columnDims, view);
  if (!batch || !down || !across)
    return std::nullopt;
  for (bool transposed : {false, true}) {
    auto [inner, outer] = transposed ? std::pair(*across, *down) : std::pair(*down, *across);
    if ((inner.size == 1 || inner.stride == 1) && (outer.size == 1 || outer.stride >= inner.size))
      return Gemm::Matrix{Gemm::kWorkspace, view.offset * byteWidth(getDType(view.element)),
                          transposed, std::max(outer.stride, inner.size), batch->stride};
  }
  return std::nullopt;
}

/// Room in the workspace for dense column-major matrices.
DeviceView MatmulPrinter::addMatrices(Type element, const Dims &rowDims, const Dims &columnDims,
                                      Gemm::Matrix &matrix) {
  int64_t height = elementCount(sizesOf(rowDims));
  matrix = {Gemm::kWorkspace, out.plan.kernel.sharedBytes, false, height,
            height * elementCount(sizesOf(columnDims))};
  return out.addArray(
      element, sizesOf(llvm::to_vector(llvm::concat<const size_t>(batches, columnDims, rowDims))));
}

Gemm::Matrix MatmulPrinter::operand(int number, const Dims &own, bool isLeft) {
  DeviceView source = operands[number];
  if (std::optional<Gemm::Matrix> inPlace =
          isLeft ? describe(source, own, depth) : describe(source, depth, own)) {
    inPlace->buffer = source.buffer;
    inPlace->offset += source.workspaceOffset;
    return *inPlace;
  }
  Gemm::Matrix matrix;
  DeviceView packed = addMatrices(source.element, depth, own, matrix);
  matrix.transposed = isLeft;
  Dims order = llvm::to_vector(llvm::concat<const size_t>(batches, own, depth));
  source.strides = pick(source.strides, order);
  printPointwise(out, "_pack" + std::to_string(number), sizesOf(order), source, nullptr, packed);
  out.plan.pointwiseBytes += 2 * elementCount(sizesOf(order)) * byteWidth(getDType(source.element));
  return matrix;
}

Gemm::Matrix MatmulPrinter::inBuffer(Gemm::Matrix matrix, Value tensor) const {
  SmallVector<Value> buffers = cast<KernelOpInterface>(*op).getBuffers();
  matrix.buffer = static_cast<int>(llvm::find(buffers, tensor) - buffers.begin());
  return matrix;
}

/// cuBLASLt is sure to have a kernel with an epilogue only if every column starts at 16 bytes.
bool isAligned(const Gemm::Matrix &matrix) {
  return matrix.offset % 16 == 0 && matrix.leading % 8 == 0 && matrix.batchStride % 8 == 0;
}

/// Has `gemm` write the result itself, if it can do all that the epilogue does.
bool MatmulPrinter::takeEpilogue(Gemm &gemm, const DeviceView &result) const {
  std::optional<Gemm::Matrix> direct = describe(result, rows, columns);
  std::optional<SmallVector<LoadOp>> terms = matchAddedTerms(op);
  if (!direct || direct->transposed || !terms)
    return false;
  Gemm taken = gemm;
  taken.c = inBuffer(*direct, op.getResult());
  for (LoadOp load : *terms) {
    DeviceView term = out.view(load.getTensor(), load.getAccess());
    std::optional<Gemm::Matrix> matrix = describe(term, rows, columns);
    std::optional<Line> down = lineOf(rows, term);
    bool isBias = gemm.batches == 1 && gemm.operands != DType::F64 && down && down->stride == 1 &&
                  llvm::all_of(columns, [&](size_t dim) { return term.strides[dim] == 0; });
    if (isBias)
      matrix = {.offset = term.offset * byteWidth(gemm.result), .leading = gemm.m};
    std::optional<Gemm::Matrix> &place = isBias && !taken.bias ? taken.bias : taken.addend;
    if (place || !matrix || matrix->transposed || !isAligned(*matrix) || term.alignment < 16 ||
        (isBias && taken.bias && gemm.n > 1))
      return false;
    place = inBuffer(*matrix, load.getTensor());
  }
  if (!terms->empty() && (gemm.m % 8 != 0 || gemm.k % 8 != 0 || gemm.batches > UINT16_MAX ||
                          operands[0].alignment < 16 || operands[1].alignment < 16 ||
                          !llvm::all_of(std::array{gemm.a, gemm.b, taken.c}, isAligned)))
    return false;
  gemm = taken;
  return true;
}

/// Has `gemm` write to the workspace, in as narrow a type as the epilogue allows.
DeviceView MatmulPrinter::addSums(Gemm &gemm) {
  Type element = operands[0].element;
  DeviceView sums =
      addMatrices(roundsFirst(op) ? element : getAccumulatorType(element), rows, columns, gemm.c);
  gemm.result = getDType(sums.element);
  Shape strides(domain.size() - op.getContractedDims());
  for (auto [dim, stride] :
       llvm::zip_equal(llvm::concat<size_t>(batches, columns, rows), sums.strides))
    strides[dim] = stride;
  sums.strides = strides;

  int64_t points = gemm.m * gemm.n * gemm.batches;
  out.plan.pointwiseBytes += points * byteWidth(gemm.result) + bytesOf(op.getResult());
  for (LoadOp load : op.getEpilogue().getOps<LoadOp>())
    out.plan.pointwiseBytes +=
        std::min(bytesOf(load.getTensor()), points * byteWidth(getDType(load.getType())));
  return sums;
}

void MatmulPrinter::print() {
  ArrayRef<int64_t> kept = domain.drop_back(op.getContractedDims());
  DeviceView result = out.view(op.getResult(), rowMajorStrides(kept));
  auto count = [&](const Dims &dims) { return elementCount(sizesOf(dims)); };
  Gemm gemm{count(rows),
            count(columns),
            count(depth),
            count(batches),
            getDType(operands[0].element),
            getDType(result.element),
            out.subtarget.allowsTf32};
  gemm.a = operand(left, rows, /*isLeft=*/true);
  gemm.b = operand(1 - left, columns, /*isLeft=*/false);

  std::optional<DeviceView> sums;
  if (!takeEpilogue(gemm, result))
    sums = addSums(gemm);
  out.plan.workspaceTraffic = 2 * out.plan.kernel.sharedBytes;

  out.plan.flops = 2 * elementCount(domain);
  out.plan.kernel.stages.push_back({.symbol = out.name, .flops = out.plan.flops, .gemm = gemm});
  out.line("// {0} is cuBLAS's: {1} x {2} x {3}, {4} times.\n", out.name, gemm.m, gemm.n, gemm.k,
           gemm.batches);
  if (sums)
    printPointwise(out, "_finish", kept, *sums, &op.getEpilogue(), result);
}

} // namespace

void printMatmul(Printer &out, MatmulKernelOp op) { MatmulPrinter(out, op).print(); }

} // namespace mw::cuda
