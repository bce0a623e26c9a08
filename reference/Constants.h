// Attributes as wide tensors.
#pragma once

#include "ir/Ops.h"
#include "runtime/tensors/HostTensor.h"

namespace mw::reference {

/// A number or a dense tensor. `owner` is the op to blame for any other attribute.
HostTensor evaluateConstant(Operation *owner, Attribute value);

} // namespace mw::reference
