# The reference evaluator works out the shapes that a graph computes.
mw_mlir_library(mw_onnx . LINK mw_lowering mw_onnx_file mw_reference)
