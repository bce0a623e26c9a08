// The derivatives of the elementwise ops, on wide tensors.
#pragma once

#include "reference/numerics/Wide.h"

#include <string_view>

namespace mw::reference {

/// The gradient of one operand of an op such as "arith.mulf", from `gradient`, that of its result.
/// It has the shape of `gradient`, and no data if the operand has no effect to first order. A
/// tensor with one element stands for that element everywhere.
HostTensor pullBackElementwise(std::string_view name, size_t operand,
                               std::span<const HostTensor> operands, const HostTensor &result,
                               const HostTensor &gradient);

/// The sum, which takes the place of `total` if nothing else holds that. No data stands for zeros.
void accumulate(HostTensor &total, HostTensor term);

} // namespace mw::reference
