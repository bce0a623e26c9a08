mw_mlir_library(mw_codegen_cuda . LINK mw_ir mw_runtime)

if(MW_CUDA_INCLUDE_DIR)
  set_source_files_properties(Nvrtc.cpp PROPERTIES
    COMPILE_DEFINITIONS "MW_HAS_CUDA;MW_CUDA_LIBRARY_DIR=\"${MW_CUDA_LIBRARY_DIR}\""
    COMPILE_OPTIONS -isystem${MW_CUDA_INCLUDE_DIR})
endif()

mw_embed(codegen/cuda/DeviceHeaders.inc device/*.cuh ${PROJECT_SOURCE_DIR}/runtime/cuda/Piece.h)
