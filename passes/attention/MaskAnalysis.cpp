#include "passes/attention/MaskAnalysis.h"

#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace mw {
namespace {

/// From `first` to `last`, both included.
struct Interval {
  int64_t first, last;
};

enum class Verdict : uint8_t {
  Masked,    ///< No pair is seen.
  Settled,   ///< Some may be, and no part of the rectangle would be judged otherwise.
  Unsettled, ///< A part might be.
};

/// Runs the mask on intervals of positions.
Verdict judge(AnyAttention op, Interval queries, Interval keys) {
  int64_t length = op.getSize(ScoreDim::Key);
  if (keys.first >= length)
    return Verdict::Masked;
  bool settled = keys.last < length;
  if (op.getMask().empty())
    return settled ? Verdict::Settled : Verdict::Unsettled;

  DenseMap<Value, ConstantIntRanges> ranges;
  DenseSet<Value> positional; // The values that depend on the query's and key's positions alone.
  auto rangeOf = [&](Value value) {
    auto found = ranges.find(value);
    return found != ranges.end()
               ? found->second
               : ConstantIntRanges::maxRange(value.getType().getIntOrFloatBitWidth());
  };
  auto isInteger = [](Type type) { return type.isInteger(); };

  for (Operation &each : op.getMask().front().without_terminator()) {
    Value result = each.getResult(0);
    if (auto position = dyn_cast<PositionOp>(each)) {
      if (position.getDim() != ScoreDim::Query && position.getDim() != ScoreDim::Key)
        continue;
      Interval run = position.getDim() == ScoreDim::Query ? queries : keys;
      ranges.try_emplace(result,
                         ConstantIntRanges::fromSigned(APInt(64, run.first), APInt(64, run.last)));
      positional.insert(result);
      continue;
    }
    auto inferable = dyn_cast<InferIntRangeInterface>(each);
    if (!inferable || !isInteger(result.getType()) ||
        !llvm::all_of(each.getOperandTypes(), isInteger))
      continue;
    inferable.inferResultRanges(
        llvm::map_to_vector(each.getOperands(), rangeOf),
        [&](Value value, const ConstantIntRanges &range) { ranges.try_emplace(value, range); });
    if (!llvm::all_of(each.getOperands(), [&](Value value) { return positional.contains(value); }))
      continue;
    positional.insert(result);
    if (result.getType().isInteger(1) && !rangeOf(result).getConstantValue())
      settled = false;
  }

  if (rangeOf(op.getMask().front().getTerminator()->getOperand(0)).umax().isZero())
    return Verdict::Masked;
  return settled ? Verdict::Settled : Verdict::Unsettled;
}

/// Some whole tiles of a run.
struct Tiles {
  const TiledRun &run;
  int64_t begin, end;

  explicit Tiles(const TiledRun &run) : Tiles(run, 0, ceilDiv(run.size, run.tile)) {}
  Tiles(const TiledRun &run, int64_t begin, int64_t end) : run(run), begin(begin), end(end) {}

  int64_t count() const { return end - begin; }
  int64_t elements() const { return std::min(end * run.tile, run.size) - begin * run.tile; }
  Interval positions() const {
    return {run.position(begin * run.tile), run.position(begin * run.tile + elements() - 1)};
  }
  Tiles front() const { return {run, begin, begin + count() / 2}; }
  Tiles back() const { return {run, begin + count() / 2, end}; }
};

/// Halves the rectangle only along the mask's edges, so a causal mask takes linear time.
int64_t countPairs(AnyAttention op, const Tiles &queries, const Tiles &keys) {
  Verdict verdict = judge(op, queries.positions(), keys.positions());
  if (verdict == Verdict::Masked)
    return 0;
  if (verdict == Verdict::Settled || (queries.count() == 1 && keys.count() == 1))
    return queries.elements() * keys.elements();
  if (keys.count() == 1 || (queries.count() > 1 && queries.elements() > keys.elements()))
    return countPairs(op, queries.front(), keys) + countPairs(op, queries.back(), keys);
  return countPairs(op, queries, keys.front()) + countPairs(op, queries, keys.back());
}

} // namespace

int64_t countUnmaskedPairs(AnyAttention op, const TiledRun &queries, const TiledRun &keys) {
  return countPairs(op, Tiles(queries), Tiles(keys));
}

SmallVector<double> unmaskedShares(AnyAttention op, int64_t parts) {
  constexpr int64_t kTilesAcross = 64;
  int64_t queries = op.getSize(ScoreDim::Query), keys = op.getSize(ScoreDim::Key);
  int64_t share = ceilDiv(queries, parts);
  TiledRun allKeys{keys, ceilDiv(keys, kTilesAcross), [](int64_t index) { return index; }};
  SmallVector<double> shares;
  for (int64_t first = 0; first < queries; first += share) {
    TiledRun part{std::min(share, queries - first), ceilDiv(queries, kTilesAcross),
                  [&](int64_t index) { return first + index; }};
    shares.push_back(static_cast<double>(countUnmaskedPairs(op, part, allKeys)) /
                     static_cast<double>(part.size) / static_cast<double>(keys));
  }
  return shares;
}

} // namespace mw
