#include "frontends/lowering/Indexing.h"

#include "mlir/IR/Matchers.h"

namespace mw {
namespace {

/// A lookup as `mw.gather` and `mw.scatter` take it, with one indexed dimension. The dimensions
/// that the entries cover in full stay as they are, and so can be cut across devices; the others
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
    int64_t place = indexed.empty() ? 0 : indexed.front();
    order.insert(order.begin() + place, indexed.begin(), indexed.end());
    flatShape.insert(flatShape.begin() + place, merged);
    tableLetters.insert(tableLetters.begin() + place, kIndexed);
  }

  Value read(Value from) {
    return b.gather(tableLetters + "," + indexLetters + "->" + entryLetters, flatten(from), index);
  }

  Value combine(Value into, Value updates, Reduction reduction) {
    Value neutral = b.identity(updates.getType(), toCombiner(reduction));
    Value placed =
        place(reduction, keepInside(updates, neutral, entryLetters), entryLetters, tableLetters);
    placed = unflatten(placed);
    if (reduction == Reduction::Sum)
      return matchPattern(into, m_AnyZeroFloat()) ? placed : b.add(into, placed);
    return reduction == Reduction::Max ? b.max(into, placed) : b.min(into, placed);
  }

  /// Finds for each place the last entry that names it, and then fetches that entry.
  Value overwrite(Value into, Value updates) {
    Lookup fetch{SmallVector<Lookup::Dim>(entries.size())};
    std::string winnerLetters;
    for (auto [dim, letter] : llvm::enumerate(tableLetters)) {
      if (letter != kIndexed)
        fetch.dims[entryLetters.find(letter)].along = dim;
      if (letter == kIndexed || StringRef(indexLetters).contains(letter)) {
        winnerLetters += letter;
        fetch.startDims.push_back(int64_t(dim));
      }
    }

    Value number = b.constantLike(index, 0);
    for (auto [dim, letter] : llvm::enumerate(indexLetters))
      if (!isShared(letter))
        number = b.add(b.mul(number, double(indexShape[dim])), b.iota(indexShape, dim));
    number = keepInside(number, b.constantLike(number, -1), indexLetters);
    Value winner = place(Reduction::Max, number, indexLetters, winnerLetters);

    Value rest = b.max(winner, b.constantLike(winner, 0));
    for (size_t dim : llvm::reverse(llvm::seq(entries.size())))
      if (!fetch.dims[dim].along) {
        Value size = b.constantLike(rest, double(entries[dim]));
        fetch.dims[dim].start = b.apply<arith::RemSIOp>(rest, size);
        rest = b.div(rest, size);
      }
    Value untouched = b.broadcast(b.less(winner, 0), flatShape, fetch.startDims);
    return unflatten(b.select(untouched, flatten(into), gather(b, updates, fetch, flatShape)));
  }

private:
  static constexpr char kIndexed = 'z';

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

  Value place(Reduction reduction, Value updates, const std::string &from, const std::string &to) {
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

/// A start that is at most `last`, if it is a constant.
static std::optional<int64_t> knownStart(Value start, int64_t last) {
  APInt value;
  if (last == 0)
    return 0;
  if (matchPattern(start, m_ConstantInt(&value)))
    return std::clamp<int64_t>(value.getSExtValue(), 0, last);
  return std::nullopt;
}

static Value repeatedStart(TensorBuilder &b, Value start, int64_t last, int64_t count) {
  return b.broadcast(b.clamp(b.convert(start, b.getI64Type()), 0, double(last)), count, {});
}

Value dynamicSlice(TensorBuilder &b, Value input, ValueRange starts, ArrayRef<int64_t> shape) {
  for (auto [dim, start, size] : llvm::enumerate(starts, shape)) {
    SmallVector<int64_t> offsets(shape.size()), box(shapeOf(input));
    int64_t last = box[dim] - size;
    if (std::optional<int64_t> known = knownStart(start, last)) {
      offsets[dim] = *known;
      box[dim] = size;
      input = b.slice(input, offsets, box);
    } else {
      input = b.take(input, dim, b.add(repeatedStart(b, start, last, size), b.iota(size, 0)));
    }
  }
  return input;
}

/// Stretches the update to the input's shape one dimension at a time, and then chooses.
Value dynamicUpdateSlice(TensorBuilder &b, Value input, Value update, ValueRange starts) {
  ArrayRef<int64_t> shape = shapeOf(input);
  auto allDims = llvm::to_vector(llvm::seq(typeOf(input).getRank()));
  Value inside;
  for (auto [dim, start, whole] : llvm::enumerate(starts, shape)) {
    SmallVector<int64_t> offsets(shape.size()), box(shapeOf(update));
    int64_t size = std::exchange(box[dim], whole), last = whole - size;
    if (last == 0)
      continue;
    Value source = b.sub(b.iota(whole, 0), repeatedStart(b, start, last, whole));
    Value covered = b.equal(source, b.clamp(source, 0, double(size - 1)));
    inside = b.both(inside, b.broadcast(covered, shape, int64_t(dim)));
    if (size == 1) {
      update = b.broadcast(update, box, allDims);
    } else if (std::optional<int64_t> known = knownStart(start, last)) {
      offsets[dim] = *known;
      update = b.pad(update, offsets, box, 0);
    } else {
      update = b.take(update, dim, source);
    }
  }
  return inside ? b.select(inside, update, input) : update;
}

} // namespace mw
