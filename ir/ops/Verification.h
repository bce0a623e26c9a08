// The checks that the verifiers of tensor ops share. Each reports on the op what is wrong.
#pragma once

#include "ir/Types.h"

namespace mw {

/// `dims` are distinct dimensions of a tensor of this rank.
LogicalResult verifyDims(Operation *op, ArrayRef<int64_t> dims, size_t rank);

/// `list` has an entry for each dimension of the first operand.
LogicalResult verifyOneForEachDim(Operation *op, ArrayRef<int64_t> list);

/// The first result has this shape and the first operand's element type.
LogicalResult verifyResult(Operation *op, ArrayRef<int64_t> shape);
LogicalResult verifyElementsKept(Operation *op);

/// `spec` has the form "lhs,rhs->result".
LogicalResult verifySpelling(Operation *op, StringRef spec);
/// The words fit the op's first tensors, and each letter has one size.
LogicalResult verifyLetters(Operation *op, ArrayRef<StringRef> words);
/// Both, for an op whose first three tensors are those of `spec`.
LogicalResult verifySubscripts(Operation *op, StringRef spec);

/// The region has one block, which takes `arguments` and ends with an `mw.yield` of `yielded`.
/// Messages call it `name`.
LogicalResult verifyRegion(Region &region, StringRef name, TypeRange arguments, TypeRange yielded);

} // namespace mw
