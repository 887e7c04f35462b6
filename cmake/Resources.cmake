# The program finds its Python package and templates by its own path, here and once installed.
find_program(TESSERA_PYTHON python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin
             DOC "The interpreter for `import`, `report`, text and the tests")
file(RELATIVE_PATH resources ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/tessera)
set_property(SOURCE src/command/programs.c PROPERTY COMPILE_DEFINITIONS
             TESSERA_PYTHON="${TESSERA_PYTHON}" TESSERA_RESOURCES="${resources}")
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tessera)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/analysis ${PROJECT_BINARY_DIR}/share/tessera/python SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/slurm ${PROJECT_BINARY_DIR}/share/tessera/slurm SYMBOLIC)
