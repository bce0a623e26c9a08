#include "passes/attention/MaskAnalysis.h"

#include "ir/MaskBounds.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace mw {
namespace {

using Positions = Interval<int64_t>;

/// What MLIR's range inference knows of a mask's values over a rectangle of positions. It takes the
/// place of a kernel's scan. Data may have any value.
class InferredRanges {
public:
  InferredRanges(ArrayRef<Operation *> ops, Positions queries, Positions keys) {
    for (Operation *op : ops) {
      auto record = [&](Value value, const ConstantIntRanges &range) {
        ranges.try_emplace(value, range);
      };
      auto isInteger = [](Type type) { return type.isInteger(); };
      if (auto position = dyn_cast<PositionOp>(op); position && isAlongLength(position)) {
        auto [low, high] = position.getDim() == ScoreDim::Query ? queries : keys;
        record(position, ConstantIntRanges::fromSigned(APInt(64, low), APInt(64, high)));
      } else if (auto inferable = dyn_cast<InferIntRangeInterface>(op);
                 inferable && llvm::all_of(op->getResultTypes(), isInteger) &&
                 llvm::all_of(op->getOperandTypes(), isInteger)) {
        inferable.inferResultRanges(
            llvm::map_to_vector(op->getOperands(), [&](Value x) { return rangeOf(x); }), record);
      }
    }
  }

  static bool isAlongLength(PositionOp op) {
    return op.getDim() == ScoreDim::Query || op.getDim() == ScoreDim::Key;
  }

  Interval<int64_t> boundsOf(Value value) const {
    ConstantIntRanges range = rangeOf(value);
    if (value.getType().isInteger(1))
      return {range.umin().isOne(), range.umax().isOne()};
    return {range.smin().getSExtValue(), range.smax().getSExtValue()};
  }

private:
  ConstantIntRanges rangeOf(Value value) const {
    auto found = ranges.find(value);
    return found != ranges.end()
               ? found->second
               : ConstantIntRanges::maxRange(value.getType().getIntOrFloatBitWidth());
  }

  llvm::SmallDenseMap<Value, ConstantIntRanges, 16> ranges;
};

enum class Coverage : uint8_t {
  Masked,    ///< No pair is seen.
  Settled,   ///< Some may be, and no part of the rectangle would be classified otherwise.
  Unsettled, ///< A part might be.
};

/// Classifies rectangles of positions by the code with which the kernels classify their tiles.
class RectangleClassifier {
public:
  explicit RectangleClassifier(AnyAttention op) : length(op.getSize(ScoreDim::Key)) {
    if (op.getMask().empty())
      return;
    bounds.emplace(op.getMask(), size_t(ScoreDim::Query), size_t(ScoreDim::Key));
    DenseSet<Value> positional;
    for (Operation &each : op.getMask().front().without_terminator()) {
      Value result = each.getResult(0);
      if (bounds->sidesOf(result) != TileSides::Both)
        oneSided.push_back(&each);
      else if (!bounds->boundsOf(result).low)
        continue;
      auto position = dyn_cast<PositionOp>(each);
      bool isPositional = position ? InferredRanges::isAlongLength(position)
                                   : result.getType().isInteger() &&
                                         llvm::all_of(each.getOperands(), [&](Value operand) {
                                           return positional.contains(operand);
                                         });
      if (isPositional && positional.insert(result).second && result.getType().isInteger(1))
        conditions.push_back(result);
    }
  }

  Coverage classify(Positions queries, Positions keys) const {
    if (keys.low >= length)
      return Coverage::Masked;
    if (!bounds)
      return keys.high < length ? Coverage::Settled : Coverage::Unsettled;
    InferredRanges ranges(oneSided, queries, keys);
    DenseMap<Value, int64_t> values =
        bounds->evaluate([&](Value input) { return ranges.boundsOf(input); });
    if (values.at(bounds->seesAny()) == 0)
      return Coverage::Masked;
    auto isDecided = [&](Value condition) {
      if (auto [low, high] = bounds->boundsOf(condition); low)
        return values.at(low) == values.at(high);
      Interval<int64_t> range = ranges.boundsOf(condition);
      return range.low == range.high;
    };
    return keys.high < length && llvm::all_of(conditions, isDecided) ? Coverage::Settled
                                                                     : Coverage::Unsettled;
  }

private:
  int64_t length;
  std::optional<MaskBounds> bounds;
  SmallVector<Operation *> oneSided;
  /// The i1s that positions alone decide, and that a smaller rectangle may therefore settle.
  SmallVector<Value> conditions;
};

/// Some whole tiles of a run.
struct TileRange {
  const TiledRun &run;
  int64_t begin, end;

  explicit TileRange(const TiledRun &run) : TileRange(run, 0, ceilDiv(run.size, run.tile)) {}
  TileRange(const TiledRun &run, int64_t begin, int64_t end) : run(run), begin(begin), end(end) {}

  int64_t count() const { return end - begin; }
  int64_t elements() const { return std::min(end * run.tile, run.size) - begin * run.tile; }
  Positions positions() const {
    return {run.position(begin * run.tile), run.position(begin * run.tile + elements() - 1)};
  }
  TileRange front() const { return {run, begin, begin + count() / 2}; }
  TileRange back() const { return {run, begin + count() / 2, end}; }
};

/// Halves the rectangle only along the mask's edges, so a causal mask takes linear time.
int64_t countPairs(const RectangleClassifier &mask, const TileRange &queries,
                   const TileRange &keys) {
  Coverage coverage = mask.classify(queries.positions(), keys.positions());
  if (coverage == Coverage::Masked)
    return 0;
  if (coverage == Coverage::Settled || (queries.count() == 1 && keys.count() == 1))
    return queries.elements() * keys.elements();
  if (keys.count() == 1 || (queries.count() > 1 && queries.elements() > keys.elements()))
    return countPairs(mask, queries.front(), keys) + countPairs(mask, queries.back(), keys);
  return countPairs(mask, queries, keys.front()) + countPairs(mask, queries, keys.back());
}

} // namespace

int64_t countUnmaskedPairs(AnyAttention op, const TiledRun &queries, const TiledRun &keys) {
  return countPairs(RectangleClassifier(op), TileRange(queries), TileRange(keys));
}

bool maySee(AnyAttention op, int64_t query, int64_t key) {
  if (op.getMask().empty())
    return true;
  Block &mask = op.getMask().front();
  InferredRanges ranges(llvm::to_vector(llvm::make_pointer_range(mask.without_terminator())),
                        {query, query}, {key, key});
  return ranges.boundsOf(mask.getTerminator()->getOperand(0)).high != 0;
}

SmallVector<double> unmaskedFractions(AnyAttention op, int64_t parts) {
  constexpr int64_t kTilesAcross = 64;
  int64_t queries = op.getSize(ScoreDim::Query), keys = op.getSize(ScoreDim::Key);
  int64_t partLength = ceilDiv(queries, parts);
  TiledRun allKeys{keys, ceilDiv(keys, kTilesAcross), [](int64_t index) { return index; }};
  SmallVector<double> fractions;
  for (int64_t first = 0; first < queries; first += partLength) {
    TiledRun part{std::min(partLength, queries - first), ceilDiv(queries, kTilesAcross),
                  [&](int64_t index) { return first + index; }};
    fractions.push_back(static_cast<double>(countUnmaskedPairs(op, part, allKeys)) /
                        static_cast<double>(part.size) / static_cast<double>(keys));
  }
  return fractions;
}

} // namespace mw
