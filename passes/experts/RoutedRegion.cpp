#include "passes/experts/RoutedRegion.h"

#include "ir/Phase.h"
#include "ir/Types.h"
#include "passes/experts/ExpertSharding.h"

namespace mw {

/// The search ends after so many ops that do not join, which keeps compile time linear.
constexpr int kMostOpsBetweenMembers = 256;

/// The longest of the row dimensions that all tensors of these groups' matmuls have.
static size_t chooseCountingDim(Value groups) {
  size_t common = rankOf(groups);
  for (Operation *user : groups.getUsers())
    if (auto op = dyn_cast<GroupedMatmulOp>(user)) {
      auto [lhs, rhs, result] = op.getSubscripts();
      common =
          std::min({common, op.countRowDims(lhs), op.countRowDims(op.sumsRows() ? rhs : result)});
    }
  ArrayRef<int64_t> sizes = shapeOf(groups).take_front(common);
  return llvm::max_element(sizes) - sizes.begin();
}

RoutedRegion::RoutedRegion(GroupedMatmulOp first)
    : groups(first.getGroups()), countingDim(chooseCountingDim(groups)) {
  ops[first] = first.countRowDims(first.getSubscripts().result);
  DenseSet<Operation *> waiting;
  auto waits = [&](Value value) { return waiting.contains(value.getDefiningOp()); };
  int passed = 0;
  for (Operation *op = first->getNextNode(); op && ++passed < kMostOpsBetweenMembers;
       op = op->getNextNode()) {
    if (std::optional<size_t> dims = usesAny(op, waits) ? std::nullopt : rowDimsIfJoined(op)) {
      ops[op] = *dims;
      passed = 0;
    } else if (usesAny(op, [&](Value value) { return waits(value) || contains(value); })) {
      waiting.insert(op);
    }
  }
  dropTrailingOps();
  findDependents();
}

std::optional<size_t> RoutedRegion::rowDimsIfJoined(Operation *op) const {
  size_t all = rankOf(groups);
  // A sum over rows is complete only when all of them are back.
  auto isPartialSum = [&](Value value) {
    return contains(value) && ops.lookup(value.getDefiningOp()) != all;
  };
  if (llvm::any_of(op->getOperands(), isPartialSum)) {
    size_t dims = ops.lookup(op->getOperand(0).getDefiningOp());
    bool addsSums =
        isElementwise(op) && isLinear(op) && llvm::all_of(op->getOperands(), [&](Value term) {
          return contains(term) && ops.lookup(term.getDefiningOp()) == dims;
        });
    return addsSums ? std::optional(dims) : std::nullopt;
  }

  if (auto grouped = dyn_cast<GroupedMatmulOp>(op)) {
    Operation *first = ops.front().first;
    bool isAlike = grouped.getGroups() == groups &&
                   op->getAttr(ExpertSharding::kAttr) == first->getAttr(ExpertSharding::kAttr) &&
                   (phaseOf(op) == Phase::Forward) == (phaseOf(first) == Phase::Forward);
    if (!isAlike || (!grouped.sumsRows() && contains(grouped.getRhs())))
      return std::nullopt;
    return grouped.countRowDims(grouped.getSubscripts().result);
  }
  bool usesRegion = llvm::any_of(op->getOperands(), [&](Value value) { return contains(value); });
  return usesRegion && worksOnSingleRows(op) ? std::optional(all) : std::nullopt;
}

bool RoutedRegion::worksOnSingleRows(Operation *op) const {
  if (isElementwise(op))
    return true;
  ArrayRef<int64_t> rows = shapeOf(groups);
  std::optional<FactorRule> rule = getFactorRule(op);
  if (!rule || op->getNumOperands() != 1 || op->getNumResults() != 1 ||
      shapeOf(op->getResult(0)).take_front(rows.size()) != rows)
    return false;
  return isa<ReshapeOp>(op) || llvm::all_of(llvm::seq(rows.size()), [&](size_t dim) {
           const DimFactors &factors = rule->tensors[0][dim];
           return (rows[dim] == 1 && dim != countingDim) ||
                  (factors.size() == 1 && factors == rule->tensors[1][dim] &&
                   rule->factors[factors[0]].kind == FactorKind::Parallel);
         });
}

/// An op after the last matmul stays only if it leaves fewer bytes to send back.
void RoutedRegion::dropTrailingOps() {
  for (Operation *op : llvm::to_vector(llvm::reverse(ops.keys()))) {
    int64_t read = 0;
    for (Value operand : op->getOperands())
      read += contains(operand) ? bytesOf(operand) : 0;
    if (!isa<GroupedMatmulOp>(op) && bytesOf(op->getResult(0)) >= read &&
        llvm::none_of(op->getUsers(), [&](Operation *user) { return ops.contains(user); }))
      ops.erase(op);
  }
}

void RoutedRegion::findDependents() {
  DenseSet<Operation *> reached(llvm::from_range, ops.keys());
  for (Operation *op = ops.front().first; op != ops.back().first; op = op->getNextNode())
    if (usesAny(op, [&](Value value) { return reached.contains(value.getDefiningOp()); }) &&
        reached.insert(op).second)
      dependents.push_back(op);
}

size_t RoutedRegion::rowDimsOf(OpOperand &use) const {
  auto grouped = dyn_cast<GroupedMatmulOp>(use.getOwner());
  if (!grouped)
    return rankOf(groups);
  auto [lhs, rhs, result] = grouped.getSubscripts();
  return grouped.countRowDims(
      std::array{lhs, rhs, grouped.getRowLetters()}[use.getOperandNumber()]);
}

SmallVector<RowTensor> RoutedRegion::results() const {
  SmallVector<RowTensor> all;
  for (auto [op, dims] : ops)
    if (llvm::any_of(op->getUsers(), [&](Operation *user) { return !ops.contains(user); }))
      all.push_back({op->getResult(0), dims});
  return all;
}

} // namespace mw
