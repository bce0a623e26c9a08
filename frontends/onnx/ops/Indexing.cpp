// Gathers and scatters.
#include "frontends/lowering/Indexing.h"

#include "frontends/onnx/ops/Translations.h"

namespace mw::onnx {

/// Negative indices count from the end. Constant ones must be in range.
static Value fromStart(NodeSite &n, Value indices, int64_t size) {
  if (DenseIntElementsAttr known; matchPattern(indices, m_Constant(&known))) {
    for (const APInt &each :
         llvm::make_range(known.begin(), known.isSplat() ? known.begin() + 1 : known.end()))
      n.require(each.sge(-size) && each.slt(size),
                "the index " + Twine(each.getSExtValue()) + " is outside a size of " + Twine(size));
  }
  indices = n.b.convert(indices, n.b.getI64Type());
  return n.b.select(n.b.less(indices, 0), n.b.add(indices, double(size)), indices);
}

static Value gatherAlong(NodeSite &n) {
  Value table = n.any(0);
  int64_t dim = n.axis(n.integer("axis", 0), rankOf(table)), size = shapeOf(table)[dim];
  Shape shape = shapeOf(table).vec();
  ArrayRef<int64_t> inserted = shapeOf(n.any(1));
  shape.insert(shape.erase(shape.begin() + dim), inserted.begin(), inserted.end());
  if (isEmpty(n.checked(shape)))
    return makeEmpty(n.b, shape, elementOf(table));

  Value indices = fromStart(n, n.indices(1), size);
  if (std::optional<double> only = getSplat(n.input(1)); only && elementCount(inserted) == 1)
    return n.b.reshape(n.b.sliceAlong(n.input(0), dim, (int64_t(*only) + size) % size, 1), shape);
  std::string result = Subscripts::alphabet(shape.size()), source = result;
  source.replace(dim, inserted.size(), "z");
  return n.b.gather(source + "," + result.substr(dim, inserted.size()) + "->" + result, table,
                    indices);
}

/// Each index replaces one coordinate of its own position.
static Lookup elementsLookup(NodeSite &n) {
  ArrayRef<int64_t> table = shapeOf(n.input(0)), entries = shapeOf(n.indices(1));
  n.require(table.size() == entries.size(), "its data and its indices must have one rank");
  int64_t axis = n.axis(n.integer("axis", 0), table.size());
  Lookup lookup;
  for (int64_t dim : dimRange(0, table.size())) {
    n.require(dim == axis || entries[dim] <= table[dim], "its indices overhang its data");
    lookup.dims.push_back(dim == axis ? Lookup::Coordinate{fromStart(n, n.input(1), table[dim])}
                                      : Lookup::Coordinate{{}, dim});
    lookup.startDims.push_back(dim);
  }
  return lookup;
}

/// The last dimension of the indices holds coordinates. Also gives the shape of the entries.
static std::pair<Lookup, Shape> coordinatesLookup(NodeSite &n, int64_t batchDims) {
  Value indices = n.indices(1);
  ArrayRef<int64_t> table = shapeOf(n.input(0));
  auto last = static_cast<int64_t>(rankOf(indices)) - 1;
  n.require(batchDims >= 0 && batchDims <= last &&
                batchDims + shapeOf(indices).back() <= std::ssize(table) &&
                table.take_front(batchDims) == shapeOf(indices).take_front(batchDims),
            "its indices do not fit its data");
  ArrayRef<int64_t> points = shapeOf(indices).drop_back();
  Lookup lookup{{}, llvm::to_vector(dimRange(0, last))};
  Shape entries = points.vec();
  for (int64_t dim : dimRange(0, table.size())) {
    if (dim < batchDims) {
      lookup.dims.push_back({{}, dim});
    } else if (dim < batchDims + shapeOf(indices).back()) {
      Value coordinate = n.b.reshape(n.b.sliceAlong(indices, last, dim - batchDims, 1), points);
      lookup.dims.push_back({fromStart(n, coordinate, table[dim])});
    } else {
      lookup.dims.push_back({{}, entries.size()});
      entries.push_back(table[dim]);
    }
  }
  return {lookup, n.checked(entries)};
}

static Value gatherElements(NodeSite &n) {
  Lookup lookup = elementsLookup(n);
  return gather(n.b, n.input(0), lookup, shapeOf(n.input(1)));
}

static Value gatherCoordinates(NodeSite &n) {
  auto [lookup, shape] = coordinatesLookup(n, n.integer("batch_dims", 0));
  return gather(n.b, n.input(0), lookup, shape);
}

static Value scatterUpdates(NodeSite &n, const Lookup &lookup, ArrayRef<int64_t> shape) {
  n.require(n.input(2).getType() == typeOf(n.input(0)).clone(shape),
            "its updates must be of its data's type, and have the shape " + formatShape(shape));
  StringRef word = n.choice("reduction", {"none", "add", "max", "min"});
  return scatter(n.b, n.input(0), lookup, n.input(2),
                 word == "add" ? Reduction::Sum : symbolizeReduction(word));
}

static Value scatterElements(NodeSite &n) {
  Lookup lookup = elementsLookup(n);
  return scatterUpdates(n, lookup, shapeOf(n.input(1)));
}

static Value scatterCoordinates(NodeSite &n) {
  auto [lookup, shape] = coordinatesLookup(n, 0);
  return scatterUpdates(n, lookup, shape);
}

/// Each slot of the cache looks up the update that lands on it.
static Value updateCache(NodeSite &n) {
  TensorBuilder &b = n.b;
  Value cache = n.input(0), update = n.input(1);
  ArrayRef<int64_t> shape = shapeOf(cache);
  int64_t dim = n.axis(n.integer("axis", -2), shape.size());
  n.require(dim > 0 && rankOf(update) == shape.size() && shapeOf(update)[dim] <= shape[dim],
            "its update does not fit its cache");
  Shape slots{shape[0], shape[dim]};
  Value source = b.iota(slots, 1);
  if (n.has(2))
    source =
        b.sub(source, b.broadcast(n.broadcast(b.convert(n.indices(2), b.getI64Type()), shape[0]),
                                  slots, 0L));
  if (n.choice("mode", {"linear", "circular"}) == "circular") {
    source = b.apply<arith::RemSIOp>(source, b.constantLike(source, double(shape[dim])));
    source = fromStart(n, source, shape[dim]);
  }
  std::string result = Subscripts::alphabet(shape.size()), table = result;
  table[dim] = 'z';
  Value found = b.gather(table + ",a" + result[dim] + "->" + result, update, source);
  Value written = b.equal(source, b.clamp(source, 0, double(shapeOf(update)[dim] - 1)));
  return b.select(b.broadcast(written, shape, {0, dim}), found, cache);
}

Translations indexingOps() {
  return {
      {"Gather", gatherAlong},           {"GatherElements", gatherElements},
      {"GatherND", gatherCoordinates},   {"ScatterElements", scatterElements},
      {"ScatterND", scatterCoordinates}, {"TensorScatter", updateCache},
  };
}

} // namespace mw::onnx
