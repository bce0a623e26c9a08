# Finds LLVM and the other libraries, and sets the flags that every target shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Debian keeps MLIR where the loader does not look.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

find_program(MW_LLVM_CONFIG NAMES llvm-config-22 llvm-config REQUIRED)
execute_process(COMMAND ${MW_LLVM_CONFIG} --cmakedir
                OUTPUT_VARIABLE llvm_cmake_dir OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(MLIR REQUIRED CONFIG HINTS ${llvm_cmake_dir}/../mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Meshwright needs LLVM and MLIR 22, but found ${LLVM_PACKAGE_VERSION}")
endif()
find_package(Threads REQUIRED)
find_package(nlohmann_json REQUIRED)

include(${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake)

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers)
# Programs are compiled as libraries are, so that they can share the precompiled header.
add_compile_options(-fPIC $<$<COMPILE_LANGUAGE:CXX>:-fvisibility-inlines-hidden>)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # std::stable_sort in libstdc++ 12 calls a function that the same header deprecates.
  add_compile_options(-Wno-deprecated-declarations)
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
  find_program(MW_LLD ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR})
  if(MW_LLD)
    add_link_options(--ld-path=${MW_LLD})
  endif()
endif()

# The hot loops are generated at run time, so -O3 would only lengthen the build.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(MW_SANITIZE "" CACHE STRING "What -fsanitize takes, such as address,undefined or thread")
if(MW_SANITIZE)
  add_compile_options(-fsanitize=${MW_SANITIZE} -fno-sanitize=vptr -fno-sanitize-recover=all -gline-tables-only)
  add_link_options(-fsanitize=${MW_SANITIZE})
endif()

find_program(MW_CCACHE ccache)
if(MW_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${MW_CCACHE})
endif()
