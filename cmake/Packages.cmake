# Debian packages, which `scripts/package` makes from a Release build.

install(FILES README.md DESTINATION share/doc/meshwright COMPONENT compiler)
install(DIRECTORY docs examples DESTINATION share/doc/meshwright COMPONENT compiler)

set(CPACK_GENERATOR DEB)
set(CPACK_COMPONENTS_ALL runtime compiler)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Meshwright project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Sharding-aware compiler for transformers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME meshwright-runtime)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "Runs compiled executables, without LLVM or MLIR.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS openmpi-bin)

set(CPACK_DEBIAN_COMPILER_PACKAGE_NAME meshwright)
set(CPACK_DEBIAN_COMPILER_DESCRIPTION "Compiles, checks, plans, trains and generates.")
# dpkg-shlibdeps sees neither the kernels' linker nor a library that is loaded on demand.
set(CPACK_DEBIAN_COMPILER_PACKAGE_DEPENDS
  "meshwright-runtime (= ${PROJECT_VERSION}), lld-22, libopenblas0")
include(CPack)
