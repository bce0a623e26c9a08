// Sorts and top-k.
#include "frontends/lowering/FloatBits.h"
#include "frontends/stablehlo/lower/Comparators.h"
#include "frontends/stablehlo/lower/Lowerings.h"

namespace mw::stablehlo {

static Value takeAlong(TensorBuilder &b, Value tensor, size_t dim, Value indices) {
  std::string all = Subscripts::alphabet(rankOf(tensor)), table = all;
  table[dim] = 'z';
  return b.gather(table + "," + all + "->" + all, tensor, indices);
}

namespace {

/// A key as a tensor that the dialect's ops put in the order that the source asks for.
class EncodedKey {
public:
  /// `descending` is the direction in which the op will sort.
  EncodedKey(const OpSite &site, const SortKey &key, bool descending)
      : b(site.b), tensor(site[key.operand]) {
    bool isReversed = key.descending != descending;
    if (elementOf(tensor).isFloat() && (key.isTotalOrder || isReversed)) {
      tensor = totalOrder(b, key.isTotalOrder ? tensor : canonicalizeFloats(b, tensor));
      decodable = false;
    }
    if (isUnsigned(site.op->getOperand(key.operand)))
      masks.push_back(b.identity(RankedTensorType::get({}, elementOf(tensor)), Combiner::Max));
    if (isReversed)
      masks.push_back(b.scalarTensor(elementOf(tensor), -1));
    tensor = flipBits(tensor);
  }

  Value get() const { return tensor; }

  /// The operand's own elements, from reordered ones of `get()`. Null for floats that have become
  /// integers, which would have no gradient.
  Value decode(Value reordered) const { return decodable ? flipBits(reordered) : Value(); }
  bool isDecodable() const { return decodable; }

private:
  Value flipBits(Value bits) const {
    for (Value mask : masks)
      bits = b.apply<arith::XOrIOp>(bits, b.broadcast(mask, shapeOf(bits), {}));
    return bits;
  }

  TensorBuilder &b;
  Value tensor;
  Values masks;
  bool decodable = true;
};

} // namespace

static Values sortByKeys(OpSite &site, ArrayRef<SortKey> keys, int64_t dim) {
  bool descending = keys.front().descending;
  std::vector<EncodedKey> encoded;
  Values inputs;
  // For each operand, the input of the sort that carries it.
  SmallVector<std::optional<size_t>> carriers(site.operands.size());
  for (const SortKey &key : keys) {
    if (encoded.emplace_back(site, key, descending).isDecodable())
      carriers[key.operand] = inputs.size();
    inputs.push_back(encoded.back().get());
  }
  SmallVector<size_t> positions;
  for (auto [operand, carrier] : llvm::zip(site.operands, carriers)) {
    positions.push_back(carrier.value_or(inputs.size()));
    if (!carrier)
      inputs.push_back(operand);
  }
  auto sort =
      SortOp::create(site.b, ValueRange(inputs).getTypes(), inputs, dim, keys.size(), descending);
  return llvm::map_to_vector(positions, [&](size_t position) {
    Value sorted = sort.getResult(position);
    return position < keys.size() ? encoded[position].decode(sorted) : sorted;
  });
}

/// The indices along `dim` in stable sorted order, where `precedes` compares the elements at two
/// tensors of indices. It is a bitonic network whose comparisons all point one way, so that the
/// size need not be a power of two: an element whose partner is beyond the end stays.
static Value sortByNetwork(TensorBuilder &b, ArrayRef<int64_t> shape, size_t dim,
                           function_ref<Value(Value, Value)> precedes) {
  Numbers masks;
  for (int64_t run = 1; run < shape[dim]; run *= 2) {
    masks.push_back(2 * run - 1);
    for (int64_t apart = run / 2; apart > 0; apart /= 2)
      masks.push_back(apart);
  }
  Value first = b.iota(shape, dim);
  if (masks.empty())
    return first;
  Value stages = arith::ConstantOp::create(b, b.getI64TensorAttr(masks));
  auto scan = ScanOp::create(b, std::ssize(masks), first, stages, TypeRange());
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(scan.getBody());

  Value position = b.iota(shape, dim), own = scan.getCarries().front();
  Value partner =
      b.apply<arith::XOrIOp>(position, b.broadcast(scan.getSlices().front(), shape, {}));
  Value other = takeAlong(b, own, dim, partner);
  Value before = precedes(other, own), tied = b.equal(before, precedes(own, other));
  before = b.select(tied, b.less(other, own), before);
  Value swaps = b.equal(before, b.less(position, partner));
  swaps = b.both(swaps, b.less(partner, static_cast<double>(shape[dim])));
  YieldOp::create(b, b.select(swaps, other, own));
  return scan.getResult(0);
}

static Values sortByComparator(OpSite &site, int64_t dim) {
  TensorBuilder &b = site.b;
  Value indices = sortByNetwork(b, shapeOf(site[0]), dim, [&](Value lhs, Value rhs) {
    Values pairs;
    for (Value operand : site.operands)
      pairs.append({takeAlong(b, operand, dim, lhs), takeAlong(b, operand, dim, rhs)});
    Values results = site.importer.mapRegion(site.region(0), pairs);
    site.require(results.size() == 1 && elementOf(results[0]).isInteger(1),
                 "needs a comparator that returns one i1");
    return results[0];
  });
  return llvm::map_to_vector(site.operands,
                             [&](Value operand) { return takeAlong(b, operand, dim, indices); });
}

static Values sortOp(OpSite &site) {
  ArrayRef<int64_t> shape = shapeOf(site[0]);
  int64_t rank = std::ssize(shape), dim = site.numbers("dimension", 1, -1).front();
  site.require(dim >= -rank && dim < rank, "has no such dimension");
  dim = (dim + rank) % rank;
  for (size_t index = 0; index < site.operands.size(); ++index)
    site.require(shapeOf(site[index]) == shape, "needs operands of one shape");
  site.require(site.region(0).getNumArguments() == 2 * site.operands.size(),
               "needs a comparator with two arguments for each operand");
  SmallVector<SortKey> keys = matchComparator(site.region(0));
  return keys.empty() ? sortByComparator(site, dim) : sortByKeys(site, keys, dim);
}

/// The first elements of operand 0 in the order of `key`, as many as the op's result has, and their
/// indices.
static Values takeFirst(OpSite &site, const SortKey &key, int64_t dim, Type indexElement) {
  TensorBuilder &b = site.b;
  Numbers shape(shapeOf(site[0]));
  site.require(site.shape().size() == shape.size() && site.shape()[dim] <= shape[dim],
               "cannot give more elements than it is given");
  shape[dim] = site.shape()[dim];
  site.requireShape(shape);
  EncodedKey encoded(site, key, key.descending);
  auto best = TopKOp::create(b, typeOf(encoded.get()).clone(shape),
                             RankedTensorType::get(shape, indexElement), encoded.get(), dim,
                             /*smallest=*/!key.descending);
  Value values = encoded.decode(best.getValues());
  return {values ? values : takeAlong(b, site[0], dim, best.getIndices()), best.getIndices()};
}

static Values topK(OpSite &site) {
  site.require(rankOf(site[0]) > 0, "needs an operand of at least one dimension");
  return takeFirst(site, {.operand = 0, .descending = true, .isTotalOrder = true},
                   typeOf(site[0]).getRank() - 1, site.b.getI32Type());
}

/// The exact answer meets any target for the recall.
static Values approximateTopK(OpSite &site) {
  auto callees = dyn_cast_if_present<ArrayAttr>(site.find("called_computations"));
  site.require(callees && callees.size() == 1, "needs a comparator");
  Region &comparator = site.importer.getFunction(callees[0]).getBody();
  SmallVector<SortKey> keys =
      comparator.hasOneBlock() ? matchComparator(comparator) : SmallVector<SortKey>();
  site.require(keys.size() == 1 && keys[0].operand == 0,
               "needs a comparator that orders by its first operand");

  int64_t dim = site.dim("reduction_dim", rankOf(site[0]));
  Values results = takeFirst(site, keys[0], dim, site.b.getI64Type());
  Value indices = results.pop_back_val();
  for (size_t index = 1; index < site.op->getNumResults(); ++index) {
    site.require(shapeOf(site[index]) == shapeOf(site[0]), "needs operands of one shape");
    results.push_back(takeAlong(site.b, site[index], dim, indices));
  }
  return results;
}

void addSorting(Lowerings &lowerings) {
  lowerings["stablehlo.sort"] = sortOp;
  for (StringRef name :
       {"chlo.top_k", "stablehlo.custom_call @mhlo.topk", "stablehlo.custom_call @TopK"})
    lowerings[name] = topK;
  lowerings["stablehlo.custom_call @ApproxTopK"] = approximateTopK;
}

} // namespace mw::stablehlo
