#include "frontends/lowering/Windows.h"

#include "mlir/IR/Matchers.h"

namespace mw {

/// A concatenation reads each of its inputs for every element, so longer windows are looked up.
constexpr int64_t kMaxConcatenatedTaps = 8;

/// The tensor's shape, with `sizes` in place of one dimension.
static SmallVector<int64_t> replaceDim(Value tensor, size_t dim, ArrayRef<int64_t> sizes) {
  SmallVector<int64_t> shape(shapeOf(tensor).take_front(dim));
  llvm::append_range(shape, sizes);
  llvm::append_range(shape, shapeOf(tensor).drop_front(dim + 1));
  return shape;
}

/// Makes rows of `width` of a dimension. The last is filled up with zeros.
static Value fold(TensorBuilder &b, Value input, size_t dim, int64_t width) {
  int64_t size = shapeOf(input)[dim], rows = ceilDiv(size, width);
  if (size % width != 0)
    input =
        b.pad(input, SmallVector<int64_t>(rankOf(input)), replaceDim(input, dim, rows * width), 0);
  return b.reshape(input, replaceDim(input, dim, {rows, width}));
}

/// Every `stride`th element is one column of the folded dimension.
static Value strideDim(TensorBuilder &b, Value input, size_t dim, int64_t start, int64_t stride,
                       int64_t size) {
  if (stride == 1 || size == 1)
    return b.sliceAlong(input, dim, start, size);
  if (stride < 0) {
    Value forwards = strideDim(b, input, dim, start + (size - 1) * stride, -stride, size);
    return ReverseOp::create(b, forwards, ArrayRef(int64_t(dim)));
  }
  Value column = b.sliceAlong(fold(b, input, dim, stride), dim + 1, start % stride, 1);
  return b.reshape(b.sliceAlong(column, dim, start / stride, size), replaceDim(input, dim, size));
}

Value stridedSlice(TensorBuilder &b, Value input, ArrayRef<int64_t> starts,
                   ArrayRef<int64_t> strides, ArrayRef<int64_t> shape) {
  if (llvm::all_of(strides, [](int64_t stride) { return stride == 1; }))
    return b.slice(input, starts, shape);
  for (auto [dim, start, stride, size] : llvm::enumerate(starts, strides, shape))
    input = strideDim(b, input, dim, start, stride, size);
  return input;
}

SmallVector<Value> sliceEach(TensorBuilder &b, ValueRange tensors, size_t dim, int64_t start,
                             int64_t size, int64_t stride) {
  return llvm::map_to_vector(
      tensors, [&](Value tensor) { return strideDim(b, tensor, dim, start, stride, size); });
}

static Value padWith(TensorBuilder &b, Value input, ArrayRef<Padding> padding, TypedAttr fill) {
  auto placeIn = [&](Value inner, ArrayRef<int64_t> offsets, ArrayRef<int64_t> shape) -> Value {
    return PadOp::create(b, typeOf(inner).clone(shape), inner, offsets, fill);
  };
  SmallVector<int64_t> offsets, shape;
  for (auto [dim, each] : llvm::enumerate(padding)) {
    int64_t size = shapeOf(input)[dim], width = each.interior + 1;
    if (width > 1 && size > 1) {
      Value rows =
          placeIn(b.reshape(input, replaceDim(input, dim, {size, 1})),
                  SmallVector<int64_t>(rankOf(input) + 1), replaceDim(input, dim, {size, width}));
      input = b.reshape(rows, replaceDim(input, dim, size * width));
    }
    shape.push_back(each.apply(size));
    offsets.push_back(std::max(-shapeOf(input)[dim], std::min(each.low, shape.back())));
  }
  bool moves = llvm::any_of(offsets, [](int64_t offset) { return offset != 0; });
  return moves || ArrayRef(shape) != shapeOf(input) ? placeIn(input, offsets, shape) : input;
}

Value pad(TensorBuilder &b, Value input, ArrayRef<Padding> padding, Value fill) {
  if (DenseElementsAttr known; matchPattern(fill, m_Constant(&known)))
    return padWith(b, input, padding, cast<TypedAttr>(known.getSplatValue<Attribute>()));
  Value padded = padWith(b, input, padding, b.getZeroAttr(elementOf(input)));
  Value real = padWith(b, b.constant(typeOf(input).clone(b.getI1Type()), 1), padding,
                       b.getZeroAttr(b.getI1Type()));
  return b.select(real, padded, b.broadcast(fill, shapeOf(padded), {}));
}

Value slideWindow(TensorBuilder &b, Value input, size_t dim, const Window &window, Value fill) {
  int64_t size = shapeOf(input)[dim], positions = window.positions(size);
  bool disjoint = window.dilation == 1 && window.taps <= window.stride;
  // The end is padded or cropped to whole strides, so that folding needs no second pad.
  int64_t reach = (positions - 1) * window.stride + window.span();
  SmallVector<Padding> padding(rankOf(input));
  padding[dim] = window.padding;
  padding[dim].high += roundUp(reach, window.stride) - window.padding.apply(size);
  input = pad(b, input, padding, fill);

  if (disjoint) {
    auto swap = llvm::to_vector(llvm::seq(typeOf(input).getRank() + 1));
    std::swap(swap[dim], swap[dim + 1]);
    Value rows = fold(b, input, dim, window.stride);
    return b.transpose(b.sliceAlong(rows, dim + 1, 0, window.taps), swap);
  }
  if (window.taps <= kMaxConcatenatedTaps) {
    SmallVector<Value> taps;
    for (int64_t tap = 0; tap < window.taps; ++tap)
      taps.push_back(
          b.reshape(strideDim(b, input, dim, tap * window.dilation, window.stride, positions),
                    replaceDim(input, dim, {1, positions})));
    return ConcatOp::create(
        b, typeOf(input).clone(replaceDim(input, dim, {window.taps, positions})), taps, dim);
  }
  std::array shape{window.taps, positions};
  Value indices = b.add(b.mul(b.iota(shape, 0), double(window.dilation)),
                        b.mul(b.iota(shape, 1), double(window.stride)));
  std::string table = Subscripts::alphabet(rankOf(input)), result = table;
  return b.gather(table + ",yz->" + result.replace(dim, 1, "yz"), input, indices);
}

/// Windows of 1, 2, 4, ... taps are each made of two of the size before. The result combines those
/// that the binary digits of the number of taps name.
SmallVector<Value> reduceWindows(TensorBuilder &b, SmallVector<Value> inputs, ValueRange fills,
                                 size_t dim, const Window &window, ElementwiseCombiner combine) {
  int64_t positions = window.positions(shapeOf(inputs.front())[dim]), done = 0;
  SmallVector<Padding> padding(rankOf(inputs.front()));
  padding[dim] = window.padding;
  for (auto [input, fill] : llvm::zip(inputs, fills))
    input = pad(b, input, padding, fill);
  SmallVector<Value> results;
  for (int64_t taps = 1; done < window.taps; taps *= 2) {
    if (taps > 1) {
      int64_t apart = taps / 2 * window.dilation, size = shapeOf(inputs.front())[dim] - apart;
      SmallVector<Value> front = sliceEach(b, inputs, dim, 0, size);
      inputs = combine(front, sliceEach(b, inputs, dim, apart, size));
    }
    if (window.taps & taps) {
      SmallVector<Value> next =
          sliceEach(b, inputs, dim, done * window.dilation, positions, window.stride);
      results = results.empty() ? next : combine(results, next);
      done += taps;
    }
  }
  return results;
}

Value convolve(TensorBuilder &b, Value input, Value kernel, const Convolution &convolution,
               Type element) {
  int64_t outputs = shapeOf(kernel)[0];
  int64_t groups = convolution.featureGroups * convolution.batchGroups;
  std::string from = "nc", weights = "oc", to = "no";
  if (groups > 1) {
    size_t dim = convolution.batchGroups > 1 ? 0 : 1;
    input = fold(b, input, dim, shapeOf(input)[dim] / groups);
    kernel = fold(b, kernel, 0, outputs / groups);
    from.insert(dim, "g");
    weights = "goc";
    to = "ngo";
  }
  Value zero = b.scalarTensor(elementOf(input), 0);
  for (auto [index, window] : llvm::enumerate(convolution.windows)) {
    input = slideWindow(b, input, from.size(), window, zero);
    char tap = char('p' + index), position = char('P' + index);
    from += {tap, position};
    weights += tap;
    to += position;
  }
  Value result = contract(b, from + "," + weights + "->" + to, input, kernel, element);
  if (groups == 1)
    return result;
  SmallVector<int64_t> shape{shapeOf(result)[0], outputs};
  llvm::append_range(shape, shapeOf(result).drop_front(3));
  return b.reshape(result, shape);
}

} // namespace mw
