# The program with `verify` and `info` alone, which needs only HDF5, zlib and OpenSSL.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/base/*.c src/store/*.c src/proof/*.c src/model/*.c)
list(FILTER sources EXCLUDE REGEX "/src/[a-z]+/prover/")
foreach(name cli/main cli/frame cli/options cli/summary cli/text cli/info cli/verify
             cli/describe_model hash/merkle_check cluster/cluster cluster/phases cluster/launch
             cluster/shared_file cluster/job_alone)
  list(APPEND sources src/${name}.c)
endforeach()
list(APPEND sources ${PROJECT_SOURCE_DIR}/kernels/cpu/blake2s_leaves.c)

option(TESSERA_FUZZ "Build the verifier's fuzz targets in its place" OFF)
if(TESSERA_FUZZ)
  add_subdirectory(tests/fuzz)
  return()
endif()

add_executable(tessera ${sources} kernels/device.c)
target_compile_definitions(tessera PRIVATE TESSERA_VERIFIER)
# What those files hold for writing results or running kernels is dropped, and so never resolved.
target_compile_options(tessera PRIVATE -ffunction-sections -fdata-sections -Wno-unknown-pragmas)
target_link_options(tessera PRIVATE LINKER:--gc-sections)
target_link_libraries(tessera PRIVATE OpenSSL::Crypto HDF5::HDF5 ZLIB::ZLIB m)
install(TARGETS tessera)
