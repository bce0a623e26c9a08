add_executable(meshwright-opt meshwright-opt/Main.cpp)
mw_use_mlir(meshwright-opt)
target_link_libraries(meshwright-opt PRIVATE mw_passes)

find_package(CLI11 REQUIRED)
add_library(mw_command_line STATIC meshwright/CommandLine.cpp meshwright/FlagValues.cpp)
target_link_libraries(mw_command_line PRIVATE CLI11::CLI11 mw_support)
target_compile_definitions(mw_command_line PRIVATE MW_VERSION="${PROJECT_VERSION}")

add_executable(meshwright meshwright/Main.cpp meshwright/Options.cpp meshwright/ProgressLine.cpp
                          meshwright/TextCommands.cpp)
mw_use_mlir(meshwright)
target_link_libraries(meshwright PRIVATE mw_command_line mw_driver)
