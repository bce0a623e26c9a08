// What passes and back ends may ask of an op.

include "mlir/IR/OpBase.td"

def MW_FactorOpInterface : OpInterface<"FactorOpInterface"> {
  let cppNamespace = "::mw";
  let description = "An op that says how its operands' and results' dimensions are made of factors.";
  let methods = [InterfaceMethod<"", "::mw::FactorRule", "getFactorRule">];
}

def MW_KernelOpInterface : OpInterface<"KernelOpInterface"> {
  let cppNamespace = "::mw";
  let description = "An op that a back end turns into one kernel.";
  let extraSharedClassDeclaration = [{
    /// What a launch passes, in order: the operands, then each other tensor that the regions load,
    /// by first use, and then the results.
    ::llvm::SmallVector<::mlir::Value> getBuffers() {
      return ::mw::getKernelBuffers($_op.getOperation());
    }
  }];
}

def MW_AnyAttention : OpInterface<"AnyAttention"> {
  let cppNamespace = "::mw";
  let description = "An attention or its gradient, which have the same scores and the same forms.";
  let methods = [
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getQuery">,
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getKey">,
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getValue">,
    InterfaceMethod<"", "::mlir::OperandRange", "getExtras">,
    InterfaceMethod<"", "::mlir::ArrayAttr", "getExtraDims">,
    InterfaceMethod<"", "::mlir::FloatAttr", "getScaleAttr">,
    InterfaceMethod<"", "::mlir::Region &", "getScore">,
    InterfaceMethod<"", "::mlir::Region &", "getMask">,
    InterfaceMethod<"", "::mlir::Region &", "getDropout">];
  let extraSharedClassDeclaration = [{
    /// The size of each score dimension, in the order of `ScoreDim`. In the factor rule, the first
    /// five factors are these dimensions.
    std::array<int64_t, 5> getScoreShape() {
      return ::mw::getScoreShape($_op.getQuery(), $_op.getKey());
    }
    int64_t getSize(ScoreDim dim) { return getScoreShape()[static_cast<size_t>(dim)]; }
    /// f32, or f64 for f64.
    ::mlir::FloatType getScoreType() { return ::mw::getScoreType($_op.getQuery()); }
    /// The score dimensions of extra operand `index`, in its own order.
    ::llvm::SmallVector<ScoreDim> getDimsOfExtra(size_t index) {
      return ::mw::parseScoreDims($_op.getExtraDims()[index]);
    }
  }];
}
