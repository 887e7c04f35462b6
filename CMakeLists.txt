cmake_minimum_required(VERSION 3.22)
project(Tessera VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Proves neural networks in zero knowledge, and computes on encrypted data")

include(GNUInstallDirs)
option(TESSERA_VERIFIER "Build only `verify` and `info`" OFF)
option(TESSERA_WERROR "Treat warnings as errors" OFF)
option(TESSERA_CHECKS "Check assertions; the sanitizers' build always does" OFF)
option(TESSERA_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # finds its libraries without the modules loaded
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${TESSERA_WERROR})
# Tables of options leave their trailing fields zero.
set(warnings -Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla -Wno-missing-field-initializers)
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${warnings}>")
if(TESSERA_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:${sanitizers}>")
  add_link_options(${sanitizers})
endif()

include_directories(src .)
add_compile_definitions(_DEFAULT_SOURCE TESSERA_VERSION="${PROJECT_VERSION}")
if(TESSERA_CHECKS OR TESSERA_SANITIZE)
  add_compile_definitions(TESSERA_CHECKS)
endif()

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
find_package(ZLIB REQUIRED)
if(TESSERA_VERIFIER)
  include(cmake/Verifier.cmake)
  return()
endif()

include(CheckLanguage)
include(CTest)
set(TESSERA_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO if nvcc is found")
set(with_cuda ${TESSERA_CUDA})
if(TESSERA_CUDA AND NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE) # a module may have been loaded since it was last looked for
  check_language(CUDA)
  if(TESSERA_CUDA STREQUAL "AUTO" AND NOT CMAKE_CUDA_COMPILER)
    message(STATUS "No nvcc was found, so this build cannot use GPUs")
    set(with_cuda OFF)
  endif()
endif()
find_program(TESSERA_PYTHON python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin
             DOC "The interpreter for `import`, `report` and the tests")
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C)
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(PkgConfig REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)

include(cmake/Layers.cmake)
target_link_libraries(tessera_base PUBLIC OpenMP::OpenMP_C)
target_link_libraries(tessera_cluster PUBLIC MPI::MPI_C)
target_link_libraries(tessera_jobs PUBLIC PkgConfig::yaml)
target_link_libraries(tessera_ckks PUBLIC PkgConfig::zstd)
if(TESSERA_SANITIZE)
  # CI builds the rest at -O1, in half the time. Instrumented hashes are four times slower there.
  file(GLOB hot_sources kernels/cpu/*.c src/base/blake2s_leaves.c src/verifier/published.c
       src/verifier/protocol/merkle_check.c src/verifier/protocol/channel.c)
  set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS -O2)
endif()
if(with_cuda)
  include(cmake/Cuda.cmake)
endif()

add_library(tessera_library SHARED $<TARGET_OBJECTS:tessera_api>)
target_link_libraries(tessera_library PRIVATE tessera_api)
set_target_properties(tessera_library PROPERTIES OUTPUT_NAME tessera EXPORT_NAME tessera
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_options(tessera_library PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
add_executable(example_blocks examples/blocks.c)
target_link_libraries(example_blocks PRIVATE tessera_library)

add_executable(tessera src/cli/main.c)
target_link_libraries(tessera PRIVATE tessera_cli)

# The program finds its Python package and templates by its own path, here and once installed.
file(RELATIVE_PATH resources ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/tessera)
set_property(SOURCE src/command/programs.c PROPERTY COMPILE_DEFINITIONS
             TESSERA_PYTHON="${TESSERA_PYTHON}" TESSERA_RESOURCES="${resources}")
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tessera)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/analysis ${PROJECT_BINARY_DIR}/share/tessera/python SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/slurm ${PROJECT_BINARY_DIR}/share/tessera/slurm SYMBOLIC)

include(cmake/Install.cmake)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
