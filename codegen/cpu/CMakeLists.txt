mw_mlir_library(mw_codegen_cpu . LINK mw_ir mw_runtime)
target_compile_definitions(mw_codegen_cpu PRIVATE MW_LLVM_BINARY_DIR="${LLVM_TOOLS_BINARY_DIR}")
