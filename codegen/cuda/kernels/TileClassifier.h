// Prints a mask's `MaskBounds`, with the scans that bound its inputs.
#pragma once

#include "codegen/cuda/Printer.h"

namespace mw::cuda {

/// Prints the members of a problem that device/AttentionBlock.cuh classifies a tile with:
/// `boundQuery` and `boundKey` each widen some of `kInputs` intervals, which `classify` then takes.
/// Gives `kInputs`.
int64_t printTileClassifier(Printer &out, Region &mask, ArrayRef<std::string> indices);

} // namespace mw::cuda
