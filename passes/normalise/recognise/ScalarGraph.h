// What one element of a tensor is, as scalar code over positions and the elements of other tensors.
#pragma once

#include "ir/TensorBuilder.h"

#include "llvm/ADT/SetVector.h"

#include <map>

namespace mw::recognise {

/// Stands for every dimension of size 1, so that adding or dropping one changes nothing.
constexpr char kUnit = '_';

/// A tensor's element at the position that has a letter for each dimension.
struct View {
  Value tensor;
  std::string letters;

  View() = default;
  /// Dimensions of size 1 get `kUnit`, whatever their letter.
  View(Value tensor, std::string letters);

  bool has(char letter) const { return StringRef(letters).contains(letter); }
  /// The letters other than `kUnit`.
  std::string realLetters() const;
};

/// Whether `op` only moves, repeats, constrains or rounds the elements of its operand.
bool isPassThrough(Operation *op);

/// The value of a float constant.
std::optional<double> floatValue(Value scalar);

/// The ops that `root` is computed by, operands first, back to the values that are `given`.
llvm::SetVector<Operation *> sliceOf(Value root, function_ref<bool(Value)> given = nullptr);

/// Scalar `arith` and `math` ops, in a block of their own whose arguments are the *leaves*:
/// positions, and elements of tensors that cannot be looked into.
///
/// Transposes, broadcasts, unit reshapes and constraints leave no trace here, constants are folded,
/// and 16-bit floats become f32. Tracing one view twice gives the same scalar.
class ScalarGraph {
public:
  explicit ScalarGraph(Location location);

  Value trace(const View &view);

  /// The index along `letter`, as an i64.
  Value position(char letter);
  bool usesPosition(char letter) const { return positions.contains(letter); }
  std::optional<char> letterOf(Value scalar) const;
  /// Of a letter of any view that has been traced.
  int64_t sizeOf(char letter) const { return sizes.at(letter); }
  void noteSizes(const View &view);

  /// The element that a leaf stands for, or null for any other scalar.
  const View *sourceOf(Value scalar) const;
  /// A tensor of the program that holds `scalar`, if there is one.
  const View *originOf(Value scalar) const;
  /// The leaves that `scalar` is computed from, other than positions.
  SmallVector<Value> elementsIn(Value scalar) const;
  /// The logical names that tracing has passed, with the views that they were on.
  ArrayRef<std::pair<View, AxesAttr>> getNames() const { return names; }

  /// `scalar` where the position along `from` is that along `to`. Null if a tensor has both
  /// letters.
  /// Conditions that are known to hold there become true.
  Value onDiagonal(Value scalar, char from, char to, function_ref<bool(Value)> holds);

  /// These simplify as they build.
  Value boolean(bool value) { return builder.constant(builder.getI1Type(), value); }
  Value both(Value lhs, Value rhs) { return builder.createOrFold<arith::AndIOp>(lhs, rhs); }
  Value either(Value lhs, Value rhs) { return builder.createOrFold<arith::OrIOp>(lhs, rhs); }
  Value negate(Value condition);
  Value select(Value condition, Value ifTrue, Value ifFalse);
  /// What the elementwise or scalar op `like` gives for other operands.
  Value apply(Operation *like, ArrayRef<Value> operands);

  TensorBuilder &getBuilder() { return builder; }

private:
  Value lookInto(const View &view);
  Value traceElementwise(Operation *op, const View &view);
  Value traceConstraint(ConstrainOp constraint, const View &view);

  Block block;
  TensorBuilder builder;
  std::map<std::pair<void *, std::string>, Value> traced;
  std::map<char, Value> positions;
  std::map<char, int64_t> sizes;
  /// Keyed by scalars. Unlike a DenseMap, these keep their entries in place.
  std::map<void *, View> sources, origins;
  SmallVector<std::pair<View, AxesAttr>> names;
};

} // namespace mw::recognise
