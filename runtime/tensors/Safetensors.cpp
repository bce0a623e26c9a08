// Reads and writes safetensors files.
#include "runtime/tensors/Safetensors.h"

#include "runtime/tensors/Json.h"
#include "support/Error.h"

#include <cstring>
#include <numeric>

using nlohmann::json;

namespace mw {
namespace {

struct TypeName {
  std::string_view name;
  DType dtype;
};

constexpr std::array<TypeName, 13> kTypeNames{{
    {"BOOL", DType::Bool},
    {"U8", DType::U8},
    {"I8", DType::I8},
    {"I16", DType::I16},
    {"I32", DType::I32},
    {"I64", DType::I64},
    {"F16", DType::F16},
    {"BF16", DType::BF16},
    {"F32", DType::F32},
    {"F64", DType::F64},
    {"U16", DType::U16},
    {"U32", DType::U32},
    {"U64", DType::U64},
}};

constexpr std::string_view kMetadata = "__metadata__", kFloat8 = "F8_E4M3";
constexpr size_t kLengthBytes = sizeof(uint64_t);

/// One tensor of the header. Its offsets count from the header's end.
struct Entry {
  std::string name;
  /// As the file spells it, and nothing if it is not supported.
  std::string spelling;
  std::optional<DType> dtype;
  Shape shape;
  int64_t begin, end;
};

} // namespace

static std::string_view headerOf(const MappedFile &file) {
  std::string_view contents = file.contents();
  if (contents.size() <= kLengthBytes)
    file.refuse("is too short to hold tensors: it has " + std::to_string(contents.size()) +
                " bytes");
  if (size_t first = contents.find_first_not_of(" \t\r\n", kLengthBytes);
      first == std::string_view::npos || contents[first] != '{')
    file.refuse("is neither a safetensors file nor an .npz archive");
  uint64_t length = 0;
  std::memcpy(&length, contents.data(), kLengthBytes);
  if (length > contents.size() - kLengthBytes)
    file.refuse("is truncated: its header takes " + std::to_string(length) +
                " bytes, but the file has " + std::to_string(contents.size()));
  return contents.substr(kLengthBytes, length);
}

/// The list under `key`, if it holds only sizes.
static std::optional<Shape> sizesAt(const json &fields, const char *key) {
  auto list = fields.find(key);
  if (list == fields.end() || !list->is_array())
    return std::nullopt;
  Shape sizes;
  for (const json &size : *list) {
    if (!size.is_number_unsigned() || size.get<int64_t>() < 0)
      return std::nullopt;
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

static Entry parseEntry(const MappedFile &file, const std::string &name, const json &fields) {
  std::string tensor = "tensor '" + name + "'";
  auto dtype = fields.find("dtype");
  std::optional<Shape> shape = sizesAt(fields, "shape");
  std::optional<Shape> offsets = sizesAt(fields, "data_offsets");
  if (dtype == fields.end() || !dtype->is_string() || !shape || !offsets || offsets->size() != 2)
    file.refuse(tensor + " needs a 'dtype', and a 'shape' and two 'data_offsets' that are whole "
                         "numbers from 0 up");

  auto spelling = dtype->get<std::string>();
  const auto *type =
      std::ranges::find(kTypeNames, spelling == kFloat8 ? "U8" : spelling, &TypeName::name);
  Entry entry{name, spelling, std::nullopt, *shape, offsets->front(), offsets->back()};
  if (entry.end < entry.begin)
    file.refuse(tensor + " ends before it begins: its offsets are " + formatShape(*offsets));
  if (type == kTypeNames.end())
    return entry;

  entry.dtype = type->dtype;
  std::optional<int64_t> bytes = declaredBytes(type->dtype, entry.shape);
  if (!bytes)
    file.refuse(tensor + " has the impossibly large shape " + formatShape(entry.shape));
  if (*bytes != entry.end - entry.begin)
    file.refuse(tensor + ", " + spelling + " of shape " + formatShape(entry.shape) + ", takes " +
                std::to_string(*bytes) + " bytes, but its offsets are " + formatShape(*offsets));
  return entry;
}

/// The format demands that the tensors cover the data exactly.
static void checkCoverage(const MappedFile &file, std::vector<Entry> &entries, int64_t dataBytes) {
  std::ranges::sort(entries, {}, [](const Entry &one) { return std::pair(one.begin, one.end); });
  int64_t covered = 0;
  for (const Entry &entry : entries) {
    if (entry.end > dataBytes)
      file.refuse("is truncated: tensor '" + entry.name + "' ends at byte " +
                  std::to_string(entry.end) + " of the data, but there are only " +
                  std::to_string(dataBytes) + "; copy or download the file again");
    if (entry.begin != covered)
      file.refuse("tensor '" + entry.name + "' " +
                  (entry.begin < covered ? "overlaps the one before it" : "follows a gap"));
    covered = entry.end;
  }
  if (covered != dataBytes)
    file.refuse("has " + std::to_string(dataBytes - covered) + " bytes after its last tensor");
}

StoredTensors readSafetensors(const MappedFile &file) {
  std::string_view text = headerOf(file);
  json header = parseJsonObject(file, text);
  std::vector<Entry> entries;
  for (const auto &[name, fields] : header.get_ref<const json::object_t &>())
    if (name != kMetadata)
      entries.push_back(parseEntry(file, name, fields));

  size_t start = kLengthBytes + text.size();
  checkCoverage(file, entries, static_cast<int64_t>(file.contents().size() - start));

  StoredTensors tensors;
  for (const Entry &entry : entries) {
    StoredTensor &tensor = tensors[entry.name];
    auto load = [file, offset = start + entry.begin, bytes = entry.end - entry.begin] {
      return file.share(offset, bytes);
    };
    if (entry.dtype)
      tensor = StoredTensor::lazy(*entry.dtype, entry.shape, load);
    tensor.isFloat8 = entry.spelling == kFloat8;
    if (!entry.dtype || tensor.isFloat8)
      tensor.obstacle = file.path().string() + ": tensor '" + entry.name +
                        "' has the unsupported dtype '" + entry.spelling +
                        "'; save it as F32, BF16, F16, F64, BOOL or an integer type";
  }
  return tensors;
}

Metadata readMetadata(const MappedFile &file) {
  json header = parseJsonObject(file, headerOf(file));
  Metadata metadata;
  for (const auto &field : header[kMetadata].items())
    if (field.value().is_string())
      metadata[field.key()] = field.value();
  return metadata;
}

/// With its length before it, and padded so that the data is aligned.
static std::string makeHeader(std::span<const TensorSpec> tensors, std::span<const size_t> order,
                              const Metadata &metadata) {
  json header;
  header[kMetadata] = metadata;
  header[kMetadata]["format"] = "pt"; // Without this, transformers refuses a checkpoint.
  int64_t offset = 0;
  for (size_t index : order) {
    const TensorSpec &tensor = tensors[index];
    if (header.contains(tensor.name))
      throw InputError("two outputs are named '" + tensor.name + "'; rename one of them");
    int64_t end = offset + elementCount(tensor.shape) * byteWidth(tensor.dtype);
    json &fields = header[tensor.name];
    fields["dtype"] = std::ranges::find(kTypeNames, tensor.fileType(), &TypeName::dtype)->name;
    fields["shape"] = tensor.shape;
    fields["data_offsets"] = Shape{offset, end};
    offset = end;
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.resize(roundUp(std::ssize(text), kLengthBytes), ' ');
  uint64_t length = text.size();
  return std::string(reinterpret_cast<const char *>(&length), kLengthBytes) + text;
}

void writeSafetensors(AtomicFile &file, std::span<const TensorSpec> tensors,
                      const ElementSource &source, const Metadata &metadata) {
  // With the widest types first, every tensor is aligned although there are no gaps.
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(
      order, {}, [&](size_t index) { return std::pair(-byteWidth(tensors[index].dtype), index); });
  file.write(makeHeader(tensors, order, metadata));

  constexpr int64_t kBufferBytes = 4 << 20;
  HostTensor buffer = HostTensor::allocate(DType::U8, {kBufferBytes});
  for (size_t index : order) {
    int64_t width = byteWidth(tensors[index].dtype);
    int64_t size = elementCount(tensors[index].shape);
    for (int64_t first = 0; first < size; first += kBufferBytes / width) {
      int64_t count = std::min(size - first, kBufferBytes / width);
      source(index, first, count, buffer.data.get());
      file.write(std::span(buffer.data.get(), count * width));
    }
  }
  file.commit();
}

void writeSafetensors(AtomicFile &file, const std::map<std::string, HostTensor> &tensors) {
  std::vector<TensorSpec> specs;
  specs.reserve(tensors.size());
  for (const auto &[name, tensor] : tensors)
    specs.push_back({name, tensor.dtype, tensor.shape});
  writeSafetensors(file, specs, [&](size_t index, int64_t first, int64_t count, std::byte *target) {
    const HostTensor &tensor = tensors.at(specs[index].name);
    int64_t width = byteWidth(tensor.dtype);
    std::copy_n(tensor.data.get() + first * width, count * width, target);
  });
}

void writeSafetensors(const std::filesystem::path &path,
                      const std::map<std::string, HostTensor> &tensors) {
  AtomicFile file(path);
  writeSafetensors(file, tensors);
}

} // namespace mw
