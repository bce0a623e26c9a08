mw_mlir_library(mw_codegen_cuda . LINK mw_ir mw_runtime)

if(MW_CUDA_INCLUDE_DIR)
  target_compile_definitions(mw_codegen_cuda PRIVATE MW_HAS_CUDA)
  target_include_directories(mw_codegen_cuda SYSTEM PRIVATE ${MW_CUDA_INCLUDE_DIR})
endif()

mw_embed(codegen/cuda/DeviceHeaders.inc device/*.cuh ${PROJECT_SOURCE_DIR}/runtime/cuda/ChunkDescriptor.h)
mw_embed(codegen/cuda/Tilings.inc tilings/*.json)
