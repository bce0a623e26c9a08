# Free of LLVM.
mw_library(mw_compiler_report report LINK mw_runtime nlohmann_json::nlohmann_json)

mw_mlir_library(mw_compiler . OPTIMISED EXCEPT report
                LINK mw_compiler_report mw_text mw_passes mw_reference mw_codegen_cpu mw_codegen_cuda
                     mw_codegen_xla)
