// Finds the dimensions that run along tokens, from how they are used and not from their names.
//
// Attention's queries and keys are tokens, as is a recurrence's length. An einsum of a tensor that
// has tokens with one that has none applies a weight: the weight's dimensions are features, and the
// tensor's others are tokens. Where no attention tells which operand is the weight, it is the one
// that was not computed.

#include "ir/Types.h"
#include "passes/Passes.h"
#include "passes/block/Tokens.h"
#include "passes/propagate/FactorGroup.h"

namespace mw {

#define GEN_PASS_DEF_MARKTOKENS
#include "passes/Passes.h.inc"

namespace {

enum class DimRole : uint8_t { Unknown, Token, Feature };

class TokenFinder {
public:
  explicit TokenFinder(func::FuncOp function)
      : classes(connectDims(function, Products::AsMajorFactor)) {
    function.walk<WalkOrder::PreOrder>([&](Operation *op) { survey(op); });
  }

  void run() {
    for (EinsumOp op : einsums)
      if (hasTokens(op.getLhs()) != hasTokens(op.getRhs()))
        applyWeight(op, /*weight=*/hasTokens(op.getLhs()) ? 1 : 0);
    for (EinsumOp op : einsums)
      if (!hasTokens(op.getLhs()) || !hasTokens(op.getRhs()))
        applyWeight(op, guessWeight(op));

    for (EinsumOp op : einsums) {
      auto dims = llvm::filter_to_vector(llvm::seq(typeOf(op).getRank()), [&](int64_t dim) {
        return roleOf(op, dim) == DimRole::Token;
      });
      if (!dims.empty())
        op->setAttr(kTokenDimsAttr, DenseI64ArrayAttr::get(op.getContext(), dims));
    }
  }

private:
  void survey(Operation *op) {
    if (auto einsum = dyn_cast<EinsumOp>(op))
      einsums.push_back(einsum);
    if (auto grouped = dyn_cast<GroupedMatmulOp>(op); grouped && !grouped.sumsRows())
      markRows(grouped);
    if (auto attention = dyn_cast<AttentionOp>(op)) {
      assign(attention.getQuery(), 1, DimRole::Token);
      assign(attention.getKey(), 1, DimRole::Token);
    }
    if (auto recurrence = dyn_cast<RecurrenceOp>(op))
      assign(recurrence.getValue(), 1, DimRole::Token);
    if (!isCheap(op) || llvm::any_of(op->getOperands(), [&](Value x) { return isComputed(x); }))
      computed.insert_range(op->getResults());
  }

  /// The dimensions that both a grouped matmul's rows and its result have are tokens.
  void markRows(GroupedMatmulOp op) {
    auto [lhs, rhs, result] = op.getSubscripts();
    auto dims = llvm::to_vector(
        llvm::seq<int64_t>(std::min(op.countRowDims(lhs), op.countRowDims(result))));
    for (int64_t dim : dims)
      assign(op, dim, DimRole::Token);
    op->setAttr(kTokenDimsAttr, DenseI64ArrayAttr::get(op.getContext(), dims));
  }

  bool isComputed(Value tensor) const { return computed.contains(tensor) || isCarry(tensor); }

  DimRole &roleOf(Value tensor, size_t dim) {
    return roles[classes.getOrInsertLeaderValue({tensor, dim})];
  }

  /// The first role that a dimension is given stays.
  void assign(Value tensor, size_t dim, DimRole role) {
    if (DimRole &known = roleOf(tensor, dim); known == DimRole::Unknown)
      known = role;
  }

  bool hasTokens(Value tensor) {
    return llvm::any_of(llvm::seq(rankOf(tensor)),
                        [&](size_t dim) { return roleOf(tensor, dim) == DimRole::Token; });
  }

  /// If nothing else tells the operands apart, the tokens lead the result.
  unsigned guessWeight(EinsumOp op) {
    if (hasTokens(op.getLhs()) != hasTokens(op.getRhs()))
      return hasTokens(op.getLhs()) ? 1 : 0;
    if (isComputed(op.getLhs()) != isComputed(op.getRhs()))
      return isComputed(op.getLhs()) ? 1 : 0;
    Subscripts letters = op.getSubscripts();
    return letters.lhs.contains(letters.result.take_front()) ? 1 : 0;
  }

  void applyWeight(EinsumOp op, unsigned weight) {
    Subscripts subscripts = op.getSubscripts();
    std::array letters{subscripts.lhs, subscripts.rhs};
    for (auto [dim, letter] : llvm::enumerate(letters[1 - weight]))
      if (!letters[weight].contains(letter))
        assign(op.getOperand(1 - weight), dim, DimRole::Token);
    for (size_t dim : llvm::seq(letters[weight].size()))
      assign(op.getOperand(weight), dim, DimRole::Feature);
  }

  DimClasses classes;
  /// Keyed by the leader of each class.
  DenseMap<TensorDim, DimRole> roles;
  SmallVector<EinsumOp> einsums;
  DenseSet<Value> computed;
};

struct MarkTokens : impl::MarkTokensBase<MarkTokens> {
  void runOnOperation() override { TokenFinder(getOperation()).run(); }
};

} // namespace
} // namespace mw
