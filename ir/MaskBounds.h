// The interval version of an attention's mask, which says of a whole tile whether it is skipped,
// partial or full. Every back end emits this code, and the compiler's predictions evaluate it.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Inclusive bounds on an integer, as i64s. An i1 is 0 or 1, and other integers are signed.
template <typename Number>
struct Interval {
  Number low, high;
};

Interval<int64_t> fullRangeOf(Type integer);

/// Which sides of a tile a value changes along.
enum class TileSides : uint8_t { Neither = 0, Queries = 1, Keys = 2, Both = Queries | Keys };

/// Scalar code from the bounds of a mask's inputs over a tile to two truths about that tile.
///
/// The inputs are the mask's loads and the values that change along one side at most, which a
/// kernel bounds exactly by scanning that side. Interval arithmetic takes over where the two sides
/// meet, and an op for which it has no rule may have any value. So a tile is never wrongly called
/// empty or full. For `%sees = arith.cmpi slt, %j, %i`, the code amounts to
///
///     ^bb0(%j_low: i64, %j_high: i64, %i_low: i64, %i_high: i64):
///       %any = arith.cmpi slt, %j_low, %i_high
///       %all = arith.cmpi slt, %j_high, %i_low
///       mw.yield %any, %all
class MaskBounds {
public:
  /// `mask` belongs to an attention op or kernel, and is not empty. A tile extends along the given
  /// dimensions, which are numbered as `ScoreDim` is.
  MaskBounds(Region &mask, ArrayRef<size_t> queryDims, ArrayRef<size_t> keyDims);

  /// Values of the mask. The bounds of each are two arguments of `code()`.
  ArrayRef<Value> inputs() const { return inputValues; }
  TileSides sidesOf(Value value) const { return sides.lookup(value); }
  /// The values of `code()` that bound a value of the mask. They are null unless it is an input, or
  /// a rule derives its bounds from others.
  Interval<Value> boundsOf(Value value) const { return bounds.lookup(value); }

  /// A block of `arith` ops on i64 and i1, outside any region.
  Block &code() const { return *block; }
  /// Of i1: whether some query of the tile may see some key, and whether all surely see all.
  Value seesAny() const { return block->getTerminator()->getOperand(0); }
  Value seesAll() const { return block->getTerminator()->getOperand(1); }

  /// Runs `code()` now, and gives all its values.
  DenseMap<Value, int64_t> evaluate(function_ref<Interval<int64_t>(Value)> boundsOfInput) const;

private:
  Interval<Value> derive(OpBuilder &builder, Value value);

  std::unique_ptr<Block> block = std::make_unique<Block>();
  SmallVector<Value> inputValues;
  DenseMap<Value, TileSides> sides;
  DenseMap<Value, Interval<Value>> bounds;
};

} // namespace mw
