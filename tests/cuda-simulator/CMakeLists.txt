# One library stands in for the driver, cuBLAS and NCCL, under each of their names.
find_package(Boost REQUIRED COMPONENTS context)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
# Linking all of mw_runtime would register the manifest with Protobuf twice in one process.
add_library(cuda-simulator SHARED ${sources}
            ${PROJECT_SOURCE_DIR}/runtime/MappedMemory.cpp ${PROJECT_SOURCE_DIR}/runtime/cuda/Image.cpp)
mw_unify(cuda-simulator)
mw_optimise(cuda-simulator -O2)
target_link_libraries(cuda-simulator PRIVATE mw_tensors Threads::Threads Boost::context -Wl,--exclude-libs,ALL)
target_include_directories(cuda-simulator SYSTEM PRIVATE ${MW_CUDA_INCLUDE_DIR})
set(folder ${PROJECT_BINARY_DIR}/tests/simulated-cuda)
target_compile_definitions(cuda-simulator PRIVATE MW_COMPILER="${CMAKE_CXX_COMPILER}"
  MW_SIMULATOR_SOURCE="${CMAKE_CURRENT_SOURCE_DIR}" MW_SIMULATOR_BUILD="${folder}")
set_target_properties(cuda-simulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
file(MAKE_DIRECTORY ${folder})
foreach(name libcuda.so.1 libcublas.so.12 libcublas.so.13 libnccl.so.2)
  file(CREATE_LINK libcuda-simulator.so ${folder}/${name} SYMBOLIC)
endforeach()
