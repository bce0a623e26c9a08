// The safetensors format: the length of a JSON header, the header, and then the tensors' bytes.
#pragma once

#include "runtime/tensors/MappedFile.h"
#include "runtime/tensors/StoredTensor.h"
#include "runtime/tensors/TensorSpec.h"
#include "support/AtomicFile.h"

namespace mw {

/// Reads and validates the header. The tensors are views of the mapping.
StoredTensors readSafetensors(const MappedFile &file);

/// The free fields of a header.
using Metadata = std::map<std::string, std::string>;

Metadata readMetadata(const MappedFile &file);

/// Copies `count` elements of a tensor, from `first` on in row-major order, to `target`.
using ElementSource =
    std::function<void(size_t tensor, int64_t first, int64_t count, std::byte *target)>;

/// Writes tensors of the given names, types and shapes, a few megabytes at a time, and commits.
void writeSafetensors(AtomicFile &file, std::span<const TensorSpec> tensors,
                      const ElementSource &source, const Metadata &metadata = {});
void writeSafetensors(AtomicFile &file, const std::map<std::string, HostTensor> &tensors);
void writeSafetensors(const std::filesystem::path &path,
                      const std::map<std::string, HostTensor> &tensors);

} // namespace mw
