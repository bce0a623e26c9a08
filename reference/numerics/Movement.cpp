// Moves elements. Floats and integers alike are eight bytes to copy.
#include "reference/numerics/Movement.h"

#include <algorithm>
#include <cstring>

namespace mw::reference {

static void copyElement(HostTensor &target, int64_t to, const HostTensor &source, int64_t from) {
  constexpr int64_t kBytes = sizeof(double);
  std::memcpy(target.data.get() + to * kBytes, source.data.get() + from * kBytes, kBytes);
}

static void copyBox(Dims box, HostTensor &target, const Strided &to, const HostTensor &source,
                    const Strided &from) {
  forEachPoint(box, to, from, [&](int64_t i, int64_t j) { copyElement(target, i, source, j); });
}

HostTensor pick(const HostTensor &input, const Shape &shape, const Strided &layout) {
  HostTensor result = HostTensor::allocate(input.dtype, shape);
  copyBox(shape, result, Strided::dense(shape), input, layout);
  return result;
}

HostTensor iota(const Shape &shape, int64_t dim, DType dtype) {
  HostTensor line = HostTensor::allocate(DType::I64, {shape[dim]});
  Width width(isFloat(dtype) ? DType::I64 : dtype);
  int64_t index = 0;
  for (int64_t &element : integers(line))
    element = width.wrap(index++);
  return broadcast(widen(line, dtype), shape, {&dim, 1});
}

/// Where each element of a broadcast to `rank` dimensions comes from.
static Strided copiedFrom(const Shape &input, size_t rank, Dims dims) {
  Shape strides = rowMajorStrides(input);
  Strided layout{Shape(rank, 0)};
  for (size_t dim = 0; dim < dims.size(); ++dim)
    if (input[dim] != 1)
      layout.strides[dims[dim]] = strides[dim];
  return layout;
}

HostTensor broadcast(const HostTensor &input, const Shape &shape, Dims dims) {
  return pick(input, shape, copiedFrom(input.shape, shape.size(), dims));
}

HostTensor sumOfCopies(const HostTensor &copies, const Shape &shape, Dims dims) {
  HostTensor result = HostTensor::allocate(DType::F64, shape);
  std::span<double> from = floats(copies), to = floats(result);
  forEachPoint(copies.shape, copiedFrom(shape, copies.shape.size(), dims),
               Strided::dense(copies.shape), [&](int64_t i, int64_t j) { to[i] += from[j]; });
  return result;
}

HostTensor transpose(const HostTensor &input, Dims permutation) {
  if (std::ranges::is_sorted(permutation))
    return input;
  Shape strides = rowMajorStrides(input.shape), shape;
  Strided layout;
  for (int64_t dim : permutation) {
    shape.push_back(input.shape[dim]);
    layout.strides.push_back(strides[dim]);
  }
  return pick(input, shape, layout);
}

HostTensor reshape(const HostTensor &input, const Shape &shape) {
  return {input.dtype, shape, input.data};
}

HostTensor reverse(const HostTensor &input, Dims dims) {
  Strided layout = Strided::dense(input.shape);
  for (int64_t dim : dims) {
    layout.offset += (input.shape[dim] - 1) * layout.strides[dim];
    layout.strides[dim] = -layout.strides[dim];
  }
  return pick(input, input.shape, layout);
}

HostTensor slice(const HostTensor &input, const Shape &shape, Dims offsets) {
  return pick(input, shape, Strided::box(input.shape, offsets));
}

HostTensor pad(const HostTensor &input, const Shape &shape, Dims offsets, const HostTensor &fill) {
  HostTensor result = broadcast(fill, shape, {});
  Shape overlap, inResult, inInput;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (offsets[dim] >= shape[dim] || offsets[dim] <= -input.shape[dim])
      return result;
    inResult.push_back(std::max<int64_t>(offsets[dim], 0));
    inInput.push_back(std::max<int64_t>(-offsets[dim], 0));
    overlap.push_back(std::min(shape[dim] - inResult[dim], input.shape[dim] - inInput[dim]));
  }
  copyBox(overlap, result, Strided::box(shape, inResult), input,
          Strided::box(input.shape, inInput));
  return result;
}

HostTensor concat(std::span<const HostTensor> inputs, int64_t dim) {
  Shape shape = inputs.front().shape;
  for (const HostTensor &input : inputs.subspan(1))
    shape[dim] += input.shape[dim];
  HostTensor result = HostTensor::allocate(inputs.front().dtype, shape);
  Shape corner(shape.size(), 0);
  for (const HostTensor &input : inputs) {
    copyBox(input.shape, result, Strided::box(shape, corner), input, Strided::dense(input.shape));
    corner[dim] += input.shape[dim];
  }
  return result;
}

Strided Lettered::layoutOver(std::string_view box) const {
  Shape strides = rowMajorStrides(tensor.shape);
  Strided layout;
  for (char letter : box) {
    size_t dim = letters.find(letter);
    layout.strides.push_back(dim == std::string_view::npos ? 0 : strides[dim]);
  }
  return layout;
}

HostTensor gather(const Lettered &table, const Lettered &indices, const Shape &shape,
                  std::string_view letters) {
  size_t indexed = table.letters.find_first_not_of(letters);
  int64_t last = table.tensor.shape[indexed] - 1;
  int64_t stride = rowMajorStrides(table.tensor.shape)[indexed];
  std::span<const int64_t> index = integers(indices.tensor);

  HostTensor result = HostTensor::allocate(table.tensor.dtype, shape);
  int64_t next = 0;
  forEachPoint(shape, table.layoutOver(letters), indices.layoutOver(letters),
               [&](int64_t inTable, int64_t inIndices) {
                 int64_t row = std::clamp<int64_t>(index[inIndices], 0, last);
                 copyElement(result, next++, table.tensor, inTable + row * stride);
               });
  return result;
}

HostTensor sliceOfStack(const HostTensor &stack, int64_t index) {
  HostTensor slice{stack.dtype, Shape(stack.shape.begin() + 1, stack.shape.end())};
  slice.data = {stack.data, stack.data.get() + index * slice.bytes()};
  return slice;
}

void storeInStack(HostTensor &stack, int64_t index, const HostTensor &slice) {
  std::memcpy(stack.data.get() + index * slice.bytes(), slice.data.get(), slice.bytes());
}

} // namespace mw::reference
