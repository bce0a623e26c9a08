cmake_minimum_required(VERSION 3.25)
include(cmake/PreferClang.cmake)
project(Meshwright VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/Toolchain.cmake)
include(cmake/Targets.cmake)

# Free of LLVM.
mw_library(mw_support support EXCEPT text LINK ${CMAKE_DL_LIBS})
find_library(MW_ONIGURUMA onig REQUIRED)
find_library(MW_UTF8PROC utf8proc REQUIRED)
# Oniguruma has a regcomp of its own, which must not take the place of the C library's.
mw_library(mw_unicode support/text LINK mw_support c ${MW_ONIGURUMA} ${MW_UTF8PROC})
mw_library(mw_sharding sharding LINK mw_support)
# Only programs that read a file of rules come to depend on yaml-cpp.
find_package(yaml-cpp REQUIRED)
target_link_libraries(mw_sharding PRIVATE -Wl,--push-state,--as-needed yaml-cpp -Wl,--pop-state)
add_subdirectory(runtime)
mw_library(mw_machine machine LINK mw_sharding mw_tensors)
mw_embed(machine/Shipped.inc machine/data/*.json)
mw_embed(frontends/huggingface/KnownModels.inc frontends/huggingface/known-models.json)

# On MLIR.
add_subdirectory(ir)
add_subdirectory(reference)
mw_mlir_library(mw_lowering frontends/lowering LINK mw_ir)
mw_mlir_library(mw_text frontends/text LINK mw_ir)
mw_mlir_library(mw_stablehlo frontends/stablehlo LINK mw_lowering mw_text)
mw_mlir_library(mw_nn frontends/nn LINK mw_ir mw_tensors)
mw_mlir_library(mw_huggingface frontends/huggingface WITH frontends/families LINK mw_nn mw_unicode)

add_subdirectory(frontends/onnx)

add_subdirectory(passes)
add_subdirectory(codegen/cuda)
add_subdirectory(codegen/cpu)
mw_mlir_library(mw_codegen_xla codegen/xla LINK mw_ir mw_runtime)
add_subdirectory(compiler)
add_subdirectory(jobs)
add_subdirectory(tools)
add_subdirectory(python)
include(cmake/Packages.cmake)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
