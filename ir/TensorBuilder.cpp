#include "ir/TensorBuilder.h"

namespace mw {

static bool holdsFloats(Value value) { return elementOf(value).isFloat(); }
static bool holdsBools(Value value) { return elementOf(value).isInteger(1); }

static TypedAttr scalarAttr(Type element, double value) {
  if (element.isFloat())
    return FloatAttr::get(element, value);
  return IntegerAttr::get(
      element, APInt(element.getIntOrFloatBitWidth(), static_cast<int64_t>(value), true, true));
}

static Value splat(TensorBuilder &builder, Type type, TypedAttr scalar) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return arith::ConstantOp::create(builder, DenseElementsAttr::get(tensor, scalar));
  return arith::ConstantOp::create(builder, scalar);
}

static RankedTensorType withShape(Value like, ArrayRef<int64_t> shape) {
  return RankedTensorType::get(shape, elementOf(like));
}

void TensorBuilder::setOrigin(Operation *op) { setOrigin(op->getLoc(), phaseOf(op)); }

void TensorBuilder::setOriginOf(Value value) { setOrigin(value.getLoc(), phaseOf(value)); }

void TensorBuilder::setOrigin(Location location, Phase next) {
  phase = next;
  setLoc(labelWithPhase(location, phase));
  setListener(getPhaseListener(phase));
}

Value TensorBuilder::constant(Type type, double value) {
  return splat(*this, type, scalarAttr(getElementTypeOrSelf(type), value));
}

Value TensorBuilder::identity(Type type, Combiner combiner) {
  Type element = getElementTypeOrSelf(type);
  bool lowest = combiner == Combiner::Max;
  if (combiner == Combiner::Sum)
    return constant(type, 0);
  if (element.isFloat())
    return constant(type, lowest ? -HUGE_VAL : HUGE_VAL);
  unsigned width = element.getIntOrFloatBitWidth();
  if (width == 1)
    return constant(type, lowest ? 0 : 1);
  APInt value = lowest ? APInt::getSignedMinValue(width) : APInt::getSignedMaxValue(width);
  return splat(*this, type, IntegerAttr::get(element, value));
}

Value TensorBuilder::iota(ArrayRef<int64_t> shape, size_t dim) {
  return IotaOp::create(*this, RankedTensorType::get(shape, getI64Type()), dim);
}

//===------------------------------------------------------------------------------------------===//
// Elementwise
//===------------------------------------------------------------------------------------------===//

template <typename FloatOp, typename IntegerOp>
static Value binary(TensorBuilder &builder, Value lhs, Value rhs) {
  return holdsFloats(lhs) ? builder.apply<FloatOp>(lhs, rhs) : builder.apply<IntegerOp>(lhs, rhs);
}

static Value compare(TensorBuilder &builder, arith::CmpFPredicate floats,
                     arith::CmpIPredicate integers, Value lhs, Value rhs) {
  return holdsFloats(lhs) ? builder.apply<arith::CmpFOp>(floats, lhs, rhs)
                          : builder.apply<arith::CmpIOp>(integers, lhs, rhs);
}

Value TensorBuilder::add(Value lhs, Value rhs) {
  return binary<arith::AddFOp, arith::AddIOp>(*this, lhs, rhs);
}

Value TensorBuilder::sub(Value lhs, Value rhs) {
  return binary<arith::SubFOp, arith::SubIOp>(*this, lhs, rhs);
}

Value TensorBuilder::mul(Value lhs, Value rhs) {
  return binary<arith::MulFOp, arith::MulIOp>(*this, lhs, rhs);
}

Value TensorBuilder::div(Value lhs, Value rhs) {
  return binary<arith::DivFOp, arith::DivSIOp>(*this, lhs, rhs);
}

Value TensorBuilder::max(Value lhs, Value rhs) {
  return holdsBools(lhs) ? apply<arith::OrIOp>(lhs, rhs)
                         : binary<arith::MaximumFOp, arith::MaxSIOp>(*this, lhs, rhs);
}

Value TensorBuilder::min(Value lhs, Value rhs) {
  return holdsBools(lhs) ? both(lhs, rhs)
                         : binary<arith::MinimumFOp, arith::MinSIOp>(*this, lhs, rhs);
}

Value TensorBuilder::negate(Value value) {
  return holdsFloats(value) ? apply<arith::NegFOp>(value) : sub(constantLike(value, 0), value);
}

Value TensorBuilder::clamp(Value value, double low, double high) {
  Value raised = max(value, constantLike(value, low));
  return min(raised, constantLike(value, high));
}

Value TensorBuilder::less(Value lhs, Value rhs) {
  return compare(*this, arith::CmpFPredicate::OLT, arith::CmpIPredicate::slt, lhs, rhs);
}

Value TensorBuilder::lessEqual(Value lhs, Value rhs) {
  return compare(*this, arith::CmpFPredicate::OLE, arith::CmpIPredicate::sle, lhs, rhs);
}

Value TensorBuilder::equal(Value lhs, Value rhs) {
  return compare(*this, arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq, lhs, rhs);
}

Value TensorBuilder::both(Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  return apply<arith::AndIOp>(lhs, rhs);
}

Value TensorBuilder::select(Value condition, Value ifTrue, Value ifFalse) {
  return apply<arith::SelectOp>(condition, ifTrue, ifFalse);
}

Value TensorBuilder::convert(Value value, Type element) {
  Type from = elementOf(value);
  if (from == element)
    return value;
  Type type = element;
  if (auto tensor = dyn_cast<RankedTensorType>(value.getType()))
    type = tensor.clone(element);

  if (element.isInteger(1))
    return compare(*this, arith::CmpFPredicate::UNE, arith::CmpIPredicate::ne, value,
                   constantLike(value, 0));
  if (from.isInteger(1))
    return element.isFloat() ? apply<arith::UIToFPOp>(type, value)
                             : apply<arith::ExtUIOp>(type, value);
  if (from.isFloat() != element.isFloat())
    return from.isFloat() ? apply<arith::FPToSIOp>(type, value)
                          : apply<arith::SIToFPOp>(type, value);

  unsigned before = from.getIntOrFloatBitWidth(), after = element.getIntOrFloatBitWidth();
  if (before == after) // Between f16 and bf16.
    return convert(convert(value, getF32Type()), element);
  if (from.isFloat())
    return before < after ? apply<arith::ExtFOp>(type, value) : apply<arith::TruncFOp>(type, value);
  return before < after ? apply<arith::ExtSIOp>(type, value) : apply<arith::TruncIOp>(type, value);
}

//===------------------------------------------------------------------------------------------===//
// Whole tensors
//===------------------------------------------------------------------------------------------===//

static SmallVector<int64_t> resultShape(const Subscripts &subscripts, Value lhs, Value rhs) {
  return llvm::map_to_vector(subscripts.result, [&](char letter) {
    size_t dim = subscripts.lhs.find(letter);
    return dim != StringRef::npos ? shapeOf(lhs)[dim] : shapeOf(rhs)[subscripts.rhs.find(letter)];
  });
}

/// The dimensions of a tensor of this rank that are not among `dims`.
static SmallVector<int64_t> otherDims(size_t rank, ArrayRef<int64_t> dims) {
  return llvm::filter_to_vector(llvm::seq(static_cast<int64_t>(rank)),
                                [&](int64_t dim) { return !llvm::is_contained(dims, dim); });
}

static SmallVector<int64_t> sizesAt(Value tensor, ArrayRef<int64_t> dims) {
  return llvm::map_to_vector(dims, [&](int64_t dim) { return shapeOf(tensor)[dim]; });
}

Value TensorBuilder::einsum(StringRef spec, Value lhs, Value rhs, Type element) {
  auto type = RankedTensorType::get(resultShape(Subscripts(spec), lhs, rhs),
                                    element ? element : elementOf(lhs));
  return EinsumOp::create(*this, type, spec, lhs, rhs);
}

Value TensorBuilder::groupedMatmul(StringRef spec, Value rows, Value matrices, StringRef rowLetters,
                                   Value groups) {
  auto [lhs, rhs, result] = Subscripts(spec);
  std::string letters = (lhs + rhs + rowLetters).str();
  auto sizes = llvm::to_vector(
      llvm::concat<const int64_t>(shapeOf(rows), shapeOf(matrices), shapeOf(groups)));
  auto shape =
      llvm::map_to_vector(result, [&](char letter) { return sizes[letters.find(letter)]; });
  return GroupedMatmulOp::create(*this, RankedTensorType::get(shape, elementOf(rows)), spec, rows,
                                 matrices, rowLetters, groups);
}

Value TensorBuilder::groupsOfSortedRows(Value ends, int64_t rows) {
  int64_t last = typeOf(ends).getRank() - 1;
  Shape pairs = shapeOf(ends).vec();
  pairs.insert(pairs.begin() + last, rows);
  Value hasEnded = lessEqual(expand(convert(ends, getI64Type()), pairs, last), iota(pairs, last));
  return reduce(Reduction::Sum, convert(hasEnded, getI32Type()), last + 1);
}

Value TensorBuilder::gather(StringRef spec, Value table, Value indices) {
  return GatherOp::create(*this, withShape(table, resultShape(Subscripts(spec), table, indices)),
                          spec, table, indices);
}

Value TensorBuilder::take(Value table, size_t dim, Value indices) {
  std::string result = Subscripts::alphabet(rankOf(table)), source = result;
  source[dim] = 'z';
  return gather(source + "," + result[dim] + "->" + result, table, indices);
}

Value TensorBuilder::scatterSum(StringRef spec, Value updates, Value indices,
                                ArrayRef<int64_t> shape) {
  return ScatterOp::create(*this, withShape(updates, shape), Reduction::Sum, spec, updates,
                           indices);
}

Value TensorBuilder::reduce(Reduction reduction, Value input, ArrayRef<int64_t> dims) {
  RankedTensorType type = withShape(input, sizesAt(input, otherDims(rankOf(input), dims)));
  return ReduceOp::create(*this, type, reduction, input, dims);
}

Value TensorBuilder::broadcast(Value input, ArrayRef<int64_t> shape, ArrayRef<int64_t> dims) {
  if (shapeOf(input) == shape && llvm::is_sorted(dims))
    return input;
  return BroadcastOp::create(*this, withShape(input, shape), input, dims);
}

Value TensorBuilder::expand(Value input, ArrayRef<int64_t> shape, ArrayRef<int64_t> dims) {
  return broadcast(input, shape, otherDims(shape.size(), dims));
}

Value TensorBuilder::transpose(Value input, ArrayRef<int64_t> permutation) {
  if (llvm::is_sorted(permutation))
    return input;
  return TransposeOp::create(*this, withShape(input, sizesAt(input, permutation)), input,
                             permutation);
}

Value TensorBuilder::swapDims(Value input, size_t first, size_t second) {
  SmallVector<int64_t> permutation = allDimsOf(input);
  std::swap(permutation[first], permutation[second]);
  return transpose(input, permutation);
}

Value TensorBuilder::reshape(Value input, ArrayRef<int64_t> shape) {
  if (shapeOf(input) == shape)
    return input;
  return ReshapeOp::create(*this, withShape(input, shape), input);
}

Value TensorBuilder::slice(Value input, ArrayRef<int64_t> offsets, ArrayRef<int64_t> shape) {
  if (shapeOf(input) == shape)
    return input;
  return SliceOp::create(*this, withShape(input, shape), input, offsets);
}

Value TensorBuilder::sliceAlong(Value input, size_t dim, int64_t start, int64_t size) {
  SmallVector<int64_t> offsets(rankOf(input)), shape(shapeOf(input));
  offsets[dim] = start;
  shape[dim] = size;
  return slice(input, offsets, shape);
}

Value TensorBuilder::sliceAt(Value input, size_t dim, int64_t index) {
  SmallVector<int64_t> shape(shapeOf(input));
  shape.erase(shape.begin() + dim);
  return reshape(sliceAlong(input, dim, index, 1), shape);
}

Value TensorBuilder::pad(Value input, ArrayRef<int64_t> offsets, ArrayRef<int64_t> shape,
                         double fill) {
  return PadOp::create(*this, withShape(input, shape), input, offsets,
                       scalarAttr(elementOf(input), fill));
}

Value TensorBuilder::reverse(Value input, ArrayRef<int64_t> dims) {
  return ReverseOp::create(*this, input.getType(), input, dims);
}

Value TensorBuilder::join(ValueRange inputs, size_t dim) {
  SmallVector<int64_t> shape(shapeOf(inputs.front())), offsets(shape.size());
  for (Value input : inputs.drop_front())
    shape[dim] += shapeOf(input)[dim];
  Value joined;
  for (Value input : inputs) {
    Value placed = pad(input, offsets, shape, 0);
    if (joined)
      placed = select(less(iota(shape, dim), static_cast<double>(offsets[dim])), joined, placed);
    joined = placed;
    offsets[dim] += shapeOf(input)[dim];
  }
  return joined;
}

Value TensorBuilder::constrain(Value input, ArrayRef<std::string> names) {
  return ConstrainOp::create(*this, input.getType(), input, AxesAttr::get(getContext(), names),
                             ShardingAttr());
}

} // namespace mw
