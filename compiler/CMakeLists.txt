mw_mlir_library(mw_compiler . LINK mw_execute mw_passes mw_codegen_cpu mw_codegen_cuda)
