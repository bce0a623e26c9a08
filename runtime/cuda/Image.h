// The code of an executable for GPUs.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace mw::cuda {

/// It is stored as the length of the cubin in 8 bytes, the cubin, and the PTX. The files follow the
/// PTX as comments, so whoever is handed that can see what it was made from.
struct Image {
  using Files = std::map<std::string, std::string>;
  /// Among the files: the generated source, and what the assembler said of registers and spills.
  static constexpr const char *kSource = "kernels.cu", *kLog = "ptxas.log";

  /// The first is for one architecture, and the second for the driver to compile on later ones.
  std::string cubin, ptx;
  Files files;

  std::string encode() const;
  /// Throws an InputError.
  static Image decode(std::string_view bytes);
  /// The PTX with its comments, and back.
  std::string annotatedPtx() const;
  static Image fromAnnotatedPtx(std::string_view text);

  /// The CUDA that compiled it, as its PTX says: 12040 for 12.4. It is 0 if the PTX does not say.
  int cudaVersion() const;

  /// The files, `kernels.ptx` and `kernels.cubin`. Throws an InputError or a RunError.
  void writeTo(const std::filesystem::path &folder) const;
};

/// The library of an executable for GPUs. Code for sm_90a runs on no later GPU, so it is an image
/// of its own, which follows the first after a zero byte.
struct Images {
  Image portable;
  std::optional<Image> hopper;

  std::string encode() const;
  /// Throws an InputError.
  static Images decode(std::string_view bytes);
  /// The second image goes into the subfolder `sm_90a`.
  void writeTo(const std::filesystem::path &folder) const;
};

} // namespace mw::cuda
