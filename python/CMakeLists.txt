# The Python package, in build/python. It is built only where Python's headers are.
if(SKBUILD)
  set(needed REQUIRED)
endif()
find_package(Python3 3.11 ${needed} COMPONENTS Interpreter Development.Module)
if(NOT Python3_Development.Module_FOUND)
  return()
endif()

Python3_add_library(_core MODULE Core.cpp)
mw_use_mlir(_core)
target_compile_definitions(_core PRIVATE Py_LIMITED_API=0x030b0000)
mw_link_optimised_first(_core)
target_link_libraries(_core PRIVATE mw_jobs)
# JAX and PyTorch carry their own LLVM and Protobuf, so nothing of ours may be visible to them.
target_link_options(_core PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY meshwright SUFFIX .abi3.so)
install(TARGETS _core DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)

# PyTorch finds the back end of `torch.compile` by this, as it would by the wheel's.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/meshwright-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: meshwright\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
     "[torch_dynamo_backends]\nmeshwright = meshwright._torch.backend:compile_graph\n")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} meshwright/*.py meshwright/*.pyi)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source} SYMBOLIC)
endforeach()
