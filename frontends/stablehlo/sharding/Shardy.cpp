// Reads Shardy's meshes and shardings, from the attributes that syntax/ makes of them, or from the
// strings that hold them in `mhlo.frontend_attributes`.
#include "frontends/stablehlo/Messages.h"
#include "frontends/stablehlo/sharding/SourceSharding.h"
#include "frontends/stablehlo/syntax/Attributes.h"
#include "frontends/text/Read.h"

namespace mw::stablehlo {

/// The attribute that a string spells, or else the attribute itself.
static Attribute parseIfText(Attribute attribute, Location place) {
  auto spelt = dyn_cast_if_present<StringAttr>(attribute);
  if (!spelt)
    return attribute;
  // Some versions of XLA escape the quotes once more.
  std::string text = spelt.str();
  for (size_t at = 0; (at = text.find("\\\"", at)) != std::string::npos;)
    text.erase(at, 1);
  std::string complaint;
  ScopedDiagnosticHandler handler(place.getContext(),
                                  [&](Diagnostic &diagnostic) { complaint = diagnostic.str(); });
  Attribute parsed = parseAttributeText(*place.getContext(), text);
  if (!parsed)
    refuseAt(place,
             "cannot read the annotation " + StringRef(text).take_front(200) + ": " + complaint);
  return parsed;
}

static int64_t limitedValue(Attribute number) {
  auto integer = dyn_cast<IntegerAttr>(number);
  return integer ? static_cast<int64_t>(integer.getValue().getLimitedValue(INT64_MAX)) : 0;
}

/// A mesh without axes that names a device keeps that id, which marks it as maximal.
static DeviceGrid readMesh(Attribute attribute, Location place) {
  auto fields = dyn_cast_if_present<DictionaryAttr>(attribute);
  auto axes = fields ? fields.getAs<ArrayAttr>("0") : nullptr;
  if (!fields || (!axes && fields.contains("0")))
    refuseAt(place, R"(a mesh must be like <["x"=4, "y"=2]>)");
  DeviceGrid grid;
  for (Attribute item : axes ? axes.getValue() : ArrayRef<Attribute>()) {
    auto pair = dyn_cast<ArrayAttr>(item);
    if (!pair || pair.size() != 2 || !isa<StringAttr>(pair[0]) || !isa<IntegerAttr>(pair[1]))
      refuseAt(place, R"(an axis of a mesh must be like "x"=4)");
    grid.addAxis(cast<StringAttr>(pair[0]).str(), limitedValue(pair[1]), place);
  }
  if (auto ids = fields.getAs<ArrayAttr>("device_ids"); ids && !ids.empty()) {
    grid.setDeviceIds(llvm::map_to_vector(ids, limitedValue), place);
    if (grid.mesh.dimensions().empty())
      grid.deviceIds = {0};
  }
  return grid;
}

NamedMeshes readShardyMeshes(ModuleOp source, Location place) {
  NamedMeshes meshes;
  for (Operation &op : source.getOps())
    if (op.getName().getStringRef() == "sdy.mesh")
      meshes[findAttribute(&op, "sym_name")] =
          readMesh(findAttribute(&op, "mesh"), findPlace(op.getLoc(), place));
  if (Attribute spelt = findAttribute(source, "xla.sdy.meshes")) {
    auto declared = dyn_cast<DictionaryAttr>(parseIfText(spelt, place));
    if (!declared)
      refuseAt(place, R"(xla.sdy.meshes must be like "{mesh = #sdy.mesh<[\"x\"=4]>}")");
    for (NamedAttribute each : declared)
      meshes[each.getName()] = readMesh(parseIfText(each.getValue(), place), place);
  }
  return meshes;
}

/// The dialect cannot keep an open dimension from taking particular axes. Closing the dimension
/// does, and loses nothing if those are the only axes that are left.
static void keepReplicated(SourceSharding &sharding, const NamedSharding &withReplicated) {
  const Mesh &mesh = sharding.grid.mesh;
  if (!sharding.open.empty() && groupSize(withReplicated.on(mesh).usedAxes()) < mesh.deviceCount())
    sharding.omissions.emplace_back("a sharding with 'replicated' axes is taken as closed: its "
                                    "open dimensions are not sharded along the other axes either");
  sharding.open.clear();
}

static SourceSharding readTensorSharding(Attribute attribute, const NamedMeshes &meshes,
                                         Location place) {
  auto fields = dyn_cast<DictionaryAttr>(attribute);
  Attribute name = fields ? fields.get("mesh") : nullptr;
  auto dims = name ? fields.getAs<ShardingAttr>("dims") : nullptr;
  auto open = dims ? fields.getAs<DenseI64ArrayAttr>("open") : nullptr;
  if (!open)
    refuseAt(place, R"(a sharding must be like <@mesh, [{"x"}, {}]>)");
  if (isa<StringAttr>(name) && !meshes.contains(name))
    refuseAt(place, "there is no mesh @" + cast<StringAttr>(name).getValue());

  SourceSharding sharding{.grid =
                              isa<StringAttr>(name) ? meshes.lookup(name) : readMesh(name, place),
                          .hasAxisNames = true};
  if (sharding.grid.mesh.dimensions().empty() && !sharding.grid.deviceIds.empty())
    return {.isMaximal = true};
  sharding.dims = dims.getNamed();
  llvm::append_range(sharding.open, open.asArrayRef());

  NamedSharding all = dims.getNamed();
  auto addAxes = [&](StringRef role) {
    auto axes = fields.getAs<ShardingAttr>(role);
    if (axes)
      llvm::append_range(all.partial, axes.getNamed().partial);
    return axes && !axes.getNamed().partial.empty();
  };
  sharding.isUnreduced = addAxes("unreduced");
  bool hasReplicated = addAxes("replicated");
  if (std::optional<std::string> misfit = all.misfit(sharding.grid.mesh))
    refuseAt(place, *misfit);
  if (hasReplicated)
    keepReplicated(sharding, all);
  if (fields.contains("priority"))
    sharding.omissions.emplace_back(
        "the priority of a sharding is ignored: all given shardings propagate together");
  return sharding;
}

std::vector<SourceSharding> readShardy(Attribute annotation, const NamedMeshes &meshes,
                                       Location place) {
  annotation = parseIfText(annotation, place);
  if (auto perValue = dyn_cast<DictionaryAttr>(annotation); perValue && perValue.contains("0"))
    annotation = perValue.get("0");
  auto list = dyn_cast<ArrayAttr>(annotation);
  std::vector<SourceSharding> shardings;
  for (Attribute each : list ? list.getValue() : ArrayRef(annotation))
    shardings.push_back(readTensorSharding(each, meshes, place));
  return shardings;
}

} // namespace mw::stablehlo
