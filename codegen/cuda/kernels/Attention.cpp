// The launches of the attention kernels that every GPU runs. Their algorithms are templates under
// device/.

#include "codegen/cuda/kernels/AttentionProblem.h"
#include "ir/Program.h"
#include "support/Error.h"

namespace mw::cuda {

/// Of two kernels for the gradients, the first counts for both.
static bool countsFlops(const Tiling &tiling) { return tiling.kernel != AttentionKernel::KeyGrads; }

static void openAttentionStage(Printer &out, const AttentionProblem &problem, StringRef suffix,
                               const Tiling &tiling) {
  const AttentionSizes &sizes = problem.sizes;
  int64_t sharedMemoryBytes = tiling.sharedMemoryBytes(sizes);
  if (sharedMemoryBytes > out.subtarget.sharedMemoryBytes ||
      std::max(sizes.rows, sizes.keys) > INT32_MAX / 2)
    throw InputError(llvm::formatv(
        "{0}: attention over {1} queries and {2} keys is too long for one GPU; shard its length",
        formatLocation(problem.op->getLoc()), sizes.rows / sizes.groups, sizes.keys));
  if (countsFlops(tiling)) {
    out.plan.queryTile = std::max<int64_t>(tiling.tile.rows / sizes.groups, 1);
    out.plan.keyTile = tiling.tile.keys;
  }
  out.openStage({suffix.str(), tiling.blocks(sizes), tiling.threads(), sharedMemoryBytes});
  problem.declare(out);
}

static void printForwardStages(Printer &out, const AttentionProblem &problem) {
  const AttentionSizes &sizes = problem.sizes;
  Tiling tiling = chooseForwardTiling(sizes, out.subtarget);
  int64_t allRows = sizes.heads * sizes.rows;
  std::string whole = problem.rowStore(problem.output, 1, problem.results);
  SmallVector<std::string> partials;
  if (tiling.parts > 1)
    for (int64_t width : {sizes.e, int64_t{1}, int64_t{1}})
      partials.push_back(out.addArray(problem.real, tiling.parts * allRows * width).pointer);

  openAttentionStage(out, problem, "", tiling);
  out.line("const auto rows = {0};",
           tiling.parts == 1
               ? whole
               : problem.rowStore(problem.real, tiling.parts, llvm::join(partials, ", ")));
  out.line("{0}Attention<{1}>(problem, rows, flops);", sizes.usesTensorCores ? "flash" : "plain",
           tiling.str());
  out.close();
  if (tiling.parts == 1)
    return;
  out.openStage({"_merge", allRows, std::min(roundUp(sizes.e, 32), kThreads)});
  out.line("const Triples<{0}, {0}> parts{{{1}};", typeName(problem.real),
           llvm::join(partials, ", "));
  out.line("mergeParts<{0}>(parts, {1});", tiling.parts, whole);
  out.close();
}

static void printBackwardStages(Printer &out, const AttentionProblem &problem) {
  const AttentionSizes &sizes = problem.sizes;
  // Prints the stage that starts an ordered sum, and gives its counters.
  auto startSum = [&](const Tiling &tiling) {
    int64_t elements = sizes.heads * sizes.rows * sizes.d, pack = std::gcd<int64_t>(elements, 4);
    int64_t count = 1 + tiling.blocks(sizes);
    std::string counters =
        llvm::formatv("reinterpret_cast<u32 *>({0})",
                      out.addArray(IntegerType::get(problem.real.getContext(), 32), count).pointer);
    out.openStage({"_start", ceilDiv(std::max(elements / pack, count), kThreads), kThreads});
    problem.declare(out);
    out.line("startQueryGrad<{0}, {1}, {2}>(gradients, {3});", problem.type, pack, count, counters);
    out.close();
    return counters;
  };

  for (const Tiling &tiling : chooseBackwardTilings(sizes, out.subtarget)) {
    bool doesAll = tiling.kernel == AttentionKernel::AllGrads;
    std::string counters = doesAll ? startSum(tiling) : "nullptr";
    openAttentionStage(out, problem,
                       doesAll              ? "_all"
                       : tiling.holdsRows() ? "_queries"
                                            : "_keys",
                       tiling);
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

void printPortableStages(Printer &out, const AttentionProblem &problem) {
  (problem.isGrad() ? printBackwardStages : printForwardStages)(out, problem);
}

} // namespace mw::cuda
