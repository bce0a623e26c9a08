// The passes, in the order in which the pipeline runs them.

include "mlir/Pass/PassBase.td"

def RecogniseAttention : Pass<"mw-recognise-attention", "::mlir::func::FuncOp"> {
  let summary = "Rewrites einsum, softmax, einsum to mw.attention";
  let description = [{
    Whatever the graph does to the scores moves into the op's regions, and keeps its meaning. A
    softmax that only looks like attention is left alone, with a remark that says why.
  }];
  let dependentDialects = ["::mw::MWDialect"];
}
