// A whole, dense, row-major tensor in this process's memory.
#pragma once

#include "support/DType.h"
#include "support/Shape.h"

#include <cstddef>
#include <memory>

namespace mw {

/// Copies share the elements. Those of a mapped file may be misaligned, and must not be written.
struct HostTensor {
  DType dtype = DType::F32;
  Shape shape;
  std::shared_ptr<std::byte> data;

  /// Filled with zeros.
  static HostTensor allocate(DType dtype, Shape shape);
  /// Holds `values`, rounded to `dtype`.
  static HostTensor of(DType dtype, Shape shape, std::span<const double> values);

  int64_t size() const { return elementCount(shape); }
  int64_t bytes() const { return size() * byteWidth(dtype); }

  /// This tensor if it has that type already, and otherwise a converted copy.
  HostTensor as(DType target) const;
  std::vector<double> toDoubles() const;
};

/// Converts `count` elements. Floats round to the nearest, ties to even, and integers wrap. Neither
/// side need be aligned.
void convertElements(DType from, const std::byte *source, DType to, std::byte *target,
                     int64_t count);

} // namespace mw
