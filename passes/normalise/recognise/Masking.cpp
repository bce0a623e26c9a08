// A key whose score is a *fill*, a vast negative number, has weight 0 only if some other key's
// score is not one. In a row of fills alone, the keys with the highest share the weight. So, in
// this order:
//
// 1. If every row provably has a key without a fill, all fills become the mask.
// 2. If there is just one finite fill, it does too, and a row with no key is the mean of the
//    values. That does not serve a gradient, which passes through a sum with a fill.
// 3. With several, as when a causal and a padding bias are added, the rows that see their own key
//    leave the filled keys out. The other rows keep every key, and the program's arithmetic.
// 4. Otherwise only -inf becomes the mask. That is also all that can be done where a float operand
//    may bring fills of its own.
#include "passes/normalise/recognise/Masking.h"

#include "passes/normalise/recognise/Inequalities.h"

#include "mlir/IR/Matchers.h"

#include <set>

namespace mw::recognise {

constexpr double kHighestFill = -1e30;
constexpr double kLowestHalf = -65504;
/// A fill that has been scaled up to this is no longer one.
constexpr double kHighestScaledFill = -1e25;
/// A finite fill is at least this many times the size of any other constant in the score.
constexpr double kMargin = 1e3;
/// The size of a product that a fill must swallow, when added to it, to count as the same fill.
constexpr double kLargestProduct = 1e4;

namespace {

/// A float of the graph, in two cases: `rest` where `sees` holds, and a fill elsewhere.
struct Cases {
  Value sees;
  /// Null if it is a fill everywhere.
  Value rest;
  std::set<double> fills;
  /// Whether something has been added to a fill that is too small to swallow it.
  bool blurred = false;
  /// Whether more than a constant has been added to a fill.
  bool passesGradients = false;
};

class Splitter {
public:
  Splitter(const Match &match, ScalarGraph &graph, bool finiteFills)
      : match(match), graph(graph), finiteFills(finiteFills) {}

  Cases split(Value scalar);
  /// The largest size of the constants in a float, or infinity if an operand may bring a fill.
  double reach(Value scalar) const;

private:
  std::optional<Cases> splitOp(Operation *op);
  std::optional<Cases> splitSelect(arith::SelectOp select);
  std::optional<Cases> splitSum(Operation *sum);
  std::optional<Cases> splitUnary(Operation *op, Value operand,
                                  function_ref<double(double)> effect);

  bool isFill(double value) const {
    return finiteFills ? value <= kHighestFill || value == kLowestHalf : value == -HUGE_VAL;
  }

  const Match &match;
  ScalarGraph &graph;
  bool finiteFills;
  DenseMap<Value, Cases> known;
};

} // namespace

double Splitter::reach(Value scalar) const {
  double largest = 0;
  auto note = [&](Value value) {
    const View *source = graph.sourceOf(value);
    if (!value.getType().isFloat() || value == match.product)
      return;
    if (DenseFPElementsAttr table; source && matchPattern(source->tensor, m_Constant(&table))) {
      for (const APFloat &element : table)
        largest = std::max(largest, std::abs(element.convertToDouble()));
    } else if (source &&
               source->realLetters().find_first_of(match.queries + kKey) != StringRef::npos) {
      largest = HUGE_VAL;
    } else {
      largest = std::max(largest, std::abs(floatValue(value).value_or(0)));
    }
  };
  note(scalar);
  for (Operation *op : sliceOf(scalar, [](Value value) { return !value.getType().isFloat(); }))
    llvm::for_each(op->getOperands(), note);
  return largest;
}

Cases Splitter::split(Value scalar) {
  if (auto found = known.find(scalar); found != known.end())
    return found->second;
  std::optional<Cases> cases;
  if (Operation *op = scalar.getDefiningOp())
    cases = splitOp(op);
  if (!cases || cases->fills.empty())
    cases = Cases{graph.boolean(true), scalar};
  return known[scalar] = *cases;
}

/// Nothing if `op` does not hand fills on as fills.
std::optional<Cases> Splitter::splitOp(Operation *op) {
  if (std::optional<double> value = floatValue(op->getResult(0)); value && isFill(*value))
    return Cases{graph.boolean(false), {}, {*value}};
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return splitSelect(select);
  if (isa<arith::AddFOp, arith::SubFOp>(op))
    return splitSum(op);
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return splitUnary(op, op->getOperand(0), [](double fill) { return fill; });
  if (auto factor = splitFactor(op))
    return splitUnary(op, factor->first, [&](double fill) { return fill * factor->second; });
  return std::nullopt;
}

std::optional<Cases> Splitter::splitSelect(arith::SelectOp select) {
  Value condition = select.getCondition();
  if (llvm::is_contained(graph.elementsIn(condition), match.product))
    return std::nullopt;
  Cases a = split(select.getTrueValue()), b = split(select.getFalseValue());
  Value rest = a.rest && b.rest ? graph.select(condition, a.rest, b.rest)
               : a.rest         ? a.rest
                                : b.rest;
  a.fills.merge(b.fills);
  return Cases{graph.select(condition, a.sees, b.sees), rest, a.fills, a.blurred || b.blurred,
               a.passesGradients || b.passesGradients};
}

std::optional<Cases> Splitter::splitSum(Operation *sum) {
  Cases a = split(sum->getOperand(0)), b = split(sum->getOperand(1));
  bool subtracts = isa<arith::SubFOp>(sum);
  if (subtracts && !b.fills.empty())
    return std::nullopt;

  Cases cases{graph.both(a.sees, b.sees),
              {},
              {},
              a.blurred || b.blurred,
              a.passesGradients || b.passesGradients};
  for (auto [filled, other] : {std::pair(&a, &b), std::pair(&b, &a)})
    for (double fill : filled->fills) {
      for (double second : other->fills)
        cases.fills.insert(fill + second);
      if (!other->rest)
        continue;
      cases.fills.insert(fill);
      cases.blurred |= fill + std::max(reach(other->rest), kLargestProduct) != fill;
      cases.passesGradients |= !floatValue(other->rest);
    }
  if (!a.rest || !b.rest)
    return cases;
  if (floatValue(b.rest) == 0)
    cases.rest = a.rest;
  else if (floatValue(a.rest) == 0 && !subtracts)
    cases.rest = b.rest;
  else
    cases.rest = graph.apply(sum, {a.rest, b.rest});
  return cases;
}

std::optional<Cases> Splitter::splitUnary(Operation *op, Value operand,
                                          function_ref<double(double)> effect) {
  Cases cases = split(operand);
  for (double fill : std::exchange(cases.fills, {})) {
    if (effect(fill) > std::max(fill, kHighestScaledFill))
      return std::nullopt;
    cases.fills.insert(effect(fill));
  }
  if (cases.rest) {
    SmallVector<Value> operands(op->getOperands());
    std::ranges::replace(operands, operand, cases.rest);
    cases.rest = graph.apply(op, operands);
  }
  return cases;
}

/// Steps 1 to 3.
static std::optional<Masking> maskFiniteFills(const Match &match, ScalarGraph &graph,
                                              bool differentiated) {
  Splitter splitter(match, graph, /*finiteFills=*/true);
  auto [sees, rest, fills, blurred, passesGradients] = splitter.split(match.score);
  if (!rest || fills.empty() || *fills.rbegin() == -HUGE_VAL)
    return std::nullopt;

  if (splitter.reach(rest) * kMargin < -*fills.rbegin()) {
    if (holdsForSomeKey(sees, match, graph))
      return Masking{sees, rest, EmptyRows::Impossible};
    // For one query, the mean of the values would cost as much as the scores that it saves.
    char query = match.queryLetter();
    if (query == kUnit)
      return std::nullopt;
    if (fills.size() == 1 && !blurred && !(differentiated && passesGradients))
      return Masking{sees, rest, EmptyRows::MeanOfValues};
    auto holds = [&](Value condition) { return holdsOnDiagonal(condition, match, graph); };
    if (graph.sizeOf(query) == graph.sizeOf(kKey))
      if (Value seesItself = graph.onDiagonal(sees, kKey, query, holds))
        return Masking{graph.either(sees, graph.negate(seesItself)), match.score,
                       EmptyRows::NotANumber};
  }
  emitRemark(match.softmax->getLoc(),
             "this attention computes its masked scores, since a row may have no others and would "
             "then depend on them; fill with -inf, or use one select, to have them skipped");
  return std::nullopt;
}

Masking planMasking(const Match &match, ScalarGraph &graph, bool differentiated) {
  // Under dropout, a row that a finite fill hides is not the mean of the values.
  if (std::optional<Masking> masking = maskFiniteFills(match, graph, differentiated);
      masking && (!match.dropout || masking->emptyRows != EmptyRows::MeanOfValues))
    return *masking;
  Splitter splitter(match, graph, /*finiteFills=*/false);
  Cases cases = splitter.split(match.score);
  if (!cases.rest)
    return {graph.boolean(true), match.score, EmptyRows::NotANumber};
  // Two of the lowest floats add up to -inf.
  bool finite = splitter.reach(cases.rest) < -kHighestFill;
  return {cases.sees, cases.rest,
          finite && holdsForSomeKey(cases.sees, match, graph) ? EmptyRows::Impossible
                                                              : EmptyRows::NotANumber};
}

} // namespace mw::recognise
