#include "codegen/xla/ScoreTiles.h"

#include "support/Error.h"

namespace mw::xla {

Tiling::Tiling(int64_t size, int64_t block, int64_t multiple)
    : size(size), tile(ceilDiv(ceilDiv(size, ceilDiv(size, block)), multiple) * multiple),
      count(ceilDiv(size, tile)) {}

ScoreTiles::ScoreTiles(Writer &w, Operation *kernel, Dims sizes, int64_t block, int64_t multiple,
                       Lookup lookUp)
    : queries(sizes[kQueryDim], block, multiple), keys(sizes[kKeyDim], block, multiple), w(w),
      mask(kernel->getRegion(1)), sizes(sizes.take_front(kKeyDim + 1).vec()) {
  kernel->walk([&](LoadOp load) { loads[load] = viewOf(load, lookUp(load.getTensor())); });
  if (mask.empty())
    return;
  bounds.emplace(mask, ArrayRef<size_t>{kQueryDim}, ArrayRef<size_t>{kKeyDim});
  Values whole = loads;
  for (Value input : bounds->inputs()) {
    Tensor values = compute(input, whole);
    inputBounds.emplace_back(bounds->boundsOf(input).low, extremeByTile(Combiner::Min, values));
    inputBounds.emplace_back(bounds->boundsOf(input).high, extremeByTile(Combiner::Max, values));
  }
}

/// The partitioner loads dense tensors, so the strides give the order of their dimensions. Padding
/// repeats the last query or key, so that it changes no tile's bounds.
Tensor ScoreTiles::viewOf(LoadOp load, const Tensor &tensor) {
  ArrayRef<int64_t> strides = load.getAccess().getStrides();
  auto dims = llvm::to_vector(llvm::seq<int64_t>(kKeyDim + 1));
  std::ranges::stable_sort(dims, std::greater(), [&](int64_t dim) { return strides[dim]; });
  Shape shape, order(dims.size());
  for (auto [place, dim] : llvm::enumerate(dims)) {
    shape.push_back(strides[dim] == 0 ? 1 : sizes[dim]);
    order[dim] = static_cast<int64_t>(place);
  }
  Tensor view = w.transpose(w.reshape(tensor, shape), order);
  for (int64_t dim : {kQueryDim, kKeyDim})
    if (int64_t size = view.shape()[dim], missing = along(dim).padded() - size;
        size > 1 && missing > 0) {
      Tensor last = w.slice(view, withSize(Shape(view.rank()), dim, size - 1),
                            withSize(view.shape(), dim, 1));
      view = w.concatenate({view, w.broadcast(last, withSize(view.shape(), dim, missing))}, dim);
    }
  return view;
}

Tensor ScoreTiles::compute(Value scalar, Values &known) {
  if (Tensor found = known.lookup(scalar))
    return found;
  Operation *op = scalar.getDefiningOp();
  Tensor result = writeElementwise(
      w, op,
      llvm::map_to_vector<2>(op->getOperands(), [&](Value each) { return compute(each, known); }));
  if (!result)
    throw InputError("--target xla cannot write " + op->getName().getStringRef().str() +
                     " in an attention");
  return known[scalar] = result;
}

Tensor ScoreTiles::extremeByTile(Combiner how, const Tensor &x) {
  if (x.rank() == 0)
    return w.convert(x, w.types.getI64Type());
  Shape shape = x.shape().take_front(kQueryDim).vec();
  for (int64_t dim : {kQueryDim, kKeyDim}) {
    int64_t count = x.shape()[dim] > 1 ? along(dim).count : 1;
    shape.insert(shape.end(), {count, x.shape()[dim] / count});
  }
  return w.convert(w.reduce(how, w.reshape(x, shape), {kQueryDim + 1, kKeyDim + 2}),
                   w.types.getI64Type());
}

std::array<Tensor, 2> ScoreTiles::classify(int64_t fixedDim, const Tensor &index) {
  int64_t freeDim = kQueryDim + kKeyDim - fixedDim, count = along(freeDim).count;
  Tensor any = w.constant(count, w.types.getI1Type(), 1), all = any;
  if (bounds) {
    Values known;
    for (const auto &[argument, byTile] : inputBounds)
      known[argument] = byTile.rank() == 0 ? byTile : w.dynamicSlice(byTile, fixedDim, index, 1);
    auto overHeads = [&](Combiner how, Value truth) {
      Tensor each = compute(truth, known);
      return w.broadcast(each.rank() == 0 ? each : w.reduce(how, each, {0, 1, 2, fixedDim}), count);
    };
    any = overHeads(Combiner::Max, bounds->seesAny());
    all = overHeads(Combiner::Min, bounds->seesAll());
  }
  if (keys.padded() > keys.size)
    all = w.both(all, w.compare("LT", fixedDim == kKeyDim ? index : w.iota(count, 0),
                                w.index(keys.count - 1)));
  return {any, all};
}

Tensors
ScoreTiles::forEachVisible(int64_t fixedDim, const Tensor &index, Tensors carries,
                           function_ref<Tensors(const Corner &, bool, const Tensors &)> body) {
  const Tiling &free = along(kQueryDim + kKeyDim - fixedDim);
  Tensor start = w.mul(index, w.index(along(fixedDim).tile));
  auto visit = [&](const Tensor &tile, bool isMasked, const Tensors &given) {
    Tensor other = w.mul(tile, w.index(free.tile));
    return body(fixedDim == kQueryDim ? Corner{start, other} : Corner{other, start}, isMasked,
                given);
  };
  if (!bounds && keys.padded() == keys.size)
    return w.repeat(free.count, carries, [&](const Tensor &tile, const Tensors &given) {
      return visit(tile, false, given);
    });

  auto [any, all] = classify(fixedDim, index);
  for (bool isMasked : {false, true}) {
    Tensor end = w.index(free.count),
           tiles = w.select(isMasked ? w.both(any, w.apply("not", all)) : all,
                            w.iota(free.count, 0), end);
    auto after = [&](const Tensor &tile) {
      return w.apply(
          "minimum",
          {end, w.reduce(Combiner::Min, w.select(w.compare("GT", tiles, tile), tiles, end), 0)});
    };
    carries.push_back(after(w.index(-1)));
    carries = w.loop(
        carries, [&](const Tensors &given) { return w.compare("LT", given.back(), end); },
        [&](Tensors given) {
          Tensor tile = given.pop_back_val();
          given = visit(tile, isMasked, given);
          given.push_back(after(tile));
          return given;
        });
    carries.pop_back();
  }
  return carries;
}

Tensors ScoreTiles::evaluate(Region &region, const Corner &corner, const Tensors &arguments) {
  Values known;
  for (auto [argument, tensor] : llvm::zip(region.getArguments(), arguments))
    known[argument] = tensor;
  for (LoadOp load : region.getOps<LoadOp>()) {
    Tensor part = loads.at(load);
    for (auto [dim, start] : llvm::zip(std::array{kQueryDim, kKeyDim}, corner))
      if (part.shape()[dim] > 1)
        part = w.dynamicSlice(part, dim, start, along(dim).tile);
    known[load] = part;
  }
  return llvm::map_to_vector<2>(region.front().getTerminator()->getOperands(),
                                [&](Value each) { return compute(each, known); });
}

Tensor ScoreTiles::sees(const Corner &corner) {
  Tensor isReal;
  if (keys.padded() > keys.size)
    isReal = w.compare("LT", w.add(w.iota({1, 1, 1, 1, keys.tile}, kKeyDim), corner[1]),
                       w.index(keys.size));
  return w.both(isReal, mask.empty() ? Tensor() : evaluate(mask, corner).front());
}

} // namespace mw::xla
