// Verifiers of the ops in TensorOps.td.

#include "ir/Types.h"

namespace mw {

/// Checks that `dims` are distinct dimensions of a tensor of this rank.
static LogicalResult verifyDims(Operation *op, ArrayRef<int64_t> dims, size_t rank) {
  for (int64_t dim : dims) {
    if (dim < 0 || dim >= static_cast<int64_t>(rank))
      return op->emitOpError("names dimension ") << dim << " of a tensor that has " << rank;
    if (llvm::count(dims, dim) > 1)
      return op->emitOpError("names dimension ") << dim << " twice";
  }
  return success();
}

/// Checks that `list` has an entry for each dimension of the first operand.
static LogicalResult verifyOneForEachDim(Operation *op, ArrayRef<int64_t> list) {
  size_t rank = rankOf(op->getOperand(0));
  if (list.size() != rank)
    return op->emitOpError("lists ") << list.size() << " numbers for " << rank << " dimensions";
  return success();
}

/// Checks that the result has this shape and the first operand's elements.
static LogicalResult verifyResult(Operation *op, ArrayRef<int64_t> shape) {
  Value result = op->getResult(0);
  Type element = elementOf(op->getOperand(0));
  if (shapeOf(result) != shape || elementOf(result) != element)
    return op->emitOpError("gives ")
           << RankedTensorType::get(shape, element) << ", not " << result.getType();
  return success();
}

static LogicalResult verifyElementsKept(Operation *op) {
  return verifyResult(op, shapeOf(op->getResult(0)));
}

/// Checks that the letters fit the three tensors, and that each letter has one size.
static LogicalResult verifySubscripts(Operation *op, StringRef spec) {
  if (!spec.contains(',') || !spec.contains("->"))
    return op->emitOpError("needs letters like \"ik,kj->ij\", not \"") << spec << "\"";
  Subscripts subscripts(spec);
  std::array<StringRef, 3> words{subscripts.lhs, subscripts.rhs, subscripts.result};
  std::map<char, int64_t> sizes;
  for (auto [word, tensor] : llvm::zip(words, getTensors(op))) {
    if (!llvm::all_of(word, llvm::isAlpha) || word.size() != rankOf(tensor))
      return op->emitOpError("needs a letter for each dimension of ")
             << tensor.getType() << ", not \"" << word << "\"";
    for (auto [letter, size] : llvm::zip(word, shapeOf(tensor))) {
      if (word.count(letter) > 1)
        return op->emitOpError("has '") << letter << "' twice in \"" << word << "\"";
      if (int64_t known = sizes.try_emplace(letter, size).first->second; known != size)
        return op->emitOpError("gives '") << letter << "' the sizes " << known << " and " << size;
    }
  }
  return success();
}

LogicalResult EinsumOp::verify() {
  if (failed(verifySubscripts(*this, getSpec())))
    return failure();
  Subscripts subscripts = getSubscripts();
  for (char letter : subscripts.letters())
    if (getSpec().count(letter) == 1)
      return emitOpError("has '") << letter
                                  << (subscripts.result.contains(letter)
                                          ? "' in its result but in no operand"
                                          : "' in one operand only; sum over it with mw.reduce");
  if (elementOf(getLhs()) != elementOf(getRhs()) || !elementOf(getLhs()).isFloat() ||
      !elementOf(getResult()).isFloat())
    return emitOpError("needs operands of one float type, and a float result");
  return success();
}

/// Checks a gather or a scatter, by the letters of its table and of the entries that it looks up or
/// puts in.
static LogicalResult verifyIndexing(Operation *op, StringRef table, StringRef indices,
                                    StringRef entries) {
  if (indices.find_first_not_of(entries) != StringRef::npos)
    return op->emitOpError("needs every letter of the indices in \"") << entries << "\"";
  if (size_t stray = entries.find_first_not_of(table.str() + indices.str());
      stray != StringRef::npos)
    return op->emitOpError("has '") << entries[stray] << "' in neither the table nor the indices";
  if (llvm::count_if(table, [&](char letter) { return !entries.contains(letter); }) != 1)
    return op->emitOpError("needs exactly one letter of the table that \"")
           << entries << "\" lacks";
  Type index = elementOf(op->getOperand(1));
  if (!index.isInteger() || index.isInteger(1))
    return op->emitOpError("needs integer indices");
  return verifyElementsKept(op);
}

size_t GatherOp::getIndexedDim() {
  Subscripts subscripts = getSubscripts();
  return subscripts.lhs.find_first_not_of(subscripts.result);
}

LogicalResult GatherOp::verify() {
  if (failed(verifySubscripts(*this, getSpec())))
    return failure();
  Subscripts subscripts = getSubscripts();
  return verifyIndexing(*this, subscripts.lhs, subscripts.rhs, subscripts.result);
}

size_t ScatterOp::getIndexedDim() {
  Subscripts subscripts = getSubscripts();
  return subscripts.result.find_first_not_of(subscripts.lhs);
}

LogicalResult ScatterOp::verify() {
  if (failed(verifySubscripts(*this, getSpec())))
    return failure();
  if (elementOf(getUpdates()).isInteger(1))
    return emitOpError("cannot combine i1; extend it first");
  Subscripts subscripts = getSubscripts();
  return verifyIndexing(*this, subscripts.result, subscripts.rhs, subscripts.lhs);
}

size_t UpdateOp::getIndexedDim() {
  Subscripts subscripts = getSubscripts();
  return subscripts.result.find_first_not_of(subscripts.lhs);
}

LogicalResult UpdateOp::verify() {
  if (failed(verifySubscripts(*this, getSpec())))
    return failure();
  Subscripts subscripts = getSubscripts();
  return verifyIndexing(*this, subscripts.result, subscripts.rhs, subscripts.lhs);
}

LogicalResult IotaOp::verify() {
  if (elementOf(getResult()).isInteger(1))
    return emitOpError("cannot count in i1");
  return verifyDims(*this, getDimAttr().getInt(), rankOf(getResult()));
}

LogicalResult BroadcastOp::verify() {
  if (failed(verifyOneForEachDim(*this, getDims())) ||
      failed(verifyDims(*this, getDims(), rankOf(getResult()))))
    return failure();
  for (auto [size, dim] : llvm::zip(shapeOf(getInput()), getDims()))
    if (size != 1 && size != shapeOf(getResult())[dim])
      return emitOpError("cannot make dimension ")
             << dim << ", of size " << shapeOf(getResult())[dim] << ", from one of size " << size;
  return verifyElementsKept(*this);
}

LogicalResult TransposeOp::verify() {
  if (failed(verifyOneForEachDim(*this, getPermutation())) ||
      failed(verifyDims(*this, getPermutation(), rankOf(getInput()))))
    return failure();
  return verifyResult(*this, llvm::map_to_vector(getPermutation(), [&](int64_t dim) {
    return shapeOf(getInput())[dim];
  }));
}

LogicalResult ReshapeOp::verify() {
  int64_t before = getInput().getType().getNumElements(), after = getType().getNumElements();
  if (before != after)
    return emitOpError("cannot make ") << after << " elements of " << before;
  return verifyElementsKept(*this);
}

LogicalResult ReverseOp::verify() { return verifyDims(*this, getDims(), rankOf(getInput())); }

/// What a slice and a pad have in common.
static LogicalResult verifyWindow(Operation *op, ArrayRef<int64_t> offsets) {
  if (rankOf(op->getOperand(0)) != rankOf(op->getResult(0)))
    return op->emitOpError("must keep the number of dimensions");
  return success(succeeded(verifyOneForEachDim(op, offsets)) && succeeded(verifyElementsKept(op)));
}

LogicalResult SliceOp::verify() {
  if (failed(verifyWindow(*this, getOffsets())))
    return failure();
  for (auto [dim, offset, size, whole] :
       llvm::enumerate(getOffsets(), shapeOf(getResult()), shapeOf(getInput())))
    if (offset < 0 || offset > whole - size)
      return emitOpError("takes ") << size << " elements from " << offset << " on, but dimension "
                                   << dim << " has " << whole;
  return success();
}

LogicalResult PadOp::verify() {
  if (!isa<IntegerAttr, FloatAttr>(getFill()) || getFill().getType() != elementOf(getInput()))
    return emitOpError("needs a fill of type ") << elementOf(getInput());
  if (failed(verifyWindow(*this, getOffsets())))
    return failure();
  for (auto [dim, offset, inner, outer] :
       llvm::enumerate(getOffsets(), shapeOf(getInput()), shapeOf(getResult())))
    if (offset < -inner || offset > outer)
      return emitOpError("puts its input far outside dimension ") << dim << " of the result";
  return success();
}

LogicalResult ConcatOp::verify() {
  if (getInputs().empty())
    return emitOpError("needs an input");
  RankedTensorType first = typeOf(getInputs().front());
  if (failed(verifyDims(*this, getDimAttr().getInt(), first.getRank())))
    return failure();
  SmallVector<int64_t> shape(first.getShape());
  int64_t total = 0;
  for (Value input : getInputs()) {
    if (rankOf(input) == shape.size())
      shape[getDim()] = shapeOf(input)[getDim()];
    if (shapeOf(input) != ArrayRef(shape) || elementOf(input) != first.getElementType())
      return emitOpError("cannot join ")
             << first << " and " << input.getType() << " along dimension " << getDim();
    total += shape[getDim()];
  }
  shape[getDim()] = total;
  return verifyResult(*this, shape);
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyDims(*this, getDims(), rankOf(getInput()))))
    return failure();
  if (getReduction() == Reduction::Sum && elementOf(getInput()).isInteger(1))
    return emitOpError("cannot sum i1; extend it first, or take its max");
  SmallVector<int64_t> shape;
  for (auto [dim, size] : llvm::enumerate(shapeOf(getInput())))
    if (!llvm::is_contained(getDims(), static_cast<int64_t>(dim)))
      shape.push_back(size);
  return verifyResult(*this, shape);
}

LogicalResult CumsumOp::verify() {
  if (elementOf(getInput()).isInteger(1))
    return emitOpError("cannot sum i1; extend it first");
  return verifyDims(*this, getDimAttr().getInt(), rankOf(getInput()));
}

LogicalResult SoftmaxOp::verify() {
  if (!elementOf(getInput()).isFloat())
    return emitOpError("needs floats");
  return verifyDims(*this, getDimAttr().getInt(), rankOf(getInput()));
}

} // namespace mw
