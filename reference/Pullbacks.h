// The derivatives of single ops.
#pragma once

#include "reference/Operations.h"

namespace mw::reference {

/// What an op was given and what it gave, all wide.
struct Application {
  ArrayRef<HostTensor> operands;
  /// A result that has no gradient has one without data.
  ArrayRef<HostTensor> results, gradients;

  const HostTensor &result() const { return results.front(); }
  const HostTensor &gradient() const { return gradients.front(); }
};

/// The gradient of each operand of an op that runs no block. Those that are zero by
/// the op's nature, and those that are not `wanted`, may have no data.
SmallVector<HostTensor> pullBack(Operation *op, const Application &application,
                                 function_ref<bool(Value)> wanted);

} // namespace mw::reference
