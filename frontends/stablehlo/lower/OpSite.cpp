#include "frontends/stablehlo/lower/OpSite.h"

#include "frontends/stablehlo/syntax/Attributes.h"

namespace mw::stablehlo {

/// With these, sums of numbers, and a size times a step, cannot overflow.
constexpr unsigned kMaxBits = 50;
constexpr int64_t kMaxStep = 1 << 12;
constexpr int64_t kMaxNumbers = 64;

RankedTensorType loweredType(Type source) {
  auto tensor = cast<RankedTensorType>(source);
  Type element = tensor.getElementType();
  if (element.isInteger())
    element = IntegerType::get(source.getContext(), element.getIntOrFloatBitWidth());
  return RankedTensorType::get(tensor.getShape(), element);
}

void OpSite::refuse(const Twine &why) const {
  refuseAt(b.getLoc(), op->getName().getStringRef() + " " + why);
}

Value OpSite::operator[](size_t index) const {
  require(index < operands.size(), "has too few operands");
  require(operands[index] != nullptr, "is not supported on a tensor without elements");
  return operands[index];
}

ElementKind OpSite::elementKind(size_t count) const {
  require(operands.size() == count, "needs " + Twine(count) + " operands");
  for (size_t index = 0; index < count; ++index)
    require((*this)[index].getType() == (*this)[0].getType(), "needs operands of one type");
  Type element = elementOf(op->getOperand(0));
  return element.isFloat()             ? ElementKind::Float
         : element.isInteger(1)        ? ElementKind::Boolean
         : element.isUnsignedInteger() ? ElementKind::Unsigned
                                       : ElementKind::Signed;
}

Value OpSite::scalar(size_t index, Type element) const {
  Value operand = (*this)[index];
  require(operand.getType() == RankedTensorType::get({}, element),
          llvm::formatv("needs a tensor<{0}> as operand {1}", element, index));
  return operand;
}

Value OpSite::indices(size_t index) const {
  Value operand = (*this)[index];
  Type element = elementOf(operand);
  require(element.isInteger() && !element.isInteger(1),
          "needs integers as operand " + Twine(index));
  if (!isUnsigned(op->getOperand(index)))
    return operand;
  if (element.isInteger(64))
    return b.apply<arith::MinUIOp>(operand, b.identity(operand.getType(), Combiner::Min));
  return b.apply<arith::ExtUIOp>(typeOf(operand).clone(b.getI64Type()), operand);
}

Region &OpSite::region(size_t index) const {
  require(index < op->getNumRegions() && op->getRegion(index).hasOneBlock() &&
              !op->getRegion(index).front().empty(),
          "needs regions of one block");
  return op->getRegion(index);
}

RankedTensorType OpSite::type() const {
  require(op->getNumResults() > 0, "needs a result");
  RankedTensorType type = loweredType(op->getResult(0).getType());
  require(isSupportedTensor(type), "is not supported on a tensor without elements");
  return type;
}

void OpSite::requireShape(ArrayRef<int64_t> computed) const {
  require(computed == shape(),
          "gives the shape " + formatShape(computed) + ", not " + formatShape(shape()));
}

//===------------------------------------------------------------------------------------------===//
// Attributes
//===------------------------------------------------------------------------------------------===//

Attribute OpSite::find(StringRef name) const { return findAttribute(op, name); }
StringRef OpSite::word(StringRef name) const { return findWord(op, name); }

static bool appendNumbers(Attribute attribute, int depth, Numbers &numbers) {
  auto append = [&](const APInt &number) {
    if (!number.isSignedIntN(kMaxBits) || numbers.size() == kMaxNumbers)
      return false;
    numbers.push_back(number.getBitWidth() == 1 ? number.isOne() : number.getSExtValue());
    return true;
  };
  return llvm::TypeSwitch<Attribute, bool>(attribute)
      .Case([&](IntegerAttr number) { return append(number.getValue()); })
      .Case([&](DenseIntElementsAttr list) { return llvm::all_of(list, append); })
      .Case<DenseI64ArrayAttr, DenseBoolArrayAttr>([&](auto list) {
        return llvm::all_of(list.asArrayRef(), [&](int64_t x) { return append(APInt(64, x)); });
      })
      .Case([&](ArrayAttr list) {
        return depth < 2 &&
               llvm::all_of(
                   list, [&](Attribute item) { return appendNumbers(item, depth + 1, numbers); });
      })
      .Default(false);
}

Numbers OpSite::numbers(StringRef name) const {
  Numbers numbers;
  Attribute attribute = find(name);
  require(!attribute || appendNumbers(attribute, 0, numbers),
          "needs a short list of integers below 2^49 as its " + name);
  return numbers;
}

Numbers OpSite::numbers(StringRef name, size_t count, std::optional<int64_t> fallback) const {
  Numbers list = numbers(name);
  if (list.empty() && fallback)
    list.assign(count, *fallback);
  require(list.size() == count,
          "has " + Twine(list.size()) + " numbers as its " + name + ", and needs " + Twine(count));
  return list;
}

Numbers OpSite::steps(StringRef name, size_t count) const {
  Numbers list = numbers(name, count, 1);
  for (int64_t step : list)
    require(step >= 1 && step <= kMaxStep, "needs its " + name + " from 1 to " + Twine(kMaxStep));
  return list;
}

Numbers OpSite::dims(StringRef name, size_t rank) const {
  Numbers list = numbers(name);
  for (int64_t dim : list) {
    require(dim >= 0 && dim < static_cast<int64_t>(rank),
            "has " + Twine(dim) + " in its " + name + ", for " + Twine(rank) + " dimensions");
    require(llvm::count(list, dim) == 1, "has " + Twine(dim) + " twice in its " + name);
  }
  return list;
}

int64_t OpSite::dim(StringRef name, size_t rank) const {
  numbers(name, 1);
  return dims(name, rank).front();
}

Numbers OpSite::permutation(StringRef name, size_t rank) const {
  numbers(name, rank);
  return dims(name, rank);
}

} // namespace mw::stablehlo
