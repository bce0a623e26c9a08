// A sharding as the source writes it, in Shardy's notation or in GSPMD's.
#pragma once

#include "ir/Ops.h"

#include "llvm/ADT/MapVector.h"

namespace mw::stablehlo {

/// The note for a group of values that are to have one sharding, in any notation.
constexpr llvm::StringLiteral kIgnoredShardingGroup =
    "a sharding group (shard_alike) is ignored, so its values may be sharded differently; "
    "constrain each with with_sharding_constraint";

struct DeviceGrid {
  Mesh mesh;
  /// The source's id of the device at each row-major position. Empty if they are 0, 1, 2, ...
  std::vector<int64_t> deviceIds;

  bool operator==(const DeviceGrid &) const = default;

  int64_t idAt(int64_t position) const {
    return deviceIds.empty() ? position : deviceIds[position];
  }

  /// These two throw an InputError. The ids must be distinct, and only their order is kept.
  void addAxis(std::string name, int64_t size, Location place);
  void setDeviceIds(ArrayRef<int64_t> ids, Location place);
};

struct SourceSharding {
  DeviceGrid grid;
  /// On the axes of `grid`. Nothing if the annotation shards no dimension and replicates none.
  std::optional<NamedSharding> dims;
  /// The dimensions that propagation may shard further.
  SmallVector<int64_t> open;

  /// GSPMD's axes are only the dimensions of its array of devices.
  bool hasAxisNames = false;
  /// GSPMD's `{replicated}`, which has no `dims` of its own.
  bool fitsAnyRank = false;
  /// The tensor is to be on a single device.
  bool isMaximal = false;
  /// Devices hold partial sums.
  bool isUnreduced = false;
  /// A note for each part of the annotation that the fields above leave out.
  std::vector<std::string> omissions;
};

/// Shardy's meshes by their names, in the order in which they are declared.
using NamedMeshes = llvm::MapVector<Attribute, DeviceGrid>;

/// Those of `sdy.mesh` ops and of the module's `xla.sdy.meshes`.
NamedMeshes readShardyMeshes(ModuleOp source, Location place);

/// Reads one sharding or a list of them, as an attribute or as the text of one.
std::vector<SourceSharding> readShardy(Attribute annotation, const NamedMeshes &meshes,
                                       Location place);

/// Reads an `mhlo.sharding`: one sharding, or a tuple of them.
std::vector<SourceSharding> readGspmd(StringRef text, Location place);

} // namespace mw::stablehlo
