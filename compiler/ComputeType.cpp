#include "compiler/ComputeType.h"

#include "ir/Program.h"
#include "ir/Role.h"
#include "ir/Types.h"
#include "support/Error.h"

#include "mlir/IR/AttrTypeSubElements.h"

namespace mw {

constexpr llvm::StringLiteral kComputeTypeAttr = "mw.compute_type";

void declareComputeType(ModuleOp module, DType dtype) {
  module->setAttr(kComputeTypeAttr, StringAttr::get(module.getContext(), toString(dtype)));
}

DType getComputeType(ModuleOp module) {
  if (auto name = module->getAttrOfType<StringAttr>(kComputeTypeAttr))
    if (std::optional<DType> declared = parseDType(name.getValue()))
      return *declared;
  std::map<DType, int64_t> elements{{DType::F32, 0}};
  func::FuncOp entry = getEntry(module);
  for (auto [index, spec] : llvm::enumerate(getArgumentSpecs(entry)))
    if (isFloat(spec.dtype) && !entry.getArgAttr(index, kBufferAttr))
      elements[spec.dtype] += elementCount(spec.shape);
  return llvm::max_element(elements, llvm::less_second())->first;
}

/// Gives a bitcast back the `original` types of its operand and its result, since it needs their
/// widths.
static void restoreBitcast(arith::BitcastOp op, FunctionType original) {
  OpBuilder builder(op);
  if (Type narrow = original.getInput(0); narrow != op.getIn().getType())
    op.getInMutable().set(arith::TruncFOp::create(builder, op.getLoc(), narrow, op.getIn()));
  if (Type wide = op.getType(); wide != original.getResult(0)) {
    op.getResult().setType(original.getResult(0));
    builder.setInsertionPointAfter(op);
    auto widened = arith::ExtFOp::create(builder, op.getLoc(), wide, op.getResult());
    op.getResult().replaceAllUsesExcept(widened, widened);
  }
}

void widenComputeType(ModuleOp module, DType dtype) {
  DType current = getComputeType(module);
  if (dtype == current)
    return;
  if (byteWidth(dtype) <= byteWidth(current))
    throw InputError(llvm::formatv("--dtype {0}: this text IR computes in {1}, and can only be "
                                   "widened; import the model again with --dtype {0}",
                                   toString(dtype), toString(current)));

  auto wide = cast<FloatType>(getElementType(dtype, module.getContext()));
  auto isNarrow = [&](Type type) {
    return type.isFloat() && type.getIntOrFloatBitWidth() < wide.getWidth();
  };
  auto widen = [&](APFloat value) {
    bool losesInfo = false;
    value.convert(wide.getFloatSemantics(), APFloat::rmNearestTiesToEven, &losesInfo);
    return value;
  };

  SmallVector<std::pair<arith::BitcastOp, FunctionType>> bitcasts;
  module.walk([&](arith::BitcastOp op) {
    bitcasts.emplace_back(op, Builder(op).getFunctionType(op.getIn().getType(), op.getType()));
  });

  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FloatType type) -> Type { return isNarrow(type) ? wide : type; });
  replacer.addReplacement([&](FloatAttr number) -> Attribute {
    return isNarrow(number.getType()) ? FloatAttr::get(wide, widen(number.getValue())) : number;
  });
  replacer.addReplacement([&](DenseFPElementsAttr numbers) -> Attribute {
    if (!isNarrow(numbers.getElementType()))
      return numbers;
    return numbers.mapValues(wide,
                             [&](const APFloat &each) { return widen(each).bitcastToAPInt(); });
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  module.walk([](Operation *op) {
    if (isa<arith::ExtFOp, arith::TruncFOp>(op) &&
        op->getOperand(0).getType() == op->getResult(0).getType()) {
      op->replaceAllUsesWith(op->getOperands());
      op->erase();
    }
  });
  for (auto [op, original] : bitcasts)
    restoreBitcast(op, original);
}

} // namespace mw
