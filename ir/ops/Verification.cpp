#include "ir/ops/Verification.h"

namespace mw {

LogicalResult verifyDims(Operation *op, ArrayRef<int64_t> dims, size_t rank) {
  for (int64_t dim : dims) {
    if (dim < 0 || dim >= static_cast<int64_t>(rank))
      return op->emitOpError("names dimension ") << dim << " of a tensor that has " << rank;
    if (llvm::count(dims, dim) > 1)
      return op->emitOpError("names dimension ") << dim << " twice";
  }
  return success();
}

LogicalResult verifyOneForEachDim(Operation *op, ArrayRef<int64_t> list) {
  size_t rank = rankOf(op->getOperand(0));
  if (list.size() != rank)
    return op->emitOpError("lists ") << list.size() << " numbers for " << rank << " dimensions";
  return success();
}

LogicalResult verifyResult(Operation *op, ArrayRef<int64_t> shape) {
  Value result = op->getResult(0);
  Type element = elementOf(op->getOperand(0));
  if (shapeOf(result) != shape || elementOf(result) != element)
    return op->emitOpError("gives ")
           << RankedTensorType::get(shape, element) << ", not " << result.getType();
  return success();
}

LogicalResult verifyElementsKept(Operation *op) {
  return verifyResult(op, shapeOf(op->getResult(0)));
}

LogicalResult verifySpelling(Operation *op, StringRef spec) {
  if (!spec.contains(',') || !spec.contains("->"))
    return op->emitOpError("needs letters like \"ik,kj->ij\", not \"") << spec << "\"";
  return success();
}

LogicalResult verifySubscripts(Operation *op, StringRef spec) {
  auto [lhs, rhs, result] = Subscripts(spec);
  return success(succeeded(verifySpelling(op, spec)) &&
                 succeeded(verifyLetters(op, {lhs, rhs, result})));
}

LogicalResult verifyLetters(Operation *op, ArrayRef<StringRef> words) {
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

LogicalResult verifyRegion(Region &region, StringRef name, TypeRange arguments, TypeRange yielded) {
  Operation *op = region.getParentOp();
  Block &block = region.front();
  if (!llvm::equal(block.getArgumentTypes(), arguments))
    return op->emitOpError("needs a ") << name << " with the arguments (" << arguments << ")";
  Operation &last = block.back();
  if (!isa<YieldOp>(last) || !llvm::equal(last.getOperandTypes(), yielded))
    return last.emitError("the ") << op->getName().stripDialect() << "'s " << name
                                  << " must end with an mw.yield of (" << yielded << ")";
  return success();
}

} // namespace mw
