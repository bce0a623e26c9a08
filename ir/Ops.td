// All ops of the dialect.

include "ir/ProgramOps.td"
include "ir/ControlFlowOps.td"
include "ir/GradientOps.td"
include "ir/TensorOps.td"
include "ir/AttentionOps.td"
include "ir/RecurrenceOps.td"
include "ir/DeviceOps.td"
include "ir/KernelOps.td"
