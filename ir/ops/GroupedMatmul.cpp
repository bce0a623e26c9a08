// mw.grouped_matmul.

#include "ir/Letters.h"
#include "ir/Pullback.h"
#include "ir/ops/Verification.h"

namespace mw {

bool GroupedMatmulOp::sumsRows() { return countRowDims(getSubscripts().result) == 0; }

size_t GroupedMatmulOp::countRowDims(StringRef letters) {
  return std::ranges::mismatch(letters, getRowLetters()).in1 - letters.begin();
}

static LogicalResult verifyRoles(GroupedMatmulOp op) {
  auto [lhs, rhs, result] = op.getSubscripts();
  StringRef rows = op.getRowLetters(), grouped = op.sumsRows() ? result : rhs,
            other = op.sumsRows() ? rhs : result;
  auto [fewer, more] = std::minmax({op.countRowDims(lhs), op.countRowDims(other)});
  if (fewer == 0 || more != rows.size())
    return op.emitOpError("needs one tensor that begins with the rows' letters, \"")
           << rows << "\", and another that begins with at least the first of them";
  if (grouped.empty() || op.getSpec().count(grouped.front()) != 1 || rows.contains(grouped.front()))
    return op.emitOpError("needs its second operand or its result to begin with a letter for the "
                          "groups, which stands nowhere else");
  for (StringRef letters : {lhs.drop_front(op.countRowDims(lhs)),
                            other.drop_front(op.countRowDims(other)), grouped.drop_front()})
    for (char letter : letters)
      if (rows.contains(letter) || op.getSpec().count(letter) != 2 || !grouped.contains(letter))
        return op.emitOpError("needs '")
               << letter << "' to stand in \"" << grouped << "\" and in exactly one other tensor";
  return success();
}

LogicalResult GroupedMatmulOp::verify() {
  auto [lhs, rhs, result] = getSubscripts();
  if (failed(verifySpelling(*this, getSpec())) ||
      failed(verifyLetters(*this, {lhs, rhs, getRowLetters(), result})))
    return failure();
  if (elementOf(getLhs()) != elementOf(getRhs()) || !elementOf(getLhs()).isFloat() ||
      !elementOf(getResult()).isFloat())
    return emitOpError("needs operands of one float type, and a float result");
  if (!elementOf(getGroups()).isInteger() || elementOf(getGroups()).isInteger(1))
    return emitOpError("needs integers after 'by'");
  if (!llvm::isInt<31>(typeOf(getGroups()).getNumElements()))
    return emitOpError("takes fewer than 2^30 rows");
  return verifyRoles(*this);
}

/// The factors are the result's, then those that are summed over, and last the groups if the result
/// lacks them.
FactorRule GroupedMatmulOp::getFactorRule() {
  auto [lhs, rhs, result] = getSubscripts();
  char group = (sumsRows() ? result : rhs).front();
  std::string letters = result.str();
  for (char letter : getRowLetters().str() + lhs.str() + group)
    if (!llvm::is_contained(letters, letter))
      letters += letter;

  FactorRule rule;
  for (char letter : letters)
    rule.addFactor(0, letter == group           ? FactorKind::Dispatched
                      : result.contains(letter) ? FactorKind::Parallel
                                                : FactorKind::Reduced);
  rule.addLetteredTensors(*this, letters, {lhs, rhs, getRowLetters(), result});
  return rule;
}

/// As for an einsum, any two of the three tensors give the third.
void GroupedMatmulOp::differentiate(Pullback &pullback) {
  auto [lhs, rhs, result] = getSubscripts();
  TensorBuilder &b = pullback.b;
  Value dy = b.convert(pullback.cotangent(*this), elementOf(getLhs()));
  auto by = [&](Value operand, StringRef letters, Value other, StringRef otherLetters) {
    pullback.add(operand, [&]() -> Value {
      Type type = typeOf(operand).clone(pullback.cotangentElement(operand));
      Value rows = dy, second = pullback.primal(other);
      std::string spec = spell(result, otherLetters, letters);
      if (sumsRows()) {
        std::swap(rows, second);
        spec = spell(otherLetters, result, letters);
      }
      return create(b, type, spec, rows, second, getRowLetters(), pullback.primal(getGroups()));
    });
  };
  by(getRhs(), rhs, getLhs(), lhs);
  by(getLhs(), lhs, getRhs(), rhs);
}

} // namespace mw
