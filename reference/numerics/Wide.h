// Wide tensors, on which the evaluator does all its arithmetic.
//
// A wide tensor is an aligned HostTensor of F64 or I64. A narrower integer is held sign-extended,
// except that a Bool is 0 or 1. No function changes its operands, so results may share their
// elements.
#pragma once

#include "runtime/tensors/HostTensor.h"

#include <cassert>
#include <type_traits>

namespace mw::reference {

template <typename T>
constexpr DType kWideType = std::is_floating_point_v<T> ? DType::F64 : DType::I64;

template <typename T>
std::span<T> elements(const HostTensor &wide) {
  assert(wide.dtype == kWideType<T>);
  return {reinterpret_cast<T *>(wide.data.get()), static_cast<size_t>(wide.size())};
}

inline std::span<double> floats(const HostTensor &wide) { return elements<double>(wide); }
inline std::span<int64_t> integers(const HostTensor &wide) { return elements<int64_t>(wide); }

/// Reads an operand, which may be one element that stands for all.
template <typename T>
class ElementReader {
public:
  explicit ElementReader(const HostTensor &operand)
      : data(elements<T>(operand).data()), step(operand.size() == 1 ? 0 : 1) {}
  T operator[](size_t index) const { return data[index * step]; }

private:
  const T *data;
  size_t step;
};

template <typename T>
HostTensor filled(Shape shape, T value) {
  HostTensor result = HostTensor::allocate(kWideType<T>, std::move(shape));
  for (T &element : elements<T>(result))
    element = value;
  return result;
}

/// Two's complement integers of one width.
struct Width {
  int bits;

  explicit Width(DType dtype)
      : bits(dtype == DType::Bool ? 1 : 8 * static_cast<int>(byteWidth(dtype))) {}

  int64_t asSigned(uint64_t x) const {
    return static_cast<int64_t>(x << (64 - bits)) >> (64 - bits);
  }
  uint64_t asUnsigned(uint64_t x) const { return x << (64 - bits) >> (64 - bits); }
  /// The low bits of `x`, as a wide tensor holds them.
  int64_t wrap(uint64_t x) const { return bits == 1 ? static_cast<int64_t>(x & 1) : asSigned(x); }
};

inline DType wideType(DType dtype) { return isFloat(dtype) ? DType::F64 : DType::I64; }

/// The wide form of `tensor`, which is the value of something whose elements are of type
/// `declared`.
HostTensor widen(const HostTensor &tensor, DType declared);

} // namespace mw::reference
