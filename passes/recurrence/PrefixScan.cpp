#include "passes/recurrence/PrefixScan.h"

#include "passes/reshard/ShardedType.h"

namespace mw {

/// Each run first takes its neighbour's summary. Then, as in Hillis and Steele's scan, each hop
/// doubles the stretch that it knows of.
RunSummary PrefixScan::ofEarlierRuns(const RunSummary &own) const {
  DeviceBuilder &b = runs.b;
  std::string cause =
      llvm::formatv("{0} passes on a summary of each shard, since its length is on [{1}]", subject,
                    toString(runs.splits, b.mesh));
  auto fetch = [&](const RunSummary &known, int64_t distance) {
    RunSummary fetched;
    for (Value tensor : known)
      fetched.push_back(runs.send(tensor, dim, distance, cause));
    for (Value &future : fetched)
      future = runs.receive(future, dim, distance);
    return fetched;
  };

  int64_t direction = reverse ? -1 : 1;
  RunSummary known = fetch(own, direction);
  for (int64_t stretch = 1; stretch < runs.total - 1; stretch *= 2) {
    RunSummary longer = combine(fetch(known, direction * stretch), known);
    for (auto [tensor, next] : llvm::zip(known, longer))
      tensor = b.select(runs.reaches(shapeOf(tensor), dim, direction * stretch, /*margin=*/1), next,
                        tensor);
  }
  return known;
}

/// Along the last dimension.
static Value localCumsum(TensorBuilder &b, Value tile, bool reverse) {
  int64_t last = typeOf(tile).getRank() - 1;
  auto orient = [&](Value tensor) { return reverse ? b.reverse(tensor, last) : tensor; };
  return orient(CumsumOp::create(b, orient(tile), last));
}

Value partitionCumsum(DeviceBuilder &b, CumsumOp op, Value tile) {
  size_t dim = op.getDim();
  assert(dim + 1 == rankOf(op) && "normalising puts the dimension last");
  Layout layout = layoutOf(op, b.mesh);
  if (layout.sharding.dims[dim].empty())
    return localCumsum(b, tile, op.getReverse());

  ShardRuns runs(b, layout.shape[dim], layout.sharding.dims[dim]);
  tile = b.hidePadding(tile, layout, dim, Combiner::Sum);
  Value terms = runs.separate(elementOf(op).isFloat() ? b.widen(tile) : tile, dim);
  auto add = [&](const RunSummary &earlier, const RunSummary &later) {
    return RunSummary{b.add(earlier[0], later[0])};
  };
  auto within = static_cast<int64_t>(dim) + 1;
  Value carried = PrefixScan{runs, dim, op.getReverse(), add, "the prefix sum"}.ofEarlierRuns(
      {b.reduce(Reduction::Sum, terms, within)})[0];
  Value sums =
      b.add(localCumsum(b, terms, op.getReverse()), b.expand(carried, shapeOf(terms), within));
  return runs.join(b.convert(sums, elementOf(op)), dim);
}

} // namespace mw
