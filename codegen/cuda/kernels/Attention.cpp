// Attention kernels. The algorithms are templates under device/; this prints the problem that they
// take, and chooses their tiles.

#include "codegen/cuda/kernels/Families.h"
#include "codegen/cuda/kernels/TileClassifier.h"
#include "ir/Program.h"
#include "support/Error.h"
#include "support/Quantity.h"

namespace mw::cuda {

namespace {

constexpr int64_t kWidestForTensorCores = 256;
/// Two for each multiprocessor of a large GPU. With fewer, the keys are split.
constexpr int64_t kWantedBlocks = 256, kFewestTilesInPart = 4, kMostParts = 64;

/// `Tiling` of device/AttentionBlock.cuh.
struct Tiling {
  bool holdsRows;
  int64_t threads, rows, keys, parts = 1;

  std::string str() const {
    return llvm::formatv("Tiling<{0}, {1}, {2}, {3}, {4}>", threads, rows, keys, parts, holdsRows);
  }
};

template <typename Op>
class AttentionPrinter {
public:
  static constexpr bool kIsGrad = std::is_same_v<Op, AttentionGradKernelOp>;

  AttentionPrinter(Printer &out, Op op);

  Tiling chooseTiling(bool holdsRows) const;
  void openStage(StringRef suffix, const Tiling &tiling);
  /// The names of these buffers, with commas between.
  std::string list(ValueRange buffers) const {
    return llvm::join(
        llvm::map_to_vector(buffers, [&](Value buffer) { return out.nameOf(buffer); }), ", ");
  }

  Printer &out;
  Op op;
  Type real;
  int64_t heads, groups, rows, keys, d, e;
  bool usesTensorCores;

private:
  void printProblem();
  void printRegions();
  int64_t blocksOf(const Tiling &tiling) const {
    return heads * tiling.parts *
           (tiling.holdsRows ? ceilDiv(rows, tiling.rows) : ceilDiv(keys, tiling.keys));
  }
  int64_t sharedMemoryOf(const Tiling &tiling) const;
  IndexExprs indicesOf(StringRef letters) const;
};

template <typename Op>
AttentionPrinter<Op>::AttentionPrinter(Printer &out, Op op)
    : out(out), op(op), real(elementOf(op.getMax())) {
  ArrayRef<int64_t> sizes = op.getSizes();
  std::tie(heads, groups, rows, keys, d, e) =
      std::tuple(sizes[0] * sizes[1], sizes[2], sizes[2] * sizes[3], sizes[4], sizes[5], sizes[6]);
  usesTensorCores = real != elementOf(op.getQuery()) && std::max(d, e) <= kWidestForTensorCores;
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
  ArrayRef<int64_t> sizes = op.getSizes();
  int64_t flopsPerPair = kIsGrad ? 2 * (3 * d + 2 * e) : 2 * (d + e);
  out.plan.flops = flopsPerPair * heads * rows * keys;
  out.open("struct {0}_problem", out.name);
  out.line("using Element = {0};", typeName(op.getQuery().getType()));
  out.line("using Real = {0};", typeName(real));
  out.line("static constexpr i32 kBatch = {0}, kHeads = {1}, kGroups = {2}, kQueries = {3};",
           sizes[0], sizes[1], sizes[2], sizes[3]);
  out.line("static constexpr i32 kKeys = {0}, kD = {1}, kE = {2}, kFlopsPerPair = {3};", keys, d, e,
           flopsPerPair);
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
  out.line("static constexpr bool kChunked = {0}, kResumes = {1}, kNormalises = {2}, kDrops = {3};",
           chunked, resumes, normalises, !op.getDropout().empty());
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

/// Follows the kernels' calls of `SharedMemory::take`.
template <typename Op>
int64_t AttentionPrinter<Op>::sharedMemoryOf(const Tiling &tiling) const {
  int64_t total = 0, width = byteWidth(getDType(real));
  auto take = [&](std::initializer_list<int64_t> sizes) {
    for (int64_t bytes : sizes)
      total += roundUp(bytes, 128);
  };
  int64_t visits = tiling.holdsRows ? ceilDiv(ceilDiv(keys, tiling.keys), tiling.parts)
                                    : ceilDiv(rows, tiling.rows);
  take({4 * ceilDiv(visits, 32), 4 * ceilDiv(visits, 32)});
  int64_t scores = tiling.rows * tiling.keys * width, lineOfD = 2 * roundUp(d, 64),
          both = lineOfD + 2 * roundUp(e, 64);
  if (!usesTensorCores)
    kIsGrad ? take({scores, scores}) : take({scores, tiling.rows * width, 2 * tiling.rows * width});
  else if (!kIsGrad)
    take({tiling.rows * lineOfD, 2 * tiling.keys * both, tiling.keys});
  else if (tiling.holdsRows)
    take({tiling.rows * both, 2 * tiling.keys * both});
  else
    take({tiling.keys * both, 2 * tiling.rows * both, 2 * tiling.rows * 3 * width});
  return total;
}

/// On tensor cores, each warp holds 16 lines. The lines that pass are as many as the registers
/// allow beside the sums, and both shrink until they fit the shared memory.
template <typename Op>
Tiling AttentionPrinter<Op>::chooseTiling(bool holdsRows) const {
  auto split = [&](Tiling tiling) {
    if (!kIsGrad)
      tiling.parts = std::clamp<int64_t>(
          std::min(kWantedBlocks / blocksOf(tiling), keys / (kFewestTilesInPart * tiling.keys)), 1,
          kMostParts);
    else if (usesTensorCores && !holdsRows)
      tiling.parts = ceilDiv(std::max(d, e), 128);
    return tiling;
  };
  auto block = static_cast<int64_t>(Op(op).getBlock());
  int64_t mostRows = std::min(rows, block * groups), mostKeys = std::min(keys, block);
  if (!usesTensorCores)
    return split(
        {holdsRows, 128, std::min<int64_t>(mostRows, 16), std::min<int64_t>(mostKeys, 32)});

  int64_t sums = !kIsGrad ? e : holdsRows ? d : d + e;
  int64_t held = std::min<int64_t>(roundUp(holdsRows ? mostRows : mostKeys, 16), 128);
  int64_t passing =
      std::min<int64_t>(roundUp(holdsRows ? mostKeys : mostRows, 16), sums <= 128 ? 64 : 32);
  while (true) {
    Tiling tiling =
        split({holdsRows, 2 * held, holdsRows ? held : passing, holdsRows ? passing : held});
    if (sharedMemoryOf(tiling) <= out.subtarget.sharedMemoryBytes || held == 16)
      return tiling;
    int64_t &larger = held > passing ? held : passing;
    larger = roundUp(larger / 2, 16);
  }
}

template <typename Op>
void AttentionPrinter<Op>::openStage(StringRef suffix, const Tiling &tiling) {
  if (sharedMemoryOf(tiling) > out.subtarget.sharedMemoryBytes ||
      std::max(rows, keys) > INT32_MAX / 2)
    throw InputError(llvm::formatv(
        "{0}: attention over {1} queries and {2} keys is too long for one GPU; shard its length",
        formatLocation(op.getLoc()), rows / groups, keys));
  if (tiling.holdsRows) {
    out.plan.queryTile = std::max<int64_t>(tiling.rows / groups, 1);
    out.plan.keyTile = tiling.keys;
  }
  out.openStage({suffix.str(), blocksOf(tiling), tiling.threads, sharedMemoryOf(tiling)});
  out.line("const {0}_problem problem{{{1}};", out.name,
           list(cast<KernelOpInterface>(*op).getBuffers()));
}

} // namespace

void printAttention(Printer &out, AttentionKernelOp op) {
  AttentionPrinter printer(out, op);
  Tiling tiling = printer.chooseTiling(/*holdsRows=*/true);
  int64_t allRows = printer.heads * printer.rows;
  auto storeOf = [&](Type output, int64_t parts, const std::string &results) {
    return llvm::formatv("RowStore<{0}_problem, {1}, {2}>{{{{{3}}, {{{4}}}", out.name,
                         typeName(output), parts, printer.list(op.getState()), results)
        .str();
  };
  std::string whole = storeOf(elementOf(op.getOutput()), 1, printer.list(op.getResults()));
  SmallVector<std::string> partials;
  if (tiling.parts > 1)
    for (int64_t width : {printer.e, int64_t{1}, int64_t{1}})
      partials.push_back(out.addArray(printer.real, tiling.parts * allRows * width).pointer);

  printer.openStage("", tiling);
  out.line("const auto rows = {0};",
           tiling.parts == 1 ? whole
                             : storeOf(printer.real, tiling.parts, llvm::join(partials, ", ")));
  out.line("{0}Attention<{1}>(problem, rows, flops);", printer.usesTensorCores ? "flash" : "plain",
           tiling.str());
  out.close();
  if (tiling.parts == 1)
    return;
  out.openStage({"_merge", allRows, std::min(roundUp(printer.e, 32), kThreads)});
  out.line("const Triples<{0}, {0}> parts{{{1}};", typeName(printer.real),
           llvm::join(partials, ", "));
  out.line("mergeParts<{0}>(parts, {1});", tiling.parts, whole);
  out.close();
}

void printAttentionGrad(Printer &out, AttentionGradKernelOp op) {
  AttentionPrinter printer(out, op);
  for (bool holdsRows : {true, false}) {
    Tiling tiling = printer.chooseTiling(holdsRows);
    printer.openStage(holdsRows ? "_queries" : "_keys", tiling);
    out.line("const Gradients<{0}> gradients{{{1}, {2}, {3}};", typeName(printer.real),
             printer.list({op.getMax(), op.getSum(), op.getDelta()}),
             op.getState() ? out.nameOf(op.getState()) : "nullptr", printer.list(op.getResults()));
    out.line("{0}{1}Grad<{2}>(problem, gradients{3});", printer.usesTensorCores ? "flash" : "plain",
             holdsRows ? "Query" : "Key", tiling.str(), holdsRows ? ", flops" : "");
    out.close();
  }
}

} // namespace mw::cuda
