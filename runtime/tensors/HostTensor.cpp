// Allocation of host tensors, and conversion between element types.
#include "runtime/tensors/HostTensor.h"

#include "support/Error.h"
#include "support/Quantity.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

namespace mw {
namespace {

// Each stored type widens, exactly, to a float, a double or a 64-bit integer, and is narrowed from
// those.

struct Boolean {
  uint8_t bits;
};
struct Half {
  uint16_t bits;
};
struct BFloat {
  uint16_t bits;
};

constexpr uint32_t kSignBit = 0x80000000;
constexpr uint32_t kInfinityBits = 0x7F800000;

float widen(float value) { return value; }
double widen(double value) { return value; }
uint64_t widen(uint64_t value) { return value; }
int64_t widen(std::integral auto value) { return value; }
int64_t widen(Boolean value) { return value.bits != 0; }
float widen(BFloat value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }

float widen(Half value) {
  uint32_t magnitude = value.bits & 0x7FFFU;
  // With its bits in a float's places, a normal half is 2^112 times too small.
  uint32_t bits = (magnitude << 13) + (112U << 23);
  if (magnitude >= 0x7C00)
    bits |= kInfinityBits;
  if (magnitude < 0x0400)
    bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(bits | (uint32_t{value.bits} << 16 & kSignBit));
}

/// Drops the low `count` bits, rounding to the nearest, ties to even.
uint32_t dropBits(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

BFloat toBFloat(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  return {static_cast<uint16_t>(std::isnan(value) ? bits >> 16 | 0x40 : dropBits(bits, 16))};
}

Half toHalf(float value) {
  float magnitude = std::abs(value);
  uint32_t bits =
      std::min(dropBits(std::bit_cast<uint32_t>(magnitude) - (112U << 23), 13), 0x7C00U);
  // Floats just above 0.5 are as far apart as subnormal halves, so the addition does the rounding.
  if (magnitude < 0x1p-14F)
    bits = std::bit_cast<uint32_t>(magnitude + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  if (std::isnan(value))
    bits = 0x7E00;
  return {static_cast<uint16_t>(bits | (std::bit_cast<uint32_t>(value) & kSignBit) >> 16)};
}

/// An inexact result is the neighbour whose last bit is set. Rounding that to 16 bits gives the
/// same as rounding `value` once would.
float roundToOdd(double value) {
  auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value))
    return nearest;
  uint32_t towardZero = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(value));
  return std::bit_cast<float>(towardZero | 1);
}
float roundToOdd(float value) { return value; }
float roundToOdd(std::integral auto value) { return roundToOdd(static_cast<double>(value)); }

/// Toward zero, and into the integer's range. NaN gives 0.
template <typename Integer>
Integer saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (value >= static_cast<double>(Limits::max()))
    return Limits::max();
  if (value <= static_cast<double>(Limits::min()))
    return Limits::min();
  return std::isnan(value) ? 0 : static_cast<Integer>(value);
}

template <typename To, typename Wide>
To narrow(Wide value) {
  if constexpr (std::is_same_v<To, Boolean>)
    return {value != 0};
  else if constexpr (std::is_same_v<To, Half>)
    return toHalf(roundToOdd(value));
  else if constexpr (std::is_same_v<To, BFloat>)
    return toBFloat(roundToOdd(value));
  else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<Wide>)
    return saturate<To>(value);
  else
    return static_cast<To>(value);
}

/// Calls `function` with a value of the type that stores `dtype`.
void withStorage(DType dtype, auto function) {
  switch (dtype) {
  case DType::Bool:
    return function(Boolean{});
  case DType::U8:
    return function(uint8_t{});
  case DType::U16:
    return function(uint16_t{});
  case DType::U32:
    return function(uint32_t{});
  case DType::U64:
    return function(uint64_t{});
  case DType::I8:
    return function(int8_t{});
  case DType::I16:
    return function(int16_t{});
  case DType::I32:
    return function(int32_t{});
  case DType::I64:
    return function(int64_t{});
  case DType::F16:
    return function(Half{});
  case DType::BF16:
    return function(BFloat{});
  case DType::F32:
    return function(float{});
  case DType::F64:
    return function(double{});
  }
}

template <typename From, typename To>
void convert(const std::byte *source, std::byte *target, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    From stored;
    std::memcpy(&stored, source + index * sizeof(From), sizeof(From));
    To converted = narrow<To>(widen(stored));
    std::memcpy(target + index * sizeof(To), &converted, sizeof(To));
  }
}

} // namespace

void convertElements(DType from, const std::byte *source, DType to, std::byte *target,
                     int64_t count) {
  if (from == to) {
    std::copy_n(source, count * byteWidth(from), target);
    return;
  }
  withStorage(from, [&]<typename From>(From) {
    withStorage(to, [&]<typename To>(To) { convert<From, To>(source, target, count); });
  });
}

HostTensor HostTensor::allocate(DType dtype, Shape shape) {
  HostTensor tensor{dtype, std::move(shape)};
  // Unlike `new`, `calloc` leaves fresh pages untouched until they are written.
  void *memory = std::calloc(std::max<int64_t>(tensor.bytes(), 1), 1);
  if (!memory)
    throw RunError("out of memory: a tensor of shape " + formatShape(tensor.shape) + " needs " +
                   formatBytes(tensor.bytes()));
  tensor.data.reset(static_cast<std::byte *>(memory), std::free);
  return tensor;
}

HostTensor HostTensor::of(DType dtype, Shape shape, std::span<const double> values) {
  HostTensor tensor = allocate(dtype, std::move(shape));
  assert(tensor.size() == std::ssize(values) && "one value for each element");
  convertElements(DType::F64, std::as_bytes(values).data(), dtype, tensor.data.get(),
                  tensor.size());
  return tensor;
}

HostTensor HostTensor::as(DType target) const {
  if (target == dtype)
    return *this;
  HostTensor converted = allocate(target, shape);
  convertElements(dtype, data.get(), target, converted.data.get(), size());
  return converted;
}

std::vector<double> HostTensor::toDoubles() const {
  std::vector<double> values(size());
  convertElements(dtype, data.get(), DType::F64, reinterpret_cast<std::byte *>(values.data()),
                  size());
  return values;
}

} // namespace mw
