// A back end only finds the ascending order of integers. Every other order is mapped to that here,
// and the elements are then gathered by their positions.
#include "passes/partition/PartitionOrder.h"

#include "ir/Letters.h"
#include "passes/partition/Sorting.h"
#include "passes/reshard/ShardedType.h"

namespace mw {

/// Integers of i32 or i64 that ascend as `values` do, or as they descend.
static Value sortKeys(TensorBuilder &b, Value values, bool descending) {
  Type integer = b.getIntegerType(std::max(elementOf(values).getIntOrFloatBitWidth(), 32U));
  Value keys;
  if (elementOf(values).isFloat()) {
    // Floats of one sign are ordered as their magnitudes' bits are.
    Value wide = b.widen(values);
    Value bits = arith::BitcastOp::create(b, typeOf(wide).clone(integer), wide);
    Value highest = b.identity(bits.getType(), Combiner::Min);
    Value magnitude = b.apply<arith::AndIOp>(bits, highest);
    keys = b.select(b.less(bits, 0), b.sub(b.constantLike(bits, 0), magnitude), magnitude);
    keys = b.select(b.apply<arith::CmpFOp>(arith::CmpFPredicate::UNO, wide, wide), highest, keys);
  } else {
    keys = b.convert(values, integer);
  }
  return descending ? b.apply<arith::XOrIOp>(keys, b.constantLike(keys, -1)) : keys;
}

/// The elements of `input` at `positions` along `dim`, which differ from row to row.
static Value takeAlong(TensorBuilder &b, Value input, size_t dim, Value positions) {
  std::string taken = Subscripts::alphabet(rankOf(input)), whole = taken;
  whole[dim] = 'z';
  return b.gather(spell(whole, taken, taken), input, positions);
}

/// An argsort by several keys, each of which breaks the ties of those before it. Stable sorts by
/// each, from the last to the first, give that order.
static Value argsortByAll(TensorBuilder &b, ArrayRef<Value> keys, size_t dim, int64_t count) {
  if (keys.size() == 1)
    return argsort(b, keys.front(), dim, count);
  Value minor = argsortByAll(b, keys.drop_front(), dim, shapeOf(keys.front())[dim]);
  return takeAlong(b, minor, dim, argsort(b, takeAlong(b, keys.front(), dim, minor), dim, count));
}

SmallVector<Value> partitionOrder(DeviceBuilder &b, SortOp op, ArrayRef<Value> tiles) {
  size_t dim = op.getDim();
  auto keys = llvm::map_to_vector(tiles.take_front(op.getKeys()), [&](Value tile) {
    return sortKeys(b, tile, op.getDescending());
  });
  Value order = argsortByAll(b, keys, dim, shapeOf(tiles.front())[dim]);
  return llvm::map_to_vector(tiles, [&](Value tile) { return takeAlong(b, tile, dim, order); });
}

namespace {

/// The best elements along a dimension, and their global indices.
struct Candidates {
  Value values, indices;
};

class TopK {
public:
  TopK(DeviceBuilder &b, TopKOp op)
      : b(b), op(op), dim(op.getDim()), k(shapeOf(op.getValues())[dim]),
        input(layoutOf(op.getInput(), b.mesh)), splits(input.sharding.dims[dim]),
        indexType(b.getIntegerType(llvm::isInt<32>(input.shape[dim]) ? 32 : 64)),
        cause(llvm::formatv("the top_k selects along dimension {0}, which is on [{1}]", dim,
                            toString(splits, b.mesh))) {}

  Candidates run(Value tile) {
    if (splits.empty())
      return amongAll(tile);
    if (!candidatesAreSmaller())
      return amongAll(gather(tile, input));
    return merge(amongOwn(tile));
  }

private:
  Value keysOf(Value values) { return sortKeys(b, values, /*descending=*/!op.getSmallest()); }

  /// Whether a device's best k, with their indices, take fewer bytes than its shard.
  bool candidatesAreSmaller() {
    int64_t width = byteWidth(getDType(elementOf(op.getInput())));
    return k * (width + byteWidth(getDType(indexType))) < input.localShape()[dim] * width;
  }

  Value gather(Value tile, const Layout &from) {
    return b.reshard(tile, from, shardingOf(op.getValues(), b.mesh), cause);
  }

  Candidates amongAll(Value whole) {
    Value order = argsort(b, keysOf(whole), dim, k);
    return {takeAlong(b, whole, dim, order), order};
  }

  /// Padding comes last. If it is among the best all the same, its index is the dimension's size.
  Candidates amongOwn(Value tile) {
    Value order = argsort(b, b.hidePadding(keysOf(tile), input, dim, Combiner::Min), dim, k);
    std::string letters = Subscripts::alphabet(rankOf(tile));
    Value indices =
        b.gather(spell("z", letters, letters), b.positions(input.shape[dim], splits), order);
    return {takeAlong(b, tile, dim, order), b.convert(indices, indexType)};
  }

  Candidates merge(Candidates own) {
    Layout spread = input;
    for (Split &split : spread.sharding.dims[dim])
      split = {split.axis};
    spread.sharding.dims[dim] = canonical(spread.sharding.dims[dim]);
    spread.shape[dim] = k * groupSize(axesOf(splits));
    Value values = gather(own.values, spread), indices = gather(own.indices, spread);

    Value keys = keysOf(values);
    keys = b.select(b.less(indices, static_cast<double>(input.shape[dim])), keys,
                    b.identity(keys.getType(), Combiner::Min));
    Value order = argsortByAll(b, {keys, indices}, dim, k);
    return {takeAlong(b, values, dim, order), takeAlong(b, indices, dim, order)};
  }

  DeviceBuilder &b;
  TopKOp op;
  size_t dim;
  int64_t k;
  Layout input;
  Splits splits;
  /// The type in which the candidates' indices are sent.
  Type indexType;
  std::string cause;
};

} // namespace

SmallVector<Value> partitionOrder(DeviceBuilder &b, TopKOp op, ArrayRef<Value> tiles) {
  Candidates best = TopK(b, op).run(tiles.front());
  return {best.values, b.convert(best.indices, elementOf(op.getIndices()))};
}

} // namespace mw
