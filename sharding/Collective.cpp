#include "sharding/Collective.h"

#include "sharding/Exchange.h"

#include <algorithm>

namespace mw {

int64_t largerTileBytes(const Collective &collective, DType dtype) {
  return byteWidth(dtype) * std::max(elementCount(collective.from.localShape()),
                                     elementCount(collective.to.localShape()));
}

int64_t sentBytes(const Mesh &mesh, const Collective &collective, DType dtype) {
  if (collective.kind == CollectiveKind::Exchange)
    return byteWidth(dtype) * exchangedElements(mesh, collective);
  int64_t devices = groupSize(collective.axes);
  int64_t whole = largerTileBytes(collective, dtype);
  if (collective.kind == CollectiveKind::Permute)
    return devices > 1 ? whole : 0;
  // Times (n-1)/n and rounded down, without the product that could overflow.
  int64_t bytes = passesOverBuffer(collective.kind) * whole;
  return bytes - ceilDiv(bytes, devices);
}

} // namespace mw
