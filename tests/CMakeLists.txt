find_package(GTest REQUIRED)

# mw_unit_test(NAME SOURCES [MLIR] LINK ... [UNDER LAUNCHER...]): the GoogleTest program
# `test-NAME`, from the sources under unit/ that match a pattern.
function(mw_unit_test name pattern)
  cmake_parse_arguments(ARG MLIR "" "LINK;UNDER" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/${pattern})
  add_executable(test-${name} ${sources})
  mw_unify(test-${name})
  set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(test-${name} PRIVATE ${ARG_LINK} GTest::gmock GTest::gtest_main)
  if(ARG_MLIR)
    mw_use_mlir(test-${name})
  endif()
  add_test(NAME ${name} COMMAND ${ARG_UNDER} $<TARGET_FILE:test-${name}> --gtest_brief=1)
endfunction()

mw_unit_test(support support/*.cpp LINK mw_support)
mw_unit_test(sharding sharding/*.cpp LINK mw_sharding)

mw_unit_test(runtime runtime/*.cpp LINK mw_runtime)
add_library(test-kernels MODULE unit/runtime/Kernels.c)
add_dependencies(test-runtime test-kernels)
target_compile_definitions(test-runtime PRIVATE MW_TEST_KERNELS="$<TARGET_FILE:test-kernels>")

# The same tests of collectives, with each of the other communicators.
set(collectives test-runtime --gtest_brief=1 --gtest_filter=Communicator*)
add_test(NAME runtime-loopback COMMAND ${collectives})
set_tests_properties(runtime-loopback PROPERTIES ENVIRONMENT MESHWRIGHT_TEST_TRANSPORT=loopback)
if(TARGET meshwright-mpi)
  list(TRANSFORM collectives REPLACE "^test-runtime$" "$<TARGET_FILE:test-runtime>")
  add_test(NAME runtime-mpi COMMAND ${PROJECT_SOURCE_DIR}/scripts/mpirun -n 2 ${collectives})
  set_tests_properties(runtime-mpi PROPERTIES PROCESSORS 2 ENVIRONMENT MESHWRIGHT_SYNCHRONOUS_SENDS=1)
endif()

mw_unit_test(reference reference/*.cpp MLIR LINK mw_reference)
mw_unit_test(tensors tensors/*.cpp LINK mw_tensors)
mw_unit_test(huggingface huggingface/*.cpp MLIR LINK mw_huggingface mw_reference)
mw_unit_test(recognise recognise/*.cpp MLIR LINK mw_passes mw_reference)
mw_unit_test(codegen codegen/*.cpp MLIR LINK mw_codegen_cpu mw_codegen_cuda ${CMAKE_DL_LIBS})
mw_unit_test(faults faults/*.cpp MLIR LINK mw_jobs)
mw_unit_test(property property/*.cpp MLIR LINK mw_jobs)
# In two halves, which run side by side.
add_test(NAME property-gradients COMMAND test-property --gtest_brief=1 --gtest_filter=*Gradients*)
set_tests_properties(property PROPERTIES ENVIRONMENT GTEST_FILTER=-*Gradients*)

if(MW_CUDA_INCLUDE_DIR)
  add_subdirectory(cuda-simulator)
  set(simulate ${CMAKE_COMMAND} -E env MESHWRIGHT_BUILD=${PROJECT_BINARY_DIR}
               ${PROJECT_SOURCE_DIR}/scripts/with-cuda-simulator)
  mw_unit_test(cuda-faults cuda/*.cpp MLIR LINK mw_jobs UNDER ${simulate} --sanitize)
  set(kernels ${CMAKE_COMMAND} -E env MESHWRIGHT_TEST_ARCH=sm_80 ${simulate})
  set(program $<TARGET_FILE:test-codegen> --gtest_brief=1)
  add_test(NAME cuda-tensor-cores COMMAND ${kernels} --sanitize ${program}
           --gtest_filter=On/Attention.UsualHeads*:On/Attention.OneQuery*)
  add_test(NAME cuda-kernels COMMAND ${kernels} --ptx ${program} --gtest_filter=On/*:-*PastTwoToThe32*)
  add_test(NAME cuda-hopper COMMAND ${CMAKE_COMMAND} -E env MESHWRIGHT_TEST_ARCH=sm_90 ${simulate} --arch sm_90 ${program}
           --gtest_filter=On/Hopper*)
  set_tests_properties(cuda-kernels PROPERTIES COST 1) # The longest starts first.
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(MW_LIT NAMES lit lit.py REQUIRED
             HINTS ${LLVM_TOOLS_BINARY_DIR} ${LLVM_TOOLS_BINARY_DIR}/../build/utils/lit)
add_test(NAME lit
         COMMAND ${Python3_EXECUTABLE} ${MW_LIT} -sv --no-progress-bar ${CMAKE_CURRENT_SOURCE_DIR}/lit
                 -Dbuild=${PROJECT_BINARY_DIR} -Dllvm_tools=${LLVM_TOOLS_BINARY_DIR})

add_test(NAME e2e COMMAND ${PROJECT_SOURCE_DIR}/.venv/bin/python -m pytest --quiet -n 2
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(e2e PROPERTIES PROCESSORS 2 ENVIRONMENT MESHWRIGHT_BIN=$<TARGET_FILE_DIR:meshwright>)

# Always compiled, so that it keeps up with the readers. Only `scripts/fuzz` links it.
add_library(fuzz-targets OBJECT fuzz/Fuzz.cpp fuzz/Mutator.cpp)
find_package(Protobuf REQUIRED)
target_link_libraries(fuzz-targets PUBLIC mw_jobs protobuf::libprotobuf)
mw_use_mlir(fuzz-targets)
if(MW_SANITIZE MATCHES fuzzer)
  add_executable(fuzz $<TARGET_OBJECTS:fuzz-targets>)
  set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(fuzz PRIVATE -fsanitize=fuzzer mw_jobs protobuf::libprotobuf)
  mw_use_mlir(fuzz)
endif()
