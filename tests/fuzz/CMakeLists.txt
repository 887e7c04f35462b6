# The libFuzzer targets, over the verifier's own sources. They need clang; .ci/fuzz runs them.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
foreach(layer base verifier files)
  target_compile_options(tessera_${layer} PUBLIC ${sanitizers} -fsanitize=fuzzer-no-link
                         -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/unguided.txt)
  target_compile_definitions(tessera_${layer} PUBLIC TESSERA_CHECKS)
endforeach()
add_library(fuzzed STATIC fuzz.c edits.c)
target_link_options(fuzzed PUBLIC ${sanitizers} -fsanitize=fuzzer)
target_link_libraries(fuzzed PUBLIC tessera_files)

file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source IN LISTS targets)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} fuzzed)
endforeach()
