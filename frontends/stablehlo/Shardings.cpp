#include "frontends/stablehlo/Shardings.h"

#include "frontends/stablehlo/Locations.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

#include <set>

namespace mw::stablehlo {

Value DeclaredSharding::constrain(TensorBuilder &b, Value tensor) const {
  if (!dims)
    return tensor;
  auto constraint = ConstrainOp::create(b, tensor.getType(), tensor, AxesAttr(), dims);
  if (!open.empty())
    constraint->setAttr(kOpenAttr, b.getDenseI64ArrayAttr(open));
  return constraint;
}

Attribute findSharding(DictionaryAttr attributes) {
  if (!attributes)
    return {};
  Attribute shardy = attributes.get("sdy.sharding");
  return shardy ? shardy : attributes.get("mhlo.sharding");
}

/// `size` times `factor`, which must be a number of devices.
static int64_t timesDevices(int64_t size, int64_t factor, Location place) {
  if (factor < 1 || factor > Mesh::kMaxDevices / size)
    refuseAt(place, "a mesh has from 1 to " + Twine(Mesh::kMaxDevices) + " devices");
  return size * factor;
}

//===------------------------------------------------------------------------------------------===//
// The older strings
//===------------------------------------------------------------------------------------------===//

namespace {

/// `{devices=[2,1,4]<=[4,2]T(1,0) last_tile_dim_replicate}` and the like: an array of devices that
/// has a dimension for each of the tensor's, and then any over which it is replicated.
class TileAssignment {
public:
  TileAssignment(StringRef text, Location place) : whole(text), rest(text), place(place) {
    if (!rest.consume_front("{devices="))
      return;
    tiles = numbers("[", "]");
    int64_t count = product(tiles);
    devices = rest.consume_front("<=") ? transposedIota(count) : numbers("", "");
    if (std::ssize(devices) != count)
      refuse();
  }

  /// The axis `all` is the devices in order.
  Mesh getMesh() const { return Mesh({{"all", std::max<int64_t>(std::ssize(devices), 1)}}); }

  /// For each dimension of the array, the parts of `all` that it runs through.
  Sharding getSharding() const {
    Sharding sharding;
    int64_t count = std::ssize(devices);
    for (auto [size, step] : llvm::zip(tiles, rowMajorStrides(tiles))) {
      Splits &splits = sharding.dims.emplace_back();
      for (int64_t done = 1; done < size;) {
        int64_t stride = devices[done * step], run = 2;
        while (done * run < size && devices[done * run * step] == stride * run)
          ++run;
        if (stride < 1 || stride > count || count % (stride * run) != 0 || size % (done * run) != 0)
          refuseAt(place, "the devices of " + whole + " are not in the order of any mesh");
        splits.insert(splits.begin(), {Axis{0, count / (stride * run), run}});
        done *= run;
      }
    }
    return sharding;
  }

private:
  [[noreturn]] void refuse() const { refuseAt(place, "cannot read the sharding " + whole); }

  Shape numbers(StringRef open, StringRef close) {
    Shape list;
    bool opened = rest.consume_front(open);
    do {
      if (!opened || rest.consumeInteger(10, list.emplace_back()))
        refuse();
    } while (rest.consume_front(","));
    if (!rest.consume_front(close))
      refuse();
    return list;
  }

  int64_t product(const Shape &sizes) const {
    int64_t count = 1;
    for (int64_t size : sizes)
      count = timesDevices(count, size, place);
    return count;
  }

  Shape transposedIota(int64_t count) {
    Shape sizes = numbers("[", "]"), dims(sizes.size());
    std::iota(dims.begin(), dims.end(), 0);
    Shape order = rest.starts_with("T") ? numbers("T(", ")") : dims;
    if (product(sizes) != count || sizes.size() > 64 || !std::ranges::is_permutation(order, dims))
      refuse();
    std::vector<Mesh::Dimension> grid;
    std::vector<Axis> axes;
    for (auto [size, dim] : llvm::zip(sizes, order)) {
      grid.push_back({"", size});
      axes.push_back({static_cast<int>(dim), 1, sizes[dim]});
    }
    return Mesh(grid).group(0, axes);
  }

  StringRef whole, rest;
  Location place;
  Shape tiles, devices;
};

} // namespace

/// The shardings of a tuple, `{{replicated}, {devices=[2]0,1}}`, or else the only one.
static SmallVector<StringRef> splitTuple(StringRef text) {
  if (!text.consume_front("{{"))
    return {text};
  SmallVector<StringRef> parts;
  for (StringRef part : llvm::split(text, ", {"))
    parts.emplace_back(part.data() - 1, part.size() + 1);
  return parts;
}

static void forEachString(ModuleOp source, function_ref<void(StringRef)> visit) {
  SmallVector<DictionaryAttr> dictionaries;
  source.walk([&](Operation *op) {
    dictionaries.push_back(op->getDiscardableAttrDictionary());
    if (auto function = dyn_cast<func::FuncOp>(op)) {
      function.getAllArgAttrs(dictionaries);
      function.getAllResultAttrs(dictionaries);
    }
  });
  for (DictionaryAttr attributes : dictionaries)
    if (auto text = dyn_cast_if_present<StringAttr>(findSharding(attributes)))
      llvm::for_each(splitTuple(text), visit);
}

static Mesh inferMesh(ModuleOp source, Location place) {
  // Where one axis ends and the next begins, as the number of devices that come before.
  std::set<int64_t> edges{1};
  forEachString(source, [&](StringRef text) {
    for (const Splits &splits : TileAssignment(text, place).getSharding().dims)
      for (Axis axis : axesOf(splits))
        edges.insert({axis.major, axis.major * axis.size});
  });
  std::vector<Mesh::Dimension> axes;
  int64_t before = 1;
  for (int64_t edge : llvm::drop_begin(edges)) {
    if (edge % before != 0)
      refuseAt(place, "the shardings do not fit one mesh");
    axes.push_back({"axis" + std::to_string(axes.size()), edge / std::exchange(before, edge)});
  }
  return Mesh(axes);
}

//===------------------------------------------------------------------------------------------===//
// Shardy
//===------------------------------------------------------------------------------------------===//

/// The order of a mesh's devices is left out: it changes neither a result nor a byte that is sent.
static Mesh readMesh(Attribute attribute, Location place) {
  auto fields = dyn_cast_if_present<DictionaryAttr>(attribute);
  if (!fields)
    refuseAt(place, R"(a mesh must be like <["x"=4, "y"=2]>)");
  std::vector<Mesh::Dimension> axes;
  int64_t devices = 1;
  auto list = fields.getAs<ArrayAttr>("0");
  for (Attribute item : list ? list.getValue() : ArrayRef<Attribute>()) {
    auto pair = dyn_cast<ArrayAttr>(item);
    if (!pair || pair.size() != 2 || !isa<StringAttr>(pair[0]) || !isa<IntegerAttr>(pair[1]))
      refuseAt(place, R"(an axis of a mesh must be like "x"=4)");
    int64_t size = cast<IntegerAttr>(pair[1]).getValue().getLimitedValue(INT64_MAX);
    devices = timesDevices(devices, size, place);
    axes.push_back({cast<StringAttr>(pair[0]).str(), size});
  }
  return Mesh(axes);
}

Shardings::Shardings(ModuleOp source, Location place) {
  for (Operation &op : source.getOps()) {
    if (op.getName().getStringRef() != "sdy.mesh")
      continue;
    Mesh declared = readMesh(op.getAttr("mesh"), findPlace(op.getLoc(), place));
    if (mesh.dimensions().empty() || declared.deviceCount() > mesh.deviceCount())
      mesh = declared;
    meshes[op.getAttr("sym_name")] = declared;
  }
  if (mesh.dimensions().empty())
    mesh = inferMesh(source, place);
}

DeclaredSharding Shardings::readShardy(DictionaryAttr sharding, Location place) const {
  Attribute name = sharding.get("mesh");
  auto dims = sharding.getAs<ShardingAttr>("dims");
  auto open = sharding.getAs<DenseI64ArrayAttr>("open");
  if (!name || !dims || !open)
    refuseAt(place, R"(a sharding must be like <@mesh, [{"x"}, {}]>)");
  if (isa<StringAttr>(name) && !meshes.contains(name))
    refuseAt(place, "there is no mesh @" + cast<StringAttr>(name).getValue());
  Mesh own = isa<StringAttr>(name) ? meshes.at(name) : readMesh(name, place);
  if (own.dimensions().empty())
    return {};
  if (std::optional<std::string> misfit = dims.getNamed().misfit(own))
    refuseAt(place, *misfit);
  // As it was written, it also names the axes of one device, which --mesh may enlarge.
  return {own == mesh ? dims : onMesh(own, dims.on(own), place),
          llvm::to_vector(open.asArrayRef())};
}

//===------------------------------------------------------------------------------------------===//
// Both
//===------------------------------------------------------------------------------------------===//

/// Gives each device the tile that `sharding` gives it on another grid of the same devices.
ShardingAttr Shardings::onMesh(const Mesh &other, const Sharding &sharding, Location place) const {
  Sharding moved;
  for (const Splits &splits : sharding.dims) {
    Splits &parts = moved.dims.emplace_back();
    for (Axis axis : axesOf(splits)) {
      int64_t low = other.stride(axis), high = low * axis.size;
      for (auto [index, dimension] : llvm::enumerate(mesh.dimensions())) {
        Axis whole{static_cast<int>(index), 1, dimension.size};
        int64_t bottom = mesh.stride(whole), top = bottom * whole.size;
        int64_t from = std::max(low, bottom), to = std::min(high, top);
        if (other.deviceCount() != mesh.deviceCount() ||
            (from < to && (top % to != 0 || to % from != 0 || from % bottom != 0)))
          refuseAt(place, "this sharding cannot be written on the mesh " + mesh.str());
        if (from < to)
          parts.push_back({Axis{whole.index, top / to, to / from}});
      }
    }
  }
  return ShardingAttr::get(place.getContext(), moved, mesh);
}

DeclaredSharding Shardings::read(Attribute sharding, size_t index, Value tensor,
                                 Location place) const {
  DeclaredSharding declared;
  if (auto fields = dyn_cast_if_present<DictionaryAttr>(sharding)) {
    if (auto list = fields.getAs<ArrayAttr>("0"))
      fields = index < list.size() ? dyn_cast<DictionaryAttr>(list[index]) : nullptr;
    declared = fields ? readShardy(fields, place) : declared;
  } else if (auto text = dyn_cast_if_present<StringAttr>(sharding)) {
    SmallVector<StringRef> parts = splitTuple(text);
    StringRef part = parts[std::min(index, parts.size() - 1)];
    if (!part.starts_with("{devices=") && !part.starts_with("{replicated"))
      return {};
    TileAssignment assignment(part, place);
    Sharding tiles = assignment.getSharding();
    if (tiles.dims.empty() ||
        (part.contains("last_tile_dim") && tiles.dims.size() > rankOf(tensor)))
      tiles.dims.resize(rankOf(tensor));
    declared.dims = onMesh(assignment.getMesh(), tiles, place);
  }
  if (declared.dims && declared.dims.getNamed().dims.size() != rankOf(tensor))
    refuseAt(place, llvm::formatv("a sharding of {0} dimensions stands on a tensor of {1}",
                                  declared.dims.getNamed().dims.size(), rankOf(tensor)));
  return declared;
}

} // namespace mw::stablehlo
