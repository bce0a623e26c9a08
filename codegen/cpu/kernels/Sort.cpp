// Sort kernels, as SortRuns.h describes them. An entry is one integer, with the key in its upper
// half.

#include "codegen/SortRuns.h"
#include "codegen/cpu/kernels/Families.h"

namespace mw::cpu {
namespace {

/// A chunk's entries stay in a core's cache while they are sorted.
constexpr int64_t kSortChunk = 1 << 14;
/// The entries that one unit of a merging stage writes, and roughly the cycles for each.
constexpr int64_t kMergeSegment = 1 << 13, kMergeCycles = 8;

/// Sorted entries, followed by at least one more that may be loaded.
struct SortedRun {
  Pointer entries;
  Expr length;
};

/// Hands `take` the `count` smallest entries of two runs, with their ranks.
void mergeRuns(Builder &b, SortedRun left, SortedRun right, Expr count,
               function_ref<void(Expr, Expr)> take) {
  Variable takenFromLeft = b.variable(b.i64, 0);
  b.loop(count, [&](Expr rank) {
    Expr i = takenFromLeft.get(), j = rank - i;
    Expr x = (left.entries + i).load(), y = (right.entries + j).load();
    Expr takesLeft = (j >= right.length) | ((i < left.length) & (x < y));
    take(rank, select(takesLeft, x, y));
    takenFromLeft.set(i + convert(takesLeft, b.i64));
  });
}

/// How many of the `count` smallest entries of two runs are in the left one, by binary search.
/// Neither run is longer than `longest`.
Expr splitMerge(Builder &b, SortedRun left, SortedRun right, Expr count, int64_t longest) {
  Variable low = b.variable(b.i64, max(count - right.length, 0));
  Variable high = b.variable(b.i64, min(count, left.length));
  b.loop(llvm::Log2_64(longest) + 1, [&](Expr) {
    b.when(low.get() < high.get(), [&] {
      Expr middle = (low.get() + high.get()) / 2;
      b.when((left.entries + middle).load() < (right.entries + (count - middle - 1)).load(),
             [&] { low.set(middle + 1); }, [&] { high.set(middle); });
    });
  });
  return low.get();
}

/// Merges each pair of runs of `width` entries.
void mergePass(Builder &b, Pointer from, Pointer to, Expr count, Expr width) {
  b.loop((count + 2 * width - 1) / (2 * width), [&](Expr pair) {
    Expr begin = pair * 2 * width, middle = min(begin + width, count),
         end = min(middle + width, count);
    mergeRuns(b, {from + begin, middle - begin}, {from + middle, end - middle}, end - begin,
              [&](Expr rank, Expr entry) { (to + (begin + rank)).store(entry); });
  });
}

/// Sorts `count` entries in place, of which there are at most `capacity`.
void sortEntries(Builder &b, Pointer entries, Pointer spare, Expr count, int64_t capacity) {
  Type entry = entries.element;
  int64_t roundTrips = ceilDiv(llvm::Log2_64_Ceil(capacity), 2);
  b.callShared("sort_i" + std::to_string(entry.getIntOrFloatBitWidth()),
               {entries.address, spare.address, count, roundTrips}, [&](ArrayRef<Expr> given) {
                 Pointer home{given[0], entry}, away{given[1], entry};
                 b.loop(given[3], [&](Expr trip) {
                   Expr width = 1 << (2 * trip);
                   mergePass(b, home, away, given[2], width);
                   mergePass(b, away, home, given[2], 2 * width);
                 });
               });
}

class SortEmitter : public KernelEmitter {
public:
  SortEmitter(SortKernelOp op, std::string name)
      : op(op), name(std::move(name)), wordBits(sortWordBits(op)),
        entryType(IntegerType::get(op.getContext(), 2 * wordBits)),
        stages{SortRuns::of(op, kSortChunk)},
        capacity(std::min({2 * stages[0].k, stages[0].n, kSortChunk})),
        candidates(local.add(entryType, capacity + 1)), spare(local.add(entryType, capacity + 1)) {
    while (!stages.back().isFinal())
      stages.push_back(stages.back().merged());
    for (const SortRuns &runs : ArrayRef(stages).drop_back().take_front(2))
      buffers.push_back(shared.add(entryType, runs.rows * runs.entriesPerRow() + 1));
  }

  KernelPlan plan() const override {
    Kernel kernel{.sharedBytes = shared.bytes(), .localBytes = local.bytes()};
    for (size_t level = 0; level < stages.size(); ++level)
      kernel.stages.push_back(stageAt(level).describe());
    return {kernel};
  }

  void emit(Builder &b) const override {
    for (size_t level = 0; level < stages.size(); ++level)
      stageAt(level).emit(b, op, [&](const Task &task, Expr unit) {
        level == 0 ? sortChunk(task, unit) : mergeSegment(task, level, unit);
      });
  }

private:
  static int64_t segmentsPerRun(const SortRuns &runs) {
    return ceilDiv(runs.runLength(), kMergeSegment);
  }

  ParallelStage stageAt(size_t level) const {
    const SortRuns &runs = stages[level];
    int64_t count = runs.rows * runs.runsPerRow();
    if (level == 0)
      return {name, count,
              std::min(runs.n, runs.span) + capacity * llvm::Log2_64(capacity) * kMergeCycles};
    return {name + "_merge" + std::to_string(level), count * segmentsPerRun(runs),
            std::min(runs.runLength(), kMergeSegment) * kMergeCycles};
  }

  /// Stores entry number `index` of a row: in the workspace, or at last its position in the result.
  void store(const Task &task, size_t level, Expr row, Expr index, Expr entry) const {
    const SortRuns &runs = stages[level];
    Builder &b = task.b;
    Expr place = row * runs.entriesPerRow() + index;
    if (!runs.isFinal())
      return (buffers[level % 2].in(task.shared) + place).store(entry);
    Expr position = convert(entry, IntegerType::get(op.getContext(), wordBits));
    (task.view(op.getResult(), 1).origin + place).store(convert(position, b.i64));
  }

  /// Collects the keys that could still be among the k smallest. Whenever there are 2 k of them, it
  /// sorts them and drops the larger half, which takes O(n log k) at worst and mostly O(n).
  void sortChunk(const Task &task, Expr unit) const {
    Builder &b = task.b;
    const SortRuns &runs = stages[0];
    Digits digits(unit);
    Expr run = digits.take(runs.runsPerRow()), row = digits.rest();
    Pointer keys = task.view(op.getKeys(), 1).origin + row * runs.n;
    Pointer entries = candidates.in(task.local);
    Variable count = b.variable(b.i64, 0);
    Variable limit = b.variable(keys.element, llvm::maxIntN(keys.element.getIntOrFloatBitWidth()));
    auto sort = [&] { sortEntries(b, entries, spare.in(task.local), count.get(), capacity); };

    b.loop(run * runs.span, min((run + 1) * runs.span, runs.n), 1, [&](Expr position) {
      Expr key = (keys + position).load();
      b.when((key < limit.get()) | (count.get() < runs.k), [&] {
        (entries + count.get())
            .store(convert(key, entryType) << wordBits | convert(b.typed(position), entryType));
        count.set(count.get() + 1);
        b.when(count.get() == 2 * runs.k, [&] {
          sort();
          count.set(runs.k);
          limit.set(convert((entries + (runs.k - 1)).load() >> wordBits, keys.element));
        });
      });
    });
    sort();
    b.loop(min(count.get(), runs.k), [&](Expr rank) {
      store(task, 0, row, run * runs.runLength() + rank, (entries + rank).load());
    });
  }

  void mergeSegment(const Task &task, size_t level, Expr unit) const {
    Builder &b = task.b;
    const SortRuns &from = stages[level - 1], &to = stages[level];
    Digits digits(unit);
    Expr first = b.typed(digits.take(segmentsPerRun(to)) * kMergeSegment);
    Expr run = b.typed(digits.take(to.runsPerRow())), row = digits.rest();
    Pointer entries = buffers[(level - 1) % 2].in(task.shared) + row * from.entriesPerRow();
    auto startOf = [&](Expr index) { return min(index * from.runLength(), from.entriesPerRow()); };
    Expr begin = startOf(2 * run), middle = startOf(2 * run + 1), end = startOf(2 * run + 2);
    SortedRun left{entries + begin, middle - begin}, right{entries + middle, end - middle};

    Expr count = min(min(end - begin, to.k) - first, kMergeSegment);
    b.when(count > 0, [&] {
      Expr i = splitMerge(b, left, right, first, from.runLength()), j = first - i;
      mergeRuns(b, {left.entries + i, left.length - i}, {right.entries + j, right.length - j},
                count, [&](Expr rank, Expr entry) {
                  store(task, level, row, run * to.runLength() + first + rank, entry);
                });
    });
  }

  mutable SortKernelOp op;
  std::string name;
  unsigned wordBits;
  Type entryType;
  /// What each stage writes.
  SmallVector<SortRuns> stages;
  /// The most entries that the first stage sorts at once.
  int64_t capacity;
  Workspace local, shared;
  Workspace::Array candidates, spare;
  /// The stages alternate between these.
  SmallVector<Workspace::Array, 2> buffers;
};

} // namespace

Emitter createSortEmitter(SortKernelOp op, const std::string &name) {
  return std::make_unique<SortEmitter>(op, name);
}

} // namespace mw::cpu
