// PTX's types. Instructions compute on integers of 128 bits and on doubles, and then narrow.
#pragma once

#include "tests/cuda-simulator/Thread.h"

#include <bit>
#include <cstdint>

namespace simulator::ptx {

using Wide = __int128;

struct Type {
  enum class Kind : uint8_t { Unsigned, Signed, Float, BFloat } kind;
  /// A predicate has 1.
  unsigned bits;
  /// `f16x2` has two.
  unsigned elements = 1;

  bool isFloat() const { return kind == Kind::Float || kind == Kind::BFloat; }
  bool isSigned() const { return kind == Kind::Signed; }
  unsigned bytes() const { return bits * elements / 8; }
  uint64_t mask() const { return ~uint64_t{0} >> (64 - bits); }

  /// A register may be wider than the type, and what lies above is ignored.
  Wide integer(uint64_t word) const {
    if (isSigned())
      return static_cast<int64_t>(word << (64 - bits)) >> (64 - bits);
    return word & mask();
  }
  /// Wraps around, and extends as a load into a wider register does.
  uint64_t ofInteger(Wide value) const {
    return static_cast<uint64_t>(integer(static_cast<uint64_t>(value)));
  }

  double real(uint64_t word) const {
    if (bits == 64)
      return std::bit_cast<double>(word);
    return bits == 32 ? std::bit_cast<float>(static_cast<uint32_t>(word))
                      : widen(word, kind == Kind::BFloat);
  }
  uint64_t ofReal(double value) const {
    if (bits == 64)
      return std::bit_cast<uint64_t>(value);
    auto single = static_cast<float>(value);
    return bits == 32 ? std::bit_cast<uint32_t>(single) : narrow(single, kind == Kind::BFloat);
  }
};

} // namespace simulator::ptx
