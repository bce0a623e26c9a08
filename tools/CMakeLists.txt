add_executable(meshwright-opt meshwright-opt/Main.cpp)
mw_use_mlir(meshwright-opt)
target_link_libraries(meshwright-opt PRIVATE mw_passes)

find_package(CLI11 REQUIRED)
mw_add_library(mw_cli cli LINK mw_execute CLI11::CLI11)
target_compile_definitions(mw_cli PRIVATE MW_VERSION="${PROJECT_VERSION}")

add_executable(meshwright-run meshwright-run/Main.cpp)
target_link_libraries(meshwright-run PRIVATE mw_cli)

file(GLOB sources CONFIGURE_DEPENDS meshwright/*.cpp)
add_executable(meshwright ${sources})
mw_unify(meshwright)
mw_use_mlir(meshwright)
target_link_libraries(meshwright PRIVATE mw_cli mw_jobs)

install(TARGETS meshwright-run DESTINATION bin COMPONENT runtime)
install(TARGETS meshwright meshwright-opt DESTINATION bin COMPONENT compiler)
mw_link_optimised_first(meshwright)
