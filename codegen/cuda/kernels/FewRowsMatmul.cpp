// Matmuls of a few rows, as in decoding, whose time is that of reading the weights once. A warp
// takes each column of the weights, 16 bytes for each lane at a time, and keeps all rows' sums in
// registers. Unlike a call of cuBLAS, this takes any epilogue and can share a launch.

#include "codegen/cuda/kernels/Families.h"
#include "codegen/cuda/kernels/Pointwise.h"
#include "codegen/cuda/kernels/Total.h"

namespace mw::cuda {
namespace {

/// With more rows, the multiply-adds would take longer than the loads without tensor cores.
constexpr int64_t kMostFewRows = 4;
/// Large weights need this many warps to keep the memory busy. cuBLAS splits the depth for others.
constexpr int64_t kFewestColumns = 1024, kSmallWeightElements = 1 << 18;

/// A matmul's kept dimensions, apart: each has size 1 in one of the two shapes.
struct FewRows {
  explicit FewRows(MatmulKernelOp op)
      : depth(op.getDomain().take_back(op.getContractedDims())),
        packLength(16 / byteWidth(getDType(op.getLhs().getType()))) {
    ArrayRef<int64_t> kept = op.getDomain().drop_back(depth.size());
    auto varyingIn = [&](AccessAttr access) {
      Shape sizes = kept.vec();
      for (auto [size, stride] : llvm::zip(sizes, access.getStrides()))
        size = stride == 0 ? 1 : size;
      return sizes;
    };
    Shape left = varyingIn(op.getLhsAccess()), right = varyingIn(op.getRhsAccess());
    weightsAreLeft = !op.isWidened() && elementCount(left) > elementCount(right);
    columns = weightsAreLeft ? left : right;
    for (auto [size, ofColumns] : llvm::zip(kept, columns))
      rows.push_back(size / ofColumns);
  }

  ArrayRef<int64_t> depth;
  int64_t packLength;
  bool weightsAreLeft;
  Shape rows, columns;
};

} // namespace

bool hasFewRows(MatmulKernelOp op) {
  if (op.isGrouped())
    return false;
  FewRows shape(op);
  auto holdsPacks = [&](Value tensor, AccessAttr access) {
    return DeviceView::of("", tensor, access.getStrides(), access.getOffset())
        .holdsPacks(shape.packLength);
  };
  int64_t columns = elementCount(shape.columns);
  // cuBLAS would need narrow weights widened first, however few their columns.
  return !shape.depth.empty() && shape.depth.back() % shape.packLength == 0 &&
         elementCount(shape.rows) <= kMostFewRows && columns < INT32_MAX / 64 &&
         (columns >= kFewestColumns || op.isWidened() ||
          columns * elementCount(shape.depth) <= kSmallWeightElements) &&
         holdsPacks(op.getLhs(), op.getLhsAccess()) && holdsPacks(op.getRhs(), op.getRhsAccess());
}

void printFewRowsMatmul(Printer &out, MatmulKernelOp op) {
  FewRows shape(op);
  ArrayRef<int64_t> domain = op.getDomain(), kept = domain.take_front(shape.rows.size());
  DeviceView tokens = out.view(op.getLhs(), op.getLhsAccess()),
             weights = out.view(op.getRhs(), op.getRhsAccess()),
             result = out.view(op.getResult(), rowMajorStrides(kept));
  if (shape.weightsAreLeft)
    std::swap(tokens, weights);
  Total total{Reduction::Sum, tokens.element};

  // The point of each row, in this warp's column.
  SmallVector<IndexExprs> points(elementCount(shape.rows), Printer::indicesOf(domain));
  for (auto [row, point] : llvm::enumerate(points))
    for (auto [dim, size, stride] : llvm::enumerate(shape.rows, rowMajorStrides(shape.rows)))
      if (size > 1)
        point[dim] = std::to_string(static_cast<int64_t>(row) / stride % size);

  out.openThreads("", 32 * elementCount(shape.columns), 2 * elementCount(domain));
  out.line("const {0} column = thread / kWarpSize;", out.countType());
  out.declareIndices("column", shape.columns, 0, kept.size());
  for (size_t row : llvm::seq(points.size()))
    out.line("auto total{0} = {1};", row, total.from("0"));

  out.line("#pragma unroll 4");
  out.open("for ({0} term = laneInWarp() * {1}; term < {2}; term += kWarpSize * {1})",
           out.countType(), shape.packLength, elementCount(shape.depth));
  out.declareIndices("term", domain, kept.size(), domain.size());
  if (op.isWidened()) {
    out.line("Pack<{0}, {1}> weights;", typeName(tokens.element), shape.packLength);
    printPack(out, domain, shape.packLength, weights, &op.getWidening(),
              [&](ArrayRef<std::string> widened) {
                out.line("weights[next] = {0}({1});", typeName(tokens.element), widened[0]);
              });
  } else {
    out.line("const auto weights = loadPack<{0}>(&{1});", shape.packLength, weights.at(points[0]));
  }
  for (auto [row, point] : llvm::enumerate(points))
    out.line("total{0}.addProducts(weights, loadPack<{1}>(&{2}));", row, shape.packLength,
             tokens.at(point));
  out.close();

  for (auto [row, point] : llvm::enumerate(points)) {
    out.line("total{0}.gather<kWarpSize>();", row);
    out.open("if (laneInWarp() == {0})", row);
    ArrayRef<std::string> place = ArrayRef(point).take_front(kept.size());
    out.bind(op.getEpilogue().getArgument(0), llvm::formatv("total{0}.value", row));
    std::string finished = out.print(Printer::yieldsOf(op.getEpilogue()), place)[0];
    out.line("{0} = {1}({2});", result.at(place), typeName(result.element), finished);
    out.close();
  }
  out.close();
}

} // namespace mw::cuda
