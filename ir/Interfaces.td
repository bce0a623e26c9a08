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
