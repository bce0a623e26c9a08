#include "sharding/Mesh.h"

#include "support/Spelling.h"

namespace mw {

int64_t groupSize(std::span<const Axis> axes) {
  int64_t size = 1;
  for (Axis axis : axes)
    size *= axis.size;
  return size;
}

int64_t Mesh::deviceCount() const {
  int64_t count = 1;
  for (const Dimension &dim : dims)
    count *= dim.size;
  return count;
}

std::optional<Axis> Mesh::find(std::string_view name) const {
  for (size_t index = 0; index < dims.size(); ++index)
    if (dims[index].name == name)
      return Axis{static_cast<int>(index), 1, dims[index].size};
  return std::nullopt;
}

int64_t Mesh::stride(Axis axis) const {
  int64_t span = 1;
  for (size_t index = axis.index; index < dims.size(); ++index)
    span *= dims[index].size;
  return span / (axis.major * axis.size);
}

std::vector<int64_t> Mesh::group(int64_t device, std::span<const Axis> axes) const {
  std::vector<int64_t> members{device};
  for (Axis axis : axes) {
    std::vector<int64_t> wider;
    for (int64_t member : members)
      for (int64_t place = 0; place < axis.size; ++place)
        wider.push_back(member + (place - coordinate(device, axis)) * stride(axis));
    members = std::move(wider);
  }
  return members;
}

std::string Mesh::name(Axis axis) const {
  const Dimension &dim = dims[axis.index];
  if (axis.size == dim.size)
    return dim.name;
  return dim.name + ":(" + std::to_string(axis.major) + ")" + std::to_string(axis.size);
}

std::string Mesh::str() const {
  std::vector<std::string> words;
  words.reserve(dims.size());
  for (const Dimension &dim : dims)
    words.push_back(dim.name + "=" + std::to_string(dim.size));
  return words.empty() ? "one device" : join(words, ",");
}

} // namespace mw
