// Linear recurrences, token by token.
#pragma once

#include "reference/numerics/Wide.h"

namespace mw::reference {

/// The operands of `mw.recurrence`, or their gradients. The last two may have no data.
struct RecurrenceOperands {
  HostTensor query, key, value, decay, delta, first;
};

/// The outputs, and the last state.
std::pair<HostTensor, HostTensor> recurrence(const RecurrenceOperands &operands);

RecurrenceOperands recurrenceGradients(const RecurrenceOperands &operands,
                                       const HostTensor &ofOutputs, const HostTensor &ofLast);

} // namespace mw::reference
