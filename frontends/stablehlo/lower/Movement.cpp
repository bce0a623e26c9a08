// The ops that move elements without computing new ones, and scatter.
#include "frontends/lowering/Indexing.h"
#include "frontends/lowering/Windows.h"
#include "frontends/stablehlo/lower/CountedLoops.h"
#include "frontends/stablehlo/lower/Site.h"

namespace mw::stablehlo {

//===------------------------------------------------------------------------------------------===//
// Fixed places
//===------------------------------------------------------------------------------------------===//

static Values broadcast(Site &site) {
  Numbers dims = site.dims("broadcast_dimensions", site.shape().size());
  site.require(dims.size() == rankOf(site[0]), "needs a place for each dimension of its operand");
  for (auto [size, dim] : llvm::zip(shapeOf(site[0]), dims))
    site.require(size == 1 || size == site.shape()[dim], "can only repeat dimensions of size 1");
  return {site.b.broadcast(site[0], site.shape(), dims)};
}

static Values reshape(Site &site) {
  site.require(typeOf(site[0]).getNumElements() == site.type().getNumElements(),
               "must keep the number of elements");
  return {site.b.reshape(site[0], site.shape())};
}

static Values transpose(Site &site) {
  return {site.b.transpose(site[0], site.permutation("permutation", rankOf(site[0])))};
}

static Value reversed(TensorBuilder &b, Value tensor, Numbers dims) {
  llvm::erase_if(dims, [&](int64_t dim) { return shapeOf(tensor)[dim] == 1; });
  return dims.empty() ? tensor : ReverseOp::create(b, tensor, dims);
}

static Values reverse(Site &site) {
  return {reversed(site.b, site[0], site.dims("dimensions", rankOf(site[0])))};
}

static Values iota(Site &site) {
  return {IotaOp::create(site.b, site.type(), site.dim("iota_dimension", site.shape().size()))};
}

static Values dimensionSize(Site &site) {
  int64_t size = shapeOf(site[0])[site.dim("dimension", rankOf(site[0]))];
  return {site.b.constant(site.type(), static_cast<double>(size))};
}

static Values slice(Site &site) {
  size_t rank = rankOf(site[0]);
  Numbers starts = site.numbers("start_indices", rank), strides = site.numbers("strides", rank, 1);
  Numbers shape;
  for (auto [start, limit, stride, size] :
       llvm::zip_equal(starts, site.numbers("limit_indices", rank), strides, shapeOf(site[0]))) {
    site.require(start >= 0 && start <= limit && limit <= size && stride > 0,
                 "reaches beyond its operand");
    shape.push_back(ceilDiv(limit - start, stride));
  }
  site.requireShape(shape);
  return {stridedSlice(site.b, site[0], starts, strides, shape)};
}

static Values padOp(Site &site) {
  Value fill = site.scalar(1, site.type().getElementType());
  if (!site.operands[0])
    return {site.b.broadcast(fill, site.shape(), {})};
  size_t rank = rankOf(site[0]);
  SmallVector<Padding> padding;
  Numbers shape;
  for (auto [low, high, interior, size] : llvm::zip_equal(
           site.numbers("edge_padding_low", rank), site.numbers("edge_padding_high", rank),
           site.numbers("interior_padding", rank, 0), shapeOf(site[0]))) {
    site.require(interior >= 0 && interior <= (int64_t{1} << 48) / size,
                 "has a negative or vast interior padding");
    shape.push_back(padding.emplace_back(Padding{low, high, interior}).apply(size));
  }
  site.requireShape(shape);
  site.require(elementOf(site[0]) == elementOf(fill), "needs a fill of its operand's type");
  return {pad(site.b, site[0], padding, fill)};
}

static Values concatenate(Site &site) {
  Values inputs =
      llvm::filter_to_vector(site.operands, [](Value input) { return input != nullptr; });
  if (inputs.size() == 1)
    return inputs;
  return {
      ConcatOp::create(site.b, site.type(), inputs, site.dim("dimension", site.shape().size()))};
}

//===------------------------------------------------------------------------------------------===//
// Places that are computed
//===------------------------------------------------------------------------------------------===//

static void requireBoxFits(const Site &site, ArrayRef<int64_t> box) {
  site.require(std::ranges::equal(box, shapeOf(site[0]), std::less_equal<>()),
               "has a box of " + formatShape(box) + " in a tensor of " +
                   formatShape(shapeOf(site[0])));
}

static Values startsFrom(const Site &site, size_t first) {
  Values starts;
  for (size_t index = first; index < first + rankOf(site[0]); ++index) {
    starts.push_back(site.indices(index));
    site.require(rankOf(starts.back()) == 0, "needs starts of rank 0");
  }
  return starts;
}

static Values dynamicSliceOp(Site &site) {
  site.requireShape(site.numbers("slice_sizes"));
  requireBoxFits(site, site.shape());
  return {deferDynamicSlice(site.b, site[0], startsFrom(site, 1), site.shape())};
}

static Values dynamicUpdateSliceOp(Site &site) {
  if (site.operands.size() > 1 && !site.operands[1])
    return {site[0]};
  requireBoxFits(site, shapeOf(site[1]));
  site.require(elementOf(site[0]) == elementOf(site[1]), "needs an update of its operand's type");
  return {deferDynamicUpdate(site.b, site[0], site[1], startsFrom(site, 2))};
}

namespace {

/// What gather and scatter call the fields of their dimension numbers.
struct LookupNames {
  StringRef windowDims, collapsedDims, tableBatch, indexBatch, indexMap;
};

} // namespace

constexpr LookupNames kGatherNames{"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                                   "start_indices_batching_dims", "start_index_map"};
constexpr LookupNames kScatterNames{"update_window_dims", "inserted_window_dims",
                                    "input_batching_dims", "scatter_indices_batching_dims",
                                    "scatter_dims_to_operand_dims"};

/// Operand 0 is the table, and operand 1 holds the indices.
static Lookup readLookup(const Site &site, const LookupNames &names, ArrayRef<int64_t> entries) {
  ArrayRef<int64_t> table = shapeOf(site[0]);
  Lookup lookup{SmallVector<Lookup::Dim>(table.size())};
  Numbers window = site.dims(names.windowDims, entries.size()), startShape;
  for (auto [dim, size] : llvm::enumerate(entries))
    if (!llvm::is_contained(window, dim)) {
      lookup.startDims.push_back(static_cast<int64_t>(dim));
      startShape.push_back(size);
    }

  // The indices are the starts, with one more dimension that counts the indexed dimensions.
  site.require(site.operands.size() > 1, "needs indices");
  Numbers indexed = site.dims(names.indexMap, table.size()), indexShape = startShape;
  int64_t vector = site.numbers("index_vector_dim", 1, 0).front();
  site.require(vector >= 0 && vector <= std::ssize(startShape), "has no such index_vector_dim");
  indexShape.insert(indexShape.begin() + vector, std::ssize(indexed));
  ArrayRef<int64_t> given = shapeOf(site.op->getOperand(1));
  site.require(given == ArrayRef(indexShape) ||
                   (given == ArrayRef(startShape) && indexed.size() == 1),
               "needs indices of the shape " + formatShape(indexShape));
  for (auto [component, dim] : llvm::enumerate(indexed)) {
    Numbers offsets(indexShape.size()), box = indexShape;
    offsets[vector] = static_cast<int64_t>(component);
    box[vector] = 1;
    Value start = site.indices(1);
    if (indexed.size() > 1)
      start = site.b.slice(start, offsets, box);
    lookup.dims[dim].start = site.b.reshape(start, startShape);
  }

  Numbers tableBatch = site.dims(names.tableBatch, table.size());
  Numbers indexBatch = site.dims(names.indexBatch, indexShape.size());
  site.require(tableBatch.size() == indexBatch.size(), "needs its batching dimensions in pairs");
  for (auto [dim, partner] : llvm::zip(tableBatch, indexBatch)) {
    site.require(partner != vector && indexShape[partner] == table[dim] && !lookup.dims[dim].start,
                 "has batching dimensions that do not match");
    lookup.dims[dim].along = lookup.startDims[partner - (partner > vector)];
  }

  Numbers collapsed = site.dims(names.collapsedDims, table.size());
  ArrayRef<int64_t> left = window;
  for (auto [dim, size] : llvm::enumerate(table)) {
    if (llvm::is_contained(collapsed, dim) || llvm::is_contained(tableBatch, dim))
      continue;
    site.require(!left.empty() && entries[left.front()] <= size, "has a window that does not fit");
    lookup.dims[dim].along = left.consume_front();
  }
  site.require(left.empty(), "has too many " + names.windowDims);
  return lookup;
}

static Values gatherOp(Site &site) {
  Lookup lookup = readLookup(site, kGatherNames, site.shape());
  for (auto [dim, size] :
       llvm::zip_equal(lookup.dims, site.numbers("slice_sizes", rankOf(site[0])))) {
    bool inWindow = dim.along && !llvm::is_contained(lookup.startDims, *dim.along);
    site.require(size == (inWindow ? site.shape()[*dim.along] : 1),
                 "has slice_sizes that its result does not");
  }
  return {gather(site.b, site[0], lookup, site.shape())};
}

static Values scatterOp(Site &site) {
  site.require(site.operands.size() == 3, "is supported for one tensor at a time");
  if (!site.operands[2])
    return {site[0]};
  Value updates = site[2];
  site.require(elementOf(site[0]) == elementOf(updates), "needs updates of its operand's type");
  std::string body = spell(site.region(0));
  std::optional<Reduction> reduction = reductionOf(site.region(0));
  if (body == "subtract 0 1, return 2") {
    updates = site.b.mul(updates, -1);
    reduction = Reduction::Sum;
  }
  site.require(reduction || body == "return 1",
               "is supported with set, add, subtract, max and min only");
  return {scatter(site.b, site[0], readLookup(site, kScatterNames, shapeOf(updates)), updates,
                  reduction)};
}

//===------------------------------------------------------------------------------------------===//
// Shardings
//===------------------------------------------------------------------------------------------===//

static Values constrainShardy(Site &site) {
  DeclaredSharding sharding =
      site.importer.getShardings().read(site.find("sharding"), 0, site[0], site.b.getLoc());
  return {sharding.constrain(site.b, site[0])};
}

/// Its open dimensions are in a string: "unspecified_dims=[0,2]".
static Values constrainByCustomCall(Site &site) {
  DeclaredSharding sharding =
      site.importer.getShardings().read(site.find("mhlo.sharding"), 0, site[0], site.b.getLoc());
  StringRef list = site.word("backend_config");
  if (list.consume_front("unspecified_dims=[") && list.consume_back("]") && !list.empty())
    for (StringRef number : llvm::split(list, ','))
      site.require(llvm::to_integer(number.trim(), sharding.open.emplace_back()),
                   "needs numbers as its unspecified_dims");
  return {sharding.constrain(site.b, site[0])};
}

void addMovement(Lowerings &lowerings) {
  lowerings["stablehlo.broadcast_in_dim"] = broadcast;
  lowerings["stablehlo.concatenate"] = concatenate;
  lowerings["stablehlo.dynamic_slice"] = dynamicSliceOp;
  lowerings["stablehlo.dynamic_update_slice"] = dynamicUpdateSliceOp;
  lowerings["stablehlo.gather"] = gatherOp;
  lowerings["stablehlo.get_dimension_size"] = dimensionSize;
  lowerings["stablehlo.iota"] = iota;
  lowerings["stablehlo.pad"] = padOp;
  lowerings["stablehlo.reshape"] = reshape;
  lowerings["stablehlo.reverse"] = reverse;
  lowerings["stablehlo.scatter"] = scatterOp;
  lowerings["stablehlo.slice"] = slice;
  lowerings["stablehlo.transpose"] = transpose;

  lowerings["sdy.sharding_constraint"] = lowerings["sdy.reshard"] = constrainShardy;
  lowerings["stablehlo.custom_call @Sharding"] = constrainByCustomCall;
  // Hints to XLA's own passes.
  lowerings["sdy.sharding_group"] = [](Site &) { return Values(); };
  for (StringRef name : {"stablehlo.optimization_barrier", "sdy.propagation_barrier",
                         "stablehlo.custom_call @LayoutConstraint",
                         "stablehlo.custom_call @annotate_device_placement"})
    lowerings[name] = [](Site &site) { return site.operands; };
}

} // namespace mw::stablehlo
