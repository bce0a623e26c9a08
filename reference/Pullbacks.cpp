// Takes the gradient of an op's result to those of its operands.
#include "reference/Pullbacks.h"

#include "ir/Types.h"
#include "reference/numerics/Derivatives.h"
#include "reference/numerics/Einsum.h"
#include "reference/numerics/GroupedMatmul.h"
#include "reference/numerics/Order.h"
#include "reference/numerics/Reductions.h"

namespace mw::reference {

using Transform = function_ref<HostTensor(const HostTensor &)>;

static HostTensor apply(StringRef name, ArrayRef<HostTensor> operands) {
  return findElementwise(name)({operands, DType::F64, DType::F64});
}

/// The gradient of a maximum or minimum, in equal shares for the elements that equal it. `spread`
/// takes a tensor like the result to one like the input, and `sum` takes it back.
static HostTensor shareAmongTies(const Application &at, Transform spread, Transform sum) {
  HostTensor ties = apply("arith.cmpf oeq", {at.operands.front(), spread(at.result())});
  HostTensor shares = apply("arith.divf", {at.gradient(), sum(ties.as(DType::F64))});
  return apply("arith.select", {ties, spread(shares), filled({}, 0.0)});
}

/// Undoes a reduction's change of shape.
static HostTensor expand(const HostTensor &reduced, const Shape &shape, Dims dims) {
  Shape kept;
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim)
    if (!llvm::is_contained(dims, dim))
      kept.push_back(dim);
  return broadcast(reduced, shape, kept);
}

static HostTensor ofInput(ReduceOp op, const Application &at) {
  auto spread = [&](const HostTensor &x) { return expand(x, at.operands[0].shape, op.getDims()); };
  auto sum = [&](const HostTensor &x) { return reduce(Fold::Sum, x, op.getDims(), DType::F64); };
  return op.getReduction() == Reduction::Sum ? spread(at.gradient())
                                             : shareAmongTies(at, spread, sum);
}

static HostTensor ofInput(ScatterOp op, const Application &at) {
  Subscripts letters = op.getSubscripts();
  Lettered indices{at.operands[1], letters.rhs};
  auto spread = [&](const HostTensor &x) {
    return gather({x, letters.result}, indices, at.operands[0].shape, letters.lhs);
  };
  auto sum = [&](const HostTensor &x) {
    return scatter(Fold::Sum, {x, letters.lhs}, indices, at.result().shape, letters.result,
                   DType::F64);
  };
  return op.getReduction() == Reduction::Sum ? spread(at.gradient())
                                             : shareAmongTies(at, spread, sum);
}

static HostTensor ofInput(GatherOp op, const Application &at) {
  Subscripts letters = op.getSubscripts();
  return scatter(Fold::Sum, {at.gradient(), letters.result}, {at.operands[1], letters.rhs},
                 at.operands[0].shape, letters.lhs, DType::F64);
}

static HostTensor ofInput(TransposeOp op, const Application &at) {
  return broadcast(at.gradient(), at.operands[0].shape, op.getPermutation());
}

static HostTensor ofInput(PadOp op, const Application &at) {
  auto back = llvm::map_to_vector(op.getOffsets(), std::negate());
  return pad(at.gradient(), at.operands[0].shape, back, filled({}, 0.0));
}

static HostTensor ofInput(CumsumOp op, const Application &at) {
  return runningSum(at.gradient(), op.getDimAttr().getInt(), !op.getReverse(), DType::F64);
}

static HostTensor ofInput(SoftmaxOp op, const Application &at) {
  Shape dim{op.getDimAttr().getInt()};
  HostTensor mean =
      reduce(Fold::Sum, apply("arith.mulf", {at.gradient(), at.result()}), dim, DType::F64);
  HostTensor excess = apply("arith.subf", {at.gradient(), expand(mean, at.result().shape, dim)});
  return apply("arith.mulf", {at.result(), excess});
}

static HostTensor ofInput(TopKOp op, const Application &at) {
  return putAlong(at.gradient(), at.results[1], op.getDimAttr().getInt(), at.operands[0].shape);
}

static HostTensor ofOperand(SortOp op, size_t index, const Application &at) {
  const HostTensor &gradient = at.gradients[index];
  if (!gradient.data)
    return {};
  int64_t dim = op.getDimAttr().getInt();
  return putAlong(gradient,
                  sortedOrder(at.operands.take_front(op.getKeys()), dim, op.getDescending()), dim,
                  gradient.shape);
}

static HostTensor ofOperand(EinsumOp op, size_t index, const Application &at) {
  Subscripts letters = op.getSubscripts();
  Lettered gradient{at.gradient(), letters.result};
  return index == 0 ? einsum(gradient, {at.operands[1], letters.rhs}, letters.lhs)
                    : einsum(gradient, {at.operands[0], letters.lhs}, letters.rhs);
}

static HostTensor ofOperand(GroupedMatmulOp op, size_t index, const Application &at) {
  Subscripts letters = op.getSubscripts();
  Lettered gradient{at.gradient(), letters.result}, groups{at.operands[2], op.getRowLetters()};
  Lettered other{at.operands[1 - index], index == 0 ? letters.rhs : letters.lhs};
  // The tensor that has the groups is never the first operand.
  bool hasGroups = letters.result.front() != op.getRowLetters().front();
  return groupedMatmul(hasGroups ? other : gradient, hasGroups ? gradient : other, groups,
                       at.operands[index].shape, index == 0 ? letters.lhs : letters.rhs);
}

static HostTensor ofOperand(ConcatOp op, size_t index, const Application &at) {
  Shape corner(at.result().shape.size());
  for (const HostTensor &earlier : at.operands.take_front(index))
    corner[op.getDim()] += earlier.shape[op.getDim()];
  return slice(at.gradient(), at.operands[index].shape, corner);
}

static HostTensor ofOperand(Operation *op, size_t index, const Application &at) {
  const HostTensor &g = at.gradient();
  const Shape &shape = at.operands[index].shape;
  return llvm::TypeSwitch<Operation *, HostTensor>(op)
      .Case<EinsumOp, GroupedMatmulOp, ConcatOp, SortOp>(
          [&](auto op) { return ofOperand(op, index, at); })
      .Case([&](BarrierOp) { return at.gradients[index]; })
      .Case([](StopGradientOp) { return HostTensor(); })
      .Case<ReduceOp, ScatterOp, GatherOp, TransposeOp, PadOp, CumsumOp, SoftmaxOp, TopKOp>(
          [&](auto op) { return ofInput(op, at); })
      .Case<ConstrainOp, ReshapeOp>([&](auto) { return reshape(g, shape); })
      .Case([&](BroadcastOp op) { return sumOfCopies(g, shape, op.getDims()); })
      .Case([&](RollOp op) {
        return rolled(g, op.getDimAttr().getInt(),
                      shape[op.getDim()] - op.getDistanceAttr().getInt());
      })
      .Case([&](ReverseOp op) { return reverse(g, op.getDims()); })
      .Case([&](SliceOp op) { return pad(g, shape, op.getOffsets(), filled({}, 0.0)); })
      .Default([&](Operation *op) {
        return pullBackElementwise(op->getName().getStringRef(), index, at.operands, at.result(),
                                   g);
      });
}

static SmallVector<HostTensor> ofOperands(AttentionOp op, const Application &at) {
  HostTensor ofOutput =
      at.gradient().data ? at.gradient() : filled(declaredShape(op.getResult()), 0.0);
  HostTensor ofSums = op.getStatistics().empty() ? HostTensor() : at.gradients.back();
  auto [query, key, value, clauses] =
      attentionGradients(readAttention(op, at.operands), ofOutput, ofSums);

  SmallVector<HostTensor> gradients{query, key, value};
  if (op.getAlibi())
    gradients.push_back(clauses.alibi);
  gradients.resize(op.getNumOperands() - clauses.extras.size()); // The masks' operands have none.
  if (op.getSinks())
    gradients.back() = clauses.sinks;
  llvm::append_range(gradients, clauses.extras);
  return gradients;
}

static SmallVector<HostTensor> ofOperands(RecurrenceOp op, const Application &at) {
  auto ofResult = [&](size_t index) {
    return at.gradients[index].data ? at.gradients[index]
                                    : filled(declaredShape(op->getResult(index)), 0.0);
  };
  auto [query, key, value, decay, delta, first] =
      recurrenceGradients(readRecurrence(op, at.operands), ofResult(0), ofResult(1));
  SmallVector<HostTensor> gradients{query, key, value, decay};
  if (op.getDelta())
    gradients.push_back(delta);
  if (op.getFirst())
    gradients.push_back(first);
  return gradients;
}

SmallVector<HostTensor> pullBack(Operation *op, const Application &application,
                                 function_ref<bool(Value)> wanted) {
  if (auto attention = dyn_cast<AttentionOp>(op))
    return ofOperands(attention, application);
  if (auto recurrence = dyn_cast<RecurrenceOp>(op))
    return ofOperands(recurrence, application);
  SmallVector<HostTensor> gradients(op->getNumOperands());
  for (auto [index, operand] : llvm::enumerate(op->getOperands()))
    if (wanted(operand))
      gradients[index] = ofOperand(op, index, application);
  return gradients;
}

} // namespace mw::reference
