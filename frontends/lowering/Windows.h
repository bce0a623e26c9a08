// Strides, padding and sliding windows, made of slices, pads and reshapes, so that a sharded
// dimension needs only its halo.
#pragma once

#include "frontends/lowering/Reductions.h"

namespace mw {

/// Element i of the result is element `starts + i * strides` of the input, which must exist.
/// Strides may be negative.
Value stridedSlice(TensorBuilder &b, Value input, ArrayRef<int64_t> starts,
                   ArrayRef<int64_t> strides, ArrayRef<int64_t> shape);

/// The same along one dimension, of each of some tensors of one shape.
SmallVector<Value> sliceEach(TensorBuilder &b, ValueRange tensors, size_t dim, int64_t start,
                             int64_t size, int64_t stride = 1);

/// What goes before, after and between the elements of a dimension. A negative edge crops.
struct Padding {
  int64_t low = 0, high = 0, interior = 0;

  bool operator==(const Padding &) const = default;

  int64_t apply(int64_t size) const { return low + size + (size - 1) * interior + high; }
};

/// `fill` is a tensor of rank 0.
Value pad(TensorBuilder &b, Value input, ArrayRef<Padding> padding, Value fill);

/// A window of `taps` elements that are `dilation` apart. It moves by `stride`.
struct Window {
  int64_t taps = 1, stride = 1, dilation = 1;
  Padding padding;

  bool operator==(const Window &) const = default;

  int64_t span() const { return (taps - 1) * dilation + 1; }
  /// The number of positions along a dimension of this size.
  int64_t positions(int64_t size) const {
    return padding.apply(size) < span() ? 0 : (padding.apply(size) - span()) / stride + 1;
  }
};

/// Makes two dimensions of `dim`: the window's taps, and then its positions, of which there must be
/// one.
Value slideWindow(TensorBuilder &b, Value input, size_t dim, const Window &window, Value fill);

/// Reduces the taps at each position of a window along `dim`, in their order. Each input is padded
/// with its own fill, a tensor of rank 0. `combine` must be associative.
SmallVector<Value> reduceWindows(TensorBuilder &b, SmallVector<Value> inputs, ValueRange fills,
                                 size_t dim, const Window &window, ElementwiseCombiner combine);

struct Convolution {
  /// One for each spatial dimension, of which there are at most `kMaxWindows`.
  SmallVector<Window> windows;
  /// At most one is above 1. Each group of outputs sees its own part of the features or the batch.
  int64_t featureGroups = 1, batchGroups = 1;

  static constexpr size_t kMaxWindows = 6;
};

/// [batch, feature, spatial...] with [output, feature of a group, taps...] gives [batch, output,
/// positions...], which holds `element`, or by default what the operands hold.
Value convolve(TensorBuilder &b, Value input, Value kernel, const Convolution &convolution,
               Type element = {});

} // namespace mw
