#include "ir/NamedSharding.h"

#include "support/Spelling.h"

namespace mw {

static NamedSplit nameSplit(const Split &split, const Mesh &mesh) {
  const Mesh::Dimension &dimension = mesh.dimensions()[split.axis.index];
  int64_t size = split.axis.size == dimension.size ? NamedSplit::kWholeAxis : split.axis.size;
  return {dimension.name, split.axis.major, size, split.placement, split.rounds};
}

static Split resolveSplit(const NamedSplit &split, const Mesh &mesh) {
  Axis axis = mesh.find(split.axis).value_or(Axis{});
  if (split.size != NamedSplit::kWholeAxis)
    axis = {axis.index, split.major, split.size};
  return {axis, split.placement, split.rounds};
}

NamedSharding NamedSharding::of(const Sharding &sharding, const Mesh &mesh) {
  NamedSharding named;
  for (const Splits &splits : sharding.dims) {
    std::vector<NamedSplit> &dim = named.dims.emplace_back();
    for (const Split &split : splits)
      dim.push_back(nameSplit(split, mesh));
  }
  for (Axis axis : sharding.partial)
    named.partial.push_back(nameSplit({axis}, mesh));
  named.combiner = sharding.combiner;
  return named;
}

std::optional<std::string> NamedSharding::misfit(const Mesh &mesh) const {
  std::vector<NamedSplit> all = partial;
  for (const std::vector<NamedSplit> &dim : dims)
    llvm::append_range(all, dim);

  Sharding used;
  for (const NamedSplit &split : all) {
    std::optional<Axis> whole = mesh.find(split.axis);
    if (!whole) {
      std::vector<std::string> known;
      for (const Mesh::Dimension &dimension : mesh.dimensions())
        known.push_back(dimension.name);
      return llvm::formatv("'{0}' is not an axis of the mesh ({1}){2}", split.axis, mesh.str(),
                           suggestion(split.axis, known));
    }
    Axis axis = resolveSplit(split, mesh).axis;
    if (whole->size % axis.major != 0 || whole->size / axis.major % axis.size != 0)
      return llvm::formatv("{0}:({1}){2} is not a part of {0}={3}", split.axis, axis.major,
                           axis.size, whole->size);
    if (!used.isFree(axis))
      return llvm::formatv("'{0}' is used twice in one sharding", split.axis);
    used.partial.push_back(axis);
  }
  return std::nullopt;
}

Sharding NamedSharding::on(const Mesh &mesh) const {
  auto resolve = [&](const std::vector<NamedSplit> &named) {
    Splits splits;
    for (const NamedSplit &split : named)
      splits.push_back(resolveSplit(split, mesh));
    return canonical(splits);
  };
  Sharding sharding;
  for (const std::vector<NamedSplit> &dim : dims)
    sharding.dims.push_back(resolve(dim));
  sharding.setPartial(axesOf(resolve(partial)), combiner);
  return sharding;
}

llvm::hash_code hash_value(const NamedSharding &sharding) {
  llvm::hash_code hash = llvm::hash_value(sharding.partial.size());
  for (auto [dim, splits] : llvm::enumerate(sharding.dims))
    for (const NamedSplit &split : splits)
      hash = llvm::hash_combine(hash, dim, split.axis, split.major, split.size);
  return hash;
}

} // namespace mw
