// Moves shardings between grids that arrange the same devices differently.
#pragma once

#include "frontends/stablehlo/sharding/SourceSharding.h"

namespace mw::stablehlo {

/// The sharding on `to` that gives each device the shard that `sharding` gives it on `from`, if
/// there is one.
std::optional<Sharding> translateSharding(const Sharding &sharding, const DeviceGrid &from,
                                          const DeviceGrid &to);

/// A sharding on `mesh` with as many shards along each dimension, as far as its axes allow.
Sharding imitateSharding(const Sharding &sharding, const Mesh &mesh);

/// The grid with the fewest axes, `axis0`, `axis1`, ..., to which all these can be translated. If
/// there is none, the earlier shardings are preferred. Each must have `dims`.
DeviceGrid inferGrid(ArrayRef<const SourceSharding *> shardings);

} // namespace mw::stablehlo
