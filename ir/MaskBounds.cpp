#include "ir/MaskBounds.h"

namespace mw {

Interval<int64_t> fullRangeOf(Type integer) {
  unsigned bits = integer.getIntOrFloatBitWidth();
  if (bits == 1)
    return {0, 1};
  return {llvm::minIntN(bits), llvm::maxIntN(bits)};
}

namespace {

/// Emits the bounds of an op's result from those of its operands.
struct IntervalRules {
  using Bounds = Interval<Value>;
  using enum arith::CmpIPredicate;

  OpBuilder &builder;
  Location location;

  static bool hasRule(Operation *op) {
    if (isa<arith::SelectOp, arith::ExtUIOp, arith::TruncIOp>(op))
      return true;
    bool onBits = op->getOperand(0).getType().isInteger(1);
    if (isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op))
      return onBits;
    if (auto comparison = dyn_cast<arith::CmpIOp>(op))
      return !onBits || comparison.getPredicate() == eq || comparison.getPredicate() == ne;
    return !onBits && isa<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp,
                          arith::ExtSIOp, math::AbsIOp>(op);
  }

  Bounds apply(Operation *op, ArrayRef<Bounds> operands) {
    Type type = op->getResult(0).getType();
    Bounds x = operands.front(), y = operands.back();
    return TypeSwitch<Operation *, Bounds>(op)
        .Case([&](arith::CmpIOp comparison) { return compare(comparison.getPredicate(), x, y); })
        .Case<arith::AndIOp, arith::MinSIOp>([&](auto) { return monotone<arith::MinSIOp>(x, y); })
        .Case<arith::OrIOp, arith::MaxSIOp>([&](auto) { return monotone<arith::MaxSIOp>(x, y); })
        .Case([&](arith::XOrIOp) { return compare(ne, x, y); })
        .Case([&](arith::AddIOp) { return sum<arith::AddIOp>(x, y, type); })
        .Case([&](arith::SubIOp) { return sum<arith::SubIOp>(x, {y.high, y.low}, type); })
        .Case([&](math::AbsIOp) { return magnitude(x, type); })
        .Case([&](arith::SelectOp) { return choice(x, operands[1], y); })
        .Case([&](arith::ExtSIOp) { return x; })
        .Case([&](arith::ExtUIOp) { return onlyIf(isNatural(x), x, type); })
        .Case([&](arith::TruncIOp) { return onlyIf(fits(x, type), x, type); });
  }

  Bounds fullRange(Type type) {
    auto [low, high] = fullRangeOf(type);
    return {constant(low), constant(high)};
  }
  Value isTrue(Value bit) { return test(ne, bit, constant(0)); }

private:
  template <typename Op, typename... Arguments>
  Value emit(Arguments... arguments) {
    return Op::create(builder, location, arguments...);
  }
  Value constant(int64_t value) {
    return emit<arith::ConstantOp>(builder.getI64IntegerAttr(value));
  }
  Value test(arith::CmpIPredicate predicate, Value x, Value y) {
    return emit<arith::CmpIOp>(predicate, x, y);
  }
  Value allOf(std::initializer_list<Value> truths) {
    return std::accumulate(truths.begin() + 1, truths.end(), *truths.begin(),
                           [&](Value x, Value y) { return emit<arith::AndIOp>(x, y); });
  }
  Value isNatural(Bounds x) { return test(sge, x.low, constant(0)); }
  Value fits(Bounds x, Type type) {
    Bounds range = fullRange(type);
    return allOf({test(sge, x.low, range.low), test(sle, x.high, range.high)});
  }

  Bounds either(Value condition, Bounds x, Bounds y) {
    return {emit<arith::SelectOp>(condition, x.low, y.low),
            emit<arith::SelectOp>(condition, x.high, y.high)};
  }
  /// `x` where `condition` holds, and elsewhere any value of `type`.
  Bounds onlyIf(Value condition, Bounds x, Type type) {
    return either(condition, x, fullRange(type));
  }
  Bounds truth(Value surely, Value possibly) {
    return {emit<arith::ExtUIOp>(builder.getI64Type(), surely),
            emit<arith::ExtUIOp>(builder.getI64Type(), possibly)};
  }

  /// For an op that never decreases with either operand.
  template <typename Op>
  Bounds monotone(Bounds x, Bounds y) {
    return {emit<Op>(x.low, y.low), emit<Op>(x.high, y.high)};
  }

  Bounds compare(arith::CmpIPredicate predicate, Bounds x, Bounds y) {
    auto unsignedAs = [&](arith::CmpIPredicate ifNatural) {
      Value agrees = allOf({isNatural(x), isNatural(y)});
      return onlyIf(agrees, compare(ifNatural, x, y), builder.getI1Type());
    };
    switch (predicate) {
    case eq: {
      Value surely = allOf({test(eq, x.low, y.high), test(eq, x.high, y.low)});
      return truth(surely, allOf({test(sle, x.low, y.high), test(sle, y.low, x.high)}));
    }
    case ne: {
      Bounds equal = compare(eq, x, y);
      Value one = constant(1);
      return {emit<arith::SubIOp>(one, equal.high), emit<arith::SubIOp>(one, equal.low)};
    }
    case slt:
    case sle: {
      Value surely = test(predicate, x.high, y.low);
      return truth(surely, test(predicate, x.low, y.high));
    }
    case sgt:
    case sge:
      return compare(predicate == sgt ? slt : sle, y, x);
    case ult:
    case ule:
      return unsignedAs(predicate == ult ? slt : sle);
    case ugt:
    case uge:
      return unsignedAs(predicate == ugt ? sgt : sge);
    }
    llvm_unreachable("every predicate has a case");
  }

  /// Adds or subtracts each end of `y`. A result that may wrap round may have any value.
  template <typename Op>
  Bounds sum(Bounds x, Bounds y, Type type) {
    Bounds result = monotone<Op>(x, y);
    if (!type.isInteger(64))
      return onlyIf(fits(result, type), result, type);
    // Unless it wraps, a sum is below its first term just if the second is negative.
    auto isExact = [&](Value first, Value second, Value total) {
      Value shouldFall = test(std::is_same_v<Op, arith::AddIOp> ? slt : sgt, second, constant(0));
      return test(eq, shouldFall, test(slt, total, first));
    };
    return onlyIf(allOf({isExact(x.low, y.low, result.low), isExact(x.high, y.high, result.high)}),
                  result, type);
  }

  /// The magnitude of a type's lowest value wraps round.
  Bounds magnitude(Bounds x, Type type) {
    Value zero = constant(0);
    Bounds larger = monotone<arith::MaxSIOp>(
        x, {emit<arith::SubIOp>(zero, x.high), emit<arith::SubIOp>(zero, x.low)});
    larger.low = emit<arith::MaxSIOp>(larger.low, zero);
    return onlyIf(test(sgt, x.low, constant(fullRangeOf(type).low)), larger, type);
  }

  Bounds choice(Bounds condition, Bounds x, Bounds y) {
    Bounds hull{emit<arith::MinSIOp>(x.low, y.low), emit<arith::MaxSIOp>(x.high, y.high)};
    Bounds unlessSure = either(isTrue(condition.high), hull, y);
    return either(isTrue(condition.low), x, unlessSure);
  }
};

} // namespace

/// Whether `op` itself reads the position along one of these dimensions.
static bool movesAlong(Operation &op, ArrayRef<size_t> dims) {
  return TypeSwitch<Operation *, bool>(&op)
      .Case([&](PositionOp position) {
        return llvm::is_contained(dims, static_cast<size_t>(position.getDim()));
      })
      .Case<LoadOp, IndexOp>([&](auto reader) {
        return llvm::any_of(dims,
                            [&](size_t dim) { return reader.getAccess().getStrides()[dim] != 0; });
      })
      .Default(false);
}

MaskBounds::MaskBounds(Region &mask, ArrayRef<size_t> queryDims, ArrayRef<size_t> keyDims) {
  for (Operation &op : mask.front().without_terminator()) {
    auto changesAlong = [&](TileSides side, ArrayRef<size_t> dims) {
      return movesAlong(op, dims) || llvm::any_of(op.getOperands(), [&](Value operand) {
               return sidesOf(operand) == side || sidesOf(operand) == TileSides::Both;
             });
    };
    bool byQuery = changesAlong(TileSides::Queries, queryDims);
    TileSides ifNotByKey = byQuery ? TileSides::Queries : TileSides::Neither;
    TileSides ifByKey = byQuery ? TileSides::Both : TileSides::Keys;
    sides.try_emplace(op.getResult(0),
                      changesAlong(TileSides::Keys, keyDims) ? ifByKey : ifNotByKey);
  }
  OpBuilder builder(mask.getContext());
  builder.setInsertionPointToEnd(block.get());
  Interval<Value> sees = derive(builder, mask.front().getTerminator()->getOperand(0));
  IntervalRules rules{builder, mask.getLoc()};
  YieldOp::create(builder, mask.getLoc(),
                  ValueRange{rules.isTrue(sees.high), rules.isTrue(sees.low)});
}

Interval<Value> MaskBounds::derive(OpBuilder &builder, Value value) {
  if (bounds.contains(value))
    return bounds.at(value);
  Operation *op = value.getDefiningOp();
  IntervalRules rules{builder, value.getLoc()};
  if (sidesOf(value) != TileSides::Both || isa<LoadOp, IndexOp>(op)) {
    inputValues.push_back(value);
    auto argument = [&] { return block->addArgument(builder.getI64Type(), value.getLoc()); };
    return bounds[value] = {argument(), argument()};
  }
  if (!IntervalRules::hasRule(op))
    return rules.fullRange(value.getType());
  Interval<Value> result = rules.apply(
      op, llvm::map_to_vector(op->getOperands(), [&](Value x) { return derive(builder, x); }));
  return bounds[value] = result;
}

/// For the ops that `IntervalRules` emits. An i1 is 0 or 1.
static int64_t evaluateInteger(Operation &op, ArrayRef<int64_t> x) {
  auto bits = [&](size_t index) { return static_cast<uint64_t>(x[index]); };
  return TypeSwitch<Operation *, int64_t>(&op)
      .Case([&](arith::ConstantOp constant) {
        return cast<IntegerAttr>(constant.getValue()).getValue().getZExtValue();
      })
      .Case([&](arith::CmpIOp comparison) {
        return arith::applyCmpPredicate(comparison.getPredicate(), APInt(64, bits(0)),
                                        APInt(64, bits(1)));
      })
      .Case([&](arith::SelectOp) { return x[0] != 0 ? x[1] : x[2]; })
      .Case([&](arith::ExtUIOp) { return x[0]; })
      .Case([&](arith::AndIOp) { return x[0] & x[1]; })
      .Case([&](arith::AddIOp) { return bits(0) + bits(1); })
      .Case([&](arith::SubIOp) { return bits(0) - bits(1); })
      .Case([&](arith::MinSIOp) { return std::min(x[0], x[1]); })
      .Case([&](arith::MaxSIOp) { return std::max(x[0], x[1]); });
}

DenseMap<Value, int64_t>
MaskBounds::evaluate(function_ref<Interval<int64_t>(Value)> boundsOfInput) const {
  DenseMap<Value, int64_t> values;
  for (Value input : inputValues) {
    auto [low, high] = boundsOfInput(input);
    values[boundsOf(input).low] = low;
    values[boundsOf(input).high] = high;
  }
  for (Operation &op : block->without_terminator()) {
    int64_t result = evaluateInteger(
        op, llvm::map_to_vector(op.getOperands(), [&](Value x) { return values.at(x); }));
    values[op.getResult(0)] = result;
  }
  return values;
}

} // namespace mw
