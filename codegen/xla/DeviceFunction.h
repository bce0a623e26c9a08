// One device's program, before its ops are fused, as a function of StableHLO.
#pragma once

#include "codegen/xla/Writer.h"

namespace mw::xla {

/// Throws an InputError for an op that StableHLO cannot express.
void defineDeviceFunction(Writer &w, StringRef name, func::FuncOp program, StringRef platform);

} // namespace mw::xla
