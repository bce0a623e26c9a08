// Builds the dialect's ops with their result types worked out, so that graphs read like NumPy.
#pragma once

#include "ir/Phase.h"
#include "ir/Types.h"

#include "mlir/IR/Builders.h"

namespace mw {

/// The elementwise methods also take scalars, and choose the float or the signed integer op.
class TensorBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// Inserts before `op`, and builds on its behalf.
  explicit TensorBuilder(Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) { setOrigin(op); }

  /// The ops that are built from now on stand for this one: they get its location and its phase.
  void setOrigin(Operation *op);
  void setOriginOf(Value value);
  /// They get this location, labelled with this phase, and the phase.
  void setOrigin(Location location, Phase phase);
  Phase getPhase() const { return phase; }

  /// A scalar, or a tensor filled with `value`.
  Value constant(Type type, double value);
  Value constantLike(Value like, double value) { return constant(like.getType(), value); }
  /// A tensor of rank 0.
  Value scalarTensor(Type element, double value) {
    return constant(RankedTensorType::get({}, element), value);
  }
  /// The value that changes nothing when combined with others: 0, the lowest or the highest.
  Value identity(Type type, Combiner combiner);
  /// Of i64.
  Value iota(ArrayRef<int64_t> shape, size_t dim);

  Value add(Value lhs, Value rhs);
  Value sub(Value lhs, Value rhs);
  Value mul(Value lhs, Value rhs);
  Value div(Value lhs, Value rhs);
  Value max(Value lhs, Value rhs);
  Value min(Value lhs, Value rhs);
  Value add(Value lhs, double rhs) { return add(lhs, constantLike(lhs, rhs)); }
  Value mul(Value lhs, double rhs) { return mul(lhs, constantLike(lhs, rhs)); }
  Value div(Value lhs, double rhs) { return div(lhs, constantLike(lhs, rhs)); }
  Value negate(Value value);
  Value reciprocal(Value value) { return div(constantLike(value, 1), value); }
  Value clamp(Value value, double low, double high);
  Value less(Value lhs, Value rhs);
  Value lessEqual(Value lhs, Value rhs);
  Value equal(Value lhs, Value rhs);
  Value less(Value lhs, double rhs) { return less(lhs, constantLike(lhs, rhs)); }
  Value equal(Value lhs, double rhs) { return equal(lhs, constantLike(lhs, rhs)); }
  /// Logical and. A null side stands for true.
  Value both(Value lhs, Value rhs);
  Value select(Value condition, Value ifTrue, Value ifFalse);
  Value select(Value condition, Value ifTrue, double ifFalse) {
    return select(condition, ifTrue, constantLike(ifTrue, ifFalse));
  }
  /// To another element type. An i1 becomes 0 or 1, and a number becomes an i1 by being nonzero.
  Value convert(Value value, Type element);
  /// To the type in which its sums are taken.
  Value widen(Value value) { return convert(value, getAccumulatorType(elementOf(value))); }
  /// Any elementwise op: `apply<math::ExpOp>(x)`.
  template <typename Op, typename... Operands>
  Value apply(Operands... operands) {
    return Op::create(*this, operands...);
  }

  /// The result holds `element`, or by default what the operands hold.
  Value einsum(StringRef spec, Value lhs, Value rhs, Type element = {});
  /// Multiplies rows by the matrices of their `groups`, which `rowLetters` spell.
  Value groupedMatmul(StringRef spec, Value rows, Value matrices, StringRef rowLetters,
                      Value groups);
  /// The group of each of `rows`, which come group by group. `ends` is the running sum of their
  /// sizes, along its last dimension.
  Value groupsOfSortedRows(Value ends, int64_t rows);
  Value gather(StringRef spec, Value table, Value indices);
  /// Looks up the indices, a vector, along one dimension.
  Value take(Value table, size_t dim, Value indices);
  Value scatterSum(StringRef spec, Value updates, Value indices, ArrayRef<int64_t> shape);
  Value reduce(Reduction reduction, Value input, ArrayRef<int64_t> dims);

  /// These six give back their input where they would change nothing.
  Value broadcast(Value input, ArrayRef<int64_t> shape, ArrayRef<int64_t> dims);
  Value transpose(Value input, ArrayRef<int64_t> permutation);
  Value swapDims(Value input, size_t first, size_t second);
  Value reshape(Value input, ArrayRef<int64_t> shape);
  Value slice(Value input, ArrayRef<int64_t> offsets, ArrayRef<int64_t> shape);
  Value sliceAlong(Value input, size_t dim, int64_t start, int64_t size);
  /// The slice at one index of `dim`, without that dimension.
  Value sliceAt(Value input, size_t dim, int64_t index);
  /// Undoes a reduction's change of shape: repeats `input` along `dims` of `shape`.
  Value expand(Value input, ArrayRef<int64_t> shape, ArrayRef<int64_t> dims);
  Value pad(Value input, ArrayRef<int64_t> offsets, ArrayRef<int64_t> shape, double fill);
  Value reverse(Value input, ArrayRef<int64_t> dims);
  /// A concatenation in normal form: each input is padded to the whole, and selects pick among
  /// them.
  Value join(ValueRange inputs, size_t dim);

  Value constrain(Value input, ArrayRef<std::string> names);

private:
  Phase phase = Phase::Forward;
};

} // namespace mw
