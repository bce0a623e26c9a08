// The Python process in which JAX runs a module. python/meshwright/_xla/worker.py is the other end.
#pragma once

#include "runtime/PythonProcess.h"

namespace mw::xla {

/// Starts the first Python that has JAX, of: MESHWRIGHT_PYTHON, or else `python3` and that of a
/// checkout's `.venv`. Throws an InputError if there is none.
std::unique_ptr<PythonProcess> startWorker();

} // namespace mw::xla
