#include "passes/propagate/FactorGroup.h"

#include "ir/State.h"
#include "ir/Types.h"

namespace mw {

bool FactorGroup::contracts() const {
  return llvm::any_of(rule.factors, [](const Factor &factor) {
    return llvm::is_contained({FactorKind::Reduced, FactorKind::Merged, FactorKind::Indexed},
                              factor.kind);
  });
}

/// Tensors that all hold the same thing.
static FactorGroup groupAlike(ArrayRef<Value> tensors) {
  return {llvm::to_vector(tensors),
          FactorRule::elementwise(shapeOf(tensors.front()), tensors.size())};
}

static FactorGroup groupSliceWithStack(Value slice, Value stack) {
  FactorRule rule = FactorRule::elementwise(shapeOf(slice), 2);
  unsigned iterations = rule.addFactor(shapeOf(stack).front(), FactorKind::Whole);
  rule.tensors[1].insert(rule.tensors[1].begin(), {iterations});
  return {{slice, stack}, rule};
}

static FactorGroup groupOf(const DataFlowEdge &edge) {
  SmallVector<Value, 2> sources = edge.sources(), targets = edge.targets();
  if (edge.kind == DataFlowEdge::Kind::Slice)
    return groupSliceWithStack(targets.front(), sources.front());
  if (edge.kind == DataFlowEdge::Kind::Stack)
    return groupSliceWithStack(sources.front(), targets.front());
  return groupAlike(llvm::to_vector(llvm::concat<Value>(sources, targets)));
}

std::vector<FactorGroup> collectFactorGroups(func::FuncOp function) {
  std::vector<FactorGroup> groups;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (std::optional<FactorRule> rule = getFactorRule(op))
      groups.push_back({getTensors(op), std::move(*rule)});
    else if (auto flow = dyn_cast<DataFlowOpInterface>(op))
      llvm::transform(flow.getDataFlowEdges(), std::back_inserter(groups), groupOf);
    else
      for (Value result : op->getResults())
        if (Value source = getForwardedValue(result))
          groups.push_back(groupAlike({source, result}));
  });

  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    if (Value old = getUpdatedArgument(function, result.getOperandNumber()))
      groups.push_back(groupAlike({old, result.get()}));
  return groups;
}

DimClasses connectDims(func::FuncOp function, Products products) {
  DimClasses classes;
  for (const FactorGroup &group : collectFactorGroups(function)) {
    llvm::SmallDenseMap<unsigned, TensorDim, 8> first;
    for (auto [tensor, dims] : llvm::zip(group.tensors, group.rule.tensors))
      for (auto [index, factors] : llvm::enumerate(dims))
        if (TensorDim dim{tensor, index};
            factors.size() == 1 || (factors.size() > 1 && products == Products::AsMajorFactor))
          classes.unionSets(first.try_emplace(factors.front(), dim).first->second, dim);
  }
  return classes;
}

} // namespace mw
