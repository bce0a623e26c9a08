#include "codegen/cpu/kernels/TileClassifier.h"

namespace mw::cpu {

TileClassifier::TileClassifier(const Task &task, Region &mask, const Point &head,
                               const LoopAxis &queryRows, const LoopAxis &tileAxis, Span keys)
    : task(task), keys(std::move(keys)) {
  if (mask.empty())
    return;
  bounds.emplace(mask, tileAxis.dimensions(), this->keys.axis.dimensions());
  DenseSet<Value> byQuery = valuesVaryingAlong(mask, queryRows);
  for (Value input : bounds->inputs())
    if (!byQuery.contains(input))
      scannedOnce[input] = scan(input, head, {});
}

Interval<Expr> TileClassifier::scan(Value input, const Point &base, const Span &queries) const {
  Builder &b = task.b;
  TileSides sides = bounds->sidesOf(input);
  if (sides == TileSides::Neither) {
    Expr only = convert(RegionEvaluator(task, base).evaluate(input), b.i64);
    return {only, only};
  }
  const Span &inner = sides == TileSides::Queries ? queries : keys;
  Span outer = sides == TileSides::Both ? queries : Span::all(LoopAxis());
  int lanes = b.subtarget.lanes(sizeof(int64_t));
  Variable low = b.variable(vectorOf(b.i64, lanes), INT64_MAX);
  Variable high = b.variable(vectorOf(b.i64, lanes), INT64_MIN);
  b.loop(outer.count, [&](Expr index) {
    forEachVector(b, inner, lanes, [&](Lanes indices, Expr) {
      Point point = base.with(outer.axis, outer.first + index).with(inner.axis, indices);
      Expr x = convert(RegionEvaluator(task, point).evaluate(input), b.i64);
      Expr isReal = indices.mask ? indices.mask : 1;
      low.set(select(isReal, min(x, low.get()), low.get()));
      high.set(select(isReal, max(x, high.get()), high.get()));
    });
  });
  return {combineLanes(low.get(), min), combineLanes(high.get(), max)};
}

TileClassifier::Verdict TileClassifier::classify(const Point &group, const Span &queries) const {
  if (!bounds)
    return {true, true};
  RegionEvaluator code(task, group);
  for (Value input : bounds->inputs()) {
    auto [low, high] =
        scannedOnce.contains(input) ? scannedOnce.at(input) : scan(input, group, queries);
    code.bind(bounds->boundsOf(input).low, low);
    code.bind(bounds->boundsOf(input).high, high);
  }
  return {code.evaluate(bounds->seesAny()), code.evaluate(bounds->seesAll())};
}

} // namespace mw::cpu
