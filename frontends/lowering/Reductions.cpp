#include "frontends/lowering/Reductions.h"

#include "frontends/lowering/Windows.h"

namespace mw {

Value argReduce(TensorBuilder &b, Reduction reduction, Value input, int64_t dim, bool last) {
  ArrayRef<int64_t> shape = shapeOf(input);
  Value wins = b.equal(input, b.expand(b.reduce(reduction, input, dim), shape, dim));
  if (elementOf(input).isFloat())
    wins = b.max(wins, b.apply<arith::CmpFOp>(arith::CmpFPredicate::UNO, input, input));
  Value indices = b.select(wins, b.iota(shape, dim), last ? 0 : double(shape[dim] - 1));
  return b.reduce(last ? Reduction::Max : Reduction::Min, indices, dim);
}

SmallVector<Value> reduceInOrder(TensorBuilder &b, SmallVector<Value> inputs, int64_t dim,
                                 ElementwiseCombiner combine) {
  SmallVector<int64_t> shape(shapeOf(inputs.front()));
  // Each odd size leaves its last element over, which precedes those that were left over before.
  SmallVector<Value> results;
  for (int64_t size = shape[dim]; size > 0; size /= 2) {
    if (size % 2 == 1) {
      SmallVector<Value> last = sliceEach(b, inputs, dim, size - 1, 1);
      results = results.empty() ? last : combine(last, results);
    }
    if (size > 1) {
      SmallVector<Value> even = sliceEach(b, inputs, dim, 0, size / 2, 2);
      inputs = combine(even, sliceEach(b, inputs, dim, 1, size / 2, 2));
    }
  }
  shape.erase(shape.begin() + dim);
  return llvm::map_to_vector(results, [&](Value result) { return b.reshape(result, shape); });
}

Value contract(TensorBuilder &b, StringRef spec, Value lhs, Value rhs, Type element) {
  if (!element)
    element = elementOf(lhs);
  if (element.isFloat()) {
    bool ready = elementOf(lhs) == elementOf(rhs) && elementOf(lhs).isFloat();
    Type operand = ready ? elementOf(lhs) : getAccumulatorType(element);
    lhs = b.convert(lhs, operand);
    return b.einsum(spec, lhs, b.convert(rhs, operand), element);
  }

  Subscripts subscripts(spec);
  std::string letters = subscripts.letters();
  auto dimsOf = [&](StringRef word) {
    return llvm::map_to_vector(word, [&](char letter) { return int64_t(letters.find(letter)); });
  };
  auto shape = llvm::map_to_vector(letters, [&](char letter) {
    size_t dim = subscripts.lhs.find(letter);
    return dim != StringRef::npos ? shapeOf(lhs)[dim] : shapeOf(rhs)[subscripts.rhs.find(letter)];
  });
  lhs = b.broadcast(b.convert(lhs, element), shape, dimsOf(subscripts.lhs));
  rhs = b.broadcast(b.convert(rhs, element), shape, dimsOf(subscripts.rhs));
  auto summed = dimsOf(StringRef(letters).drop_front(subscripts.result.size()));
  return element.isInteger(1) ? b.reduce(Reduction::Max, b.both(lhs, rhs), summed)
                              : b.reduce(Reduction::Sum, b.mul(lhs, rhs), summed);
}

} // namespace mw
