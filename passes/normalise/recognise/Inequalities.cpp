// Reads comparisons as linear inequalities in the query's and the key's position.
#include "passes/normalise/recognise/Inequalities.h"

#include "mlir/IR/Matchers.h"

namespace mw::recognise {
namespace {

/// `query` times the query's position, plus `key` times the key's, plus `constant`.
struct Linear {
  int64_t query = 0, key = 0, constant = 0;

  bool operator==(const Linear &) const = default;
  Linear plus(const Linear &other, int64_t times = 1) const {
    return {query + times * other.query, key + times * other.key,
            constant + times * other.constant};
  }
};

class Prover {
public:
  Prover(const Match &match, const ScalarGraph &graph)
      : graph(graph), queryLetter(match.queryLetter()),
        queries(match.queries.empty() ? 1 : graph.sizeOf(queryLetter)), keys(graph.sizeOf(kKey)) {}

  /// A form that is at least 0 exactly where `condition` holds.
  std::optional<Linear> asInequality(Value condition) const;
  /// Whether `condition` holds for each query at the key that `witness` computes from its position.
  bool holdsAt(Value condition, const Linear &witness) const;

  int64_t lowest(const Linear &form) const {
    return form.constant + std::min<int64_t>(form.query, 0) * (queries - 1) +
           std::min<int64_t>(form.key, 0) * (keys - 1);
  }
  int64_t highest(const Linear &form) const { return -lowest(Linear().plus(form, -1)); }

  const ScalarGraph &graph;
  char queryLetter;
  int64_t queries, keys;

private:
  std::optional<Linear> asLinear(Value integer) const;
};

} // namespace

/// Keeps this file's own arithmetic from overflowing.
constexpr unsigned kMaxBits = 56;

std::optional<Linear> Prover::asLinear(Value integer) const {
  if (std::optional<char> letter = graph.letterOf(integer)) {
    if (letter != queryLetter && letter != kKey)
      return std::nullopt;
    return Linear{letter == queryLetter, letter == kKey};
  }
  if (APInt constant; matchPattern(integer, m_ConstantInt(&constant)))
    return constant.isSignedIntN(kMaxBits) ? std::optional(Linear{0, 0, constant.getSExtValue()})
                                           : std::nullopt;

  Operation *op = integer.getDefiningOp();
  if (!isa_and_present<arith::AddIOp, arith::SubIOp, arith::ExtSIOp, arith::TruncIOp>(op))
    return std::nullopt;
  std::optional<Linear> form = asLinear(op->getOperand(0));
  if (form && op->getNumOperands() == 2) {
    std::optional<Linear> rhs = asLinear(op->getOperand(1));
    form = rhs ? std::optional(form->plus(*rhs, isa<arith::SubIOp>(op) ? -1 : 1)) : std::nullopt;
  }
  // What may wrap around is not linear.
  unsigned bits = std::min(integer.getType().getIntOrFloatBitWidth(), kMaxBits);
  if (!form || !llvm::isIntN(bits, lowest(*form)) || !llvm::isIntN(bits, highest(*form)))
    return std::nullopt;
  return form;
}

std::optional<Linear> Prover::asInequality(Value condition) const {
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare)
    return std::nullopt;
  std::optional<Linear> lhs = asLinear(compare.getLhs()), rhs = asLinear(compare.getRhs());
  if (!lhs || !rhs)
    return std::nullopt;
  constexpr Linear kOne{0, 0, 1};
  switch (compare.getPredicate()) {
  case arith::CmpIPredicate::sge:
    return lhs->plus(*rhs, -1);
  case arith::CmpIPredicate::sgt:
    return lhs->plus(*rhs, -1).plus(kOne, -1);
  case arith::CmpIPredicate::sle:
    return rhs->plus(*lhs, -1);
  case arith::CmpIPredicate::slt:
    return rhs->plus(*lhs, -1).plus(kOne, -1);
  default:
    return std::nullopt;
  }
}

bool Prover::holdsAt(Value condition, const Linear &witness) const {
  if (matchPattern(condition, m_One()))
    return true;
  auto holds = [&](Value operand) { return holdsAt(operand, witness); };
  if (auto both = condition.getDefiningOp<arith::AndIOp>())
    return llvm::all_of(both->getOperands(), holds);
  if (auto either = condition.getDefiningOp<arith::OrIOp>())
    return llvm::any_of(either->getOperands(), holds);
  std::optional<Linear> form = asInequality(condition);
  return form && lowest(Linear{form->query, 0, form->constant}.plus(witness, form->key)) >= 0;
}

bool isCausal(Value condition, const Match &match, const ScalarGraph &graph) {
  Prover prover(match, graph);
  return prover.asInequality(condition) == Linear{1, -1, prover.keys - prover.queries};
}

bool holdsOnDiagonal(Value condition, const Match &match, const ScalarGraph &graph) {
  return Prover(match, graph).holdsAt(condition, {1, 0, 0});
}

bool holdsForSomeKey(Value condition, const Match &match, const ScalarGraph &graph) {
  Prover prover(match, graph);
  std::array<Linear, 4> witnesses{
      {{1, 0, prover.keys - prover.queries}, {1, 0, 0}, {0, 0, 0}, {0, 0, prover.keys - 1}}};
  return llvm::any_of(witnesses, [&](const Linear &key) {
    return prover.lowest(key) >= 0 && prover.highest(key) < prover.keys &&
           prover.holdsAt(condition, key);
  });
}

} // namespace mw::recognise
