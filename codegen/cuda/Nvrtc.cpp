#include "codegen/cuda/Nvrtc.h"

#include "runtime/cuda/Libraries.h"
#include "support/Error.h"

#ifdef MW_HAS_CUDA
#include <nvrtc.h>
#endif

namespace mw::cuda {

#ifdef MW_HAS_CUDA

Image compileWithNvrtc(const Image::Files &files, const std::string &arch) {
  static const SharedLibrary library = loadLibrary(Library::Nvrtc);
  auto check = [&](nvrtcResult status, const std::string &log = "") {
    if (status == NVRTC_ERROR_INVALID_OPTION)
      throw InputError("--arch " + arch + ": " + log);
    if (status != NVRTC_SUCCESS)
      throw RunError(std::string("cannot generate CUDA code: ") +
                     MW_FUNCTION_OF(library, nvrtcGetErrorString)(status) + "\n" + log);
  };

  std::vector<const char *> names, texts;
  for (const auto &[name, text] : files) {
    if (name == Image::kSource)
      continue;
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  nvrtcProgram program = nullptr;
  check(MW_FUNCTION_OF(library, nvrtcCreateProgram)(&program, files.at(Image::kSource).c_str(),
                                                    Image::kSource, static_cast<int>(names.size()),
                                                    texts.data(), names.data()));
  std::shared_ptr<nvrtcProgram> owner(&program, MW_FUNCTION_OF(library, nvrtcDestroyProgram));

  std::string target = "--gpu-architecture=" + arch;
  // The two warnings are about variables that are not used.
  std::vector<const char *> options{"--std=c++17", target.c_str(), "--ptxas-options=-v",
                                    "--device-as-default-execution-space",
                                    "--diag-suppress=177,550"};
  int major = 0, minor = 0;
  check(MW_FUNCTION_OF(library, nvrtcVersion)(&major, &minor));
  // Its own cache would start the driver, and leave the assembler's report out.
  if (std::pair(major, minor) >= std::pair(12, 9))
    options.push_back("--no-cache");
  nvrtcResult status =
      MW_FUNCTION_OF(library, nvrtcCompileProgram)(program, options.size(), options.data());
  auto fetch = [&](auto getSize, auto get) {
    size_t size = 0;
    check(getSize(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  };
  auto asText = [](const std::string &bytes) { return bytes.substr(0, bytes.find('\0')); };
  std::string log = asText(fetch(MW_FUNCTION_OF(library, nvrtcGetProgramLogSize),
                                 MW_FUNCTION_OF(library, nvrtcGetProgramLog)));
  check(status, log);

  Image image{
      fetch(MW_FUNCTION_OF(library, nvrtcGetCUBINSize), MW_FUNCTION_OF(library, nvrtcGetCUBIN)),
      asText(fetch(MW_FUNCTION_OF(library, nvrtcGetPTXSize), MW_FUNCTION_OF(library, nvrtcGetPTX))),
      files};
  // Its times would differ from one compilation to the next.
  for (std::string &kept = image.files[Image::kLog]; StringRef line : llvm::split(log, '\n'))
    if (!line.contains("Compile time"))
      kept += line.str() + "\n";
  return image;
}

#else

Image compileWithNvrtc(const Image::Files &, const std::string &) {
  throw RunError("this build cannot generate CUDA code; install the CUDA toolkit, and build again");
}

#endif

} // namespace mw::cuda
