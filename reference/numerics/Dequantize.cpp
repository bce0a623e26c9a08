#include "reference/numerics/Dequantize.h"

#include <array>
#include <cmath>

namespace mw::reference {

/// From the Open Compute Project's specifications of 8-bit floats and of microscaling formats.
static double valueOfCode(std::string_view type, int code) {
  constexpr std::array kE2M1{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
  if (type == "int8")
    return code < 128 ? code : code - 256;
  if (type == "int4")
    return code < 8 ? code : code - 16;
  if (type == "e2m1")
    return code < 8 ? kE2M1[code] : -kE2M1[code - 8];
  int exponent = code / 8 % 16;
  double fraction = (code % 8) / 8.0;
  return (code < 128 ? 1 : -1) *
         (exponent == 0 ? std::ldexp(fraction, -6) : std::ldexp(1 + fraction, exponent - 7));
}

HostTensor dequantize(std::string_view type, const HostTensor &codes, const HostTensor &scales,
                      Shape shape) {
  int64_t bytes = shape.back(), places = shape[shape.size() - 2];
  HostTensor result = filled(std::move(shape), 0.0);
  double *next = floats(result).data();
  for (int64_t group = 0; group < scales.size(); ++group) {
    int field = isFloat(scales.dtype) ? 0 : static_cast<uint8_t>(integers(scales)[group]);
    double scale = isFloat(scales.dtype) ? floats(scales)[group]
                   : field == 0          ? 0
                                         : std::ldexp(1, field - 127);
    for (int64_t place = 0; place < places; ++place)
      for (int64_t byte : integers(codes).subspan(group * bytes, bytes))
        *next++ =
            scale * valueOfCode(type, static_cast<int>(places == 1 ? byte & 0xFF
                                                                   : byte >> 4 * place & 0xF));
  }
  return result;
}

} // namespace mw::reference
