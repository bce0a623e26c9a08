# Finds the headers of CUDA 12 or 13, in a toolkit or among the packages that pip has installed for
# the `python3` on the path. The libraries are loaded when they are first used.
#
# Sets MW_CUDA_INCLUDE_DIR, a list that is empty without CUDA, and MW_CUDA_LIBRARY_DIR.

option(MW_CUDA "Build the CUDA back end, if its headers are installed" ON)
if(NOT MW_CUDA)
  return()
endif()

find_package(CUDAToolkit 12 QUIET)
if(CUDAToolkit_FOUND)
  list(GET CUDAToolkit_INCLUDE_DIRS 0 MW_CUDA_INCLUDE_DIR)
  set(MW_CUDA_LIBRARY_DIR ${CUDAToolkit_LIBRARY_DIR})
endif()

# The packages for CUDA 13 share one folder, and those for CUDA 12 have one each.
execute_process(COMMAND python3 -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
                OUTPUT_VARIABLE pip_roots ERROR_QUIET)
foreach(root IN LISTS pip_roots)
  if(NOT MW_CUDA_INCLUDE_DIR)
    set(found "")
    foreach(header cuda.h cublas_v2.h nvrtc.h crt/host_defines.h nv/target)
      file(GLOB paths ${root}/cu13/include/${header})
      if(NOT EXISTS ${root}/cu13/include/cuda.h)
        file(GLOB paths ${root}/*/include/${header})
      endif()
      if(NOT paths)
        message(STATUS "pip's NVIDIA packages in ${root} lack ${header}")
        set(found "")
        break()
      endif()
      list(TRANSFORM paths REPLACE "/${header}$" "")
      list(APPEND found ${paths})
    endforeach()
    set(MW_CUDA_INCLUDE_DIR ${found})
    set(MW_CUDA_LIBRARY_DIR ${root}/cu13/lib)
  endif()
  # NCCL is no part of a toolkit.
  if(MW_CUDA_INCLUDE_DIR AND EXISTS ${root}/nccl/include/nccl.h)
    list(APPEND MW_CUDA_INCLUDE_DIR ${root}/nccl/include)
  endif()
endforeach()

if(NOT MW_CUDA_INCLUDE_DIR)
  message(STATUS "No headers of CUDA 12 or 13 were found, so --target cuda will only explain and plan")
endif()
