find_package(Protobuf REQUIRED)
find_library(MW_ONNX_PROTO onnx_proto REQUIRED)

mw_library(mw_onnx_file file LINK mw_tensors)
target_link_libraries(mw_onnx_file PRIVATE ${MW_ONNX_PROTO} protobuf::libprotobuf)
target_compile_definitions(mw_onnx_file PRIVATE ONNX_ML ONNX_NAMESPACE=onnx)
mw_optimise(mw_onnx_file -O0)

# The reference evaluator works out the shapes that a graph computes.
mw_mlir_library(mw_onnx . EXCEPT file LINK mw_lowering mw_onnx_file mw_reference)
