// One op of the source, while it is being lowered. The source has not been verified, so all that is
// read from it is checked here.
#pragma once

#include "frontends/stablehlo/Shardings.h"

namespace mw::stablehlo {

using Values = SmallVector<Value>;
using Numbers = SmallVector<int64_t>;

/// What a lowering needs of the import as a whole.
class Importer {
public:
  virtual ~Importer() = default;

  /// Lowers a region of the source at the builder's place, and gives what it returns.
  virtual Values inlineRegion(Region &region, ValueRange arguments) = 0;
  /// The same for a region that is written for scalars, at each element of tensors of one shape.
  virtual Values mapRegion(Region &region, ValueRange arguments) = 0;
  virtual Values inlineCall(Attribute callee, ValueRange arguments) = 0;
  virtual const Shardings &getShardings() const = 0;
};

/// Unsigned integers are held in the signless type of their width; the ops tell them apart.
RankedTensorType loweredType(Type source);
inline bool isUnsigned(Value source) { return elementOf(source).isUnsignedInteger(); }

class Site {
public:
  Site(Importer &importer, TensorBuilder &b, Operation *op, Values operands)
      : importer(importer), b(b), op(op), operands(std::move(operands)) {}

  [[noreturn]] void refuse(const Twine &why) const;
  void require(bool condition, const Twine &why) const {
    if (!condition)
      refuse(why);
  }

  /// A lowered operand, which must exist and have elements.
  Value operator[](size_t index) const;
  /// One that must be of rank 0, and hold `element`.
  Value scalar(size_t index, Type element) const;
  /// One that must hold integers, which are made signed.
  Value indices(size_t index) const;
  Region &region(size_t index) const;
  /// Of the first result.
  RankedTensorType type() const;
  ArrayRef<int64_t> shape() const { return type().getShape(); }

  /// An attribute of the op, or a field of one. Null if there is none.
  Attribute find(StringRef name) const;
  /// These are empty if the attribute is missing. Nested lists are flattened.
  StringRef word(StringRef name) const;
  Numbers numbers(StringRef name) const;
  /// Just so many, or else that many of `fallback` if there is one.
  Numbers numbers(StringRef name, size_t count, std::optional<int64_t> fallback = {}) const;
  /// Strides or dilations, which are 1 by default.
  Numbers steps(StringRef name, size_t count) const;
  /// Distinct dimensions of a tensor of this rank.
  Numbers dims(StringRef name, size_t rank) const;
  int64_t dim(StringRef name, size_t rank) const;
  Numbers permutation(StringRef name, size_t rank) const;

  /// Checks that the op gives a tensor of the shape that its result is declared with.
  void requireShape(ArrayRef<int64_t> computed) const;

  Importer &importer;
  TensorBuilder &b;
  Operation *op;
  /// Null for a tensor without elements.
  Values operands;
};

/// By the op's name, or for a custom call by "stablehlo.custom_call @target".
using Lowerings = llvm::StringMap<std::function<Values(Site &)>>;

void addElementwise(Lowerings &lowerings);
void addMovement(Lowerings &lowerings);
void addContractions(Lowerings &lowerings);
void addReductions(Lowerings &lowerings);
void addControlFlow(Lowerings &lowerings);

/// A region's ops by their short names, with values numbered from its arguments on:
/// "add 0 1, return 2". A comparison is named by its direction.
std::string spell(Region &region);

/// What a region of two scalars does, if it is one of the dialect's reductions.
std::optional<Reduction> reductionOf(Region &region);

/// To the elements of a tensor type of the source, as `stablehlo.convert` does.
Value convert(TensorBuilder &b, Value tensor, bool fromUnsigned, Type sourceType);

/// A number whose order as a signed integer is the float's total order.
Value totalOrder(TensorBuilder &b, Value floats);

} // namespace mw::stablehlo
