# The program with `verify` and `info` alone, which needs HDF5 and zlib, and no MPI, CUDA or OpenMP.
include(cmake/Layers.cmake)
add_compile_definitions(TESSERA_VERIFIER)
target_compile_options(tessera_base PUBLIC -Wno-unknown-pragmas)

# `verify --extract` writes a file as a cluster of one rank, which has no device.
set_target_properties(tessera_kernels PROPERTIES SOURCES kernels/device.c)
set(sources cluster peers phases launch shared_file job_alone)
list(TRANSFORM sources REPLACE ".+" "src/cluster/\\0.c")
set_target_properties(tessera_cluster PROPERTIES SOURCES "${sources}")

option(TESSERA_FUZZ "Build the verifier's fuzz targets in its place" OFF)
if(TESSERA_FUZZ)
  add_subdirectory(tests/fuzz)
  return()
endif()

set(sources main commands info verify describe_model)
list(TRANSFORM sources REPLACE ".+" "src/cli/\\0.c")
add_executable(tessera ${sources})
target_link_libraries(tessera PRIVATE tessera_command tessera_describe)
install(TARGETS tessera)

# The library that `pip install` builds, with the calls that verify.
add_library(tessera_library SHARED EXCLUDE_FROM_ALL src/api/binding.c src/api/calls.c src/api/verify.c)
target_link_libraries(tessera_library PRIVATE tessera_describe)
set_target_properties(tessera_library PROPERTIES OUTPUT_NAME tessera)
if(SKBUILD)
  install(TARGETS tessera_library DESTINATION tessera COMPONENT wheel)
endif()
