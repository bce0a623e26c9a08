#include "passes/attention/MaskAnalysis.h"

#include "ir/MaskBounds.h"

#include "mlir/Interfaces/InferIntRangeInterface.h"

#include <ranges>

namespace mw {
namespace {

using Positions = Interval<int64_t>;

/// What MLIR's range inference knows of a mask's values over a rectangle of positions. It takes the
/// place of a kernel's scan. Data that is not known may have any value.
class InferredRanges {
public:
  InferredRanges(ArrayRef<Operation *> ops, Positions queries, Positions keys,
                 ArrayRef<std::pair<Value, ExtraBounds>> known = {}) {
    for (const auto &[argument, boundsOver] : known) {
      auto [low, high] = boundsOver(queries, keys);
      unsigned width = argument.getType().getIntOrFloatBitWidth();
      ranges.try_emplace(argument,
                         ConstantIntRanges::range(APInt(width, low, width > 1),
                                                  APInt(width, high, width > 1), width > 1));
    }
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
  explicit RectangleClassifier(AnyAttention op, ArrayRef<ExtraBounds> extras = {})
      : length(op.getSize(ScoreDim::Key)) {
    if (op.getMask().empty())
      return;
    bounds.emplace(op.getMask(), size_t(ScoreDim::Query), size_t(ScoreDim::Key));
    DenseSet<Value> positional;
    for (auto [argument, boundsOver] : llvm::zip(op.getMask().getArguments(), extras))
      if (boundsOver && positional.insert(argument).second)
        known.emplace_back(argument, boundsOver);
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
    InferredRanges ranges(oneSided, queries, keys, known);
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
  SmallVector<std::pair<Value, ExtraBounds>> known;
  /// The i1s that positions and known data alone decide, and that a smaller rectangle may therefore
  /// settle.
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

int64_t countUnmaskedPairs(AnyAttention op, const TiledRun &queries, const TiledRun &keys,
                           ArrayRef<ExtraBounds> known) {
  return countPairs(RectangleClassifier(op, known), TileRange(queries), TileRange(keys));
}

std::optional<Reach> findReach(AnyAttention op, int64_t run, int64_t limit) {
  RectangleClassifier mask(op);
  int64_t length = op.getSize(ScoreDim::Key);
  Reach reach;
  // Widens `distance` until the queries see nothing beyond it. That is seldom needed after the
  // first run.
  auto widen = [&](int64_t &distance, Positions queries, auto keysBeyond) {
    auto suffices = [&](int64_t tried) {
      Positions keys = keysBeyond(tried);
      return keys.low > keys.high || mask.classify(queries, keys) == Coverage::Masked;
    };
    if (suffices(distance))
      return true;
    distance =
        *std::ranges::partition_point(std::views::iota(distance, limit + 1), std::not_fn(suffices));
    return distance <= limit;
  };
  for (int64_t first = 0; first < length; first += run) {
    Positions own{first, std::min(first + run, length) - 1};
    if (!widen(reach.back, own, [&](int64_t back) { return Positions{0, own.low - back - 1}; }) ||
        !widen(reach.ahead, own,
               [&](int64_t ahead) { return Positions{own.high + ahead + 1, length - 1}; }))
      return std::nullopt;
  }
  return reach;
}

bool comparesTokens(AnyAttention op) {
  auto reads = [&](ScoreDim side, ScoreDim other) {
    return llvm::any_of(op.getMask().getArguments(), [&](BlockArgument argument) {
      SmallVector<ScoreDim> dims = op.getDimsOfExtra(argument.getArgNumber());
      return !argument.use_empty() && llvm::is_contained(dims, side) &&
             !llvm::is_contained(dims, other);
    });
  };
  return reads(ScoreDim::Query, ScoreDim::Key) && reads(ScoreDim::Key, ScoreDim::Query);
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
