// The values of narrow codes.
#pragma once

#include "reference/numerics/Wide.h"

namespace mw::reference {

/// `type` is spelt as in `mw.dequantize`.
HostTensor dequantize(std::string_view type, const HostTensor &codes, const HostTensor &scales,
                      Shape shape);

} // namespace mw::reference
