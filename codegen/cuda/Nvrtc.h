// NVIDIA's compiler, which is loaded when it is first needed and needs no GPU.
#pragma once

#include "runtime/cuda/Image.h"

namespace mw::cuda {

/// Compiles `Image::kSource`, which may include the other files. Throws a RunError.
Image compileWithNvrtc(const Image::Files &files, const std::string &arch);

} // namespace mw::cuda
