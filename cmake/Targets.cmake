# How Meshwright's libraries are declared. A library is the sources of one folder and its subfolders.

# Without a build type, assertions stay on and each library gets the optimisation that pays: the
# runtime and the evaluator move tensors, and `plan` runs the passes a hundred times. The rest of the
# compiler spends its time inside LLVM's libraries.
function(mw_optimise target level)
  if(NOT CMAKE_BUILD_TYPE)
    target_compile_options(${target} PRIVATE ${level})
  endif()
endfunction()

# Compiles each folder of a target as one unit, since headers take far longer to read than sources.
# File-local names must therefore differ within a folder.
function(mw_unify target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${MW_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
option(MW_UNITY "Compile each folder as one unit" ON)

# Declares a static library from the arguments `NAME FOLDER [WITH FOLDERS...] [EXCEPT ...] [LINK ...]`.
function(mw_add_library name folder)
  cmake_parse_arguments(ARG "" "" "WITH;EXCEPT;LINK" ${ARGN})
  get_filename_component(folder ${folder} ABSOLUTE)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  foreach(other ${ARG_WITH})
    file(GLOB_RECURSE more CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${other}/*.cpp)
    list(APPEND sources ${more})
  endforeach()
  foreach(subfolder ${ARG_EXCEPT})
    file(GLOB_RECURSE excepted CONFIGURE_DEPENDS ${folder}/${subfolder}/*.cpp)
    list(REMOVE_ITEM sources ${excepted})
  endforeach()
  add_library(${name} STATIC ${sources})
  mw_unify(${name})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
endfunction()

# A build type gives all targets the same flags, so that one precompiled header serves them.
set(MW_MLIR_LEVELS O0)
if(NOT CMAKE_BUILD_TYPE)
  list(APPEND MW_MLIR_LEVELS O1)
endif()

# Gives a target MLIR, and the precompiled header that all of one optimisation level share.
function(mw_use_mlir target)
  set(level O0)
  if(ARGN AND ARGN IN_LIST MW_MLIR_LEVELS)
    set(level ${ARGN})
  endif()
  target_link_libraries(${target} PUBLIC mw_mlir_${level})
  target_precompile_headers(${target} REUSE_FROM mw_mlir_${level})
  mw_optimise(${target} -${level})
endfunction()

# A library that does not see LLVM.
function(mw_library name)
  mw_add_library(${name} ${ARGN})
  mw_optimise(${name} -O2)
endfunction()

# A library of the compiler. One that is `OPTIMISED` takes twice as long to build.
function(mw_mlir_library name)
  cmake_parse_arguments(ARG OPTIMISED "" "" ${ARGN})
  mw_add_library(${name} ${ARG_UNPARSED_ARGUMENTS})
  if(ARG_OPTIMISED)
    mw_use_mlir(${name} O1)
  else()
    mw_use_mlir(${name})
  endif()
endfunction()

# mw_tablegen(TARGET SOURCE OUTPUT FLAGS...): generates `generated/OUTPUT` before TARGET compiles.
function(mw_tablegen target source output)
  set(path ${PROJECT_BINARY_DIR}/generated/${output})
  get_filename_component(folder ${path} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(GLOB definitions CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*.td)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(
    OUTPUT ${path}
    COMMAND mlir-tblgen ${ARGN} ${includes} -I${PROJECT_SOURCE_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} --write-if-changed -o ${path}
    DEPENDS ${definitions}
    COMMAND_EXPAND_LISTS)
  target_sources(${target} PRIVATE ${path})
endfunction()

# mw_embed(OUTPUT PATTERNS...): writes `generated/OUTPUT`, with an `EmbeddedFile` for each file.
function(mw_embed output)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(entries "")
  foreach(file IN LISTS files)
    get_filename_component(name ${file} NAME)
    file(READ ${file} text)
    string(APPEND entries "{\"${name}\", R\"file(${text})file\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${output} CONTENT "@entries@" @ONLY)
endfunction()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/Precompiled.cpp CONTENT "")
foreach(level IN LISTS MW_MLIR_LEVELS)
  add_library(mw_mlir_${level} STATIC ${PROJECT_BINARY_DIR}/generated/Precompiled.cpp)
  target_include_directories(mw_mlir_${level} SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
  target_link_libraries(mw_mlir_${level} PUBLIC MLIR LLVM)
  target_precompile_headers(mw_mlir_${level} PRIVATE
    <algorithm> <filesystem> <functional> <map> <numeric> <optional> <variant>
    <llvm/ADT/TypeSwitch.h> <llvm/Support/FormatVariadic.h>
    <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/Func/IR/FuncOps.h> <mlir/Dialect/Math/IR/Math.h>
    <mlir/IR/Builders.h> <mlir/IR/BuiltinOps.h> <mlir/IR/DialectImplementation.h>
    <mlir/IR/IRMapping.h> <mlir/IR/Matchers.h> <mlir/IR/PatternMatch.h> <mlir/Pass/Pass.h>
    <ir/Ops.h>)
  mw_optimise(mw_mlir_${level} -${level})
endforeach()

# Of the copies of an inline function, a linker keeps the first. This makes that an optimised one.
function(mw_link_optimised_first target)
  if(NOT CMAKE_BUILD_TYPE)
    target_link_options(${target} PRIVATE
      "LINKER:--whole-archive,$<TARGET_FILE:mw_passes>,$<TARGET_FILE:mw_ir>,$<TARGET_FILE:mw_compiler>,--no-whole-archive")
  endif()
endfunction()
