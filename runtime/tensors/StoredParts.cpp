// Splits stacked tensors into their layers, and joins ranges of rows.
#include "runtime/tensors/StoredParts.h"

#include "runtime/tensors/WeightName.h"
#include "support/Error.h"

#include <algorithm>

namespace mw {
namespace {

/// A part, and the index of the program's tensor that it belongs to.
struct OwnedPart : StoredPart {
  size_t owner;
};

} // namespace

std::vector<StoredPart> storedParts(const TensorSpec &spec) {
  if (!spec.storedShape)
    return {{spec, 0, spec.name}};
  WeightName name(spec.name);
  std::optional<Shape> taken = name.shapeTakenFrom(*spec.storedShape);
  if (!taken || name.stackRank() > spec.shape.size())
    throw InputError("the weight '" + spec.name + "' has a name that does not fit its shape");

  TensorSpec part = spec;
  part.shape = *taken;
  std::optional<WeightName::Rows> rows = name.rows();
  int64_t offset = rows ? rows->first * elementCount(std::span(part.shape).subspan(1)) : 0;
  std::span<const int64_t> stack(spec.shape.data(), name.stackRank());
  std::vector<StoredPart> parts;
  for (int64_t layer = 0; layer < elementCount(stack); ++layer) {
    std::string tensor = name.tensorAt(coordinatesOf(layer, stack));
    part.name = rows ? tensor + WeightName::spellRows(*rows) : tensor;
    parts.push_back({part, layer * elementCount(part.shape), tensor, offset});
  }
  return parts;
}

/// Whether `parts`, in order, are all of one stored tensor, in one type.
static bool makeUpTensor(const std::vector<OwnedPart> &parts) {
  const TensorSpec &model = parts.front().spec;
  int64_t covered = 0;
  for (const OwnedPart &part : parts) {
    if (part.offset != covered || part.spec.dtype != model.dtype)
      return false;
    covered += elementCount(part.spec.shape);
  }
  return covered == elementCount(model.storedShape.value_or(model.shape));
}

/// The parts of each tensor to be written, in the order of their first mention.
static std::vector<std::vector<OwnedPart>> groupByTensor(std::span<const TensorSpec> tensors) {
  std::vector<std::vector<OwnedPart>> groups, written;
  std::map<std::string, size_t> places;
  for (size_t owner = 0; owner < tensors.size(); ++owner)
    for (const StoredPart &part : storedParts(tensors[owner])) {
      size_t place = places.try_emplace(part.tensor, groups.size()).first->second;
      groups.resize(places.size());
      groups[place].push_back({part, owner});
    }
  for (std::vector<OwnedPart> &group : groups) {
    std::ranges::stable_sort(group, {}, &OwnedPart::offset);
    if (makeUpTensor(group)) {
      written.push_back(group);
      continue;
    }
    for (OwnedPart &part : group) {
      part.tensor = part.spec.name;
      part.offset = 0;
      written.push_back({part});
    }
  }
  return written;
}

void writeAsStored(AtomicFile &file, std::span<const TensorSpec> tensors,
                   const ElementSource &source, const Metadata &metadata) {
  std::vector<std::vector<OwnedPart>> groups = groupByTensor(tensors);
  std::vector<TensorSpec> specs;
  for (const std::vector<OwnedPart> &group : groups) {
    TensorSpec &spec = specs.emplace_back(group.front().spec);
    spec.name = group.front().tensor;
    if (group.size() > 1)
      spec.shape = spec.storedShape.value_or(spec.shape);
  }
  auto read = [&](size_t tensor, int64_t first, int64_t count, std::byte *target) {
    for (const OwnedPart &part : groups[tensor]) {
      int64_t begin = std::max(first, part.offset);
      int64_t end = std::min(first + count, part.offset + elementCount(part.spec.shape));
      if (begin < end)
        source(part.owner, part.first + begin - part.offset, end - begin,
               target + (begin - first) * byteWidth(part.spec.dtype));
    }
  };
  writeSafetensors(file, specs, read, metadata);
}

} // namespace mw
