add_executable(meshwright-opt meshwright-opt/Main.cpp)
mw_use_mlir(meshwright-opt)
target_link_libraries(meshwright-opt PRIVATE mw_passes)
