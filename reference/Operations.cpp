// Hands each op to its arithmetic.
#include "reference/Operations.h"

#include "ir/Program.h"
#include "ir/Types.h"
#include "reference/Constants.h"
#include "reference/ScalarRegion.h"
#include "reference/numerics/Einsum.h"
#include "reference/numerics/Reductions.h"
#include "support/Error.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mw::reference {

void refuse(Operation *op, const Twine &reason) {
  throw InputError((formatLocation(op->getLoc()) + ": the reference cannot evaluate '" +
                    op->getName().getStringRef() + "': " + reason)
                       .str());
}

Shape declaredShape(Value value) {
  return isa<RankedTensorType>(value.getType()) ? shapeOf(value).vec() : Shape();
}

void checkTypes(Operation *op) {
  auto isSupported = [](Type type) {
    return isSupportedTensor(type.isIntOrFloat() ? RankedTensorType::get({}, type) : type);
  };
  if (!llvm::all_of(op->getOperandTypes(), isSupported) ||
      !llvm::all_of(op->getResultTypes(), isSupported))
    refuse(op, "use scalars, or tensors of fixed shape, of i1, i8 to i64, f16, bf16, f32 or f64");
}

static std::string elementwiseName(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return (name + " " + stringifyEnum(compare.getPredicate())).str();
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return (name + " " + stringifyEnum(compare.getPredicate())).str();
  return name.str();
}

Elementwise::Elementwise(Operation *op) : function(findElementwise(elementwiseName(op))) {
  if (!function)
    refuse(op, "write the program with the tensor ops of 'mw' and the elementwise ops of 'arith' "
               "and 'math'");
  from = getDType(op->getOperand(0).getType());
  to = getDType(op->getResult(0).getType());
}

static SmallVector<HostTensor> evaluateAttention(AttentionOp op, ArrayRef<HostTensor> operands) {
  auto tensorOf = [&](Value operand) -> std::optional<HostTensor> {
    if (!operand)
      return std::nullopt;
    return operands[llvm::find(op->getOperands(), operand) - op->operand_begin()];
  };
  AttentionClauses clauses{.causal = op.getCausal(),
                           .window = op.getWindow(),
                           .alibi = tensorOf(op.getAlibi()),
                           .padding = tensorOf(op.getPadding()),
                           .lengths = tensorOf(op.getLengths()),
                           .documents = tensorOf(op.getDocuments())};
  if (FloatAttr scale = op.getScaleAttr())
    clauses.scale = scale.getValueAsDouble();
  if (FloatAttr softcap = op.getSoftcapAttr())
    clauses.softcap = softcap.getValueAsDouble();

  std::vector<Lettered> extras;
  for (auto [extra, letters] : llvm::zip(op.getExtras(), op.getExtraDims()))
    extras.push_back({*tensorOf(extra), cast<StringAttr>(letters).getValue()});
  if (!op.getScore().empty())
    clauses.score = ScalarRegion(op.getScore().front(), extras);
  if (!op.getMask().empty())
    clauses.mask = ScalarRegion(op.getMask().front(), extras);

  auto [output, max, sum] = attention(operands[0], operands[1], operands[2], clauses);
  if (op.getStatistics().empty())
    return {output};
  return {output, max, sum};
}

static HostTensor evaluateReduce(ReduceOp op, const HostTensor &input) {
  switch (op.getReduction()) {
  case Reduction::Sum:
    return reduceSum(input, op.getDims(), getDType(op.getType()));
  case Reduction::Max:
    return reduceMax(input, op.getDims());
  case Reduction::Min:
    return reduceMin(input, op.getDims());
  }
  llvm_unreachable("every reduction has a case");
}

SmallVector<HostTensor> evaluateOp(Operation *op, ArrayRef<HostTensor> in) {
  if (auto attention = dyn_cast<AttentionOp>(op))
    return evaluateAttention(attention, in);
  auto dim = [](auto op) { return op.getDimAttr().getInt(); };
  return {
      llvm::TypeSwitch<Operation *, HostTensor>(op)
          .Case([&](arith::ConstantOp op) { return evaluateConstant(op, op.getValue()); })
          .Case([&](ConstrainOp) { return in[0]; })
          .Case([&](EinsumOp op) {
            Subscripts letters = op.getSubscripts();
            return einsum({in[0], letters.lhs}, {in[1], letters.rhs}, letters.result);
          })
          .Case([&](GatherOp op) {
            Subscripts letters = op.getSubscripts();
            return gather({in[0], letters.lhs}, {in[1], letters.rhs}, declaredShape(op),
                          letters.result);
          })
          .Case([&](IotaOp op) { return iota(declaredShape(op), dim(op), getDType(op.getType())); })
          .Case([&](BroadcastOp op) { return broadcast(in[0], declaredShape(op), op.getDims()); })
          .Case([&](TransposeOp op) { return transpose(in[0], op.getPermutation()); })
          .Case([&](ReshapeOp op) { return reshape(in[0], declaredShape(op)); })
          .Case([&](ReverseOp op) { return reverse(in[0], op.getDims()); })
          .Case([&](SliceOp op) { return slice(in[0], declaredShape(op), op.getOffsets()); })
          .Case([&](PadOp op) {
            return pad(in[0], declaredShape(op), op.getOffsets(),
                       evaluateConstant(op, op.getFill()));
          })
          .Case([&](ConcatOp op) { return concat(in, dim(op)); })
          .Case([&](ReduceOp op) { return evaluateReduce(op, in[0]); })
          .Case([&](CumsumOp op) { return cumsum(in[0], dim(op), getDType(op.getType())); })
          .Case([&](SoftmaxOp op) { return softmax(in[0], dim(op)); })
          .Default([&](Operation *op) { return Elementwise(op)(in); })};
}

} // namespace mw::reference
