#include "frontends/stablehlo/sharding/Shardings.h"

#include "frontends/stablehlo/sharding/DeviceOrder.h"
#include "frontends/stablehlo/syntax/Attributes.h"
#include "ir/Program.h"

#include "mlir/IR/Matchers.h"

namespace mw::stablehlo {

Attribute findSharding(DictionaryAttr attributes) {
  if (!attributes)
    return {};
  if (Attribute shardy = attributes.get("sdy.sharding"))
    return shardy;
  if (auto frontend = attributes.getAs<DictionaryAttr>("mhlo.frontend_attributes"))
    if (Attribute shardy = frontend.get("xla.sdy.sharding"))
      return shardy;
  return attributes.get("mhlo.sharding");
}

static bool isShardyOp(Operation *op) { return op->getName().getDialectNamespace() == "sdy"; }

/// Shardy's own ops hold their results' shardings under names of their own.
static Attribute findResultShardings(Operation *op) {
  if (isShardyOp(op))
    for (StringRef name : {"sharding", "out_shardings"})
      if (Attribute own = findAttribute(op, name))
        return own;
  return findSharding(op->getRawDictionaryAttrs());
}

static bool isGspmd(Attribute annotation) {
  auto text = dyn_cast<StringAttr>(annotation);
  return text && !text.getValue().starts_with("#sdy.");
}

//===------------------------------------------------------------------------------------------===//
// The mesh
//===------------------------------------------------------------------------------------------===//

Shardings::Shardings(ModuleOp source, Location place, ImportNotes &notes)
    : notes(notes), meshes(readShardyMeshes(source, place)) {
  SmallVector<Operation *> ops;
  source.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : ops) {
    Location here = findPlace(op->getLoc(), place);
    for (DictionaryAttr attributes : collectAttributes(op))
      collect(findSharding(attributes), here);
    collect(findResultShardings(op), here);
    if (isShardyOp(op))
      collect(findAttribute(op, "in_shardings"), here);
  }
  chooseGrid(place);
}

void Shardings::collect(Attribute annotation, Location place) {
  if (annotation && !annotations.contains(annotation))
    annotations[annotation] = isGspmd(annotation) ? readGspmd(cast<StringAttr>(annotation), place)
                                                  : readShardy(annotation, meshes, place);
}

void Shardings::chooseGrid(Location place) {
  auto consider = [&](const DeviceGrid &named) {
    if (!named.mesh.dimensions().empty() &&
        (grid.mesh.dimensions().empty() || named.mesh.deviceCount() > grid.mesh.deviceCount()))
      grid = named;
  };
  for (const auto &[name, named] : meshes)
    consider(named);
  SmallVector<const SourceSharding *> unnamed;
  for (const auto &[annotation, shardings] : annotations) {
    for (const SourceSharding &sharding : shardings) {
      if (sharding.hasAxisNames)
        consider(sharding.grid);
      else if (sharding.dims)
        unnamed.push_back(&sharding);
    }
  }
  if (grid.mesh.dimensions().empty())
    grid = inferGrid(unnamed);
  if (!llvm::is_sorted(grid.deviceIds))
    notes.add(place, "the program's device order (device_ids) is not kept: devices are renumbered "
                     "in row-major order over the mesh " +
                         grid.mesh.str() + ", which changes no result");
}

//===------------------------------------------------------------------------------------------===//
// One sharding
//===------------------------------------------------------------------------------------------===//

const SourceSharding *Shardings::lookUp(Attribute annotation, size_t index, Location place) {
  auto *found = annotations.find(annotation);
  if (found == annotations.end())
    return nullptr;
  const std::vector<SourceSharding> &list = found->second;
  // A string that is no tuple stands for all results.
  if (isGspmd(annotation) && list.size() == 1)
    index = 0;
  if (index >= list.size())
    refuseAt(place,
             "a list of " + Twine(list.size()) + " shardings stands on more values than that");

  const SourceSharding &sharding = list[index];
  for (const std::string &omission : sharding.omissions)
    notes.add(place, omission);
  if (sharding.isMaximal && grid.mesh.deviceCount() > 1)
    notes.add(place, "a maximal sharding, which puts a tensor on one device, is ignored");
  return &sharding;
}

Sharding Shardings::moveToMesh(const SourceSharding &sharding, Location place) {
  Sharding own = sharding.dims->on(sharding.grid.mesh);
  if (std::optional<Sharding> exact = translateSharding(own, sharding.grid, grid))
    return *exact;
  std::optional<Sharding> inOrder = translateSharding(own, {sharding.grid.mesh}, {grid.mesh});
  Sharding nearest = inOrder ? *inOrder : imitateSharding(own, grid.mesh);
  notes.add(place, "the mesh " + grid.mesh.str() +
                       " cannot give each device the shard that this "
                       "sharding's device order does, so it is taken as <" +
                       toString(nearest, grid.mesh) + ">");
  return nearest;
}

ShardingAttr Shardings::resolve(const SourceSharding &sharding, size_t rank, Location place) {
  MLIRContext *context = place.getContext();
  if (!sharding.dims || (sharding.hasAxisNames && grid.mesh.dimensions().empty()))
    return {};
  if (sharding.fitsAnyRank)
    return ShardingAttr::get(context, Sharding::replicated(rank), grid.mesh);
  if (sharding.dims->dims.size() != rank)
    refuseAt(place, llvm::formatv("a sharding of {0} dimensions stands on a tensor of {1}",
                                  sharding.dims->dims.size(), rank));
  // As it was written, it also names the axes of one device, which --mesh may enlarge.
  if (sharding.hasAxisNames && sharding.grid == grid)
    return ShardingAttr::get(context, *sharding.dims);
  ShardingAttr &dims = moved[&sharding];
  if (!dims)
    dims = ShardingAttr::get(context, moveToMesh(sharding, place), grid.mesh);
  return dims;
}

/// Zeros are a partial sum over any axes, whatever sharding they were made with.
static Value unconstrainIfZeros(Value tensor) {
  Value origin = tensor;
  while (auto constraint = origin.getDefiningOp<ConstrainOp>())
    origin = constraint.getInput();
  return matchPattern(origin, m_AnyZeroFloat()) ? origin : tensor;
}

Value Shardings::apply(TensorBuilder &b, Value tensor, const SourceSharding &sharding, size_t rank,
                       ArrayRef<int64_t> alsoOpen) {
  ShardingAttr dims = resolve(sharding, rank, b.getLoc());
  // A constraint would force the reduction that this annotation is there to put off.
  if (sharding.isUnreduced) {
    notes.add(b.getLoc(), "a sharding with 'unreduced' axes constrains nothing: the compiler keeps "
                          "partial sums for as long as it can, and chooses where to reduce them");
    return unconstrainIfZeros(tensor);
  }
  // A scalar has only one sharding.
  if (!dims || rank == 0)
    return tensor;
  auto constraint = ConstrainOp::create(b, tensor.getType(), tensor, AxesAttr(), dims);
  SmallVector<int64_t> open = sharding.open;
  llvm::append_range(open, alsoOpen);
  if (!open.empty())
    constraint->setAttr(kOpenAttr, b.getDenseI64ArrayAttr(open));
  return constraint;
}

/// GSPMD's custom call has its open dimensions in a string: "unspecified_dims=[0,2]".
static SmallVector<int64_t> readUnspecifiedDims(Operation *op, Location place) {
  SmallVector<int64_t> dims;
  StringRef list = findWord(op, "backend_config");
  if (list.consume_front("unspecified_dims=[") && list.consume_back("]") && !list.empty())
    for (StringRef number : llvm::split(list, ','))
      if (!llvm::to_integer(number.trim(), dims.emplace_back()))
        refuseAt(place, "unspecified_dims must be a list of numbers");
  return dims;
}

Value Shardings::constrainResult(TensorBuilder &b, Value tensor, OpResult source) {
  Operation *op = source.getOwner();
  const SourceSharding *sharding =
      tensor ? lookUp(findResultShardings(op), source.getResultNumber(), b.getLoc()) : nullptr;
  if (!sharding)
    return tensor;
  return apply(b, tensor, *sharding, rankOf(source),
               sharding->hasAxisNames ? SmallVector<int64_t>()
                                      : readUnspecifiedDims(op, b.getLoc()));
}

Value Shardings::constrain(TensorBuilder &b, Value tensor, Attribute annotation, size_t index) {
  const SourceSharding *sharding = tensor ? lookUp(annotation, index, b.getLoc()) : nullptr;
  return sharding ? apply(b, tensor, *sharding, rankOf(tensor)) : tensor;
}

Sharding Shardings::read(Attribute annotation, size_t index, size_t rank, Location place) {
  const SourceSharding *found = lookUp(annotation, index, place);
  if (found && found->isUnreduced)
    refuseAt(place, "a shard_map with 'unreduced' axes is not supported; sum with psum inside it");
  ShardingAttr dims = found ? resolve(*found, rank, place) : nullptr;
  return dims ? dims.on(grid.mesh) : Sharding::replicated(rank);
}

ShardingAttr Shardings::declare(TensorBuilder &b, Value &tensor, Attribute annotation) {
  const SourceSharding *found = lookUp(annotation, 0, b.getLoc());
  if (!found)
    return {};
  if (found->isUnreduced)
    notes.add(b.getLoc(),
              "an argument or a result with 'unreduced' axes is taken as reduced, since "
              "inputs and outputs are whole tensors");
  if (found->open.empty())
    return resolve(*found, rankOf(tensor), b.getLoc());
  tensor = apply(b, tensor, *found, rankOf(tensor));
  return {};
}

} // namespace mw::stablehlo
