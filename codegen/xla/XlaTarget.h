// The back end that leaves kernels and memory to XLA. Its library is a module of StableHLO, as
// text.
#pragma once

#include "codegen/Target.h"

namespace mw {

/// `arch` is "cpu", "cuda", "tpu", or empty for the first. Predictions are those of `estimator`.
/// Throws an InputError.
std::unique_ptr<Target> createXlaTarget(const std::string &arch, bool allowsTf32,
                                        std::unique_ptr<Target> estimator);

} // namespace mw
