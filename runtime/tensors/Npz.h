// NumPy's `.npz` format: a zip archive with a `.npy` member for each array.
#pragma once

#include "runtime/tensors/MappedFile.h"
#include "runtime/tensors/StoredTensor.h"

namespace mw {

bool isZipArchive(const MappedFile &file);

/// Unpacks and validates every array.
StoredTensors readNpz(const MappedFile &file);

} // namespace mw
