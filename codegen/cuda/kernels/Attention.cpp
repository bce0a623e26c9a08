// Attention kernels. The algorithms are templates under device/; this prints the problem that they
// take, and their launches.

#include "codegen/cuda/kernels/AttentionTiling.h"
#include "codegen/cuda/kernels/Families.h"
#include "codegen/cuda/kernels/TileClassifier.h"
#include "ir/Program.h"
#include "support/Error.h"
#include "support/Quantity.h"

namespace mw::cuda {

namespace {

/// Of two kernels for the gradients, the first counts for both.
bool countsFlops(const Tiling &tiling) { return tiling.kernel != AttentionKernel::KeyGrads; }

template <typename Op>
class AttentionPrinter {
public:
  static constexpr bool kIsGrad = std::is_same_v<Op, AttentionGradKernelOp>;

  AttentionPrinter(Printer &out, Op op);

  void openStage(StringRef suffix, const Tiling &tiling);
  /// The names of these buffers, with commas between.
  std::string list(ValueRange buffers) const {
    return llvm::join(
        llvm::map_to_vector(buffers, [&](Value buffer) { return out.nameOf(buffer); }), ", ");
  }

  Printer &out;
  Op op;
  Type real;
  AttentionSizes sizes;

private:
  void printProblem();
  void printRegions();
  IndexExprs indicesOf(StringRef letters) const;
};

template <typename Op>
AttentionPrinter<Op>::AttentionPrinter(Printer &out, Op op)
    : out(out), op(op), real(elementOf(op.getMax())) {
  ArrayRef<int64_t> given = op.getSizes();
  sizes = {.heads = given[0] * given[1],
           .groups = given[2],
           .rows = given[2] * given[3],
           .keys = given[4],
           .d = given[5],
           .e = given[6],
           .block = static_cast<int64_t>(op.getBlock()),
           .realBytes = byteWidth(getDType(real)),

           .hasCode = !op.getScore().empty() || !op.getDropout().empty()};

  sizes.usesTensorCores =
      real != elementOf(op.getQuery()) &&
      sizes.fitsTensorCores(kIsGrad ? AttentionPass::Backward : AttentionPass::Forward);
  printProblem();
}

template <typename Op>
IndexExprs AttentionPrinter<Op>::indicesOf(StringRef letters) const {
  IndexExprs indices;
  for (char letter : letters) {
    std::string index = letter == 'c' ? "column" : std::string("at.") + letter;
    indices.push_back(out.isWide ? "i64(" + index + ")" : index);
  }
  return indices;
}

template <typename Op>
void AttentionPrinter<Op>::printProblem() {
  ArrayRef<int64_t> given = op.getSizes();
  int64_t d = sizes.d, e = sizes.e;
  int64_t flopsPerPair = kIsGrad ? 2 * (3 * d + 2 * e) : 2 * (d + e);
  out.plan.flops = flopsPerPair * sizes.heads * sizes.rows * sizes.keys;
  out.open("struct {0}_problem", out.name);
  out.line("using Element = {0};", typeName(op.getQuery().getType()));
  out.line("using Real = {0};", typeName(real));
  out.line("static constexpr i32 kBatch = {0}, kHeads = {1}, kGroups = {2}, kQueries = {3};",
           given[0], given[1], given[2], given[3]);
  out.line("static constexpr i32 kKeys = {0}, kD = {1}, kE = {2}, kFlopsPerPair = {3};", sizes.keys,
           d, e, flopsPerPair);
  out.line("static constexpr Real kScale = {0};",
           literal(FloatAttr::get(real, op.getScale().convertToDouble())));
  for (const std::string &declaration : out.declarations())
    out.line("{0};", declaration);

  bool chunked = d % 8 == 0 && e % 8 == 0, resumes, normalises = false;
  auto printAddress = [&](StringRef name, Value tensor, AccessAttr access, StringRef letters) {
    DeviceView view = out.view(tensor, access);
    chunked &= view.holdsPacks(8);
    out.line("__device__ const Element *{0}(Pair at, i32 column) const {{ return &{1}; }", name,
             view.at(indicesOf(letters)));
  };
  printAddress("query", op.getQuery(), op.getQueryAccess(), "bqhgc");
  printAddress("key", op.getKey(), op.getKeyAccess(), "bkhc");
  printAddress("value", op.getValue(), op.getValueAccess(), "bkhc");
  if constexpr (kIsGrad) {
    printAddress("outputGrad", op.getOutputGrad(), op.getOutputGradAccess(), "bqhgc");
    resumes = op.getState() != nullptr;
  } else {
    resumes = !op.getState().empty();
    normalises = op.getNormalise();
  }
  out.line("static constexpr bool kChunked = {0}, kResumes = {1}, kNormalises = {2};", chunked,
           resumes, normalises);
  out.line("static constexpr bool kChangesScores = {0}, kMasks = {1}, kDrops = {2};",
           !op.getScore().empty(), !op.getMask().empty(), !op.getDropout().empty());
  printRegions();
  out.close(";");
}

template <typename Op>
void AttentionPrinter<Op>::printRegions() {
  IndexExprs indices = indicesOf("bhgqk");
  auto printRegion = [&](const char *signature, Region &region, const std::string &ifEmpty) {
    out.open("__device__ {0} const", signature);
    SmallVector<std::string> yielded = region.empty()
                                           ? SmallVector<std::string>{ifEmpty}
                                           : out.print(Printer::yieldsOf(region), indices);
    if (yielded.size() > 1)
      out.line("derivative = {0};", yielded[1]);
    out.line("return {0};", yielded[0]);
    out.close();
  };
  if (!op.getScore().empty())
    out.bind(op.getScore().getArgument(0), "scaled");
  printRegion("Real score(Pair at, Real scaled, Real &derivative)", op.getScore(), "scaled");
  printRegion("bool sees(Pair at)", op.getMask(), "true");
  printRegion("Real dropout(Pair at)", op.getDropout(), "1");
  printTileClassifier(out, op.getMask(), indices);
}

template <typename Op>
void AttentionPrinter<Op>::openStage(StringRef suffix, const Tiling &tiling) {
  int64_t sharedMemoryBytes = tiling.sharedMemoryBytes(sizes);
  if (sharedMemoryBytes > out.subtarget.sharedMemoryBytes ||
      std::max(sizes.rows, sizes.keys) > INT32_MAX / 2)
    throw InputError(llvm::formatv(
        "{0}: attention over {1} queries and {2} keys is too long for one GPU; shard its length",
        formatLocation(op.getLoc()), sizes.rows / sizes.groups, sizes.keys));
  if (countsFlops(tiling)) {
    out.plan.queryTile = std::max<int64_t>(tiling.tile.rows / sizes.groups, 1);
    out.plan.keyTile = tiling.tile.keys;
  }
  out.openStage({suffix.str(), tiling.blocks(sizes), tiling.threads(), sharedMemoryBytes});

  out.line("const {0}_problem problem{{{1}};", out.name,
           list(cast<KernelOpInterface>(*op).getBuffers()));
}

} // namespace

void printAttention(Printer &out, AttentionKernelOp op) {
  AttentionPrinter printer(out, op);
  const AttentionSizes &sizes = printer.sizes;
  Tiling tiling = chooseForwardTiling(sizes, out.subtarget);
  int64_t allRows = sizes.heads * sizes.rows;
  auto storeOf = [&](Type output, int64_t parts, const std::string &results) {
    return llvm::formatv("RowStore<{0}_problem, {1}, {2}>{{{{{3}}, {{{4}}}", out.name,
                         typeName(output), parts, printer.list(op.getState()), results)
        .str();
  };
  std::string whole = storeOf(elementOf(op.getOutput()), 1, printer.list(op.getResults()));
  SmallVector<std::string> partials;
  if (tiling.parts > 1)
    for (int64_t width : {sizes.e, int64_t{1}, int64_t{1}})
      partials.push_back(out.addArray(printer.real, tiling.parts * allRows * width).pointer);

  printer.openStage("", tiling);
  out.line("const auto rows = {0};",
           tiling.parts == 1 ? whole
                             : storeOf(printer.real, tiling.parts, llvm::join(partials, ", ")));
  out.line("{0}Attention<{1}>(problem, rows, flops);", sizes.usesTensorCores ? "flash" : "plain",
           tiling.str());
  out.close();
  if (tiling.parts == 1)
    return;
  out.openStage({"_merge", allRows, std::min(roundUp(sizes.e, 32), kThreads)});
  out.line("const Triples<{0}, {0}> parts{{{1}};", typeName(printer.real),
           llvm::join(partials, ", "));
  out.line("mergeParts<{0}>(parts, {1});", tiling.parts, whole);
  out.close();
}

void printAttentionGrad(Printer &out, AttentionGradKernelOp op) {
  AttentionPrinter printer(out, op);
  const AttentionSizes &sizes = printer.sizes;
  auto declareGradients = [&] {
    out.line("const Gradients<{0}> gradients{{{1}, {2}, {3}};", typeName(printer.real),
             printer.list({op.getMax(), op.getSum(), op.getDelta()}),
             op.getState() ? out.nameOf(op.getState()) : "nullptr", printer.list(op.getResults()));
  };
  // Prints the stage that starts an ordered sum, and gives its counters.
  auto startSum = [&](const Tiling &tiling) {
    int64_t elements = sizes.heads * sizes.rows * sizes.d, pack = std::gcd<int64_t>(elements, 4);
    int64_t count = 1 + tiling.blocks(sizes);
    std::string counters =
        llvm::formatv("reinterpret_cast<u32 *>({0})",
                      out.addArray(IntegerType::get(op.getContext(), 32), count).pointer);
    out.openStage({"_start", ceilDiv(std::max(elements / pack, count), kThreads), kThreads});
    declareGradients();
    out.line("startQueryGrad<{0}_problem, {1}, {2}>(gradients, {3});", out.name, pack, count,
             counters);
    out.close();
    return counters;
  };

  for (const Tiling &tiling : chooseBackwardTilings(sizes, out.subtarget)) {
    bool doesAll = tiling.kernel == AttentionKernel::AllGrads;
    std::string counters = doesAll ? startSum(tiling) : "nullptr";
    printer.openStage(doesAll ? "_all" : tiling.holdsRows() ? "_queries" : "_keys", tiling);
    declareGradients();
    if (tiling.holdsRows())
      out.line("{0}QueryGrad<{1}>(problem, gradients, flops);",
               sizes.usesTensorCores ? "flash" : "plain", tiling.str());
    else if (sizes.usesTensorCores)
      out.line("flashKeyGrad<{0}, {1}>(problem, gradients, {2}, {3});", tiling.str(), doesAll,
               counters, countsFlops(tiling) ? "flops" : "nullptr");
    else
      out.line("plainKeyGrad<{0}>(problem, gradients);", tiling.str());
    out.close();
  }
}

} // namespace mw::cuda
