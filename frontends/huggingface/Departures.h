// Notes on where a run departs from what transformers would do with the same folder and inputs.
#pragma once

#include "frontends/huggingface/Config.h"
#include "frontends/huggingface/Import.h"

namespace mw {

/// Emits each as a warning.
void noteDepartures(Location location, const Config &config, const HuggingFaceOptions &options);

} // namespace mw
