// What passes and back ends may ask of an op.

include "mlir/IR/OpBase.td"

def MW_FactorOpInterface : OpInterface<"FactorOpInterface"> {
  let cppNamespace = "::mw";
  let description = "An op that says how its operands' and results' dimensions are made of factors.";
  let methods = [InterfaceMethod<"", "::mw::FactorRule", "getFactorRule">];
}

class MW_Trait<string name> : NativeOpTrait<name> { let cppNamespace = "::mw::trait"; }

// Traits.h says what each of these means.
def MW_Rearranges : MW_Trait<"Rearranges">;
def MW_Cheap : MW_Trait<"Cheap">;
def MW_Pointwise : MW_Trait<"Pointwise">;
def MW_FusesOperands : MW_Trait<"FusesOperands">;
def MW_ForwardsOperands : MW_Trait<"ForwardsOperands">;
def MW_Loop : MW_Trait<"Loop">;

def MW_ViewOpInterface : OpInterface<"ViewOpInterface"> {
  let cppNamespace = "::mw";
  let description = "An op that selects its operand's elements by affine indices, and so needs no kernel.";
  let methods = [
    InterfaceMethod<"Whether it does so with these shapes.", "bool", "isView", (ins), "", "return true;">,
    InterfaceMethod<"The index into the operand, from that into the result.", "::mw::IndexMap",
                    "indexOperand", (ins "const ::mw::IndexMap &":$result), "",
                    "return ::mw::indexByFactors($_op.getFactorRule(), result);">];
}

def MW_Contraction : OpInterface<"Contraction"> {
  let cppNamespace = "::mw";
  let description = "An op that sums products of two tensors, and becomes a matmul kernel.";
  let methods = [
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getLhs">,
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getRhs">,
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getResult">,
    InterfaceMethod<"", "::mw::Subscripts", "getSubscripts">];
}

def MW_LinearOpInterface : OpInterface<"LinearOpInterface"> {
  let cppNamespace = "::mw";
  let description = "An op for which f(a + b) = f(a) + f(b), so that it can work on partial sums.";
  let methods = [
    InterfaceMethod<"Whether that holds with these attributes.", "bool", "isLinear", (ins), "",
                    "return true;">];
}

def MW_DifferentiableOpInterface : OpInterface<"DifferentiableOpInterface"> {
  let cppNamespace = "::mw";
  let description = "An op that knows its reverse-mode derivative.";
  let methods = [
    InterfaceMethod<"Adds to the operands' cotangents what those of the results give them.", "void",
                    "differentiate", (ins "::mw::Pullback &":$pullback)>,
    InterfaceMethod<"The operands that can get a cotangent.", "::mlir::ValueRange",
                    "getDifferentiatedOperands", (ins), "", "return $_op->getOperands();">];
}

def MW_DecomposableOpInterface : OpInterface<"DecomposableOpInterface"> {
  let cppNamespace = "::mw";
  let description = [{
    An op that stands for simpler ones. If it has a derivative of its own, it stays whole until it has
    been differentiated.
  }];
  let methods = [
    InterfaceMethod<"The result, built from simpler ops. Null if the op can stay as it is.",
                    "::mlir::Value", "decompose", (ins "::mw::TensorBuilder &":$b)>];
}

def MW_DataFlowOpInterface : OpInterface<"DataFlowOpInterface"> {
  let cppNamespace = "::mw";
  let description = [{
    An op that computes nothing itself, and only passes tensors into, around and out of its regions.
    The regions may also use values from outside.
  }];
  let methods = [
    InterfaceMethod<"Each operand, block argument, yielded value and result is on one edge, but for "
                    "the condition of a branch.",
                    "::llvm::SmallVector<::mw::DataFlowEdge>", "getDataFlowEdges">,
    InterfaceMethod<"The tensor<i1> that decides whether a region runs, or null.", "::mlir::Value",
                    "getPredicate", (ins), "", "return {};">,
    InterfaceMethod<"How often the cost model takes a region to run.", "int64_t", "getExpectedRuns",
                    (ins), "", "return 1;">,
    InterfaceMethod<"Erases the operand of an edge that is being removed.", "void", "eraseEdgeOperand",
                    (ins "unsigned":$index), "", "$_op->eraseOperand(index);">];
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
