#include "frontends/stablehlo/sharding/SourceSharding.h"

#include "frontends/stablehlo/Messages.h"

namespace mw::stablehlo {

constexpr size_t kMaxGridAxes = 64;

void DeviceGrid::addAxis(std::string name, int64_t size, Location place) {
  if (size < 1 || size > Mesh::kMaxDevices / mesh.deviceCount())
    refuseAt(place, "a mesh has from 1 to " + Twine(Mesh::kMaxDevices) + " devices");
  if (mesh.find(name) || mesh.dimensions().size() == kMaxGridAxes)
    refuseAt(place, "a mesh has at most " + Twine(kMaxGridAxes) + " axes, with distinct names");
  std::vector<Mesh::Dimension> axes = mesh.dimensions();
  axes.push_back({std::move(name), size});
  mesh = Mesh(std::move(axes));
}

void DeviceGrid::setDeviceIds(ArrayRef<int64_t> ids, Location place) {
  std::vector<int64_t> sorted = ids.vec();
  llvm::sort(sorted);
  if (std::ssize(ids) != mesh.deviceCount() || std::ranges::adjacent_find(sorted) != sorted.end())
    refuseAt(place,
             "a grid of " + Twine(mesh.deviceCount()) + " devices needs as many distinct ids");
  deviceIds.clear();
  if (!llvm::is_sorted(ids))
    for (int64_t id : ids)
      deviceIds.push_back(llvm::lower_bound(sorted, id) - sorted.begin());
}

} // namespace mw::stablehlo
