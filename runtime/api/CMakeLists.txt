# The runtime as a shared library, which exports only its C interface.
add_library(meshwright-runtime SHARED Api.cpp)
target_link_libraries(meshwright-runtime PRIVATE mw_session)
target_link_options(meshwright-runtime PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(meshwright-runtime INTERFACE $<INSTALL_INTERFACE:include>)
set_target_properties(meshwright-runtime PROPERTIES
                      SOVERSION 1 EXPORT_NAME runtime PUBLIC_HEADER meshwright.h)

install(TARGETS meshwright-runtime EXPORT Meshwright
        LIBRARY DESTINATION lib COMPONENT runtime
        PUBLIC_HEADER DESTINATION include COMPONENT runtime)
install(EXPORT Meshwright NAMESPACE Meshwright:: FILE MeshwrightConfig.cmake
        DESTINATION lib/cmake/Meshwright COMPONENT runtime)
