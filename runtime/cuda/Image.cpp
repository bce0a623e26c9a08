#include "runtime/cuda/Image.h"

#include "support/AtomicFile.h"
#include "support/Error.h"

#include <cstring>
#include <sstream>

namespace mw::cuda {

constexpr std::string_view kFileMark = "//file ", kLineMark = "//|";

std::string Image::annotatedPtx() const {
  std::string text = ptx + (ptx.ends_with('\n') ? "" : "\n");
  for (const auto &[name, contents] : files) {
    text.append(kFileMark).append(name + "\n");
    std::istringstream lines(contents);
    for (std::string line; std::getline(lines, line);)
      text.append(kLineMark).append(line + "\n");
  }
  return text;
}

Image Image::fromAnnotatedPtx(std::string_view text) {
  Image image;
  std::string *current = &image.ptx;
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kFileMark))
      current = &image.files[std::filesystem::path(line.substr(kFileMark.size())).filename()];
    else
      *current += line.substr(line.starts_with(kLineMark) ? kLineMark.size() : 0) + "\n";
  }
  return image;
}

std::string Image::encode() const {
  uint64_t length = cubin.size();
  return std::string(reinterpret_cast<const char *>(&length), sizeof(length)) + cubin +
         annotatedPtx();
}

Image Image::decode(std::string_view bytes) {
  uint64_t length = 0;
  std::memcpy(&length, bytes.begin(), std::min(bytes.size(), sizeof(length)));
  if (bytes.size() < sizeof(length) || length > bytes.size() - sizeof(length))
    throw InputError("the executable's CUDA code is malformed");
  std::string_view text = bytes.substr(sizeof(length) + length);
  Image image = fromAnnotatedPtx(text.substr(0, text.find('\0')));
  image.cubin = bytes.substr(sizeof(length), length);
  return image;
}

int Image::cudaVersion() const {
  constexpr std::string_view kLead = "Cuda compilation tools, release ";
  size_t found = ptx.find(kLead);
  if (found == std::string::npos)
    return 0;
  int16_t major = 0, minor = 0;
  char point = 0;
  std::istringstream(ptx.substr(found + kLead.size(), 8)) >> major >> point >> minor;
  return 1000 * major + 10 * minor;
}

void Image::writeTo(const std::filesystem::path &folder) const {
  std::error_code ignored; // Opening a file then says what is wrong.
  std::filesystem::create_directories(folder, ignored);
  Files all = files;
  all["kernels.ptx"] = ptx;
  all["kernels.cubin"] = cubin;
  for (const auto &[name, contents] : all)
    writeFile(folder / name, contents);
}

std::string Images::encode() const {
  return portable.encode() + (hopper ? '\0' + hopper->encode() : "");
}

Images Images::decode(std::string_view bytes) {
  Images images{Image::decode(bytes)};
  if (size_t end = bytes.find('\0', sizeof(uint64_t) + images.portable.cubin.size());
      end != std::string_view::npos)
    images.hopper = Image::decode(bytes.substr(end + 1));
  return images;
}

void Images::writeTo(const std::filesystem::path &folder) const {
  portable.writeTo(folder);
  if (hopper)
    hopper->writeTo(folder / "sm_90a");
}

} // namespace mw::cuda
