// Writes StableHLO as text, in the generic syntax, with the result types worked out.
#pragma once

#include "ir/Types.h"

namespace mw::xla {

struct Tensor {
  std::string name;
  RankedTensorType type;

  ArrayRef<int64_t> shape() const { return type.getShape(); }
  int64_t rank() const { return type.getRank(); }
  Type element() const { return type.getElementType(); }
  RankedTensorType typeWith(Type element) const { return RankedTensorType::get(shape(), element); }
  explicit operator bool() const { return type != nullptr; }
};

using Tensors = SmallVector<Tensor, 2>;
using Dims = ArrayRef<int64_t>;
/// Fills a region, from its arguments to what it returns.
using Body = function_ref<Tensors(const Tensors &)>;

/// "array<i64: 1, 2>" and "[1, 2]".
std::string arrayOf(Dims numbers);
std::string listOf(Dims numbers);
Shape withSize(Dims shape, int64_t dim, int64_t size);

/// Elementwise methods broadcast a scalar, or a dimension of size 1.
class Writer {
public:
  Writer(MLIRContext *context, bool allowsTf32) : types(context), allowsTf32(allowsTf32) {}

  /// `name` is without its dialect if that is StableHLO.
  Tensor op(StringRef name, ArrayRef<Tensor> operands, RankedTensorType result,
            const Twine &attributes = "");
  Tensors op(StringRef name, ArrayRef<Tensor> operands, TypeRange results, const Twine &attributes,
             ArrayRef<std::string> regions);
  std::string region(TypeRange arguments, Body body);
  /// A region that combines two scalars.
  std::string combiner(Combiner how, Type element);

  /// Adds a private function to `functions()`, and gives its result types.
  SmallVector<Type> define(StringRef name, TypeRange arguments, const Twine &attributes, Body body);
  /// Defines a function under a name of its own, and calls it.
  Tensors callNew(StringRef stem, const Tensors &operands, const Twine &attributes, Body body);
  const std::string &functions() const { return definitions; }

  Tensors loop(const Tensors &inits, function_ref<Tensor(const Tensors &)> condition, Body body);
  /// Runs `body` for each i32 from 0 to below `count`.
  Tensors repeat(int64_t count, const Tensors &inits,
                 function_ref<Tensors(const Tensor &, const Tensors &)> body);

  Tensor constant(DenseElementsAttr value);
  Tensor constant(Dims shape, Type element, double value);
  Tensor like(const Tensor &x, double value) { return constant({}, x.element(), value); }
  Tensor index(int64_t value) {
    return constant({}, types.getI32Type(), static_cast<double>(value));
  }
  Tensor identity(Combiner how, Type element);
  /// Of i32, unless `element` is given.
  Tensor iota(Dims shape, int64_t dim, Type element = {});
  Tensor deviceNumber();
  /// This device's entry, as an i32.
  Tensor lookUpByDevice(Dims table);

  Tensor apply(StringRef name, ArrayRef<Tensor> operands);
  Tensor add(const Tensor &x, const Tensor &y) { return apply("add", {x, y}); }
  Tensor sub(const Tensor &x, const Tensor &y) { return apply("subtract", {x, y}); }
  Tensor mul(const Tensor &x, const Tensor &y) { return apply("multiply", {x, y}); }
  Tensor div(const Tensor &x, const Tensor &y) { return apply("divide", {x, y}); }
  /// Logical and. A null side stands for true.
  Tensor both(const Tensor &x, const Tensor &y) {
    return x && y ? apply("and", {x, y}) : x ? x : y;
  }
  /// `direction` is "EQ", "LT" and so on.
  Tensor compare(StringRef direction, const Tensor &x, const Tensor &y);
  Tensor select(const Tensor &condition, const Tensor &ifTrue, const Tensor &ifFalse);
  Tensor clamp(const Tensor &x, int64_t low, int64_t high);
  Tensor convert(const Tensor &x, Type element);
  Tensor bitcast(const Tensor &x, Type element) {
    return op("bitcast_convert", x, x.typeWith(element));
  }

  Tensor broadcast(const Tensor &x, Dims shape, Dims dims);
  /// `x` is a scalar, or has the rank of `shape`.
  Tensor broadcast(const Tensor &x, Dims shape);
  Tensor reshape(const Tensor &x, Dims shape);
  Tensor transpose(const Tensor &x, Dims order);
  /// From the order of one word of letters to that of another.
  Tensor transpose(const Tensor &x, StringRef from, StringRef to);
  Tensor slice(const Tensor &x, Dims offsets, Dims shape);
  Tensor pad(const Tensor &x, Dims offsets, Dims shape, const Tensor &fill);
  /// With zeros at the end of each dimension, or cut short there.
  Tensor resize(const Tensor &x, Dims shape);
  Tensor concatenate(ArrayRef<Tensor> parts, int64_t dim);
  /// Null starts are 0.
  Tensor dynamicSlice(const Tensor &x, ArrayRef<Tensor> starts, Dims shape);
  Tensor dynamicUpdate(const Tensor &x, const Tensor &part, ArrayRef<Tensor> starts);
  /// Along one dimension.
  Tensor dynamicSlice(const Tensor &x, int64_t dim, const Tensor &start, int64_t size);
  Tensor dynamicUpdate(const Tensor &x, const Tensor &part, int64_t dim, const Tensor &start);

  Tensor reduce(Combiner how, const Tensor &x, Dims dims);
  /// The result holds the type in which the sums are taken.
  Tensor einsum(StringRef spec, const Tensor &lhs, const Tensor &rhs);

  Builder types;
  /// Counts the collectives, each of which needs a channel of its own.
  int64_t channels = 0;

private:
  Tensors fresh(TypeRange types);
  Tensors align(ArrayRef<Tensor> operands);
  Tensors withStarts(Tensors operands, ArrayRef<Tensor> starts);
  /// The lines that `body` writes, and then a terminator. `results` gets what that returns.
  std::string capture(const Tensors &arguments, Body body, StringRef terminator, Tensors &results);

  bool allowsTf32;
  std::string lines, definitions;
  int64_t values = 0, depth = 1;
};

SmallVector<Type> typesOf(ArrayRef<Tensor> tensors);

} // namespace mw::xla
