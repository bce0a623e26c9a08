// The ops that move the elements of wide tensors without changing them, as TensorOps.td defines
// them.
#pragma once

#include "reference/numerics/Strided.h"
#include "reference/numerics/Wide.h"

#include <string_view>

namespace mw::reference {

/// The elements of `input` that `layout` picks, as a tensor of `shape`.
HostTensor pick(const HostTensor &input, const Shape &shape, const Strided &layout);

HostTensor iota(const Shape &shape, int64_t dim, DType dtype);
HostTensor broadcast(const HostTensor &input, const Shape &shape, Dims dims);
/// The transpose of a broadcast of floats from `shape` along `dims`.
HostTensor sumOfCopies(const HostTensor &copies, const Shape &shape, Dims dims);
HostTensor transpose(const HostTensor &input, Dims permutation);
HostTensor reshape(const HostTensor &input, const Shape &shape);
HostTensor reverse(const HostTensor &input, Dims dims);
HostTensor slice(const HostTensor &input, const Shape &shape, Dims offsets);
/// `fill` holds one element.
HostTensor pad(const HostTensor &input, const Shape &shape, Dims offsets, const HostTensor &fill);
HostTensor concat(std::span<const HostTensor> inputs, int64_t dim);

/// A tensor with a letter for each dimension.
struct Lettered {
  HostTensor tensor;
  std::string_view letters;

  /// Over a box with these letters. The tensor repeats along those that it lacks.
  Strided layoutOver(std::string_view box) const;
};

HostTensor gather(const Lettered &table, const Lettered &indices, const Shape &shape,
                  std::string_view letters);

/// One index of the first dimension, of a tensor of any type. The elements are shared.
HostTensor sliceOfStack(const HostTensor &stack, int64_t index);
/// Overwrites that index.
void storeInStack(HostTensor &stack, int64_t index, const HostTensor &slice);

} // namespace mw::reference
