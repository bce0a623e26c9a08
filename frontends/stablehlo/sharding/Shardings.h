// Turns the source's shardings into the dialect's, all on one mesh. What cannot be honoured is
// noted.
#pragma once

#include "frontends/stablehlo/Messages.h"
#include "frontends/stablehlo/sharding/SourceSharding.h"
#include "ir/TensorBuilder.h"

namespace mw::stablehlo {

class Shardings {
public:
  /// Takes the largest of Shardy's meshes, or else infers one from GSPMD's shardings.
  Shardings(ModuleOp source, Location place, ImportNotes &notes);

  const Mesh &getMesh() const { return grid.mesh; }

  /// `tensor`, which stands for a result of the source, under the sharding that its op gives it.
  Value constrainResult(TensorBuilder &b, Value tensor, OpResult source);

  /// The same for entry `index` of an annotation that the op or its function holds. Each of
  /// `annotation` and `tensor` may be null.
  Value constrain(TensorBuilder &b, Value tensor, Attribute annotation, size_t index = 0);

  /// That entry, for a tensor of this rank.
  Sharding read(Attribute annotation, size_t index, size_t rank, Location place);

  /// For an argument or a result of the program: its `mw.sharding`, or null. A sharding with open
  /// dimensions cannot be one, so `tensor` is constrained instead.
  ShardingAttr declare(TensorBuilder &b, Value &tensor, Attribute annotation);

private:
  void collect(Attribute annotation, Location place);
  void chooseGrid(Location place);
  /// Notes what the entry leaves out. Null if there is no such entry.
  const SourceSharding *lookUp(Attribute annotation, size_t index, Location place);
  /// Null if the sharding declares nothing.
  ShardingAttr resolve(const SourceSharding &sharding, size_t rank, Location place);
  Sharding moveToMesh(const SourceSharding &sharding, Location place);
  Value apply(TensorBuilder &b, Value tensor, const SourceSharding &sharding, size_t rank,
              ArrayRef<int64_t> alsoOpen = {});

  ImportNotes &notes;
  NamedMeshes meshes;
  llvm::MapVector<Attribute, std::vector<SourceSharding>> annotations;
  DenseMap<const SourceSharding *, ShardingAttr> moved;
  DeviceGrid grid;
};

/// The sharding among the attributes of an op, an argument or a result, or null. Shardy's is
/// preferred to GSPMD's.
Attribute findSharding(DictionaryAttr attributes);

} // namespace mw::stablehlo
