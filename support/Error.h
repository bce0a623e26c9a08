// The two ways in which a job fails. Neither may be thrown through LLVM's frames: code that runs
// inside a pass, a walk or a verifier reports through MLIR's diagnostics instead.
#pragma once

#include <stdexcept>

namespace mw {

/// Bad usage or bad input. The message says where, what, and what to do. Exit status 2.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The input was sound, but the job could not be done: it does not fit, say. Exit status 1.
struct RunError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

} // namespace mw
