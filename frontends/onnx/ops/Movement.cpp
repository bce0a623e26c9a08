// Ops that rearrange elements by what is known at import.
#include "frontends/lowering/Windows.h"
#include "frontends/onnx/ops/Translations.h"

namespace mw::onnx {

constexpr int64_t kMaxSequenceLength = 4096;

//===------------------------------------------------------------------------------------------===//
// Shapes
//===------------------------------------------------------------------------------------------===//

static Value reshapeTo(NodeSite &n) {
  Value x = n.any(0);
  Shape shape = n.knownIntegers(1), asked = shape;
  bool keepsZeros = n.flag("allowzero");
  int64_t *inferred = nullptr, elements = typeOf(x).getNumElements();
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (size == 0 && !keepsZeros && dim < rankOf(x))
      size = shapeOf(x)[dim];
    if (size == -1 && !inferred)
      *(inferred = &size) = 1;
  }
  if (int64_t others = elementCount(n.checked(shape)); inferred && others > 0)
    *inferred = elements / others;
  if (elementCount(shape) != elements)
    n.refuse("it cannot make the shape " + formatShape(asked) + " of " + formatShape(shapeOf(x)));
  return reshape(n.b, x, shape);
}

static Value flatten(NodeSite &n) {
  ArrayRef<int64_t> shape = shapeOf(n.any(0));
  int64_t axis = n.integer("axis", 1);
  axis = axis == std::ssize(shape) ? axis : n.axis(axis, shape.size());
  return reshape(n.b, n.any(0),
                 {elementCount(shape.take_front(axis)), elementCount(shape.drop_front(axis))});
}

static Value squeeze(NodeSite &n) {
  Value x = n.any(0);
  Shape dims = n.has(1) ? n.axes(n.knownIntegers(1), rankOf(x)) : Shape(), shape;
  for (auto [dim, size] : llvm::enumerate(shapeOf(x)))
    if (n.has(1) ? !llvm::is_contained(dims, int64_t(dim)) : size != 1)
      shape.push_back(size);
    else
      n.require(size == 1, "axis " + Twine(dim) + " has the size " + Twine(size) + ", not 1");
  return reshape(n.b, x, shape);
}

static Value unsqueeze(NodeSite &n) {
  Shape shape = shapeOf(n.any(0)).vec(), given = n.knownIntegers(1);
  n.require(given.size() <= kMaxRank, describeLimits());
  Shape dims = n.axes(given, shape.size() + given.size());
  llvm::sort(dims);
  for (int64_t dim : dims)
    shape.insert(shape.begin() + dim, 1);
  return reshape(n.b, n.any(0), shape);
}

static Value transpose(NodeSite &n) {
  Value x = n.any(0);
  size_t rank = rankOf(x);
  Shape dims = dimRange(0, rank);
  Shape order = n.axes(n.integers("perm", {dims.rbegin(), dims.rend()}), rank);
  n.require(order.size() == rank, "its perm must name each of the " + Twine(rank) + " axes");
  Value source = unmerged(x, 2);
  if (source == x || order != Shape{0, 2, 1})
    return n.b.transpose(x, order);
  order = dimRange(0, rankOf(source));
  std::swap(order.end()[-2], order.back());
  return n.b.reshape(n.b.transpose(source, order), {shapeOf(x)[0], shapeOf(x)[2], shapeOf(x)[1]});
}

static Value expand(NodeSite &n) {
  return n.broadcast(n.any(0), n.commonShape(shapeOf(n.any(0)), n.checked(n.knownIntegers(1))));
}

static Value tile(NodeSite &n) {
  Value x = n.any(0);
  Shape repeats = n.knownIntegers(1);
  n.require(repeats.size() == rankOf(x), "it needs a number of repeats for each axis");
  for (auto [dim, count] : llvm::enumerate(repeats)) {
    if (count == 1)
      continue;
    Shape shape = shapeOf(x).vec(), apart = shape;
    apart.insert(apart.begin() + int64_t(dim), count);
    n.checked(apart);
    shape[dim] *= count;
    x = shapeOf(x)[dim] == 1 ? n.broadcast(x, shape)
                             : n.b.reshape(n.b.expand(x, apart, int64_t(dim)), shape);
  }
  return x;
}

//===------------------------------------------------------------------------------------------===//
// Parts
//===------------------------------------------------------------------------------------------===//

Value concatenate(NodeSite &n, ValueRange inputs, int64_t dim) {
  Shape shape = shapeOf(inputs.front()).vec();
  SmallVector<Value> parts;
  int64_t total = 0;
  for (Value input : inputs) {
    if (rankOf(input) == shape.size())
      shape[dim] = shapeOf(input)[dim];
    if (shapeOf(input) != ArrayRef(shape))
      n.refuse("it cannot join the shapes " + formatShape(shapeOf(inputs.front())) + " and " +
               formatShape(shapeOf(input)) + " along axis " + Twine(dim));
    shape[dim] = total += shape[dim];
    n.checked(shape);
    if (!isEmpty(input))
      parts.push_back(input);
  }
  if (parts.size() == 1)
    return parts.front();
  return ConcatOp::create(n.b, typeOf(inputs.front()).clone(shape), parts, dim);
}

static Value concat(NodeSite &n) {
  SmallVector<Value> inputs{n.any(0)};
  for (size_t index = 1; index < n.inputCount(); ++index)
    inputs.push_back(n.any(index));
  // PyTorch starts a cache as a tensor of shape [0], which it lets join any other.
  auto isNothing = [](Value x) { return shapeOf(x) == ArrayRef<int64_t>(0L); };
  if (!llvm::all_of(inputs, isNothing))
    llvm::erase_if(inputs, isNothing);
  return concatenate(n, inputs, n.axis(n.integer("axis"), rankOf(inputs.front())));
}

static SmallVector<Value> splitAlong(NodeSite &n, int64_t dim, const Shape &sizes) {
  Value x = n.any(0);
  SmallVector<Value> parts;
  int64_t start = 0, whole = shapeOf(x)[dim];
  for (int64_t size : sizes) {
    if (size < 0 || size > whole - start)
      break;
    parts.push_back(n.b.sliceAlong(x, dim, start, size));
    start += size;
  }
  if (parts.size() != sizes.size() || start != whole)
    n.refuse("it cannot split " + Twine(whole) + " into " + formatShape(sizes));
  return parts;
}

/// Parts of this size, and then what is left.
static Shape evenSizes(int64_t whole, int64_t size, int64_t count) {
  Shape sizes;
  for (int64_t part = 0; part < count; ++part)
    whole -= sizes.emplace_back(std::min(size, whole));
  return sizes;
}

static Value split(NodeSite &n) {
  int64_t dim = n.axis(n.integer("axis", 0), rankOf(n.any(0))), whole = shapeOf(n.any(0))[dim];
  int64_t count = std::ssize(n.outputs);
  n.require(count > 0 && n.integer("num_outputs", count) == count,
            "its num_outputs must count its outputs");
  Shape sizes = n.has(1) ? n.knownIntegers(1) : evenSizes(whole, ceilDiv(whole, count), count);
  n.require(std::ssize(sizes) == count, "it needs a size for each output");
  SmallVector<Value> parts = splitAlong(n, dim, sizes);
  for (auto [index, part] : llvm::enumerate(parts))
    n.give(index, part);
  return parts.front();
}

static Value splitToSequence(NodeSite &n) {
  Shape shape = shapeOf(n.any(0)).vec(), sizes = n.has(1) ? n.knownIntegers(1) : Shape{1};
  int64_t dim = n.axis(n.integer("axis", 0), shape.size());
  if (!n.has(1) || rankOf(n.any(1)) == 0) {
    int64_t size = std::min(sizes.front(), kMaxDimension);
    n.require(size > 0 && shape[dim] / size <= kMaxSequenceLength,
              "a sequence has at most " + Twine(kMaxSequenceLength) + " tensors");
    sizes = evenSizes(shape[dim], size, ceilDiv(shape[dim], size));
  }
  SmallVector<Value> parts = splitAlong(n, dim, sizes);
  shape.erase(shape.begin() + dim);
  if (!n.flag("keepdims", true) && !n.has(1))
    for (Value &part : parts)
      part = n.b.reshape(part, shape);
  return n.makeSequence(parts);
}

static Value slice(NodeSite &n) {
  Value x = n.any(0);
  Shape firsts = n.knownIntegers(1), ends = n.knownIntegers(2);
  Shape dims = n.axes(n.has(3) ? n.knownIntegers(3) : dimRange(0, firsts.size()), rankOf(x));
  Shape steps = n.has(4) ? n.knownIntegers(4) : Shape(dims.size(), 1);
  n.require(llvm::all_equal({firsts.size(), ends.size(), dims.size(), steps.size()}),
            "its starts, ends, axes and steps must be as long as each other");

  Shape shape = shapeOf(x).vec(), starts(shape.size()), strides(shape.size(), 1);
  for (auto [dim, first, end, step] : llvm::zip(dims, firsts, ends, steps)) {
    n.require(step != 0, "a step is 0");
    int64_t size = shape[dim], back = step < 0 ? 1 : 0;
    auto place = [&](int64_t given, int64_t lowest) {
      return std::min(std::max(given < 0 ? given + size : given, lowest), size - back);
    };
    starts[dim] = place(first, 0);
    strides[dim] = std::clamp(step, -size - 1, size + 1);
    int64_t distance = (place(end, -back) - starts[dim]) * (back ? -1 : 1);
    shape[dim] = distance > 0 ? ceilDiv(distance, std::abs(strides[dim])) : 0;
  }
  return isEmpty(shape) ? makeEmpty(n.b, shape, elementOf(x))
                        : stridedSlice(n.b, x, starts, strides, shape);
}

/// The element that a mode other than "constant" repeats at each position, which may be out of
/// range.
static Value sourceOf(TensorBuilder &b, Value place, int64_t size, StringRef mode) {
  if (mode == "edge" || size == 1)
    return place;
  Value period = b.constantLike(place, double(mode == "wrap" ? size : 2 * size - 2));
  Value phase =
      b.apply<arith::RemSIOp>(b.add(b.apply<arith::RemSIOp>(place, period), period), period);
  return mode == "wrap" ? phase : b.min(phase, b.sub(period, phase));
}

static Value padEdges(NodeSite &n) {
  Value x = n.any(0);
  Shape amounts = n.knownIntegers(1), shape = shapeOf(x).vec();
  Shape dims = n.has(3) ? n.axes(n.knownIntegers(3), shape.size()) : dimRange(0, shape.size());
  n.require(amounts.size() == 2 * dims.size(), "it needs two pads for each axis");
  for (int64_t amount : amounts)
    n.require(amount >= -kMaxDimension && amount <= kMaxDimension, describeLimits());
  SmallVector<Padding> padding(shape.size());
  for (auto [index, dim] : llvm::enumerate(dims)) {
    padding[dim] = {amounts[index], amounts[dims.size() + index]};
    shape[dim] = padding[dim].apply(shape[dim]);
  }
  n.checked(shape);

  StringRef mode = n.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") {
    Value fill = n.has(2) && !isEmpty(n.any(2)) ? n.b.convert(n.scalar(2), elementOf(x))
                                                : n.b.scalarTensor(elementOf(x), 0);
    return isEmpty(x) || isEmpty(shape) ? n.broadcast(fill, shape) : pad(n.b, x, padding, fill);
  }
  x = n.input(0);
  for (auto [dim, edges] : llvm::enumerate(padding)) {
    if (edges.low == 0 && edges.high == 0)
      continue;
    // Cropping comes first, so cropped elements are never repeated.
    int64_t kept =
        shapeOf(x)[dim] + std::min<int64_t>(edges.low, 0) + std::min<int64_t>(edges.high, 0);
    n.require(kept > 0 && shape[dim] > 0, "it crops all that it could repeat");
    x = n.b.sliceAlong(x, static_cast<int64_t>(dim), std::max<int64_t>(-edges.low, 0), kept);
    Value place = n.b.add(n.b.iota(shape[dim], 0), double(-std::max<int64_t>(edges.low, 0)));
    x = n.b.take(x, dim, sourceOf(n.b, place, shapeOf(x)[dim], mode));
  }
  return x;
}

static Value triangle(NodeSite &n) {
  TensorBuilder &b = n.b;
  Value x = n.any(0);
  ArrayRef<int64_t> shape = shapeOf(x);
  n.require(shape.size() >= 2, "it needs a matrix");
  Value row = b.iota(shape, shape.size() - 2), column = b.iota(shape, shape.size() - 1);
  if (n.has(1))
    row = b.add(row, n.broadcast(b.convert(n.scalar(1), b.getI64Type()), shape));
  return b.select(n.flag("upper", true) ? b.lessEqual(row, column) : b.lessEqual(column, row), x,
                  0);
}

Translations movementOps() {
  return {
      {"Concat", concat},       {"Expand", expand},
      {"Flatten", flatten},     {"Pad", padEdges},
      {"Reshape", reshapeTo},   {"Slice", slice},
      {"Split", split},         {"SplitToSequence", splitToSequence},
      {"Squeeze", squeeze},     {"Tile", tile},
      {"Transpose", transpose}, {"Trilu", triangle},
      {"Unsqueeze", unsqueeze},
  };
}

} // namespace mw::onnx
