// Finds NVIDIA's libraries for CUDA 12 or 13: on the loader's path, in a toolkit, or among pip's
// packages.
#pragma once

#include "support/SharedLibrary.h"

#include <cstdint>
#include <optional>

namespace mw::cuda {

constexpr const char *kDriverFile = "libcuda.so.1";

/// The latest CUDA that the driver supports: 12040 for 12.4. Nothing if there is no driver. This
/// does not start the driver.
std::optional<int> driverVersion();

/// "12.4".
std::string formatVersion(int version);

enum class Library : uint8_t { Nvrtc, Blas, Nccl };

/// The files to try, in order. Those of a later CUDA than `driver` are left out, except NVRTC,
/// which can still compile for another machine and so comes last.
std::vector<std::string> candidateFiles(Library library, std::optional<int> driver);

/// Throws a RunError that says how to install it.
SharedLibrary loadLibrary(Library library);

} // namespace mw::cuda
