// One op of the source, as its lowering sees it. The source has not been verified, so all that is
// read from it is checked here.
#pragma once

#include "frontends/stablehlo/sharding/Shardings.h"

namespace mw::stablehlo {

using Values = SmallVector<Value>;
using Numbers = SmallVector<int64_t>;

/// What a lowering needs of the import as a whole.
class RegionImporter {
public:
  virtual ~RegionImporter() = default;

  /// Lowers a region of the source at the builder's insertion point, and gives what it returns.
  virtual Values inlineRegion(Region &region, ValueRange arguments) = 0;
  /// The same for a region that is written for scalars, at each element of tensors of one shape.
  virtual Values mapRegion(Region &region, ValueRange arguments) = 0;
  virtual Values inlineCall(Attribute callee, ValueRange arguments) = 0;
  virtual func::FuncOp getFunction(Attribute callee) = 0;
  virtual Shardings &getShardings() = 0;
  virtual ImportNotes &getNotes() = 0;
};

/// Unsigned integers are held in the signless type of their width; the ops tell them apart.
RankedTensorType loweredType(Type source);
inline bool isUnsigned(Value source) { return elementOf(source).isUnsignedInteger(); }
inline bool isEmpty(Value source) { return llvm::is_contained(shapeOf(source), 0); }

enum class ElementKind : uint8_t { Float, Signed, Unsigned, Boolean };

class OpSite {
public:
  OpSite(RegionImporter &importer, TensorBuilder &b, Operation *op, Values operands)
      : importer(importer), b(b), op(op), operands(std::move(operands)) {}

  [[noreturn]] void refuse(const Twine &why) const;
  void require(bool condition, const Twine &why) const {
    if (!condition)
      refuse(why);
  }

  void note(const Twine &text) const { importer.getNotes().add(b.getLoc(), text); }

  /// Checks that there are `count` operands of one type, and gives the kind of their elements.
  ElementKind elementKind(size_t count) const;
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
  /// Exactly `count` of them. If the attribute is missing, each is `fallback`.
  Numbers numbers(StringRef name, size_t count, std::optional<int64_t> fallback = {}) const;
  /// Strides or dilations, which are 1 by default.
  Numbers steps(StringRef name, size_t count) const;
  /// Distinct dimensions of a tensor of this rank.
  Numbers dims(StringRef name, size_t rank) const;
  int64_t dim(StringRef name, size_t rank) const;
  Numbers permutation(StringRef name, size_t rank) const;

  /// Checks that the op gives a tensor of the shape that its result is declared with.
  void requireShape(ArrayRef<int64_t> computed) const;

  RegionImporter &importer;
  TensorBuilder &b;
  Operation *op;
  /// Null for a tensor without elements.
  Values operands;
};

} // namespace mw::stablehlo
