// Views of attention's tensors over all seven of its dimensions.
#include "codegen/cpu/kernels/AttentionDomain.h"

namespace mw::cpu {

AttentionDomain::AttentionDomain(ArrayRef<int64_t> sizes, Value query)
    : sizes(sizes), element(getAccumulatorType(elementOf(query))), heads(sizes, {Batch, Head}),
      groups(sizes, {Group}), queries(sizes, {Query}), queryRows(sizes, {Group, Query}),
      keys(sizes, {Key}), depth(sizes, {D}), features(sizes, {E}) {}

Shape AttentionDomain::spread(ArrayRef<int64_t> strides, ArrayRef<Dim> dims) {
  Shape result(DimCount, 0);
  for (auto [dim, stride] : llvm::zip_equal(dims, strides))
    result[dim] = stride;
  return result;
}

TensorView AttentionDomain::view(const Task &task, Value tensor, AccessAttr access,
                                 ArrayRef<Dim> dims) {
  return task.view(tensor, spread(access.getStrides(), dims), access.getOffset());
}

TensorView AttentionDomain::denseView(const Task &task, Value tensor, ArrayRef<Dim> dims) const {
  auto shape = llvm::map_to_vector(dims, [&](Dim dim) { return sizes[dim]; });
  return task.view(tensor, spread(rowMajorStrides(shape), dims));
}

LoopAxis AttentionDomain::stepsAlong(Dim dim) const {
  Shape steps = sizes.vec();
  steps[dim] /= takesPairs ? 2 : 1;
  return {steps, {dim}};
}

void ScoreTile::forEach(ArrayRef<Region *> regions,
                        function_ref<void(RegionEvaluator &, Expr, Expr)> body) const {
  forEachVector(task.b, columns, lanes, [&](Lanes indices, Expr column) {
    Point top = group.with(columns.axis, indices);
    RegionEvaluator atTop(task, top);
    for (Region *region : regions)
      if (!region->empty())
        atTop.hoist(*region, rows.axis);
    task.b.loop(rows.count, [&](Expr row) {
      RegionEvaluator evaluator = atTop.at(top.with(rows.axis, rows.first + row));
      body(evaluator, row, column);
    });
  });
}

Prefetch prefetchOneLine(const TensorView &view, const Point &first, AttentionDomain::Dim across,
                         const LoopAxis &along, Expr phase) {
  int64_t line = kCacheLine / bytesOfScalar(view.origin.element);
  Expr start = phase % ceilDiv(along.size(), line) * line;
  return {view.at(first.with(along, start)), view.strides[across], 1};
}

} // namespace mw::cpu
