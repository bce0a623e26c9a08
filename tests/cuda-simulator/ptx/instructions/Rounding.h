// The modifiers with which an instruction rounds, flushes and clamps a float.
#pragma once

#include "tests/cuda-simulator/ptx/Decoder.h"

#include <cfenv>
#include <cmath>
#include <limits>

namespace simulator::ptx {

class Rounding {
public:
  explicit Rounding(Decoder &in)
      : mode(std::array{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD,
                        FE_UPWARD}[in.takeOneOf({"rn", "rz", "rm", "rp"}).value_or(0)]),
        flushes(in.take("ftz")), saturates(in.take("sat")) {}

  double read(Type type, uint64_t word) const { return flushed(type, type.real(word)); }

  /// The bits of what `compute` gives. A double has room for the exact result of an operation on
  /// two floats, so rounding it again does no harm.
  template <typename Compute>
  uint64_t round(Type type, Compute compute) const {
    if (mode == FE_TONEAREST)
      return finish(type, compute());
    if (type.bits < 32)
      Decoder::refuse();
    std::fesetround(mode);
    volatile uint64_t bits = finish(type, compute());
    std::fesetround(FE_TONEAREST);
    return bits;
  }

private:
  double flushed(Type type, double value) const {
    bool isSubnormal = type.bits == 32 && std::abs(value) < std::numeric_limits<float>::min();
    return flushes && isSubnormal ? std::copysign(0.0, value) : value;
  }
  uint64_t finish(Type type, double value) const {
    if (saturates)
      value = value > 0 ? std::min(value, 1.0) : 0;
    return type.ofReal(flushed(type, value));
  }

  int mode;
  bool flushes, saturates;
};

} // namespace simulator::ptx
