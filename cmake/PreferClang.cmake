# Clang builds MLIR code in about half the time that GCC takes, so it is the default where installed.
if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(MW_CLANGXX clang++-22)
  find_program(MW_CLANG clang-22)
  if(MW_CLANGXX AND MW_CLANG)
    set(CMAKE_CXX_COMPILER ${MW_CLANGXX})
    set(CMAKE_C_COMPILER ${MW_CLANG})
  endif()
endif()
