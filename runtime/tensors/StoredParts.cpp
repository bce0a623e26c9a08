// Splits stacked tensors into their layers.
#include "runtime/tensors/StoredParts.h"

namespace mw {

std::vector<StoredPart> storedParts(const TensorSpec &spec) {
  TensorSpec part = spec;
  part.shape = spec.storedShape.value_or(spec.shape);
  if (!spec.isStacked())
    return {{part}};
  std::vector<StoredPart> parts;
  for (int64_t layer = 0; layer < spec.shape.front(); ++layer) {
    part.name = std::string(spec.name).replace(spec.name.find("{}"), 2, std::to_string(layer));
    parts.push_back({part, layer * elementCount(part.shape)});
  }
  return parts;
}

void writeAsStored(AtomicFile &file, std::span<const TensorSpec> tensors,
                   const ElementSource &source) {
  std::vector<TensorSpec> specs;
  std::vector<std::pair<size_t, int64_t>> origins;
  for (size_t tensor = 0; tensor < tensors.size(); ++tensor)
    for (StoredPart &part : storedParts(tensors[tensor])) {
      specs.push_back(std::move(part.spec));
      origins.emplace_back(tensor, part.first);
    }
  writeSafetensors(file, specs, [&](size_t part, int64_t first, int64_t count, std::byte *target) {
    auto [tensor, start] = origins[part];
    source(tensor, start + first, count, target);
  });
}

} // namespace mw
