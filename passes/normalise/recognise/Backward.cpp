// With P the softmax and dO the gradient of the output, a backward pass is up to four einsums:
//
//     dV = P' dO      dP = dO V'      dQ = dS K      dK = dS' Q
//
// dS is some arrangement of P (dP - sum(P dP)) times the score's derivative, which a `RowSample`
// confirms. The forward pass is then rewritten as any other, and the compiler's own derivative of
// it takes the place of those einsums.
#include "passes/normalise/recognise/Backward.h"

#include "ir/Letters.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/differentiate/BackwardPass.h"
#include "passes/normalise/ExpandClauses.h"
#include "passes/normalise/recognise/Rewrite.h"
#include "passes/normalise/recognise/RowSample.h"

#include "mlir/IR/Dominance.h"

namespace mw::recognise {
namespace {

/// The first letters of the dimensions that only queries and keys have, and of those that only
/// values have.
constexpr char kFirstDepth = '0', kFirstFeature = 'S';

/// An einsum of scores with another tensor, in the letters of the region.
struct Consumer {
  OpOperand *use;
  View scores, other, result;
};

/// `view`, rearranged to be like `like`, which has the same letters.
Value arrangedLike(TensorBuilder &b, const View &view, const View &like) {
  auto sizes = llvm::filter_to_vector(shapeOf(view.tensor), [](int64_t size) { return size != 1; });
  Value moved =
      b.transpose(b.reshape(view.tensor, sizes), placesIn(view.realLetters(), like.realLetters()));
  return b.convert(b.reshape(moved, shapeOf(like.tensor)), elementOf(like.tensor));
}

bool haveSameLetters(const View &one, const View &other) {
  return std::ranges::is_permutation(one.realLetters(), other.realLetters());
}

/// Whether `tensor` was made from what a barrier holds apart from the forward pass, or from what
/// another loop stacked.
bool isRecomputation(Value tensor) {
  llvm::SetVector<Value> sources;
  sources.insert(tensor);
  for (size_t next = 0; next < sources.size(); ++next) {
    Value source = sources[next];
    if (source.getDefiningOp<BarrierOp>())
      return true;
    if (Operation *op = source.getDefiningOp()) {
      if (!isa<ScanOp>(op))
        sources.insert_range(op->getOperands());
    } else if (auto scan = dyn_cast<ScanOp>(source.getParentBlock()->getParentOp())) {
      size_t number = cast<BlockArgument>(source).getArgNumber();
      if (number >= scan.getNumCarries() && scan->getOperand(number).getDefiningOp<ScanOp>())
        return true;
    }
  }
  return false;
}

class BackwardMatcher {
public:
  BackwardMatcher(const ScoreRegion &region, std::string &obstacle)
      : region(region), obstacle(obstacle), softmax(region.exponentials.tensor.getDefiningOp()),
        graph(softmax->getLoc()) {
    std::string summed;
    auto [lhs, rhs] = operandViews(region.product, kFirstDepth, summed);
    std::tie(query, key) = lhs.has(kKey) ? std::pair(rhs, lhs) : std::pair(lhs, rhs);
    graph.noteSizes(region.exponentials);
  }

  Rewritten run(int32_t origin, bool followsForwardPass) {
    // A forward pass alone has one einsum after the softmax.
    if (!isa<math::ExpOp>(softmax) || query.has(kKey) || !classify() ||
        (!(ofValue && output) && !ofQuery && !ofKey))
      return Rewritten::Nothing;
    if (!region.escapes.empty())
      return decline(
          "its scores, or their gradients, have other users, as they do where a bias is trained");
    if (!agrees())
      return decline("its backward pass is not that of a softmax between two einsums");
    return rewrite(origin, followsForwardPass);
  }

private:
  Rewritten decline(StringRef reason) {
    obstacle = reason;
    return Rewritten::Nothing;
  }

  /// The letters of a tensor of the region, from where the product lies in it. Empty if that does
  /// not say them all.
  std::string lettersOf(Value scores) const {
    ScalarGraph apart(scores.getLoc());
    View own(scores, Subscripts::alphabet(rankOf(scores)));
    for (Value leaf : apart.elementsIn(apart.trace(own))) {
      const View &found = *apart.sourceOf(leaf);
      if (found.tensor != region.product.tensor || !haveSameLetters(found, own))
        continue;
      for (char &letter : own.letters)
        letter = letter == kUnit ? kUnit : region.product.letters[found.letters.find(letter)];
      return own.letters;
    }
    return "";
  }

  /// The letters that the scores lack are numbered from `first` on, in the order of the other
  /// operand.
  static Consumer describe(OpOperand &use, const View &scores, char first) {
    auto einsum = cast<EinsumOp>(use.getOwner());
    auto [lhs, rhs, result] = einsum.getSubscripts();
    bool isLeft = use.getOperandNumber() == 0;
    std::map<char, char> renamed;
    for (auto [own, letter] : llvm::zip(isLeft ? lhs : rhs, scores.letters))
      renamed[own] = letter;
    auto viewOf = [&](Value tensor, StringRef word) {
      std::string letters;
      for (auto [own, size] : llvm::zip(word, shapeOf(tensor)))
        letters += size == 1               ? kUnit
                   : renamed.contains(own) ? renamed[own]
                                           : renamed[own] = first++;
      return View(tensor, letters);
    };
    View other = viewOf(einsum.getOperand(isLeft ? 1 : 0), isLeft ? rhs : lhs);
    return {&use, scores, other, viewOf(einsum, result)};
  }

  /// Looks for dP among the leaves of dS.
  bool findWeightGradient(const View &scores) {
    for (Value leaf : graph.elementsIn(graph.trace(scores))) {
      const View &view = *graph.sourceOf(leaf);
      if (view.tensor == region.product.tensor || !view.tensor.getDefiningOp<EinsumOp>() ||
          !haveSameLetters(view, region.product) ||
          llvm::is_contained(graph.elementsIn(graph.trace(region.exponentials)), leaf))
        continue;
      std::string summed;
      auto [lhs, rhs] = operandViews(view, kFirstFeature, summed);
      std::tie(outputGrad, value) = lhs.has(kKey) ? std::pair(rhs, lhs) : std::pair(lhs, rhs);
      weightGrad = leaf;
      return true;
    }
    return false;
  }

  bool classify() {
    for (OpOperand *use : region.einsumUses) {
      View scores(use->get(), std::string(rankOf(use->get()), kUnit));
      scores.letters = lettersOf(use->get());
      if (scores.letters.empty())
        return false;
      bool isGradient = findWeightGradient(scores);
      Consumer each = describe(*use, scores, isGradient ? kFirstDepth : kFirstFeature);
      bool keepsKeys = each.result.has(kKey);
      std::optional<Consumer> &role =
          isGradient ? (keepsKeys ? ofKey : ofQuery) : (keepsKeys ? ofValue : output);
      if (std::exchange(role, each))
        return false;
    }
    return true;
  }

  bool isSame(const View &one, const View &other) { return graph.trace(one) == graph.trace(other); }

  bool agrees() {
    if (!weightGrad)
      outputGrad = ofValue->other;
    if (!weightGrad && output)
      value = output->other;
    if (!value.tensor || outputGrad.has(kKey) || (output && !isSame(output->other, value)) ||
        (output && !haveSameLetters(output->result, outputGrad)) ||
        (ofValue &&
         (!isSame(ofValue->other, outputGrad) || !haveSameLetters(ofValue->result, value))) ||
        (ofQuery && (!isSame(ofQuery->other, key) || !haveSameLetters(ofQuery->result, query))) ||
        (ofKey && (!isSame(ofKey->other, query) || !haveSameLetters(ofKey->result, key))))
      return false;
    // A row in which no key is seen may be NaN, and tells nothing.
    constexpr int kRows = 16;
    int telling = 0;
    for (int seed = 0; seed < kRows; ++seed) {
      std::optional<bool> verdict = agreesOnRow(seed);
      if (verdict == false)
        return false;
      telling += verdict ? 1 : 0;
    }
    return telling >= kRows / 4;
  }

  std::optional<bool> agreesOnRow(int seed) {
    constexpr int kKeys = RowSample::kKeys;
    RowSample row(graph, region, weightGrad, seed);
    Value exponent = graph.trace({softmax->getOperand(0), region.exponentials.letters}),
          product = graph.trace(region.product);
    double sum = 0, mean = 0;
    for (int each = 0; each < kKeys; ++each)
      sum += std::exp(row.at(exponent, each));
    auto weight = [&](int each) { return std::exp(row.at(exponent, each)) / sum; };
    for (int each = 0; weightGrad && each < kKeys; ++each)
      mean += weight(each) * row.at(weightGrad, each);
    if (std::isnan(sum))
      return std::nullopt;

    auto holds = [&](const std::optional<Consumer> &einsum, int each, double expected) {
      return !einsum || std::abs(row.at(graph.trace(einsum->scores), each) - expected) <=
                            1e-4 * std::abs(expected) + 1e-9;
    };
    return llvm::all_of(llvm::seq(kKeys), [&](int each) {
      double ofScore = weightGrad && weight(each) > 0
                           ? weight(each) * (row.at(weightGrad, each) - mean) *
                                 row.slope(exponent, product, each)
                           : 0;
      return holds(output, each, weight(each)) && holds(ofValue, each, weight(each)) &&
             holds(ofQuery, each, ofScore) && holds(ofKey, each, ofScore);
    });
  }

  /// A weighted sum for a backward pass that recomputes only the scores.
  Consumer addOutput(TensorBuilder &b) {
    View terms = region.exponentials;
    auto dim = static_cast<int64_t>(terms.letters.find(kKey));
    Value sums = b.expand(b.reduce(Reduction::Sum, terms.tensor, dim), shapeOf(terms.tensor), dim);
    terms.tensor = b.convert(b.div(terms.tensor, sums), elementOf(value.tensor));
    auto squeezed = [&](const View &view) {
      return b.reshape(view.tensor, llvm::filter_to_vector(shapeOf(view.tensor),
                                                           [](int64_t size) { return size != 1; }));
    };
    Value lhs = squeezed(terms), rhs = squeezed(value);
    Value sum = b.einsum(spell(terms.realLetters(), value.realLetters(), outputGrad.realLetters()),
                         lhs, rhs);
    return {&sum.getDefiningOp()->getOpOperand(0),
            terms,
            {rhs, value.realLetters()},
            {sum, outputGrad.realLetters()}};
  }

  Rewritten rewrite(int32_t origin, bool followsForwardPass) {
    Operation *first = nullptr;
    for (const std::optional<Consumer> &each : {ofValue, ofQuery, ofKey})
      if (Operation *op = each ? each->use->getOwner() : nullptr)
        first = op->getBlock() != softmax->getBlock()  ? softmax
                : !first || op->isBeforeInBlock(first) ? op
                                                       : first;
    DominanceInfo dominance;
    auto comesBefore = [&](const View &view) {
      return dominance.properlyDominates(view.tensor, first);
    };
    if (first == softmax || !comesBefore(outputGrad) || !comesBefore(value) ||
        (output && !comesBefore(output->result)))
      return decline(
          "its backward pass is interleaved with what it needs, or stands in another loop");

    TensorBuilder b(first);
    bool recomputes = followsForwardPass && (!output || isRecomputation(query.tensor));
    if (!output)
      output = addOutput(b);
    ScalarGraph forward(softmax->getLoc());
    FailureOr<Match> match = matchAttentionAt(softmax, *output->use, forward, obstacle);
    if (failed(match))
      return Rewritten::Nothing;
    if (match->sink.tensor)
      return decline("its backward pass has sinks");
    if (failed(replace(b, *match, forward, origin, recomputes)))
      return decline("a function of its scores has no derivative");
    return recomputes ? Rewritten::BackwardPass : Rewritten::BothPasses;
  }

  LogicalResult replace(TensorBuilder &b, Match &match, ScalarGraph &forward, int32_t origin,
                        bool recomputes) {
    // One tensor may stand in several places, each with a gradient of its own.
    Operation *old = output->use->getOwner();
    TensorBuilder before(old);
    SmallVector<Value> leaves;
    for (View *view : {&match.query, &match.key, &match.value})
      leaves.push_back(view->tensor = TransposeOp::create(
                           before, view->tensor.getType(), view->tensor,
                           llvm::to_vector(llvm::seq(typeOf(view->tensor).getRank()))));
    Masking masking = planMasking(match, forward, /*differentiated=*/true);
    Value sum = buildAttention(match, masking, forward, /*withStatistics=*/true);
    // This outlasts the attention, which is about to be replaced by its normal form.
    sum = ReshapeOp::create(before, sum.getType(), sum);
    old->getResult(0).replaceAllUsesWith(sum);

    auto built = [&] {
      return llvm::to_vector(llvm::make_pointer_range(llvm::make_range(
          std::next(leaves.back().getDefiningOp()->getIterator()), old->getIterator())));
    };
    for (Operation *op : built())
      if (auto attention = dyn_cast<AttentionOp>(op))
        expandClauses(attention);
    for (Operation *op : built()) {
      if (isa<AttentionOp>(op))
        op->setAttr(kOriginAttr, b.getI32IntegerAttr(origin));
      if (recomputes)
        moveToPhase(op, Phase::Recomputed);
    }

    Value seed = arrangedLike(b, outputGrad, {sum, output->result.letters});
    FailureOr<SmallVector<Value>> gradients = pullBack(b, built(), sum, seed, leaves);
    if (failed(gradients))
      return failure();
    auto deliver = [&](std::optional<Consumer> &einsum, Value gradient, const View &of,
                       double scale) {
      if (einsum)
        einsum->result.tensor.replaceAllUsesWith(arrangedLike(
            b, {scale == 1 ? gradient : b.div(gradient, scale), of.letters}, einsum->result));
    };
    deliver(ofQuery, (*gradients)[0], query, match.queryScale);
    deliver(ofKey, (*gradients)[1], key, match.keyScale);
    deliver(ofValue, (*gradients)[2], output->other, 1);
    return success();
  }

  const ScoreRegion &region;
  std::string &obstacle;
  Operation *softmax;
  ScalarGraph graph;
  View query, key, value, outputGrad;
  /// dP, in the graph. Null if only the values have a gradient.
  Value weightGrad;
  std::optional<Consumer> output, ofQuery, ofKey, ofValue;
};

} // namespace

Rewritten rewriteDifferentiated(const ScoreRegion &region, int32_t origin, bool followsForwardPass,
                                std::string &obstacle) {
  return BackwardMatcher(region, obstacle).run(origin, followsForwardPass);
}

} // namespace mw::recognise
