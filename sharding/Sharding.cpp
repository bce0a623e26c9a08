#include "sharding/Sharding.h"

#include "support/Spelling.h"

#include <algorithm>
#include <numeric>

namespace mw {

std::vector<Axis> axesOf(const Splits &splits) {
  std::vector<Axis> axes;
  axes.reserve(splits.size());
  for (const Split &split : splits)
    axes.push_back(split.axis);
  return axes;
}

Splits splitsOver(const std::vector<Axis> &axes) {
  Splits splits;
  for (Axis axis : axes)
    splits.push_back({axis});
  return canonical(splits);
}

int64_t localSize(int64_t size, const Splits &splits) {
  for (const Split &split : splits)
    size = split.shardSize(size);
  return size;
}

bool isPadded(int64_t size, const Splits &splits) {
  return localSize(size, splits) * groupSize(axesOf(splits)) != size;
}

int64_t runLength(int64_t size, const Splits &splits) {
  int64_t run = localSize(size, splits);
  bool followsChunks = false;
  for (const Split &split : splits) {
    int64_t shard = split.shardSize(size);
    if (followsChunks && shard * split.axis.size != size)
      return 0;
    followsChunks |= split.chunksOfDevice() > 1;
    run = split.chunksOfDevice() > 1 ? std::gcd(run, shard / split.chunksOfDevice()) : run;
    size = shard;
  }
  return run;
}

bool isPaddedOnlyAtEnd(int64_t size, const Splits &splits) {
  return splits.empty() ||
         !isPadded(splits.front().shardSize(size), Splits(splits.begin() + 1, splits.end()));
}

Splits canonical(const Splits &splits) {
  Splits result;
  for (const Split &split : splits) {
    if (split.axis.size == 1)
      continue;
    Split *last = result.empty() ? nullptr : &result.back();
    if (last && last->over(split.axis) == split && last->axis.index == split.axis.index &&
        last->axis.major * last->axis.size == split.axis.major)
      last->axis.size *= split.axis.size;
    else
      result.push_back(split);
  }
  return result;
}

std::vector<Axis> Sharding::usedAxes() const {
  std::vector<Axis> axes = partial;
  for (const Splits &splits : dims)
    for (const Split &split : splits)
      axes.push_back(split.axis);
  return axes;
}

bool Sharding::isFree(Axis axis) const {
  return std::ranges::none_of(usedAxes(), [&](Axis used) { return used.conflictsWith(axis); });
}

void Sharding::setPartial(std::vector<Axis> axes, Combiner how) {
  std::ranges::sort(axes);
  partial = axesOf(splitsOver(axes));
  combiner = partial.empty() ? Combiner::Sum : how;
}

std::string toString(const Splits &splits, const Mesh &mesh) {
  std::vector<std::string> words;
  words.reserve(splits.size());
  for (const Split &split : splits)
    words.push_back(mesh.name(split.axis) +
                    (split.placement == Placement::Zigzag ? " zigzag" : "") +
                    (split.rounds > 1 ? " cyclic " + std::to_string(split.rounds) : ""));
  return join(words, ", ");
}

std::string toString(const Sharding &sharding, const Mesh &mesh) {
  std::vector<std::string> dims;
  dims.reserve(sharding.dims.size());
  for (const Splits &splits : sharding.dims)
    dims.push_back("[" + toString(splits, mesh) + "]");
  std::string text = join(dims, ", ");
  if (sharding.partial.empty())
    return text;
  Splits partial;
  for (Axis axis : sharding.partial)
    partial.push_back({axis});
  return text + (text.empty() ? "" : " ") + "partial " + std::string(toString(sharding.combiner)) +
         " [" + toString(partial, mesh) + "]";
}

std::string_view toString(Combiner combiner) {
  switch (combiner) {
  case Combiner::Sum:
    return "sum";
  case Combiner::Max:
    return "max";
  case Combiner::Min:
    return "min";
  }
  return {};
}

Shape Layout::localShape() const {
  Shape local(shape.size());
  for (size_t dim = 0; dim < shape.size(); ++dim)
    local[dim] = localSize(shape[dim], sharding.dims[dim]);
  return local;
}

} // namespace mw
