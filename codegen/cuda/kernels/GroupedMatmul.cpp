// Grouped matmul kernels. The algorithms are templates in device/GroupedMatmul.cuh; this prints the
// problem that they take, and chooses their tile.

#include "codegen/RowTiles.h"
#include "codegen/cuda/kernels/Families.h"

namespace mw::cuda {
namespace {

constexpr int64_t kGroupedThreads = 128, kGroupedStages = 3;

/// Some dimensions of the domain, which one index counts through.
struct DimRole {
  const char *index;
  SmallVector<size_t> dims = {};
};

struct GroupedTileSizes {
  int64_t rows, columns, terms;
};

class GroupedMatmulPrinter {
public:
  GroupedMatmulPrinter(Printer &out, MatmulKernelOp op);
  void print();

private:
  int64_t sizeOf(const DimRole &role) const;
  IndexExprs indicesOf(ArrayRef<DimRole> roles) const;
  bool hasRuns(const DeviceView &view, const DimRole &role, int64_t length) const;
  void printOperand(StringRef name, DeviceView view, ArrayRef<DimRole> line);
  void printProblem();
  GroupedTileSizes chooseTile() const;
  int64_t sharedMemoryBytes(GroupedTileSizes tile) const;

  Printer &out;
  mutable MatmulKernelOp op;
  /// With the groups as a last dimension, if they are not the first.
  Shape domain;
  DeviceView left, right;
  DimRole group{"group"}, rows{"row"}, columns{"column"}, terms{"term"};
  bool usesTensorCores;
};

GroupedMatmulPrinter::GroupedMatmulPrinter(Printer &out, MatmulKernelOp op)
    : out(out), op(op), domain(op.getDomain().vec()),
      left(out.view(op.getLhs(), op.getLhsAccess())),
      right(out.view(op.getRhs(), op.getRhsAccess())),
      usesTensorCores(left.element != getAccumulatorType(left.element)) {
  size_t kept = domain.size() - op.getContractedDims();
  for (size_t dim : llvm::seq(domain.size())) {
    bool isRow = op.groupsRows() ? dim < op.getRowDims() : right.strides[dim] == 0;
    if (domain[dim] > 1)
      (dim >= kept                    ? terms
       : dim == 0 && !op.groupsRows() ? group
       : isRow                        ? rows
                                      : columns)
          .dims.push_back(dim);
  }
  if (op.groupsRows()) {
    group.dims.push_back(domain.size());
    domain.push_back(op.getGroupCount());
    left.strides.push_back(0);
  } else if (!rows.dims.empty() &&
             (columns.dims.empty() || rows.dims.back() > columns.dims.back())) {
    // A thread stores neighbouring columns.
    std::swap(left, right);
    std::swap(rows.dims, columns.dims);
  }
}

int64_t GroupedMatmulPrinter::sizeOf(const DimRole &role) const {
  return elementCount(llvm::map_to_vector(role.dims, [&](size_t dim) { return domain[dim]; }));
}

IndexExprs GroupedMatmulPrinter::indicesOf(ArrayRef<DimRole> roles) const {
  IndexExprs indices(domain.size(), "0");
  for (const DimRole &role : roles) {
    int64_t inner = 1;
    for (size_t dim : llvm::reverse(role.dims)) {
      indices[dim] =
          llvm::formatv("{0}(u32({1}){2}{3})", out.isWide ? "i64" : "i32", role.index,
                        inner == 1 ? "" : " / " + std::to_string(inner),
                        dim == role.dims.front() ? "" : " % " + std::to_string(domain[dim]));
      inner *= domain[dim];
    }
  }
  return indices;
}

/// Whether `length` neighbours along `role`, from any multiple of it, are one aligned pack.
bool GroupedMatmulPrinter::hasRuns(const DeviceView &view, const DimRole &role,
                                   int64_t length) const {
  if (role.dims.empty() || domain[role.dims.back()] % length != 0)
    return false;
  DeviceView reordered = view;
  for (auto [stride, size] : llvm::zip(reordered.strides, domain))
    stride = size == 1 ? 0 : stride;
  std::swap(reordered.strides[role.dims.back()], reordered.strides.back());
  return reordered.holdsPacks(length);
}

void GroupedMatmulPrinter::printOperand(StringRef name, DeviceView view, ArrayRef<DimRole> line) {
  // Grouped terms lie anywhere.
  bool alongTerms = op.groupsRows() && !terms.dims.empty() && view.strides[terms.dims.back()] == 1;
  bool alongGroupedRows = !alongTerms && op.groupsRows() && name == "left";
  std::string title = llvm::convertToCamelFromSnakeCase(name, /*capitalizeFirst=*/true);
  out.line("static constexpr bool k{0}AlongTerms = {1}, k{0}Chunked = {2};", title, alongTerms,
           !alongGroupedRows && hasRuns(view, alongTerms ? terms : line.back(), 8));
  out.line("__device__ const Element *{0}Line({1}i32 {2}) const {{ return &{3}; }", name,
           line.size() > 1 ? "i32 group, " : "", line.back().index, view.at(indicesOf(line)));
  view.offset = 0;
  out.line("__device__ i64 {0}Term(i32 term) const {{ return {1}; }", name,
           view.offsetAt(indicesOf(terms)));
}

void GroupedMatmulPrinter::printProblem() {
  ArrayRef<int64_t> kept = op.getDomain().drop_back(op.getContractedDims());
  DeviceView result = out.view(op.getResult(), rowMajorStrides(kept));
  out.open("struct {0}_problem", out.name);
  out.line("using Element = {0};", typeName(left.element));
  out.line("using Real = {0};", typeName(getAccumulatorType(left.element)));
  out.line("using Result = {0};", typeName(result.element));
  out.line("static constexpr i32 kGroups = {0}, kRows = {1}, kColumns = {2}, kTerms = {3};",
           op.getGroupCount(), sizeOf(rows), sizeOf(columns), sizeOf(terms));
  out.line("static constexpr bool kGroupsRows = {0}, kStoresPairs = {1};", op.groupsRows(),
           hasRuns(result, columns, 2));
  for (const std::string &declaration : out.declarations())
    out.line("{0};", declaration);
  out.line("__device__ const i64 *order() const {{ return {0}; }", out.nameOf(op.getOrder()));
  out.line("__device__ const i64 *bounds() const {{ return {0}; }", out.nameOf(op.getBounds()));
  printOperand("left", left, rows);
  printOperand("right", right, {group, columns});

  IndexExprs point = indicesOf({group, rows, columns});
  point.resize(kept.size());
  out.line("__device__ Result *result(i32 group, i32 row, i32 column) const {{ return &{0}; }",
           result.at(point));
  out.open("__device__ Result finish(i32 group, i32 row, i32 column, Real sum) const");
  out.bind(op.getEpilogue().getArgument(0), "sum");
  out.line("return Result({0});", out.print(Printer::yieldsOf(op.getEpilogue()), point)[0]);
  out.close();
  out.close(";");
}

/// With few rows in a group, as in decoding, the time is that of reading the weights. Narrow, deep
/// tiles then spread them over many blocks.
GroupedTileSizes GroupedMatmulPrinter::chooseTile() const {
  int64_t usual = op.groupsRows() ? ceilDiv(sizeOf(rows), op.getGroupCount()) : sizeOf(rows);
  if (!usesTensorCores)
    return usual <= 16 ? GroupedTileSizes{8, 32, 32} : GroupedTileSizes{64, 64, 16};
  if (usual <= 16)
    return {16, 64, 128};
  return {usual <= 96 ? 64 : 128, sizeOf(columns) <= 64 ? 64 : 128, 32};
}

/// Enough for either order of each operand.
int64_t GroupedMatmulPrinter::sharedMemoryBytes(GroupedTileSizes tile) const {
  auto bytesOfOperand = [&](int64_t lines) {
    return roundUp(usesTensorCores
                       ? 2 * kGroupedStages * (lines * tile.terms + 8 * std::max(lines, tile.terms))
                       : byteWidth(getDType(left.element)) * tile.terms * (lines + 1),
                   128);
  };
  return bytesOfOperand(tile.rows) + bytesOfOperand(tile.columns);
}

void GroupedMatmulPrinter::print() {
  printProblem();
  GroupedTileSizes tile = chooseTile();
  RowTiles tiles(sizeOf(rows), op.getGroupCount(), tile.rows);
  int64_t down =
      op.groupsRows() ? tiles.count : op.getGroupCount() * ceilDiv(sizeOf(rows), tile.rows);
  out.plan.flops = op.getFlops();
  out.openStage({"", down * ceilDiv(sizeOf(columns), tile.columns), kGroupedThreads,
                 sharedMemoryBytes(tile)});
  auto buffers = llvm::map_to_vector(cast<KernelOpInterface>(*op).getBuffers(),
                                     [&](Value buffer) { return out.nameOf(buffer); });
  out.line("const {0}_problem problem{{{1}};", out.name, llvm::join(buffers, ", "));
  out.line("using Tiles = GroupedTiling<{0}, {1}, {2}, {3}, {4}>;", tile.rows, tile.columns,
           tile.terms, tiles.quantum, tiles.gap);
  if (usesTensorCores)
    out.line("groupedMatmulOnTensorCores<Tiles, {0}>(problem, flops);", kGroupedStages);
  else
    out.line("plainGroupedMatmul<Tiles>(problem, flops);");
  out.close();
}

} // namespace

void printGroupedMatmul(Printer &out, MatmulKernelOp op) { GroupedMatmulPrinter(out, op).print(); }

} // namespace mw::cuda
