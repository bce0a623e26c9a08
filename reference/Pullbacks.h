// The derivatives of single ops.
#pragma once

#include "reference/Operations.h"

namespace mw::reference {

/// What an op was given and what it gave, all wide.
struct Application {
  ArrayRef<HostTensor> operands;
  /// The first result, and its gradient. No other result has one.
  HostTensor result, gradient;
};

/// The gradient of each operand of any op but a scan, a call or a gradient. Those that are zero by
/// the op's nature, and those that are not `wanted`, may have no data.
SmallVector<HostTensor> pullBack(Operation *op, const Application &application,
                                 function_ref<bool(Value)> wanted);

} // namespace mw::reference
