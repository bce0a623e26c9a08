mw_mlir_library(mw_codegen_cpu . LINK mw_ir mw_runtime)
set_source_files_properties(Linker.cpp PROPERTIES
  COMPILE_DEFINITIONS MW_LLVM_BINARY_DIR="${LLVM_TOOLS_BINARY_DIR}")
