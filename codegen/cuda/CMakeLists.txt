mw_mlir_library(mw_codegen_cuda . LINK mw_ir mw_runtime)

if(MW_CUDA_INCLUDE_DIR)
  set_source_files_properties(Nvrtc.cpp PROPERTIES
    COMPILE_DEFINITIONS "MW_HAS_CUDA;MW_CUDA_LIBRARY_DIR=\"${MW_CUDA_LIBRARY_DIR}\""
    COMPILE_OPTIONS -isystem${MW_CUDA_INCLUDE_DIR})
endif()

# The headers under device/ become entries of the table in DeviceHeaders.cpp.
file(GLOB headers CONFIGURE_DEPENDS device/*.cuh ${PROJECT_SOURCE_DIR}/runtime/cuda/Piece.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(entries "")
foreach(header IN LISTS headers)
  get_filename_component(name ${header} NAME)
  file(READ ${header} text)
  string(APPEND entries "{\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/codegen/cuda/DeviceHeaders.inc
     CONTENT "@entries@" @ONLY)
