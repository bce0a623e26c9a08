// Reads the archives of `numpy.savez` and `numpy.savez_compressed`.
#include "runtime/tensors/Npz.h"

#include "support/Spelling.h"

#include <zip.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

namespace mw {
namespace {

struct TypeCode {
  std::string_view code;
  DType dtype;
};

constexpr std::array<TypeCode, 12> kTypeCodes{{
    {"'|b1'", DType::Bool},
    {"'|u1'", DType::U8},
    {"'|i1'", DType::I8},
    {"'<i2'", DType::I16},
    {"'<i4'", DType::I32},
    {"'<i8'", DType::I64},
    {"'<f2'", DType::F16},
    {"'<f4'", DType::F32},
    {"'<f8'", DType::F64},
    {"'<u2'", DType::U16},
    {"'<u4'", DType::U32},
    {"'<u8'", DType::U64},
}};

/// One `.npy` member, read from front to back.
class Member {
public:
  Member(const MappedFile &file, zip_t *archive, zip_uint64_t index);

  const std::string &getName() const { return name; }
  StoredTensor readArray();

private:
  void read(void *target, size_t bytes);
  std::string readHeader();
  [[noreturn]] void refuse(const std::string &reason) const {
    file.refuse("array '" + name + "' " + reason);
  }

  const MappedFile &file;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t *)> stream;
  std::string name;
  uint64_t bytesLeft = 0;
};

} // namespace

/// In a header such as `{'descr': '<f4', 'shape': (2, 3), }`, the text from after `key` up to
/// `end`.
static std::string_view fieldOf(std::string_view header, std::string_view key, char end) {
  size_t found = header.find(key);
  if (found == std::string_view::npos)
    return {};
  header.remove_prefix(found + key.size());
  return trim(header.substr(0, header.find(end)));
}

/// Reads "(2, 3" or "(5,": a tuple without its end.
static std::optional<Shape> parseShape(std::string_view text) {
  if (!text.starts_with('('))
    return std::nullopt;
  Shape shape;
  for (text = trim(text.substr(1)); !text.empty(); text = trim(text)) {
    auto [end, error] = std::from_chars(text.begin(), text.end(), shape.emplace_back());
    if (error != std::errc())
      return std::nullopt;
    text.remove_prefix(end - text.begin());
    if (text.starts_with(','))
      text.remove_prefix(1);
  }
  return shape;
}

static HostTensor fromColumnMajor(const HostTensor &stored) {
  HostTensor result = HostTensor::allocate(stored.dtype, stored.shape);
  Shape strides = rowMajorStrides(stored.shape);
  int64_t width = byteWidth(stored.dtype);
  for (int64_t from = 0, size = stored.size(); from < size; ++from) {
    int64_t to = 0, rest = from;
    for (size_t dim = 0; dim < strides.size(); rest /= stored.shape[dim++])
      to += rest % stored.shape[dim] * strides[dim];
    std::memcpy(result.data.get() + to * width, stored.data.get() + from * width, width);
  }
  return result;
}

Member::Member(const MappedFile &file, zip_t *archive, zip_uint64_t index)
    : file(file), stream(zip_fopen_index(archive, index, 0), zip_fclose) {
  zip_stat_t status;
  if (!stream || zip_stat_index(archive, index, 0, &status) != 0)
    file.refuse(std::string("cannot be unpacked: ") + zip_strerror(archive));
  name = status.name;
  bytesLeft = status.size;
  constexpr std::string_view kExtension = ".npy";
  if (!name.ends_with(kExtension))
    file.refuse("holds '" + name + "', which is not a NumPy array; save tensors with " +
                "numpy.savez or safetensors, not with torch.save");
  name.resize(name.size() - kExtension.size());
}

void Member::read(void *target, size_t bytes) {
  zip_int64_t count = zip_fread(stream.get(), target, bytes);
  if (count < 0)
    refuse(std::string("is damaged: ") + zip_file_strerror(stream.get()));
  if (static_cast<size_t>(count) != bytes)
    refuse("is truncated");
  bytesLeft -= bytes;
}

std::string Member::readHeader() {
  constexpr std::string_view kMagic = "\x93NUMPY";
  constexpr uint32_t kLongest = 1 << 20;
  std::string start(kMagic.size() + 2, '\0');
  read(start.data(), start.size());
  uint32_t length = 0;
  read(&length, /*major version*/ start[kMagic.size()] == 1 ? 2 : 4);
  if (!start.starts_with(kMagic) || length > kLongest)
    refuse("is not in the .npy format");
  std::string header(length, '\0');
  read(header.data(), length);
  return header;
}

StoredTensor Member::readArray() {
  std::string header = readHeader();
  std::string_view code = fieldOf(header, "'descr':", ',');
  const auto *type = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  if (type == kTypeCodes.end())
    refuse("has the unsupported dtype " + std::string(code) +
           "; save it as little-endian floats, integers or bools");
  std::optional<Shape> shape = parseShape(fieldOf(header, "'shape':", ')'));
  if (!shape)
    refuse("has no valid shape");
  std::optional<int64_t> bytes = declaredBytes(type->dtype, *shape);
  if (!bytes || static_cast<uint64_t>(*bytes) != bytesLeft)
    refuse("has " + std::to_string(bytesLeft) + " bytes, which do not make its shape " +
           formatShape(*shape));

  HostTensor tensor = HostTensor::allocate(type->dtype, *shape);
  read(tensor.data.get(), *bytes);
  // The checksum is verified by a read that finds the end.
  if (char more = 0; zip_fread(stream.get(), &more, 1) != 0)
    refuse(std::string("is damaged: ") + zip_file_strerror(stream.get()));
  if (fieldOf(header, "'fortran_order':", ',') == "True")
    tensor = fromColumnMajor(tensor);
  return StoredTensor::lazy(type->dtype, *shape, [data = tensor.data] { return data; });
}

bool isZipArchive(const MappedFile &file) {
  return file.contents().starts_with("PK\x03\x04") || file.contents().starts_with("PK\x05\x06");
}

StoredTensors readNpz(const MappedFile &file) {
  std::string_view contents = file.contents();
  zip_source_t *source = zip_source_buffer_create(contents.data(), contents.size(), 0, nullptr);
  std::unique_ptr<zip_t, void (*)(zip_t *)> archive(
      zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (!archive) {
    zip_source_free(source);
    file.refuse("is a truncated or damaged zip archive; save or copy it again");
  }
  StoredTensors tensors;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    Member member(file, archive.get(), index);
    if (!tensors.emplace(member.getName(), member.readArray()).second)
      file.refuse("holds two arrays named '" + member.getName() + "'");
  }
  return tensors;
}

} // namespace mw
