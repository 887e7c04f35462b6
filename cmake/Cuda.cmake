# Adds the CUDA back end and the NCCL transport to the engine.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
  set(default_architectures ON)
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.1)
  message(FATAL_ERROR "The CUDA back end needs CUDA 12.1, and ${CMAKE_CUDA_COMPILER} is "
                      "${CMAKE_CUDA_COMPILER_VERSION}: load a later module and use a new build "
                      "directory, or configure with -DTESSERA_CUDA=OFF")
endif()
if(default_architectures AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real)
endif()
find_package(CUDAToolkit REQUIRED)

find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV NCCL_ROOT ENV NCCL_HOME
          PATH_SUFFIXES include)
find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR} ENV NCCL_ROOT ENV NCCL_HOME
             PATH_SUFFIXES lib)
if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  message(FATAL_ERROR "The CUDA back end needs NCCL: load its module, set NCCL_ROOT, "
                      "or configure with -DTESSERA_CUDA=OFF")
endif()
file(STRINGS ${NCCL_INCLUDE_DIR}/nccl.h nccl_version REGEX "^#define NCCL_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" nccl_version "${nccl_version}")
list(JOIN nccl_version . nccl_version)
if(nccl_version VERSION_LESS 2.13.4)
  set(old_nccl "${NCCL_INCLUDE_DIR} has ${nccl_version}")
  unset(NCCL_INCLUDE_DIR CACHE)
  unset(NCCL_LIBRARY CACHE)
  message(FATAL_ERROR "The CUDA back end needs NCCL 2.13.4, and ${old_nccl}: load a later module, "
                      "set NCCL_ROOT, or configure with -DTESSERA_CUDA=OFF")
endif()

file(GLOB cuda_sources CONFIGURE_DEPENDS kernels/cuda/*.cu)
target_sources(tessera_kernels PRIVATE ${cuda_sources})
target_sources(tessera_cluster PRIVATE src/cluster/nccl.c)
set_target_properties(tessera_kernels PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
# The layers were made before there was a default, and CMake wants one on all that link CUDA code.
get_directory_property(layers BUILDSYSTEM_TARGETS)
set_property(TARGET ${layers} PROPERTY CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES})
target_compile_definitions(tessera_kernels PUBLIC TESSERA_CUDA)
target_include_directories(tessera_cluster SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
target_link_libraries(tessera_kernels PUBLIC CUDA::cudart_static)
target_link_libraries(tessera_cluster PUBLIC ${NCCL_LIBRARY})
