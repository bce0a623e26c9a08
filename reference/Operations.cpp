// Hands each op to its arithmetic.
#include "reference/Operations.h"

#include "ir/Program.h"
#include "ir/Types.h"
#include "reference/Constants.h"
#include "reference/ScalarRegion.h"
#include "reference/numerics/Dequantize.h"
#include "reference/numerics/Einsum.h"
#include "reference/numerics/GroupedMatmul.h"
#include "reference/numerics/Order.h"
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

AttentionOperands readAttention(AttentionOp op, ArrayRef<HostTensor> operands) {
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
                           .documents = tensorOf(op.getDocuments()),
                           .sinks = tensorOf(op.getSinks())};
  if (FloatAttr scale = op.getScaleAttr())
    clauses.scale = scale.getValueAsDouble();
  if (FloatAttr softcap = op.getSoftcapAttr())
    clauses.softcap = softcap.getValueAsDouble();

  for (auto [extra, letters] :
       llvm::zip(operands.take_back(op.getExtras().size()), op.getExtraDims()))
    clauses.extras.push_back({extra, cast<StringAttr>(letters).getValue()});
  auto read = [&](Region &region) {
    return region.empty() ? nullptr
                          : std::make_unique<ScalarRegion>(region.front(), clauses.extras);
  };
  clauses.score = read(op.getScore());
  clauses.mask = read(op.getMask());
  clauses.dropout = read(op.getDropout());
  return {operands[0], operands[1], operands[2], std::move(clauses)};
}

static SmallVector<HostTensor> evaluateAttention(AttentionOp op, ArrayRef<HostTensor> operands) {
  auto [output, max, sum] = attention(readAttention(op, operands));
  if (op.getStatistics().empty())
    return {output};
  return {output, max, sum};
}

RecurrenceOperands readRecurrence(RecurrenceOp op, ArrayRef<HostTensor> in) {
  return {in[0],
          in[1],
          in[2],
          in[3],
          op.getDelta() ? in[4] : HostTensor(),
          op.getFirst() ? in.back() : HostTensor()};
}

HostTensor runningSum(const HostTensor &input, int64_t dim, bool fromLast, DType dtype) {
  Shape dims{dim};
  return fromLast ? reverse(cumsum(reverse(input, dims), dim, dtype), dims)
                  : cumsum(input, dim, dtype);
}

HostTensor rolled(const HostTensor &input, int64_t dim, int64_t distance) {
  Shape corner(input.shape.size());
  corner[dim] = input.shape[dim] - distance;
  return slice(concat(std::array{input, input}, dim), input.shape, corner);
}

static Fold foldOf(Reduction reduction) {
  if (reduction == Reduction::Sum)
    return Fold::Sum;
  return reduction == Reduction::Max ? Fold::Max : Fold::Min;
}

static SmallVector<HostTensor> evaluateSort(SortOp op, ArrayRef<HostTensor> operands) {
  int64_t dim = op.getDimAttr().getInt();
  HostTensor order = sortedOrder(operands.take_front(op.getKeys()), dim, op.getDescending());
  return llvm::map_to_vector(operands,
                             [&](const HostTensor &each) { return takeAlong(each, order, dim); });
}

static SmallVector<HostTensor> evaluateTopK(TopKOp op, ArrayRef<HostTensor> operands) {
  int64_t dim = op.getDimAttr().getInt();
  Shape shape = declaredShape(op.getValues());
  HostTensor best = slice(sortedOrder(operands, dim, /*descending=*/!op.getSmallest()), shape,
                          Shape(shape.size()));
  return {takeAlong(operands.front(), best, dim), best};
}

SmallVector<HostTensor> evaluateOp(Operation *op, ArrayRef<HostTensor> in) {
  if (auto attention = dyn_cast<AttentionOp>(op))
    return evaluateAttention(attention, in);
  if (auto each = dyn_cast<RecurrenceOp>(op)) {
    auto [outputs, last] = recurrence(readRecurrence(each, in));
    return {outputs, last};
  }
  if (auto sort = dyn_cast<SortOp>(op))
    return evaluateSort(sort, in);
  if (auto topK = dyn_cast<TopKOp>(op))
    return evaluateTopK(topK, in);
  if (isa<ConstrainOp, BarrierOp, StopGradientOp, CustomGradientOp>(op))
    return llvm::to_vector(in.take_front(op->getNumResults()));
  auto dim = [](auto op) { return op.getDimAttr().getInt(); };
  return {
      llvm::TypeSwitch<Operation *, HostTensor>(op)
          .Case([&](arith::ConstantOp op) { return evaluateConstant(op, op.getValue()); })

          .Case([&](EinsumOp op) {
            Subscripts letters = op.getSubscripts();
            return einsum({in[0], letters.lhs}, {in[1], letters.rhs}, letters.result);
          })
          .Case([&](GroupedMatmulOp op) {
            Subscripts letters = op.getSubscripts();
            return groupedMatmul({in[0], letters.lhs}, {in[1], letters.rhs},
                                 {in[2], op.getRowLetters()}, declaredShape(op), letters.result);
          })
          .Case([&](GatherOp op) {
            Subscripts letters = op.getSubscripts();
            return gather({in[0], letters.lhs}, {in[1], letters.rhs}, declaredShape(op),
                          letters.result);
          })
          .Case([&](ScatterOp op) {
            Subscripts letters = op.getSubscripts();
            return scatter(foldOf(op.getReduction()), {in[0], letters.lhs}, {in[1], letters.rhs},
                           declaredShape(op), letters.result, getDType(op.getType()));
          })
          .Case([&](UpdateOp op) {
            Subscripts letters = op.getSubscripts();
            return update({in[0], letters.lhs}, {in[1], letters.rhs}, {in[2], letters.result});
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
          .Case([&](DequantizeOp op) {
            return dequantize(stringifyCodeType(op.getCodeType()), in[0], in[1], declaredShape(op));
          })
          .Case([&](RollOp op) { return rolled(in[0], dim(op), op.getDistanceAttr().getInt()); })
          .Case([&](ConcatOp op) { return concat(in, dim(op)); })
          .Case([&](ReduceOp op) {
            return reduce(foldOf(op.getReduction()), in[0], op.getDims(), getDType(op.getType()));
          })
          .Case([&](CumsumOp op) {
            return runningSum(in[0], dim(op), op.getReverse(), getDType(op.getType()));
          })
          .Case([&](SoftmaxOp op) { return softmax(in[0], dim(op)); })
          .Default([&](Operation *op) { return Elementwise(op)(in); })};
}

} // namespace mw::reference
