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

struct OperandOrder {
  bool isAlongTerms, isChunked;
};

/// What the launches must know of a problem's struct.
struct GroupedProblem {
  std::string type, members;
  Type element;
  int64_t groups, rows, columns;
  bool groupsRows;
  OperandOrder left, right;

  bool usesTensorCores() const { return element != getAccumulatorType(element); }
  int64_t usualRows() const { return groupsRows ? ceilDiv(rows, groups) : rows; }
};

class GroupedMatmulPrinter {
public:
  GroupedMatmulPrinter(Printer &out, MatmulKernelOp op);
  GroupedProblem printProblem();

private:
  int64_t sizeOf(const DimRole &role) const;
  IndexExprs indicesOf(ArrayRef<DimRole> roles) const;
  bool hasRuns(const DeviceView &view, const DimRole &role, int64_t length) const;
  OperandOrder printOperand(StringRef name, DeviceView view, ArrayRef<DimRole> line);

  Printer &out;
  mutable MatmulKernelOp op;
  /// With the groups as a last dimension, if they are not the first.
  Shape domain;
  DeviceView left, right;
  DimRole group{"group"}, rows{"row"}, columns{"column"}, terms{"term"};
};

GroupedMatmulPrinter::GroupedMatmulPrinter(Printer &out, MatmulKernelOp op)
    : out(out), op(op), domain(op.getDomain().vec()),
      left(out.view(op.getLhs(), op.getLhsAccess())),
      right(out.view(op.getRhs(), op.getRhsAccess())) {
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

OperandOrder GroupedMatmulPrinter::printOperand(StringRef name, DeviceView view,
                                                ArrayRef<DimRole> line) {
  // Grouped terms lie anywhere.
  bool alongTerms = op.groupsRows() && !terms.dims.empty() && view.strides[terms.dims.back()] == 1;
  bool alongGroupedRows = !alongTerms && op.groupsRows() && name == "left";
  std::string title = llvm::convertToCamelFromSnakeCase(name, /*capitalizeFirst=*/true);
  bool isChunked = !alongGroupedRows && view.element == left.element &&
                   hasRuns(view, alongTerms ? terms : line.back(), 8);
  out.line("static constexpr bool k{0}AlongTerms = {1}, k{0}Chunked = {2};", title, alongTerms,
           isChunked);
  out.line("__device__ auto {0}Line({1}i32 {2}) const {{ return &{3}; }", name,
           line.size() > 1 ? "i32 group, " : "", line.back().index, view.at(indicesOf(line)));
  view.offset = 0;
  out.line("__device__ i64 {0}Term(i32 term) const {{ return {1}; }", name,
           view.offsetAt(indicesOf(terms)));
  return {alongTerms, isChunked};
}

GroupedProblem GroupedMatmulPrinter::printProblem() {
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
  GroupedProblem problem{.type = out.name + "_problem",
                         .members = out.list(cast<KernelOpInterface>(*op).getBuffers()),
                         .element = left.element,
                         .groups = op.getGroupCount(),
                         .rows = sizeOf(rows),
                         .columns = sizeOf(columns),
                         .groupsRows = op.groupsRows(),
                         .left = printOperand("left", left, rows),
                         .right = printOperand("right", right, {group, columns})};

  out.line("static constexpr bool kWidensRight = {0};", op.isWidened());
  if (op.isWidened()) {
    IndexExprs indices = indicesOf({group, columns, terms});
    out.open("__device__ Real widenRight(i32 group, i32 column, i32 term) const");
    out.bind(op.getWidening().getArgument(0), right.at(indices));
    out.line("return {0};", out.print(Printer::yieldsOf(op.getWidening()), indices)[0]);
    out.close();
  }

  IndexExprs point = indicesOf({group, rows, columns});
  point.resize(kept.size());
  out.line("__device__ Result *result(i32 group, i32 row, i32 column) const {{ return &{0}; }",
           result.at(point));
  out.open("__device__ Result finish(i32 group, i32 row, i32 column, Real sum) const");
  out.bind(op.getEpilogue().getArgument(0), "sum");
  out.line("return Result({0});", out.print(Printer::yieldsOf(op.getEpilogue()), point)[0]);
  out.close();
  out.close(";");
  out.plan.flops = op.getFlops();
  return problem;
}

/// With few rows in a group, as in decoding, the time is that of reading the weights. Narrow, deep
/// tiles then spread them over many blocks.
GroupedTileSizes chooseTile(const GroupedProblem &problem) {
  int64_t usual = problem.usualRows();
  if (!problem.usesTensorCores())
    return usual <= 16 ? GroupedTileSizes{8, 32, 32} : GroupedTileSizes{64, 64, 16};
  if (usual <= 16)
    return {16, 64, 128};
  return {usual <= 96 ? 64 : 128, problem.columns <= 64 ? 64 : 128, 32};
}

/// `stage` has all but its blocks. Declares `problem` and `Tiles`.
void openGroupedStage(Printer &out, const GroupedProblem &problem, GroupedTileSizes tile,
                      Kernel::Stage stage) {
  RowTiles tiles(problem.rows, problem.groups, tile.rows);
  int64_t down =
      problem.groupsRows ? tiles.count : problem.groups * ceilDiv(problem.rows, tile.rows);
  stage.tasks = down * ceilDiv(problem.columns, tile.columns);
  out.openStage(stage);
  out.line("const {0} problem{{{1}};", problem.type, problem.members);
  out.line("using Tiles = GroupedTiling<{0}, {1}, {2}, {3}, {4}>;", tile.rows, tile.columns,
           tile.terms, tiles.quantum, tiles.gap);
}

void printPortableStage(Printer &out, const GroupedProblem &problem) {
  GroupedTileSizes tile = chooseTile(problem);
  // Enough for either order of each operand.
  auto bytesOfOperand = [&](int64_t lines) {
    return roundUp(problem.usesTensorCores()
                       ? 2 * kGroupedStages * (lines * tile.terms + 8 * std::max(lines, tile.terms))
                       : byteWidth(getDType(problem.element)) * tile.terms * (lines + 1),
                   128);
  };
  openGroupedStage(out, problem, tile,
                   {.threads = kGroupedThreads,
                    .sharedMemoryBytes = bytesOfOperand(tile.rows) + bytesOfOperand(tile.columns)});
  if (problem.usesTensorCores())
    out.line("groupedMatmulOnTensorCores<Tiles, {0}>(problem, flops);", kGroupedStages);
  else
    out.line("plainGroupedMatmul<Tiles>(problem, flops);");
  out.close();
}

void printHopperStage(Printer &out, const GroupedProblem &problem, GroupedTileSizes tile) {
  constexpr int64_t kStages = 4, kBarriers = 1024;
  int64_t bytes = 2 * kStages * (tile.rows + tile.columns) * tile.terms + kBarriers;
  openGroupedStage(out, problem, tile,
                   {.symbol = "_hopper", .threads = 32 * kHopperWarps, .sharedMemoryBytes = bytes});
  out.line("hopperGroupedMatmul<Tiles, {0}, {1}>(problem, flops);", kStages, bytes);
  out.close();
}

/// It has enough terms to use a stage again.
ProbePrinter printGroupedProbe(GroupedProblem problem, GroupedTileSizes tile,
                               const GpuSubtarget &subtarget) {
  constexpr int64_t kTerms = 360;
  ProbePrinter out(llvm::formatv("grouped_{0}_{1}_{2:d}{3:d}{4:d}", typeName(problem.element),
                                 tile.columns, problem.groupsRows, problem.left.isAlongTerms,
                                 problem.right.isAlongTerms),
                   subtarget);
  problem.groups = 2;
  problem.rows = 120;
  problem.columns = tile.columns - 8;
  problem.type =
      llvm::formatv("GroupedProbe<{0}, {1}, {2}, {3}, {4}, {5}, {6}>", typeName(problem.element),
                    problem.rows, problem.columns, kTerms, problem.groupsRows,
                    problem.left.isAlongTerms, problem.right.isAlongTerms);
  DeviceView left = out.addInput(problem.element, problem.rows * kTerms),
             right = out.addInput(problem.element, problem.columns * kTerms);
  auto [expected, actual] =
      out.addResult(getAccumulatorType(problem.element),
                    (problem.groupsRows ? 1 : problem.groups) * problem.rows * problem.columns);
  out.printFill();
  problem.members = llvm::join_items(", ", left.pointer, right.pointer, expected.pointer);
  printPortableStage(out, problem);
  problem.members = llvm::join_items(", ", left.pointer, right.pointer, actual.pointer);
  printHopperStage(out, problem, tile);
  out.printComparison();
  return out;
}

} // namespace

void printGroupedMatmul(Printer &out, MatmulKernelOp op) {
  printPortableStage(out, GroupedMatmulPrinter(out, op).printProblem());
}

std::optional<ProbePrinter> printHopperGroupedMatmul(Printer &out, MatmulKernelOp op) {
  GroupedProblem problem = GroupedMatmulPrinter(out, op).printProblem();
  if (!problem.usesTensorCores() || !problem.left.isChunked || !problem.right.isChunked ||
      problem.usualRows() <= kHopperHeldLines / 2 || problem.columns <= 64)
    return std::nullopt;
  GroupedTileSizes tile{kHopperHeldLines, problem.columns <= 128 ? 128 : 256, 64};
  printHopperStage(out, problem, tile);
  return printGroupedProbe(problem, tile, out.subtarget);
}

} // namespace mw::cuda
