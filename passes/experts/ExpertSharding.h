// How the groups of a grouped matmul, its *experts*, are sharded, and how that is kept on the op.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// From partitioning until dispatch, a grouped matmul whose experts are sharded has this.
struct ExpertSharding {
  static constexpr llvm::StringLiteral kAttr = "mw.experts";

  int64_t count;
  Splits splits;
  /// The mesh axes that shard the rows.
  std::vector<Axis> rowAxes;

  static ExpertSharding of(GroupedMatmulOp op, const Mesh &mesh);
  void attachTo(GroupedMatmulOp op, const Mesh &mesh) const;

  int64_t localCount() const { return localSize(count, splits); }
  /// The experts' axes along which devices have the same rows, and those along which they do not.
  std::vector<Axis> replicatedAxes() const;
  std::vector<Axis> exchangedAxes() const;
};

/// Differentiation comes before propagation, but must know which rows will travel. So this marks
/// the grouped matmuls whose experts some rule or given sharding shards.
constexpr llvm::StringLiteral kShardedGroupsAttr = "mw.sharded_groups";
LogicalResult markShardedGroups(func::FuncOp function);

/// On a dispatched grouped matmul, and on its kernel: the fraction of its rows that have a group if
/// routing is balanced.
constexpr llvm::StringLiteral kOccupancyAttr = "mw.occupancy";
double occupancyOf(Operation *op);

} // namespace mw
