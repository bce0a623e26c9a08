// The Python process that renders chat templates, reads Parquet and downloads models.
// python/meshwright/_text/worker.py is the other end.
#pragma once

#include "runtime/PythonProcess.h"

namespace mw::text {

/// Starts the Python that `python -m meshwright` names in MESHWRIGHT_PYTHON. If there is none, or
/// it lacks `module`, throws an InputError that begins with `purpose`.
std::unique_ptr<PythonProcess> startTextWorker(const std::string &module,
                                               const std::string &purpose);

} // namespace mw::text
