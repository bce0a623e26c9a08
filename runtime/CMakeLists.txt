find_library(MW_ZIP zip REQUIRED)
mw_library(mw_tensors tensors LINK mw_support nlohmann_json::nlohmann_json ${MW_ZIP})

find_package(Protobuf REQUIRED)
find_package(ZLIB REQUIRED)
set(manifest ${PROJECT_BINARY_DIR}/generated/runtime/format/Manifest.pb)
add_custom_command(
  OUTPUT ${manifest}.h ${manifest}.cc
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR}/generated
          ${CMAKE_CURRENT_SOURCE_DIR}/format/Manifest.proto
  DEPENDS format/Manifest.proto)
mw_add_library(mw_format format LINK mw_sharding mw_tensors protobuf::libprotobuf ZLIB::ZLIB)
target_sources(mw_format PRIVATE ${manifest}.cc)

set(apart tensors format onnx session api mpi)
if(MW_CUDA_INCLUDE_DIR)
  mw_library(mw_runtime . EXCEPT ${apart} cuda/absent LINK mw_format Threads::Threads)
  target_include_directories(mw_runtime SYSTEM PRIVATE ${MW_CUDA_INCLUDE_DIR})
  target_compile_definitions(mw_runtime PRIVATE MW_CUDA_LIBRARY_DIR="${MW_CUDA_LIBRARY_DIR}")
else()
  mw_library(mw_runtime . EXCEPT ${apart} cuda/toolkit LINK mw_format Threads::Threads)
endif()
mw_embed(runtime/xla/Sources.inc ${PROJECT_SOURCE_DIR}/python/meshwright/_xla/*.py)
# Each refers to the other.
target_link_libraries(mw_format PUBLIC mw_runtime)

add_subdirectory(onnx)
mw_add_library(mw_session session LINK mw_runtime mw_onnx_file)
add_subdirectory(api)
add_subdirectory(mpi)
