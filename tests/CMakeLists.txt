pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC tessera_api tessera_bench PkgConfig::cmocka)

# Never built here; this puts the fuzz targets where clang-tidy finds them.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.c)
add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
target_link_libraries(fuzz_sources PRIVATE tessera_api)

add_executable(dump_circuit solver/dump_circuit.c)
target_link_libraries(dump_circuit tessera_executor tessera_files)
add_executable(dump_gradients reference/dump_gradients.c)
target_link_libraries(dump_gradients tessera_executor tessera_files)

set(launch ${CMAKE_CURRENT_SOURCE_DIR}/support/launch)
set(with_gpu ${CMAKE_CURRENT_SOURCE_DIR}/support/with-gpu)
# Idle threads of OpenMP and BLAS would spin, on cores that other tests need.
set(environment TESSERA=$<TARGET_FILE:tessera> MPIEXEC=${MPIEXEC_EXECUTABLE}
                OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)

# The entries that `./run check` runs. Keep them under a minute of one core in all.
set(quick_entries
    test_cheating_prover test_cheating_models test_cheating_ranges test_cheating_segments
    test_cheating_tokens test_claim_limits test_random_circuits test_prover_kernels test_arith
    test_merkle test_ntt test_negacyclic test_tfhe test_ckks test_store test_library_verify
    layout/test_layers stored/test_frozen stored/test_stored_formats cli/test_frame)

function(add_entry name labels)
  if(name IN_LIST quick_entries)
    list(APPEND labels quick)
  endif()
  if(name STREQUAL cli/test_hostile_files) # it limits the memory of a program without ASan
    list(APPEND labels memory)
  endif()
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 900 SKIP_RETURN_CODE 77
                       ENVIRONMENT "${environment}")
  if("slow" IN_LIST labels) # started first, so that none is left running alone at the end
    set_tests_properties(${name} PROPERTIES COST 100)
  endif()
  if("gpu" IN_LIST labels)
    set_tests_properties(${name} PROPERTIES RESOURCE_LOCK gpu)
  endif()
endfunction()

# The words after "// KEY:" in a source file.
function(read_directive source key result)
  file(STRINGS ${source} line REGEX "^// ${key}: ")
  list(TRANSFORM line REPLACE "^// ${key}: " "")
  separate_arguments(line)
  set(${result} ${line} PARENT_SCOPE)
endfunction()

file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
if(NOT with_cuda)
  list(FILTER unit_tests EXCLUDE REGEX "/test_cuda_runtime\\.c$")
endif()
foreach(source IN LISTS unit_tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} test_support)
  read_directive(${source} wraps wrapped)
  list(TRANSFORM wrapped PREPEND "LINKER:--wrap=")
  target_link_options(${name} PRIVATE ${wrapped})
  read_directive(${source} ranks rank_counts)
  read_directive(${source} labels labels)
  file(STRINGS ${source} on_backend REGEX "RUN_ON_BACKEND")
  foreach(ranks 1 ${rank_counts})
    string(REGEX REPLACE "\\.np1$" "" entry ${name}.np${ranks})
    set(command ${launch} ${ranks} $<TARGET_FILE:${name}>)
    add_entry(${entry} "unit;${labels}" ${command})
    if(on_backend)
      add_entry(${entry}.gpu "unit;gpu;${labels}" ${command} --backend cuda)
    endif()
  endforeach()
  read_directive(${source} formats formats)
  foreach(format IN LISTS formats)
    add_entry(${name}.format${format} "unit;${labels}" env TEST_FORMAT=${format} ${launch} 1
              $<TARGET_FILE:${name}>)
  endforeach()
endforeach()

# A file's plain, slow and GPU tests are an entry each.
file(GLOB python_tests CONFIGURE_DEPENDS */test_*.py)
foreach(source IN LISTS python_tests)
  get_filename_component(stem ${source} NAME_WE)
  get_filename_component(folder ${source} DIRECTORY)
  get_filename_component(folder ${folder} NAME)
  set(command ${TESSERA_PYTHON} -m pytest -q -rsfE --skip-status ${source} -m)
  file(STRINGS ${source} all_slow REGEX "^pytestmark = .*mark\\.slow")
  file(STRINGS ${source} has_slow REGEX "mark\\.slow")
  file(STRINGS ${source} has_gpu REGEX "mark\\.gpu|[ (]backend[,)]")
  if(NOT all_slow)
    add_entry(${folder}/${stem} "${folder}" ${command} "not gpu and not slow")
  endif()
  if(has_slow)
    add_entry(${folder}/${stem}.slow "${folder};slow" ${command} "slow and not gpu")
  endif()
  if(has_gpu)
    add_entry(${folder}/${stem}.gpu "${folder};gpu" ${with_gpu} ${command} gpu)
  endif()
endforeach()
