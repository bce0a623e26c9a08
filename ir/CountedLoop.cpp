#include "ir/CountedLoop.h"

#include "ir/Types.h"

namespace mw {

std::optional<int64_t> matchCounterConstant(Value tensor) {
  APInt value;
  if (rankOf(tensor) == 0 && matchPattern(tensor, m_ConstantInt(&value)) &&
      value.isSignedIntN(kMaxCounterBits))
    return value.getSExtValue();
  return std::nullopt;
}

std::optional<CountedLoop> matchCountedLoop(WhileOp loop) {
  using enum arith::CmpIPredicate;
  Operation *yield = loop.getYield();
  auto test = yield->getOperand(0).getDefiningOp<arith::CmpIOp>();
  Operation *advance = test ? test.getLhs().getDefiningOp() : nullptr;
  if (!isa_and_present<arith::AddIOp, arith::SubIOp>(advance) ||
      !matchPattern(loop.getInits().front(), m_One()))
    return std::nullopt;
  auto counter = dyn_cast<BlockArgument>(advance->getOperand(0));
  if (!counter || counter.getOwner() != loop.getBody() ||
      yield->getOperand(counter.getArgNumber()) != test.getLhs())
    return std::nullopt;
  std::optional<int64_t> first = matchCounterConstant(loop.getInits()[counter.getArgNumber()]);
  std::optional<int64_t> limit = matchCounterConstant(test.getRhs());
  int64_t step = matchCounterConstant(advance->getOperand(1)).value_or(0);
  if (!first || !limit || step == 0)
    return std::nullopt;

  step = isa<arith::SubIOp>(advance) ? -step : step;
  bool rises = step > 0;
  int64_t distance = rises ? *limit - *first : *first - *limit;
  arith::CmpIPredicate predicate = test.getPredicate();
  if (predicate == (rises ? sle : sge))
    ++distance;
  else if (predicate != (rises ? slt : sgt) && !(predicate == ult && rises && *first >= 0) &&
           !(predicate == ne && distance % step == 0))
    return std::nullopt;
  int64_t tripCount = ceilDiv(distance, std::abs(step));
  unsigned bits = std::min(elementOf(counter).getIntOrFloatBitWidth(), kMaxCounterBits + 1);
  if (tripCount <= 0 || !llvm::isIntN(bits, *first + step * tripCount))
    return std::nullopt;
  return CountedLoop{counter, *first, step, tripCount};
}

} // namespace mw
