# The program, the C library with its CMake and pkg-config files, the Python package, the
# templates and the examples. Every path is relative, so the tree can be moved or packed.
include(CMakePackageConfigHelpers)

install(TARGETS tessera)
install(TARGETS tessera_library EXPORT Tessera INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES src/tessera.h TYPE INCLUDE)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/Tessera)
install(EXPORT Tessera NAMESPACE Tessera:: FILE TesseraConfig.cmake DESTINATION ${package_directory})
write_basic_package_version_file(TesseraConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/TesseraConfigVersion.cmake DESTINATION ${package_directory})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tessera.pc.in tessera.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tessera.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(data ${CMAKE_INSTALL_DATADIR}/tessera)
set(leave_out REGEX "/(__pycache__|results|[^/]*\\.state|[^/]*\\.(key|pub)\\.h5[^/]*)$" EXCLUDE
              REGEX "/jobs/(gpt2|resnet18)/[^/]*\\.(npy|onnx|data|txt)$" EXCLUDE)
install(FILES analysis/pyproject.toml DESTINATION ${data}/python)
install(DIRECTORY analysis/tessera DESTINATION ${data}/python ${leave_out})
install(DIRECTORY jobs slurm DESTINATION ${data} USE_SOURCE_PERMISSIONS ${leave_out})
install(FILES environment.yml environment-cuda.yml DESTINATION ${data})
install(DIRECTORY docs/ TYPE DOC)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_NAME tessera)
set(CPACK_PACKAGE_FILE_NAME tessera-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
