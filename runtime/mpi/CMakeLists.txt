# Loaded only when a job has several processes, and built only where there is an MPI.
find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  add_library(meshwright-mpi MODULE MpiNetwork.cpp)
  target_link_libraries(meshwright-mpi PRIVATE MPI::MPI_C)
  target_compile_definitions(meshwright-mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  install(TARGETS meshwright-mpi DESTINATION lib COMPONENT runtime)
endif()
