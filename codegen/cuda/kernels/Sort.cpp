// Sort kernels, as SortRuns.h describes them. The stages' code is in device/Sort.cuh.

#include "codegen/SortRuns.h"
#include "codegen/cuda/Expressions.h"
#include "codegen/cuda/kernels/Families.h"

namespace mw::cuda {

/// The widest entries of a chunk take 32 KiB of shared memory.
constexpr int64_t kLongestChunk = 2048;
/// The entries that one thread of a merging stage writes.
constexpr int64_t kMergedPerThread = 8;

static std::string runsType(const SortRuns &runs) {
  return llvm::formatv("SortRuns<{0}, {1}, {2}, {3}>", runs.rows, runs.span, runs.runLength(),
                       runs.entriesPerRow());
}

void printSort(Printer &out, SortKernelOp op) {
  Type word = IntegerType::get(op.getContext(), sortWordBits(op));
  std::string entry = "SortEntry<" + typeName(word) + ">";
  SortRuns runs = SortRuns::of(op, kLongestChunk);
  runs.span = std::min<int64_t>(runs.span, llvm::PowerOf2Ceil(runs.n));

  // The stages alternate between two arrays, and the last writes the result.
  SmallVector<std::string, 2> buffers;
  for (SortRuns each = runs; !each.isFinal() && buffers.size() < 2; each = each.merged())
    buffers.push_back(
        llvm::formatv("reinterpret_cast<{0} *>({1})", entry,
                      out.addArray(word, {each.rows, each.entriesPerRow(), 2}).pointer));
  auto targetOf = [&](size_t level) {
    return runs.isFinal() ? out.nameOf(op.getResult()) : buffers[level % 2];
  };

  int64_t entriesInBlock = std::max(runs.span, 2 * kThreads);
  out.openStage({"", ceilDiv(runs.rows * runs.runsPerRow() * runs.span, entriesInBlock), kThreads,
                 entriesInBlock * 2 * byteWidth(getDType(word))});
  out.line("sortChunks<{0}, {1}, {2}, {3}>({4}, {5});", entry, runsType(runs), runs.n,
           entriesInBlock, out.nameOf(op.getKeys()), targetOf(0));
  out.close();

  for (size_t level = 1; !runs.isFinal(); ++level) {
    SortRuns from = std::exchange(runs, runs.merged());
    int64_t threads = runs.rows * runs.runsPerRow() * ceilDiv(runs.runLength(), kMergedPerThread);
    out.isWide |= threads > INT32_MAX / 2;
    out.openThreads("_merge" + std::to_string(level), threads);
    out.line("mergeRuns<{0}, {1}, {2}>(thread, {3}, {4});", runsType(from), runsType(runs),
             kMergedPerThread, buffers[(level - 1) % 2], targetOf(level));
    out.close();
  }
}

} // namespace mw::cuda
