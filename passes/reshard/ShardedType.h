// Tensor types that hold their sharding, as all do between resharding and partitioning.
#pragma once

#include "ir/Types.h"

namespace mw {

/// A type without a sharding is replicated.
Sharding shardingOf(Value tensor, const Mesh &mesh);

Layout layoutOf(Value tensor, const Mesh &mesh);

/// Of a tensor that each device has whole, or of a local shard that is moved as it is.
Layout replicatedLayout(ArrayRef<int64_t> shape);

RankedTensorType shardedType(Value like, const Sharding &sharding, const Mesh &mesh);

/// Changes a value's type, and the attribute of a constant with it.
void retype(Value tensor, RankedTensorType type);

} // namespace mw
