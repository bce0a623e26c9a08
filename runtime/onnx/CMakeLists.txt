# An ONNX file is also a checkpoint, so its reader is part of the runtime.
find_package(Protobuf REQUIRED)
find_library(MW_ONNX_PROTO onnx_proto REQUIRED)

mw_library(mw_onnx_file . LINK mw_tensors)
target_link_libraries(mw_onnx_file PRIVATE ${MW_ONNX_PROTO} protobuf::libprotobuf)
target_compile_definitions(mw_onnx_file PRIVATE ONNX_ML ONNX_NAMESPACE=onnx)
mw_optimise(mw_onnx_file -O0)
