// `shard_map` becomes a program over whole tensors again, as `vmap` would make it one.
//
// Each value of its body gains a leading dimension for each manual axis, which is sharded over that
// axis, or has size 1 where all devices along it hold the same. Collectives are then ordinary ops
// on those dimensions: a psum is a reduction, and a ppermute a roll. So the region is
// differentiated, checked and sharded along other axes like any code, and the partitioner turns
// those ops back into the same collectives.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw::stablehlo {

/// Until the loops around them have been raised, regions and collectives stay ops under their names
/// in the source.
constexpr llvm::StringLiteral kManualRegion = "sdy.manual_computation",
                              kPartitionId = "stablehlo.partition_id";

/// The attributes of those ops. A region has its axes as a sharding of rank 1, and a sharding for
/// each operand and result.
constexpr llvm::StringLiteral kManualAxes = "axes", kManualInputs = "inputs",
                              kManualOutputs = "outputs";
/// A collective has its groups or its pairs of devices, flattened, with their length; a reduction;
/// and the dimensions that it splits and joins.
constexpr llvm::StringLiteral kDevices = "devices", kGroupSize = "group_size",
                              kReduction = "reduction", kSplitDim = "split", kJoinedDim = "joined";

void dissolveManualRegions(func::FuncOp function, const Mesh &mesh);

} // namespace mw::stablehlo
