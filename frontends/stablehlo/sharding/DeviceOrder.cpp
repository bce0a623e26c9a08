// Along one dimension, a sharding is a function from devices to shard indices. It can be written on
// a mesh if that index is made of digits of the device's number, in the mixed radix of the mesh's
// sizes. With 8 devices, the indices 0 2 0 2 1 3 1 3 are the digits d % 2 and d / 4.
#include "frontends/stablehlo/sharding/DeviceOrder.h"

#include <numeric>
#include <set>

namespace mw::stablehlo {
namespace {

/// Of the device d, this is `d / stride % size`.
struct DeviceDigit {
  int64_t stride, size;

  int64_t end() const { return stride * size; }
};

} // namespace

/// The index of each device's shard, by the device's id.
static std::vector<int64_t> shardIndices(const DeviceGrid &grid, const Splits &splits) {
  std::vector<int64_t> indices(grid.mesh.deviceCount());
  for (Axis axis : axesOf(splits)) {
    int64_t stride = grid.mesh.stride(axis);
    for (int64_t position = 0; position < std::ssize(indices); ++position) {
      int64_t &index = indices[grid.idAt(position)];
      index = index * axis.size + position / stride % axis.size;
    }
  }
  return indices;
}

/// The digits, major first, of the shard index once the devices are numbered as in `to`.
static std::optional<std::vector<DeviceDigit>>
findDigits(const Splits &splits, const DeviceGrid &from, const DeviceGrid &to) {
  std::vector<int64_t> byId = shardIndices(from, splits), indices;
  int64_t devices = std::ssize(byId), shards = groupSize(axesOf(splits));
  for (int64_t device = 0; device < devices; ++device)
    indices.push_back(byId[to.idAt(device)]);
  if (indices.front() != 0)
    return std::nullopt;

  std::vector<DeviceDigit> digits;
  for (int64_t weight = 1; weight < shards; weight *= digits.front().size) {
    DeviceDigit digit{llvm::find(indices, weight) - indices.begin(), 2};
    while (digit.end() < devices && indices[digit.end()] == weight * digit.size)
      ++digit.size;
    if (devices % digit.end() != 0)
      return std::nullopt;
    digits.insert(digits.begin(), digit);
  }
  for (int64_t device = 0; device < devices; ++device) {
    int64_t index = 0;
    for (auto [stride, size] : digits)
      index = index * size + device / stride % size;
    if (index != indices[device])
      return std::nullopt;
  }
  return digits;
}

/// Appends the axes and sub-axes that make up a digit. Fails if it does not align with them.
static LogicalResult appendAxes(Splits &splits, DeviceDigit digit, const Mesh &mesh) {
  for (auto [index, dimension] : llvm::enumerate(mesh.dimensions())) {
    Axis whole{static_cast<int>(index), 1, dimension.size};
    int64_t bottom = mesh.stride(whole), top = bottom * whole.size;
    int64_t from = std::max(digit.stride, bottom), to = std::min(digit.end(), top);
    if (from >= to)
      continue;
    if (top % to != 0 || to % from != 0 || from % bottom != 0)
      return failure();
    splits.push_back({Axis{whole.index, top / to, to / from}});
  }
  return success();
}

std::optional<Sharding> translateSharding(const Sharding &sharding, const DeviceGrid &from,
                                          const DeviceGrid &to) {
  Sharding translated = Sharding::replicated(sharding.dims.size());
  for (auto [splits, parts] : llvm::zip(sharding.dims, translated.dims)) {
    if (splits.empty())
      continue;
    if (from.mesh.deviceCount() != to.mesh.deviceCount())
      return std::nullopt;
    std::optional<std::vector<DeviceDigit>> digits = findDigits(splits, from, to);
    if (!digits)
      return std::nullopt;
    for (DeviceDigit digit : *digits)
      if (failed(appendAxes(parts, digit, to.mesh)))
        return std::nullopt;
  }
  return translated;
}

Sharding imitateSharding(const Sharding &sharding, const Mesh &mesh) {
  std::vector<Axis> unused;
  for (auto [index, dimension] : llvm::enumerate(mesh.dimensions()))
    unused.push_back({static_cast<int>(index), 1, dimension.size});
  Sharding similar = Sharding::replicated(sharding.dims.size());
  for (auto [splits, parts] : llvm::zip(sharding.dims, similar.dims)) {
    int64_t shards = groupSize(axesOf(splits));
    for (Axis &axis : unused) {
      if (int64_t size = std::gcd(shards, axis.size); size > 1) {
        parts.push_back({axis.head(size)});
        axis = axis.tail(size);
        shards /= size;
      }
    }
  }
  return similar;
}

/// The strides at which axes must begin or end for `sharding` as well, if these can form a mesh.
static std::optional<std::set<int64_t>>
addStrides(std::set<int64_t> strides, const SourceSharding &sharding, const DeviceGrid &numbering) {
  for (const Splits &splits : sharding.dims->on(sharding.grid.mesh).dims) {
    std::optional<std::vector<DeviceDigit>> digits = findDigits(splits, sharding.grid, numbering);
    if (!digits)
      return std::nullopt;
    for (DeviceDigit digit : *digits)
      strides.insert({digit.stride, digit.end()});
  }
  for (auto [minor, major] : llvm::zip(strides, llvm::drop_begin(strides)))
    if (major % minor != 0)
      return std::nullopt;
  return strides;
}

/// Gives the grid, whose devices are numbered, its axes. Returns how many shardings fit them.
static size_t chooseAxes(DeviceGrid &grid, int64_t devices,
                         ArrayRef<const SourceSharding *> shardings) {
  std::set<int64_t> strides{1, devices};
  size_t fitting = 0;
  for (const SourceSharding *sharding : shardings) {
    if (std::optional<std::set<int64_t>> refined = addStrides(strides, *sharding, grid)) {
      strides = std::move(*refined);
      ++fitting;
    }
  }
  std::vector<Mesh::Dimension> axes;
  for (int64_t stride : llvm::drop_begin(llvm::reverse(strides)))
    axes.push_back({"axis" + std::to_string(axes.size()), std::exchange(devices, stride) / stride});
  grid.mesh = Mesh(axes);
  return fitting;
}

/// Sorts the devices by their shard indices. If all shardings come from one mesh, in whatever order
/// its devices are, that makes each index a string of digits.
static std::vector<int64_t> orderByShards(int64_t devices,
                                          ArrayRef<const SourceSharding *> shardings) {
  std::vector<int64_t> ids(devices);
  std::iota(ids.begin(), ids.end(), 0);
  for (const SourceSharding *sharding : llvm::reverse(shardings)) {
    Sharding resolved = sharding->dims->on(sharding->grid.mesh);
    for (const Splits &splits : llvm::reverse(resolved.dims)) {
      std::vector<int64_t> indices = shardIndices(sharding->grid, splits);
      std::ranges::stable_sort(ids, {}, [&](int64_t id) { return indices[id]; });
    }
  }
  return ids;
}

DeviceGrid inferGrid(ArrayRef<const SourceSharding *> shardings) {
  int64_t devices = 1;
  for (const SourceSharding *sharding : shardings)
    devices = std::max(devices, sharding->grid.mesh.deviceCount());
  auto onAll = llvm::filter_to_vector(shardings, [&](const SourceSharding *sharding) {
    return sharding->grid.mesh.deviceCount() == devices;
  });

  DeviceGrid inOrder;
  size_t fitting = chooseAxes(inOrder, devices, onAll);
  if (fitting == onAll.size())
    return inOrder;
  DeviceGrid reordered{.deviceIds = orderByShards(devices, onAll)};
  return chooseAxes(reordered, devices, onAll) > fitting ? reordered : inOrder;
}

} // namespace mw::stablehlo
