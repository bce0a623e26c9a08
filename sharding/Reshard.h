// The reshard planner.
#pragma once

#include "sharding/Collective.h"

namespace mw {

/// The steps, cheapest in sent bytes, that take a tensor of `shape` from one sharding to another.
/// No tile on the way is larger than the larger of the two ends. `to` is partial over no axes other
/// than those of `from`. There are no steps if the two are equal.
std::vector<Collective> planReshard(const Mesh &mesh, const Shape &shape, const Sharding &from,
                                    const Sharding &to);

/// What the busiest device sends in `planReshard`'s steps.
int64_t reshardBytes(const Mesh &mesh, const Shape &shape, DType dtype, const Sharding &from,
                     const Sharding &to);

} // namespace mw
