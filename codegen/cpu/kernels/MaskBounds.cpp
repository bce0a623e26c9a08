// Interval arithmetic, as generated code.
#include "codegen/cpu/kernels/MaskBounds.h"

namespace mw::cpu {

static Interval anyValueOf(Builder &b, Type type) {
  if (type.isInteger(1))
    return {b.typed(0), b.typed(1)};
  unsigned bits = type.getIntOrFloatBitWidth();
  return {b.typed(llvm::minIntN(bits)), b.typed(llvm::maxIntN(bits))};
}

static Interval truth(Expr surely, Expr possibly) {
  Type i64 = surely.builder().i64;
  return {convert(surely, i64), convert(possibly, i64)};
}

static Interval negation(Interval x) { return {1 - x.high, 1 - x.low}; }
static Interval less(Interval x, Interval y) { return truth(x.high < y.low, x.low < y.high); }

static Interval equal(Interval x, Interval y) {
  return truth((x.low == y.high) & (x.high == y.low), (x.low <= y.high) & (y.low <= x.high));
}

static Interval either(Expr condition, Interval ifTrue, Interval ifFalse) {
  return {select(condition, ifTrue.low, ifFalse.low), select(condition, ifTrue.high, ifFalse.high)};
}

static Interval compare(arith::CmpIOp op, Interval x, Interval y) {
  using enum arith::CmpIPredicate;
  Builder &b = x.low.builder();
  arith::CmpIPredicate predicate = op.getPredicate();
  if (predicate == eq || predicate == ne)
    return predicate == eq ? equal(x, y) : negation(equal(x, y));
  if (op.getLhs().getType().isInteger(1))
    return anyValueOf(b, b.i1);

  bool swaps = llvm::is_contained({sgt, ugt, sle, ule}, predicate);
  Interval result = swaps ? less(y, x) : less(x, y);
  if (llvm::is_contained({sle, ule, sge, uge}, predicate))
    result = negation(result);
  if (llvm::is_contained({slt, sle, sgt, sge}, predicate))
    return result;
  return either((x.low >= 0) & (y.low >= 0), result, anyValueOf(b, b.i1));
}

/// The bounds of a result of `type` whose exact value is between `low` and `high`, and may wrap.
static Interval unlessWrapped(Expr low, Expr high, Type type) {
  Builder &b = low.builder();
  Interval any = anyValueOf(b, type);
  Expr fits = (low >= convert(any.low, low.type())) & (high <= convert(any.high, low.type()));
  return either(fits, {convert(low, b.i64), convert(high, b.i64)}, any);
}

static Expr widen(Expr x) { return convert(x, x.builder().i128); }

static bool hasRule(Operation *op) {
  if (isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op))
    return op->getResult(0).getType().isInteger(1);
  if (isa<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp, arith::ExtSIOp>(op))
    return !op->getOperand(0).getType().isInteger(1);
  return isa<arith::CmpIOp, arith::SelectOp, arith::ExtUIOp, arith::TruncIOp>(op);
}

Interval MaskBounds::propagate(Operation *op) {
  Type type = op->getResult(0).getType();
  if (!hasRule(op))
    return anyValueOf(task.b, type);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return bound(x); });
  Interval x = operands.front(), y = operands.back();
  return TypeSwitch<Operation *, Interval>(op)
      .Case([&](arith::CmpIOp comparison) { return compare(comparison, x, y); })
      .Case<arith::AndIOp, arith::MinSIOp>(
          [&](auto) { return Interval{min(x.low, y.low), min(x.high, y.high)}; })
      .Case<arith::OrIOp, arith::MaxSIOp>(
          [&](auto) { return Interval{max(x.low, y.low), max(x.high, y.high)}; })
      .Case([&](arith::XOrIOp) { return negation(equal(x, y)); })
      .Case([&](arith::AddIOp) {
        return unlessWrapped(widen(x.low) + widen(y.low), widen(x.high) + widen(y.high), type);
      })
      .Case([&](arith::SubIOp) {
        return unlessWrapped(widen(x.low) - widen(y.high), widen(x.high) - widen(y.low), type);
      })
      .Case([&](arith::SelectOp) {
        Interval ifTrue = operands[1], ifFalse = operands[2];
        Interval hull{min(ifTrue.low, ifFalse.low), max(ifTrue.high, ifFalse.high)};
        return either(x.low == 1, ifTrue, either(x.high == 0, ifFalse, hull));
      })
      .Case([&](arith::ExtUIOp) { return either(x.low >= 0, x, anyValueOf(task.b, type)); })
      .Default([&](Operation *) { return unlessWrapped(x.low, x.high, type); });
}

Interval MaskBounds::scan(Value value) const {
  Builder &b = task.b;
  bool byQuery = queryVarying.contains(value), byKey = keyVarying.contains(value);
  if (!byQuery && !byKey) {
    Expr only = convert(RegionEvaluator(task, base).evaluate(value), b.i64);
    return {only, only};
  }

  const Span &inner = byKey ? keys : queries;
  Span outer = byKey && byQuery ? queries : Span::all(Axis());
  int lanes = b.machine.lanes(sizeof(int64_t));
  Interval any = anyValueOf(b, b.i64);
  Variable low = b.variable(vectorOf(b.i64, lanes), any.high);
  Variable high = b.variable(vectorOf(b.i64, lanes), any.low);
  b.loop(outer.count, [&](Expr index) {
    forEachVector(b, inner, lanes, [&](Lanes indices, Expr) {
      Point point = base.with(outer.axis, outer.first + index).with(inner.axis, indices);
      Expr x = convert(RegionEvaluator(task, point).evaluate(value), b.i64);
      Interval wider{min(x, low.get()), max(x, high.get())};
      if (indices.mask)
        wider = either(indices.mask, wider, {low.get(), high.get()});
      low.set(wider.low);
      high.set(wider.high);
    });
  });
  return {combineLanes(low.get(), min), combineLanes(high.get(), max)};
}

Interval MaskBounds::bound(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Operation *op = value.getDefiningOp();
  bool mixed = queryVarying.contains(value) && keyVarying.contains(value);
  Interval result = mixed && !isa<LoadOp, IndexOp>(op) ? propagate(op) : scan(value);
  return known[value] = result;
}

MaskBounds::MaskBounds(const Task &task, Region &mask, const Point &head, const Axis &queryAxes,
                       Span keys)
    : task(task), mask(mask), base(head), keys(std::move(keys)),
      keyVarying(valuesVaryingAlong(mask, this->keys.axis)) {
  DenseSet<Value> later = valuesVaryingAlong(mask, queryAxes);
  for (Operation &op : mask.getOps()) {
    bool mixed =
        hasRule(&op) && later.contains(op.getResult(0)) && keyVarying.contains(op.getResult(0));
    if (!mixed && !isa<YieldOp>(op))
      continue;
    for (Value operand : op.getOperands())
      if (!later.contains(operand) && operand.getType().isInteger())
        bound(operand);
  }
}

MaskBounds::Verdict MaskBounds::judge(const Point &group, const Span &tileQueries) const {
  if (mask.empty())
    return {true, true};
  MaskBounds tile = *this;
  tile.base = group;
  tile.queries = tileQueries;
  tile.queryVarying = valuesVaryingAlong(mask, tileQueries.axis);
  Interval sees = tile.bound(mask.front().getTerminator()->getOperand(0));
  return {sees.high != 0, sees.low != 0};
}

} // namespace mw::cpu
