#include "frontends/lowering/Indexing.h"

#include "mlir/IR/Matchers.h"

namespace mw {
namespace {

/// A lookup as `mw.gather` and `mw.scatter` take it, with one indexed dimension. The dimensions
/// that the entries cover in full stay as they are, and so can be sharded; the others
/// are merged into the indexed one.
class FlatLookup {
public:
  FlatLookup(TensorBuilder &b, ArrayRef<int64_t> table, const Lookup &lookup,
             ArrayRef<int64_t> entries)
      : b(b), table(table), entries(entries), lookup(lookup),
        entryLetters(Subscripts::alphabet(entries.size())) {
    SmallVector<int64_t> indexed;
    for (auto [dim, each] : llvm::enumerate(lookup.dims))
      (each.along && extent(dim) == table[dim] ? order : indexed).push_back(int64_t(dim));
    for (int64_t dim : order) {
      tableLetters += entryLetters[*lookup.dims[dim].along];
      flatShape.push_back(table[dim]);
    }
    for (auto [dim, letter] : llvm::enumerate(entryLetters))
      if (!isShared(letter) || llvm::is_contained(lookup.startDims, int64_t(dim))) {
        indexLetters += letter;
        indexShape.push_back(entries[dim]);
      }

    int64_t merged = 1;
    for (int64_t dim : indexed) {
      Value next = indexAlong(dim);
      index = index ? b.add(b.mul(index, double(table[dim])), next) : next;
      merged *= table[dim];
    }
    if (!index)
      index = b.constant(RankedTensorType::get(indexShape, b.getI64Type()), 0);
    int64_t position = indexed.empty() ? 0 : indexed.front();
    order.insert(order.begin() + position, indexed.begin(), indexed.end());
    flatShape.insert(flatShape.begin() + position, merged);
    tableLetters.insert(tableLetters.begin() + position, kIndexed);

    for (auto [dim, letter] : llvm::enumerate(tableLetters)) {
      if (letter == kIndexed || StringRef(indexLetters).contains(letter)) {
        chosenLetters += letter;
        chosenDims.push_back(int64_t(dim));
      }
    }
  }

  Value read(Value from) {
    return b.gather(tableLetters + "," + indexLetters + "->" + entryLetters, flatten(from), index);
  }

  Value combine(Value into, Value updates, Reduction reduction) {
    Value neutral = b.identity(updates.getType(), toCombiner(reduction));
    Value placed = scatterAs(reduction, keepInside(updates, neutral, entryLetters), entryLetters,
                             tableLetters);
    placed = unflatten(placed);
    if (reduction == Reduction::Sum)
      return matchPattern(into, m_AnyZeroFloat()) ? placed : b.add(into, placed);
    return reduction == Reduction::Max ? b.max(into, placed) : b.min(into, placed);
  }

  /// Finds for each element the last entry that names it, and then fetches that entry.
  Value overwrite(Value into, Value updates) {
    Value last = findEntries(Reduction::Max, numberEntries());
    return unflatten(b.select(lacksEntry(last), flatten(into), fetch(updates, last)));
  }

  /// In each round, every element takes the first of its entries that it has not taken yet.
  SmallVector<Value> combineInOrder(ValueRange tables, ValueRange updates,
                                    ElementwiseCombiner combine, bool areUnique) {
    auto applyRound = [&](ValueRange old, Value chosen) {
      SmallVector<Value> next = combine(
          old, llvm::map_to_vector(updates, [&](Value each) { return fetch(each, chosen); }));
      for (auto [element, kept] : llvm::zip(next, old))
        element = b.select(lacksEntry(chosen), kept, element);
      return next;
    };
    auto flat = llvm::map_to_vector(tables, [&](Value each) { return flatten(each); });
    Value numbers = numberEntries();
    flat = areUnique ? applyRound(flat, findEntries(Reduction::Max, numbers))
                     : repeatRounds(flat, numbers, applyRound);
    return llvm::map_to_vector(flat, [&](Value each) { return unflatten(each); });
  }

private:
  static constexpr char kIndexed = 'z';

  /// Counts the indices in row-major order. One whose window is not within the table gets -1.
  Value numberEntries() {
    Value number = b.constantLike(index, 0);
    for (auto [dim, letter] : llvm::enumerate(indexLetters))
      if (!isShared(letter))
        number = b.add(b.mul(number, double(indexShape[dim])), b.iota(indexShape, dim));
    return keepInside(number, b.constantLike(number, -1), indexLetters);
  }

  /// For each element, the least or the greatest number among the entries that name it.
  Value findEntries(Reduction reduction, Value numbers) {
    return scatterAs(reduction, numbers, indexLetters, chosenLetters);
  }

  /// An element without an entry holds -1, or the identity of the reduction.
  Value isNumber(Value chosen) {
    Value atLeastZero = b.lessEqual(b.constantLike(chosen, 0), chosen);
    return b.both(atLeastZero, b.less(chosen, double(elementCount(indexShape))));
  }

  Value lacksEntry(Value chosen) {
    return b.broadcast(b.equal(isNumber(chosen), 0), flatShape, chosenDims);
  }

  /// The entry of the chosen number for each element, or any entry where none is chosen.
  Value fetch(Value updates, Value chosen) {
    Lookup from{SmallVector<Lookup::Coordinate>(entries.size()), chosenDims};
    for (auto [dim, letter] : llvm::enumerate(tableLetters))
      if (letter != kIndexed)
        from.dims[entryLetters.find(letter)].along = dim;
    Value rest = b.max(chosen, b.constantLike(chosen, 0));
    for (size_t dim : llvm::reverse(llvm::seq(entries.size()))) {
      if (!from.dims[dim].along) {
        Value size = b.constantLike(rest, double(entries[dim]));
        from.dims[dim].start = b.apply<arith::RemSIOp>(rest, size);
        rest = b.div(rest, size);
      }
    }
    return gather(b, updates, from, flatShape);
  }

  /// The loop carries whether any element has an entry left, which ones are next, and the tables.
  SmallVector<Value> repeatRounds(ValueRange tables, Value numbers,
                                  function_ref<SmallVector<Value>(ValueRange, Value)> applyRound) {
    auto carriesAfter = [&](Value taken, ValueRange current) {
      Value chosen =
          findEntries(Reduction::Min, b.select(b.less(taken, numbers), numbers,
                                               b.identity(numbers.getType(), Combiner::Min)));
      SmallVector<int64_t> allDims = allDimsOf(chosen);
      SmallVector<Value> carries{b.reduce(Reduction::Max, isNumber(chosen), allDims), chosen};
      llvm::append_range(carries, current);
      return carries;
    };
    auto loop = WhileOp::create(b, carriesAfter(b.constantLike(numbers, -1), tables));
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(loop.getBody());
    Value chosen = loop.getCarries()[1];
    SmallVector<Value> next = applyRound(loop.getCarries().drop_front(2), chosen);
    Value taken = b.gather(chosenLetters + "," + indexLetters + "->" + indexLetters, chosen, index);
    YieldOp::create(b, carriesAfter(taken, next));
    return loop.getResults().drop_front(2);
  }

  bool isShared(char letter) const { return StringRef(tableLetters).contains(letter); }

  int64_t extent(size_t dim) const {
    return lookup.dims[dim].along ? entries[*lookup.dims[dim].along] : 1;
  }

  /// Repeats what is shaped like the starts over the dimensions with these letters.
  Value spread(Value perStart, ArrayRef<int64_t> shape, StringRef letters) {
    return b.broadcast(perStart, shape, llvm::map_to_vector(lookup.startDims, [&](int64_t dim) {
                         return int64_t(letters.find(entryLetters[dim]));
                       }));
  }

  Value clampedStart(size_t dim) {
    return b.clamp(b.convert(lookup.dims[dim].start, b.getI64Type()), 0,
                   double(table[dim] - extent(dim)));
  }

  Value indexAlong(size_t dim) {
    auto [start, along] = lookup.dims[dim];
    Value offset =
        extent(dim) > 1 ? b.iota(indexShape, indexLetters.find(entryLetters[*along])) : Value();
    if (!start)
      return offset ? offset : b.constant(RankedTensorType::get(indexShape, b.getI64Type()), 0);
    start = spread(clampedStart(dim), indexShape, indexLetters);
    return offset ? b.add(start, offset) : start;
  }

  Value keepInside(Value value, Value otherwise, StringRef letters) {
    Value inside;
    for (auto [dim, each] : llvm::enumerate(lookup.dims))
      if (each.start)
        inside = b.both(inside, b.equal(b.convert(each.start, b.getI64Type()), clampedStart(dim)));
    return inside ? b.select(spread(inside, shapeOf(value), letters), value, otherwise) : value;
  }

  Value scatterAs(Reduction reduction, Value updates, const std::string &from,
                  const std::string &to) {
    auto shape =
        llvm::map_to_vector(to, [&](char letter) { return flatShape[tableLetters.find(letter)]; });
    return ScatterOp::create(b, RankedTensorType::get(shape, elementOf(updates)), reduction,
                             from + "," + indexLetters + "->" + to, updates, index);
  }

  Value flatten(Value whole) { return b.reshape(b.transpose(whole, order), flatShape); }

  Value unflatten(Value flat) {
    auto shape = llvm::map_to_vector(order, [&](int64_t dim) { return table[dim]; });
    return b.broadcast(b.reshape(flat, shape), table, order);
  }

  TensorBuilder &b;
  ArrayRef<int64_t> table, entries;
  const Lookup &lookup;
  std::string entryLetters, tableLetters, indexLetters;
  /// The table's dimensions, with the merged ones side by side.
  SmallVector<int64_t> order;
  SmallVector<int64_t> flatShape, indexShape;
  /// The dimensions of the flat table along which elements can have different entries.
  std::string chosenLetters;
  SmallVector<int64_t> chosenDims;
  Value index;
};

} // namespace

Value gather(TensorBuilder &b, Value table, const Lookup &lookup, ArrayRef<int64_t> shape) {
  return FlatLookup(b, shapeOf(table), lookup, shape).read(table);
}

Value scatter(TensorBuilder &b, Value table, const Lookup &lookup, Value entries,
              std::optional<Reduction> reduction) {
  if (reduction && elementOf(table).isInteger(1)) {
    Value wide = scatter(b, b.convert(table, b.getI32Type()), lookup,
                         b.convert(entries, b.getI32Type()), reduction);
    return b.convert(wide, b.getI1Type());
  }
  FlatLookup flat(b, shapeOf(table), lookup, shapeOf(entries));
  return reduction ? flat.combine(table, entries, *reduction) : flat.overwrite(table, entries);
}

SmallVector<Value> scatterInOrder(TensorBuilder &b, ValueRange tables, const Lookup &lookup,
                                  ValueRange entries, ElementwiseCombiner combine, bool areUnique) {
  return FlatLookup(b, shapeOf(tables.front()), lookup, shapeOf(entries.front()))
      .combineInOrder(tables, entries, combine, areUnique);
}

} // namespace mw
