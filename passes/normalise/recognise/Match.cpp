// Goes forward from a softmax to the op that ends the attention, and then traces back from there.
#include "passes/normalise/recognise/Match.h"

#include "passes/Passes.h"

namespace mw::recognise {

//===------------------------------------------------------------------------------------------===//
// Users
//===------------------------------------------------------------------------------------------===//

/// The uses of `op`'s results, and of the results of those users that are to be `followed`.
static SmallVector<OpOperand *> usesBeyond(Operation *op,
                                           function_ref<bool(Operation *)> followed) {
  llvm::SetVector<Operation *> reached;
  reached.insert(op);
  SmallVector<OpOperand *> uses;
  for (size_t next = 0; next < reached.size(); ++next)
    for (OpOperand &use : reached[next]->getUses()) {
      uses.push_back(&use);
      if (followed(use.getOwner()))
        reached.insert(use.getOwner());
    }
  return uses;
}

template <typename... Users>
static OpOperand *findUse(Operation *op, function_ref<bool(Operation *)> followed) {
  for (OpOperand *use : usesBeyond(op, followed))
    if (isa<Users...>(use->getOwner()))
      return use;
  return nullptr;
}

/// The ops that a softmax's result may meet on its way to the einsum, whether or not it can be
/// moved past them.
static bool isOnTheWay(Operation *op) {
  return isPassThrough(op) ||
         isa<ReshapeOp, SliceOp, arith::DivFOp, arith::MulFOp, arith::SelectOp>(op);
}

bool isSoftmax(Operation *op) {
  return isa<SoftmaxOp>(op) || (isa<math::ExpOp>(op) && findUse<ReduceOp>(op, isPassThrough));
}

/// Whether anything that is computed from `op` is needed once `last` has been replaced, given that
/// the replacement reads `inputs`.
static bool outlives(Operation *op, Operation *last, ArrayRef<Value> inputs = {}) {
  auto precedesLast = [&](Operation *user) {
    return user->getBlock() == last->getBlock() && user->isBeforeInBlock(last);
  };
  return llvm::any_of(usesBeyond(op, precedesLast), [&](OpOperand *use) {
    Operation *user = use->getOwner();
    return llvm::is_contained(inputs, use->get()) ||
           (user != last && !precedesLast(user) && !isOpTriviallyDead(user));
  });
}

//===------------------------------------------------------------------------------------------===//
// Parts
//===------------------------------------------------------------------------------------------===//

std::optional<std::pair<Value, double>>
splitFactor(Operation *op, function_ref<std::optional<double>(Value)> valueOf) {
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(op))
    return std::nullopt;
  bool divides = isa<arith::DivFOp>(op);
  for (unsigned side : {1, 0}) {
    std::optional<double> constant = side == 0 && divides ? 0 : valueOf(op->getOperand(side));
    if (constant && *constant > 0 && std::isfinite(*constant))
      return std::pair(op->getOperand(1 - side), divides ? 1 / *constant : *constant);
  }
  return std::nullopt;
}

/// The two sides of `a / b` or of `a * (1 / b)`, or nulls.
static std::pair<Value, Value> splitQuotient(Value scalar) {
  if (auto division = scalar.getDefiningOp<arith::DivFOp>())
    return {division.getLhs(), division.getRhs()};
  if (auto product = scalar.getDefiningOp<arith::MulFOp>())
    for (unsigned side : {0, 1})
      if (auto inverse = product->getOperand(side).getDefiningOp<arith::DivFOp>();
          inverse && floatValue(inverse.getLhs()) == 1)
        return {product->getOperand(1 - side), inverse.getRhs()};
  return {};
}

/// The x of `isnan(x) ? 0 : x`, with which PyTorch guards its softmax, or null.
static Value unlessNan(Value scalar) {
  auto select = scalar.getDefiningOp<arith::SelectOp>();
  Operation *test = select ? select.getCondition().getDefiningOp() : nullptr;
  if (!test || floatValue(select.getTrueValue()) != 0 ||
      !llvm::all_of(test->getOperands(), [&](Value x) { return x == select.getFalseValue(); }))
    return {};
  auto compare = dyn_cast<arith::CmpFOp>(test);
  bool findsNan = compare
                      ? llvm::is_contained({arith::CmpFPredicate::UNO, arith::CmpFPredicate::UNE},
                                           compare.getPredicate())
                      : isa<math::IsNaNOp>(test);
  return findsNan ? select.getFalseValue() : Value();
}

/// Looks through changes between f32 and f64.
static Value uncast(Value scalar) {
  while (scalar && isa_and_present<arith::ExtFOp, arith::TruncFOp>(scalar.getDefiningOp()))
    scalar = scalar.getDefiningOp()->getOperand(0);
  return scalar;
}

std::array<View, 2> operandViews(const View &result, char first, std::string &summed) {
  auto einsum = result.tensor.getDefiningOp<EinsumOp>();
  Subscripts subscripts = einsum.getSubscripts();
  std::map<char, char> renamed;
  for (auto [own, letter] : llvm::zip(subscripts.result, result.letters))
    renamed[own] = letter;
  auto viewOf = [&](Value operand, StringRef own) {
    std::string letters;
    for (auto [letter, size] : llvm::zip(own, shapeOf(operand))) {
      if (size != 1 && !renamed.contains(letter))
        summed += renamed[letter] = static_cast<char>(first + summed.size());
      letters += size == 1 ? kUnit : renamed[letter];
    }
    return View(operand, letters);
  };
  return {viewOf(einsum.getLhs(), subscripts.lhs), viewOf(einsum.getRhs(), subscripts.rhs)};
}

//===------------------------------------------------------------------------------------------===//
// The whole
//===------------------------------------------------------------------------------------------===//

namespace {

class Matcher {
public:
  Matcher(Operation *softmax, ScalarGraph &graph, std::string &obstacle)
      : graph(graph), obstacle(obstacle), match{softmax} {}
  FailureOr<Match> run();
  FailureOr<Match> runAt(OpOperand &use, Operation *last, bool allowsOtherUsers);

private:
  LogicalResult matchWeightedSum(OpOperand &weights, Operation *last);
  LogicalResult matchSoftmax(Value weight, Value lateDivisor);
  LogicalResult matchSoftmaxWithSinkColumn(SliceOp slice, StringRef letters);
  Value takeDropoutOff(Value weight);
  Value withoutShift(Value score);
  Value takeSinkOff(Value divisor, Value shift);
  LogicalResult matchProducts();
  LogicalResult checkUsers(Operation *last);
  Value unstopped(Value shift);
  Value reducedOverKeys(Value scalar, Reduction reduction);
  static double takeFactorsOff(View &operand);
  void assignRoles();

  /// The op whose element `scalar` is, if it is of this kind.
  template <typename Op>
  Op leafOp(Value scalar) const {
    const View *source = scalar ? graph.sourceOf(scalar) : nullptr;
    return source ? source->tensor.getDefiningOp<Op>() : nullptr;
  }

  LogicalResult decline(StringRef reason) const {
    obstacle = reason;
    return failure();
  }

  ScalarGraph &graph;
  std::string &obstacle;
  Match match;
  View weights;
};

} // namespace

constexpr StringRef kWrongDimension = "it is not over the one dimension that the next einsum sums";

FailureOr<Match> Matcher::run() {
  OpOperand *use = findUse<EinsumOp>(match.softmax, isOnTheWay);
  if (!use)
    return failure();
  // Exponentials that reach the einsum undivided are divided after it.
  Operation *last = use->getOwner();
  if (isa<math::ExpOp>(match.softmax) && findUse<EinsumOp>(match.softmax, isPassThrough))
    if (OpOperand *division = findUse<arith::DivFOp, arith::MulFOp>(last, isPassThrough))
      last = division->getOwner();
  return runAt(*use, last, /*allowsOtherUsers=*/false);
}

FailureOr<Match> Matcher::runAt(OpOperand &use, Operation *last, bool allowsOtherUsers) {
  if (failed(matchWeightedSum(use, last)) || failed(matchProducts()) ||
      (!allowsOtherUsers && failed(checkUsers(last))))
    return failure();
  match.queryScale = takeFactorsOff(match.query);
  match.keyScale = takeFactorsOff(match.key);
  assignRoles();
  return match;
}

LogicalResult Matcher::matchWeightedSum(OpOperand &use, Operation *last) {
  match.output = {last->getResult(0), Subscripts::alphabet(rankOf(last->getResult(0)))};
  Value sum = graph.trace(match.output), divisor;
  if (last != use.getOwner())
    std::tie(sum, divisor) = splitQuotient(sum);
  sum = uncast(sum);
  if (leafOp<EinsumOp>(sum) != use.getOwner())
    return decline("the next einsum's result is not divided by the sum of the exponentials");

  std::string summed;
  std::array<View, 2> operands = operandViews(*graph.sourceOf(sum), kKey, summed);
  if (summed.size() != 1)
    return decline(kWrongDimension);
  weights = operands[use.getOperandNumber()];
  match.value = operands[1 - use.getOperandNumber()];
  Value weight = takeDropoutOff(graph.trace(weights)), guarded = unlessNan(weight);
  match.zeroesEmptyRows = guarded != nullptr;
  return matchSoftmax(guarded ? guarded : weight, divisor);
}

/// Notes the factors, and the selects of 0, that depend on integers alone, and so have no gradient.
/// Gives what they apply to.
Value Matcher::takeDropoutOff(Value weight) {
  auto isDrawn = [&](Value scalar) {
    return llvm::none_of(graph.elementsIn(scalar),
                         [](Value leaf) { return leaf.getType().isFloat(); });
  };
  TensorBuilder &b = graph.getBuilder();
  weight = uncast(weight);
  Operation *op = weight.getDefiningOp();
  Value rest, factor;
  if (auto select = dyn_cast_if_present<arith::SelectOp>(op);
      select && isDrawn(select.getCondition()) && floatValue(select.getFalseValue()) == 0) {
    rest = select.getTrueValue();
    factor = b.convert(select.getCondition(), weight.getType());
  } else if (isa_and_present<arith::MulFOp, arith::DivFOp>(op) && isDrawn(op->getOperand(1))) {
    rest = op->getOperand(0);
    factor = isa<arith::DivFOp>(op) ? b.div(b.constantLike(weight, 1), op->getOperand(1))
                                    : op->getOperand(1);
  } else {
    return weight;
  }
  match.dropout =
      match.dropout ? b.mul(match.dropout, b.convert(factor, match.dropout.getType())) : factor;
  return takeDropoutOff(rest);
}

LogicalResult Matcher::matchSoftmax(Value weight, Value lateDivisor) {
  constexpr StringRef kChanged = "its result is changed or reshaped on the way to the next einsum";
  if (auto slice = leafOp<SliceOp>(weight); slice && !lateDivisor)
    return matchSoftmaxWithSinkColumn(slice, graph.sourceOf(weight)->letters);
  if (auto softmax = dyn_cast<SoftmaxOp>(match.softmax)) {
    if (leafOp<SoftmaxOp>(weight) != softmax)
      return decline(kChanged);
    const std::string &letters = graph.sourceOf(weight)->letters;
    if (letters[softmax.getDim()] != kKey)
      return decline(kWrongDimension);
    match.score = graph.trace({softmax.getInput(), letters});
    return success();
  }

  auto [dividend, divisor] = lateDivisor ? std::pair(weight, lateDivisor) : splitQuotient(weight);
  auto exponential = dividend ? uncast(dividend).getDefiningOp<math::ExpOp>() : nullptr;
  if (!exponential)
    return decline(kChanged);
  auto shifted = uncast(exponential.getOperand()).getDefiningOp<arith::SubFOp>();
  if (reducedOverKeys(shifted ? takeSinkOff(divisor, shifted.getRhs()) : divisor, Reduction::Sum) !=
      exponential)
    return decline(kWrongDimension);
  Value shift = shifted ? unstopped(shifted.getRhs()) : Value();
  // With a sink, the shift may be the larger of that and the largest score.
  Operation *larger = shift && match.sink.tensor ? uncast(shift).getDefiningOp() : nullptr;
  SmallVector<Value, 2> candidates{shift};
  if (isa_and_present<arith::MaximumFOp, arith::MaxNumFOp>(larger))
    candidates =
        llvm::map_to_vector<2>(larger->getOperands(), [&](Value each) { return unstopped(each); });
  if (!shifted || llvm::none_of(candidates, [&](Value each) {
        return reducedOverKeys(each, Reduction::Max) == uncast(shifted.getLhs());
      }))
    return decline("it does not subtract each row's largest score");
  match.score = shifted.getLhs();
  return success();
}

/// If `divisor` is `sum + exp(sink - shift)`, notes the sink and gives the sum. Otherwise
/// `divisor`.
Value Matcher::takeSinkOff(Value divisor, Value shift) {
  auto total = uncast(divisor).getDefiningOp<arith::AddFOp>();
  for (unsigned side = 0; total && side < 2; ++side) {
    auto term = uncast(total->getOperand(side)).getDefiningOp<math::ExpOp>();
    auto shifted = term ? uncast(term.getOperand()).getDefiningOp<arith::SubFOp>() : nullptr;
    const View *sink = shifted && uncast(shifted.getRhs()) == uncast(shift)
                           ? graph.originOf(uncast(shifted.getLhs()))
                           : nullptr;
    if (sink && !sink->has(kKey)) {
      match.sink = *sink;
      return total->getOperand(1 - side);
    }
  }
  return divisor;
}

/// Looks through a subtraction of the row's largest score, which changes no softmax.
Value Matcher::withoutShift(Value score) {
  auto shifted = uncast(score).getDefiningOp<arith::SubFOp>();
  bool isShift = shifted && reducedOverKeys(unstopped(shifted.getRhs()), Reduction::Max) ==
                                uncast(shifted.getLhs());
  return isShift ? withoutShift(shifted.getLhs()) : uncast(score);
}

/// The sink is a last column of the scores, whose weight `slice` drops. There the keys are one
/// more, so that part has a graph of its own.
LogicalResult Matcher::matchSoftmaxWithSinkColumn(SliceOp slice, StringRef letters) {
  size_t dim = letters.find(kKey);
  Shape widened = shapeOf(slice).vec();
  if (dim == StringRef::npos || (++widened[dim], shapeOf(slice.getInput()) != ArrayRef(widened)) ||
      slice.getOffsets()[dim] != 0)
    return decline("only a part of its result reaches the next einsum");
  ScalarGraph wider(slice.getLoc());
  Matcher inner(match.softmax, wider, obstacle);
  if (failed(inner.matchSoftmax(uncast(wider.trace({slice.getInput(), letters.str()})), Value())))
    return failure();
  Value scores = inner.withoutShift(inner.match.score);
  auto joined = inner.leafOp<ConcatOp>(scores);
  if (!joined || inner.match.sink.tensor || joined.getInputs().size() != 2 ||
      wider.sourceOf(scores)->letters[joined.getDim()] != kKey ||
      shapeOf(joined.getInputs()[1])[joined.getDim()] != 1)
    return decline("it drops a column of its result that is not a sink");
  match.score = graph.trace({joined.getInputs()[0], wider.sourceOf(scores)->letters});
  match.sink = {joined.getInputs()[1], wider.sourceOf(scores)->letters};
  return success();
}

/// Looks through an `mw.stop_gradient`, which changes nothing on a softmax's shift.
Value Matcher::unstopped(Value shift) {
  shift = uncast(shift);
  auto stop = leafOp<StopGradientOp>(shift);
  return stop ? graph.trace({stop.getInput(), graph.sourceOf(shift)->letters}) : shift;
}

/// If `scalar` is this reduction over the keys alone: the term for one key. Otherwise null.
Value Matcher::reducedOverKeys(Value scalar, Reduction reduction) {
  scalar = uncast(scalar);
  auto reduce = leafOp<ReduceOp>(scalar);
  if (!reduce || reduce.getReduction() != reduction || graph.sourceOf(scalar)->has(kKey))
    return {};
  std::string letters = graph.sourceOf(scalar)->letters;
  for (size_t dim = 0; dim < rankOf(reduce.getInput()); ++dim)
    if (llvm::is_contained(reduce.getDims(), dim))
      letters.insert(dim, 1, kKey);
  View terms(reduce.getInput(), letters);
  if (llvm::count(terms.letters, kKey) != 1 ||
      shapeOf(terms.tensor)[terms.letters.find(kKey)] != graph.sizeOf(kKey))
    return {};
  return uncast(graph.trace(terms));
}

LogicalResult Matcher::matchProducts() {
  // Of several einsums, the first with the most dimensions. The others become extra operands.
  size_t mostLetters = 0;
  for (Value leaf : graph.elementsIn(match.score)) {
    const View &source = *graph.sourceOf(leaf);
    if (!leafOp<EinsumOp>(leaf) || source.realLetters().size() <= mostLetters)
      continue;
    std::string summed;
    auto [lhs, rhs] = operandViews(source, '0', summed);
    if (lhs.has(kKey) == rhs.has(kKey))
      continue;
    mostLetters = source.realLetters().size();
    match.product = leaf;
    match.d = summed;
    match.query = lhs.has(kKey) ? rhs : lhs;
    match.key = lhs.has(kKey) ? lhs : rhs;
  }
  if (!match.product)
    return decline("its scores are not an elementwise function of an einsum of queries and keys");
  return success();
}

LogicalResult Matcher::checkUsers(Operation *last) {
  if (outlives(match.softmax, last))
    return decline("its probabilities have other users");
  SmallVector<Value> inputs;
  for (Value leaf : graph.elementsIn(match.score))
    if (leaf != match.product)
      inputs.push_back(graph.sourceOf(leaf)->tensor);
  if (match.sink.tensor)
    inputs.push_back(match.sink.tensor);
  if (outlives(leafOp<EinsumOp>(match.product), last, inputs))
    return decline("its scores have other users");
  return success();
}

/// Takes off what the op does for itself: scaling, and widening for the sake of the product.
double Matcher::takeFactorsOff(View &operand) {
  double scale = 1;
  while (Operation *op = operand.tensor.getDefiningOp()) {
    ScalarGraph apart(op->getLoc());
    auto valueOf = [&](Value side) { return floatValue(apart.trace({side, operand.letters})); };
    if (auto factor = splitFactor(op, valueOf)) {
      operand.tensor = factor->first;
      scale *= factor->second;
    } else if (isa<arith::ExtFOp>(op) && !elementOf(operand.tensor).isF64()) {
      operand.tensor = op->getOperand(0);
    } else {
      break;
    }
  }
  return scale;
}

/// Any assignment that respects which tensors have which letters computes the same. This one aims
/// at what the author meant, since the forms of attention treat the roles differently.
void Matcher::assignRoles() {
  for (const View &view : {match.query, match.key, match.value})
    graph.noteSizes(view);
  std::string shared;
  for (char letter : match.key.realLetters() + match.value.realLetters())
    if (letter != kKey && weights.has(letter) && !llvm::is_contained(shared, letter))
      shared += letter;
  for (char letter : match.query.realLetters() + match.output.realLetters()) {
    std::string &role = weights.has(letter) ? match.groups : match.e;
    if (match.output.has(letter) && !llvm::is_contained(shared + role, letter))
      role += letter;
  }

  if (!match.groups.empty()) {
    auto likeness = [&](char letter) {
      int64_t size = graph.sizeOf(letter);
      return std::tuple(size == graph.sizeOf(kKey), graph.usesPosition(letter), size);
    };
    match.queries = std::ranges::max(match.groups, {}, likeness);
    std::erase(match.groups, match.queries.front());
  }
  // The innermost shared dimension counts heads, unless it is the keys' outermost.
  match.batch = shared;
  if (!shared.empty() && shared.back() != match.key.letters.front()) {
    match.heads = shared.back();
    match.batch.pop_back();
  }
}

FailureOr<Match> matchAttention(Operation *softmax, ScalarGraph &graph, std::string &obstacle) {
  return Matcher(softmax, graph, obstacle).run();
}

FailureOr<Match> matchAttentionAt(Operation *softmax, OpOperand &weights, ScalarGraph &graph,
                                  std::string &obstacle) {
  return Matcher(softmax, graph, obstacle)
      .runAt(weights, weights.getOwner(), /*allowsOtherUsers=*/true);
}

} // namespace mw::recognise
