// Turns the shardings of a JAX program into ours, on one mesh.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw::stablehlo {

struct DeclaredSharding {
  /// Null if nothing is declared.
  ShardingAttr dims;
  /// The dimensions that propagation may cut further.
  SmallVector<int64_t> open;

  Value constrain(TensorBuilder &b, Value tensor) const;
};

class Shardings {
public:
  /// Takes the largest of Shardy's meshes. The older strings name no axes, so for them it makes
  /// `axis0`, `axis1`, ...: the fewest in which all of them can be written.
  Shardings(ModuleOp source, Location place);

  const Mesh &getMesh() const { return mesh; }

  /// Reads an `#sdy.sharding`, an `#sdy.sharding_per_value` or an `mhlo.sharding` string, which may
  /// be null. `index` picks from a list of shardings.
  DeclaredSharding read(Attribute sharding, size_t index, Value tensor, Location place) const;

private:
  DeclaredSharding readShardy(DictionaryAttr sharding, Location place) const;
  ShardingAttr onMesh(const Mesh &other, const Sharding &sharding, Location place) const;

  Mesh mesh;
  DenseMap<Attribute, Mesh> meshes;
};

/// The `sdy.sharding` or the `mhlo.sharding` among some attributes, or null.
Attribute findSharding(DictionaryAttr attributes);

} // namespace mw::stablehlo
