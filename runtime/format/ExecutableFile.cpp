#include "runtime/format/ExecutableFile.h"

#include "runtime/format/Manifest.h"
#include "runtime/tensors/MappedFile.h"
#include "support/Error.h"
#include "support/Paths.h"

#include <zlib.h>

#include <bit>
#include <cstring>
#include <fstream>

namespace mw {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<char, 8> kMagic{'\x89', 'M', 'W', 'X', '\r', '\n', '\x1a', '\n'};

struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t format = kExecutableFormat, checksum = 0;
  uint64_t manifestBytes = 0, codeBytes = 0;
};

uint32_t checksumOf(std::string_view bytes, uint32_t before = 0) {
  return crc32_z(before, reinterpret_cast<const Bytef *>(bytes.begin()), bytes.size());
}

uint32_t checksumOfFile(std::string_view bytes) {
  return checksumOf(bytes.substr(offsetof(Header, manifestBytes)));
}

} // namespace

bool ExecutableFile::isAt(const std::filesystem::path &path) {
  if (!isRegularFile(path))
    return false;
  std::array<char, 8> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return start == kMagic || path.extension() == ".mwx";
}

ExecutableFile ExecutableFile::read(const std::filesystem::path &path) {
  MappedFile file(path);
  std::string_view bytes = file.contents();
  Header header;
  std::memcpy(&header, bytes.begin(), std::min(bytes.size(), sizeof(header)));
  if (header.magic != kMagic)
    file.refuse("is not an executable; `meshwright compile` makes one");
  if (header.format > kExecutableFormat)
    file.refuse("has format " + std::to_string(header.format) +
                ", but this release reads only up to format " + std::to_string(kExecutableFormat) +
                "; use a later release, or compile it again");
  size_t body = bytes.size() - std::min(bytes.size(), sizeof(header));
  if (body == 0 || header.manifestBytes > body || header.codeBytes > body - header.manifestBytes)
    file.refuse("is truncated; copy it again");
  if (header.format == 0 || header.checksum != checksumOfFile(bytes))
    file.refuse("has been altered: its checksum does not match; copy or compile it again");

  try {
    auto [executable, report] = decodeManifest(bytes.substr(sizeof(header), header.manifestBytes));
    executable.library = bytes.substr(sizeof(header) + header.manifestBytes, header.codeBytes);
    return {std::move(executable), std::move(report)};
  } catch (const InputError &error) {
    file.refuse(error.what());
  }
}

std::string encodeExecutable(const Executable &executable, const std::string &report) {
  std::string manifest = encodeManifest(executable, report);
  Header header{.manifestBytes = manifest.size(), .codeBytes = executable.library.size()};
  std::string bytes = std::string(reinterpret_cast<const char *>(&header), sizeof(header)) +
                      manifest + executable.library;
  header.checksum = checksumOfFile(bytes);
  std::memcpy(bytes.data(), &header, sizeof(header));
  return bytes;
}

/// Each host may have the model at another path, so places in the source are left out.
static void forgetPlaces(Schedule &schedule) {
  for (Step &each : schedule)
    std::visit(
        [](auto &step) {
          if constexpr (requires { step.location; })
            step.location.clear();
          if constexpr (requires { step.body; })
            forgetPlaces(step.body);
          if constexpr (requires { step.thenBody; }) {
            forgetPlaces(step.thenBody);
            forgetPlaces(step.elseBody);
          }
        },
        each);
}

uint32_t fingerprintOf(const Executable &executable) {
  Executable plain = executable;
  forgetPlaces(plain.schedule);
  for (Transfer &transfer : plain.transfers)
    transfer.location = transfer.cause = "";
  for (Executable::Argument &argument : plain.arguments)
    if (argument.constant)
      argument.spec.name.clear();
  return checksumOf(plain.library, checksumOf(encodeManifest(plain, "")));
}

} // namespace mw
