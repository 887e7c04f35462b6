# The libFuzzer targets, over the verifier's own sources. They need clang; .ci/fuzz runs them.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/ REGEX "^src/")
list(FILTER sources EXCLUDE REGEX "/src/(cli|cluster)/")
add_library(fuzzed STATIC ${sources} fuzz.c edits.c)
target_compile_options(fuzzed PUBLIC ${sanitizers} -fsanitize=fuzzer-no-link -ffunction-sections
                       -Wno-unknown-pragmas
                       -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/unguided.txt)
target_link_options(fuzzed PUBLIC ${sanitizers} -fsanitize=fuzzer LINKER:--gc-sections)
target_link_libraries(fuzzed PUBLIC OpenSSL::Crypto HDF5::HDF5 ZLIB::ZLIB m)

file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source IN LISTS targets)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} fuzzed)
endforeach()
