// Rewrites the dense form in which JAX exports `ragged_dot` to mw.grouped_matmul.

#include "ir/DeadCode.h"
#include "ir/Letters.h"
#include "ir/TensorBuilder.h"
#include "passes/Passes.h"

#include "mlir/IR/Matchers.h"

namespace mw {

#define GEN_PASS_DEF_RECOGNISERAGGEDDOTS
#include "passes/Passes.h.inc"

namespace {

/// A copy of `rows` for each group, in which the other groups' rows are 0: [groups, rows, ...].
struct MaskedCopies {
  Value rows;
  /// The running sum of the groups' sizes.
  CumsumOp ends;
};

bool isAllZeros(Value tensor) {
  while (isa_and_present<BroadcastOp, SliceOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return matchPattern(tensor, m_Zero()) || matchPattern(tensor, m_AnyZeroFloat());
}

/// The vector of which `tensor` has an element for each group, or null.
Value ofEachGroup(Value tensor) {
  auto broadcast = tensor.getDefiningOp<BroadcastOp>();
  return broadcast && broadcast.getDims() == ArrayRef<int64_t>{0} &&
                 shapeOf(broadcast.getInput())[0] == shapeOf(tensor)[0]
             ? broadcast.getInput()
             : nullptr;
}

bool countsRows(Value tensor) {
  auto iota = tensor.getDefiningOp<IotaOp>();
  return iota && iota.getDim() == 1;
}

/// Whether `starts` is 0, and then all of `ends` but the last.
bool areStartsOf(Value starts, Value ends) {
  auto joined = starts.getDefiningOp<ConcatOp>();
  if (!joined || joined.getInputs().size() != 2 || !isAllZeros(joined.getInputs()[0]) ||
      shapeOf(joined.getInputs()[0])[0] != 1)
    return false;
  auto slice = joined.getInputs()[1].getDefiningOp<SliceOp>();
  return slice && slice.getInput() == ends && slice.getOffsets()[0] == 0;
}

/// Matches `starts <= row && row < ends ? rows : 0`.
std::optional<MaskedCopies> matchMaskedCopies(Value tensor) {
  auto select = tensor.getDefiningOp<arith::SelectOp>();
  if (!select || rankOf(tensor) < 2 || !isAllZeros(select.getFalseValue()))
    return std::nullopt;
  auto copies = select.getTrueValue().getDefiningOp<BroadcastOp>();
  auto both = select.getCondition().getDefiningOp<arith::AndIOp>();
  if (!copies || !both || shapeOf(copies.getInput()) != shapeOf(tensor).drop_front() ||
      !llvm::equal(copies.getDims(), llvm::seq<int64_t>(1, typeOf(tensor).getRank())))
    return std::nullopt;
  auto from = both.getLhs().getDefiningOp<arith::CmpIOp>(),
       to = both.getRhs().getDefiningOp<arith::CmpIOp>();
  if (!from || !to || from.getPredicate() != arith::CmpIPredicate::sle ||
      to.getPredicate() != arith::CmpIPredicate::slt || !countsRows(from.getRhs()) ||
      !countsRows(to.getLhs()))
    return std::nullopt;
  Value starts = ofEachGroup(from.getLhs()), ends = ofEachGroup(to.getRhs());
  auto sums = ends ? ends.getDefiningOp<CumsumOp>() : nullptr;
  if (!starts || !sums || sums.getReverse() || !areStartsOf(starts, ends))
    return std::nullopt;
  return MaskedCopies{copies.getInput(), sums};
}

/// `tensor`, spelt `letters`, with its dimensions in the order of `wanted`.
Value reorder(TensorBuilder &b, Value tensor, StringRef letters, StringRef wanted) {
  return b.transpose(tensor, placesIn(letters, wanted));
}

std::string withFirst(char letter, StringRef letters) {
  std::string others = letters.str();
  std::erase(others, letter);
  return letter + others;
}

void rewriteRaggedDot(EinsumOp op) {
  std::optional<MaskedCopies> left = matchMaskedCopies(op.getLhs()),
                              right = matchMaskedCopies(op.getRhs());
  if (!left)
    return;
  auto [lhs, rhs, result] = op.getSubscripts();
  char group = lhs[0], row = lhs[1];
  bool sumsRows = right && rhs.starts_with(lhs.take_front(2)) &&
                  right->ends.getInput() == left->ends.getInput();
  // No letter may be a batch's, which stands in all three.
  for (char letter : op.getSubscripts().letters())
    if (op.getSpec().count(letter) != (sumsRows && letter == group ? 3 : 2))
      return;
  if (!rhs.contains(group) ||
      (sumsRows ? llvm::any_of(lhs.drop_front(2), [&](char letter) { return rhs.contains(letter); })
                : !result.contains(row) || llvm::any_of(lhs.drop_front(2), [&](char letter) {
                    return result.contains(letter);
                  })))
    return;

  TensorBuilder b(op);
  std::string matrices = sumsRows ? rhs.drop_front().str() : withFirst(group, rhs),
              product = withFirst(sumsRows ? group : row, result);
  Value second = sumsRows ? right->rows : reorder(b, op.getRhs(), rhs, matrices);
  auto shape =
      llvm::map_to_vector(placesIn(result, product), [&](int64_t dim) { return shapeOf(op)[dim]; });
  Value grouped = GroupedMatmulOp::create(
      b, op.getType().clone(shape), spell(lhs.drop_front(), matrices, product), left->rows, second,
      lhs.substr(1, 1), b.groupsOfSortedRows(left->ends, shapeOf(left->rows).front()));
  op.replaceAllUsesWith(reorder(b, grouped, product, result));
}

struct RecogniseRaggedDots : impl::RecogniseRaggedDotsBase<RecogniseRaggedDots> {
  void runOnOperation() override {
    bool hasChanged = false;
    getOperation().walk([&](EinsumOp op) {
      bool wasUsed = !op->use_empty();
      rewriteRaggedDot(op);
      hasChanged |= wasUsed && op->use_empty();
    });
    if (hasChanged)
      eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mw
