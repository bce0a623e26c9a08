mw_mlir_library(mw_codegen_cuda . LINK mw_ir)

# The headers under device/ become entries of the table in DeviceHeaders.cpp.
file(GLOB headers CONFIGURE_DEPENDS device/*.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(entries "")
foreach(header IN LISTS headers)
  get_filename_component(name ${header} NAME)
  file(READ ${header} text)
  string(APPEND entries "{\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/codegen/cuda/DeviceHeaders.inc
     CONTENT "@entries@" @ONLY)
