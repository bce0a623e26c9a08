// mw.recurrence and its gradient.

#include "ir/Pullback.h"
#include "ir/ops/Verification.h"

namespace mw {

/// In the order of the factors.
constexpr StringRef kRecurrenceLetters = "blhgde";
constexpr StringRef kRecurrenceValues = "blhge", kRecurrenceState = "bhgde";

/// The letters of a recurrence's operands, which its gradient also begins with.
static SmallVector<StringRef> spellOperands(auto op) {
  SmallVector<StringRef> words{"blhd", "blhd", kRecurrenceValues, "blhg"};
  if (op.getDelta())
    words.push_back("blhg");
  if (op.getFirst())
    words.push_back(kRecurrenceState);
  return words;
}

static SmallVector<StringRef> spellWithResults(auto op) {
  SmallVector<StringRef> words = spellOperands(op);
  words.append({kRecurrenceValues, kRecurrenceState});
  return words;
}

/// `ofValues` is the kind of the group and of e, which q and k lack.
static FactorRule recurrenceRule(Operation *op, ArrayRef<StringRef> words, FactorKind ofValues) {
  using enum FactorKind;
  FactorRule rule;
  for (FactorKind kind : {Parallel, Scanned, Parallel, ofValues, Whole, ofValues})
    rule.addFactor(0, kind);
  rule.addLetteredTensors(op, kRecurrenceLetters, words);
  return rule;
}

void RecurrenceOp::build(OpBuilder &builder, OperationState &state, Value query, Value key,
                         Value value, Value decay, Value delta, Value first) {
  ArrayRef<int64_t> v = shapeOf(value);
  auto last = RankedTensorType::get({v[0], v[2], v[3], shapeOf(key).back(), v[4]},
                                    getAccumulatorType(elementOf(value)));
  build(builder, state, value.getType(), last, query, key, value, decay, delta, first);
}

LogicalResult RecurrenceOp::verify() {
  if (failed(verifyLetters(*this, spellWithResults(*this))))
    return failure();
  Type element = elementOf(getValue()), wide = getAccumulatorType(element);
  if (!element.isFloat() || !llvm::all_equal({elementOf(getQuery()), elementOf(getKey()), element,
                                              elementOf(getResult())}))
    return emitOpError("needs q, k, v and its first result to hold one float type");
  if (!elementOf(getDecay()).isFloat() || (getDelta() && !elementOf(getDelta()).isFloat()))
    return emitOpError("needs floats for 'decay' and 'delta'");
  if (elementOf(getLast()) != wide || (getFirst() && elementOf(getFirst()) != wide))
    return emitOpError("needs a state of ") << wide;
  return success();
}

FactorRule RecurrenceOp::getFactorRule() {
  return recurrenceRule(*this, spellWithResults(*this), FactorKind::Parallel);
}

/// The gradient recomputes the states, so the forward pass saves nothing but the operands.
void RecurrenceOp::differentiate(Pullback &pullback) {
  TensorBuilder &b = pullback.b;
  auto primal = [&](Value operand) { return operand ? pullback.primal(operand) : Value(); };
  SmallVector<Value> given;
  for (Value operand :
       std::array<Value, 6>{getQuery(), getKey(), getValue(), getDecay(), getDelta(), getFirst()})
    given.push_back(primal(operand));
  Value ofResult = b.convert(pullback.cotangent(getResult()), elementOf(getResult()));
  auto gradient =
      RecurrenceGradOp::create(b, getOperandTypes(), given[0], given[1], given[2], given[3],
                               given[4], given[5], ofResult, pullback.cotangent(getLast()));
  for (auto [operand, term] : llvm::zip(getOperands(), gradient.getResults()))
    pullback.add(operand, [&] { return term; });
}

FactorRule RecurrenceGradOp::getFactorRule() {
  SmallVector<StringRef> words = spellWithResults(*this);
  words.append(spellOperands(*this));
  return recurrenceRule(*this, words, FactorKind::Reduced);
}

} // namespace mw
