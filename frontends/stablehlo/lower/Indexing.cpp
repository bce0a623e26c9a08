// The ops that read or write at positions that the program computes.
#include "frontends/stablehlo/lower/Combiners.h"
#include "frontends/stablehlo/lower/CountedLoops.h"
#include "frontends/stablehlo/lower/Lowerings.h"

namespace mw::stablehlo {

static void requireBoxFits(const OpSite &site, ArrayRef<int64_t> box) {
  site.require(std::ranges::equal(box, shapeOf(site[0]), std::less_equal<>()),
               "has a box of " + formatShape(box) + " in a tensor of " +
                   formatShape(shapeOf(site[0])));
}

static Values startsFrom(const OpSite &site, size_t first) {
  Values starts;
  for (size_t index = first; index < first + rankOf(site[0]); ++index) {
    starts.push_back(site.indices(index));
    site.require(rankOf(starts.back()) == 0, "needs starts of rank 0");
  }
  return starts;
}

static Values dynamicSliceOp(OpSite &site) {
  site.requireShape(site.numbers("slice_sizes"));
  requireBoxFits(site, site.shape());
  return {deferDynamicSlice(site.b, site[0], startsFrom(site, 1), site.shape())};
}

static Values dynamicUpdateSliceOp(OpSite &site) {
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

/// Operand 0 is the table, and operand `indices` holds the indices.
static Lookup readLookup(const OpSite &site, const LookupNames &names, size_t indices,
                         ArrayRef<int64_t> entries) {
  ArrayRef<int64_t> table = shapeOf(site[0]);
  Lookup lookup{SmallVector<Lookup::Coordinate>(table.size())};
  Numbers window = site.dims(names.windowDims, entries.size()), startShape;
  for (auto [dim, size] : llvm::enumerate(entries))
    if (!llvm::is_contained(window, dim)) {
      lookup.startDims.push_back(static_cast<int64_t>(dim));
      startShape.push_back(size);
    }

  // The indices are the starts, with one more dimension that counts the indexed dimensions.
  site.require(site.operands.size() > indices, "needs indices");
  Numbers indexed = site.dims(names.indexMap, table.size()), indexShape = startShape;
  int64_t vector = site.numbers("index_vector_dim", 1, 0).front();
  site.require(vector >= 0 && vector <= std::ssize(startShape), "has no such index_vector_dim");
  indexShape.insert(indexShape.begin() + vector, std::ssize(indexed));
  ArrayRef<int64_t> given = shapeOf(site.op->getOperand(indices));
  site.require(given == ArrayRef(indexShape) ||
                   (given == ArrayRef(startShape) && indexed.size() == 1),
               "needs indices of the shape " + formatShape(indexShape));
  for (auto [component, dim] : llvm::enumerate(indexed)) {
    Numbers offsets(indexShape.size()), box = indexShape;
    offsets[vector] = static_cast<int64_t>(component);
    box[vector] = 1;
    Value start = site.indices(indices);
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

static Values gatherOp(OpSite &site) {
  Lookup lookup = readLookup(site, kGatherNames, 1, site.shape());
  for (auto [dim, size] :
       llvm::zip_equal(lookup.dims, site.numbers("slice_sizes", rankOf(site[0])))) {
    bool inWindow = dim.along && !llvm::is_contained(lookup.startDims, *dim.along);
    site.require(size == (inWindow ? site.shape()[*dim.along] : 1),
                 "has slice_sizes that its result does not");
  }
  return {gather(site.b, site[0], lookup, site.shape())};
}

static Values scatterOp(OpSite &site) {
  size_t count = site.op->getNumResults();
  site.require(count > 0 && site.operands.size() == 2 * count + 1,
               "needs a tensor and updates for each result, and indices");
  Values tables, updates;
  for (size_t index = 0; index < count; ++index)
    tables.push_back(site[index]);
  if (!site.operands.back())
    return tables;
  for (auto [index, table] : llvm::enumerate(tables)) {
    updates.push_back(site[count + 1 + index]);
    site.require(elementOf(table) == elementOf(updates.back()),
                 "needs updates of its operand's type");
    site.require(shapeOf(table) == shapeOf(tables[0]) &&
                     shapeOf(updates.back()) == shapeOf(updates[0]),
                 "needs operands of one shape, and updates of one shape");
  }
  Lookup lookup = readLookup(site, kScatterNames, count, shapeOf(updates[0]));
  bool areUnique = site.numbers("unique_indices", 1, 0).front() != 0;
  return scatterByCombiner(site, site.region(0), tables, lookup, updates, areUnique);
}

void addIndexing(Lowerings &lowerings) {
  lowerings["stablehlo.dynamic_slice"] = dynamicSliceOp;
  lowerings["stablehlo.dynamic_update_slice"] = dynamicUpdateSliceOp;
  lowerings["stablehlo.gather"] = gatherOp;
  lowerings["stablehlo.scatter"] = scatterOp;
}

} // namespace mw::stablehlo
