// Rounds floats to integers of 8 or 4 bits, with a scale for each group.
#pragma once

#include "runtime/tensors/HostTensor.h"

#include <optional>

namespace mw {

/// A scale of bf16 for each `group` consecutive elements, as a vector. Nothing if one is not
/// finite.
std::optional<HostTensor> chooseScales(const HostTensor &weights, int64_t group, int bits);

/// The bytes of the codes, as a vector of i8. With 4 bits, the first half of a group is in the low
/// halves of its bytes.
HostTensor quantize(const HostTensor &weights, const HostTensor &scales, int bits);

} // namespace mw
