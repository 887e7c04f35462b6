# One static library per layer, tessera_NAME, lowest first. A layer may include only the layers that
# it uses, and those that they use; tests/layout checks that against this file. kernels/arith is
# headers alone, which any layer may include.
function(add_layer name folder)
  cmake_parse_arguments(PARSE_ARGV 2 layer "" "" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.c)
  # Other files add these where they belong.
  list(FILTER sources EXCLUDE REGEX "/src/(cli/main|cluster/nccl|cluster/job_alone)\\.c$")
  add_library(tessera_${name} STATIC EXCLUDE_FROM_ALL ${sources}) # built for what links it
  list(TRANSFORM layer_USES PREPEND tessera_)
  target_link_libraries(tessera_${name} PUBLIC ${layer_USES} ${layer_LIBRARIES})
endfunction()

add_layer(base src/base LIBRARIES m Threads::Threads)
add_layer(verifier src/verifier USES base)
add_layer(files src/files USES verifier LIBRARIES HDF5::HDF5 ZLIB::ZLIB)
add_layer(describe src/describe USES files)
add_layer(kernels kernels USES base)
add_layer(cluster src/cluster USES kernels)
add_layer(output src/output USES files cluster)
add_layer(ntt src/ntt USES output)
add_layer(hash src/hash USES output LIBRARIES OpenSSL::Crypto)
add_layer(executor src/executor USES verifier cluster)
add_layer(decoder src/decoder USES executor)
add_layer(prover src/prover USES executor hash ntt)
add_layer(proving src/proving USES prover decoder output)
add_layer(tfhe src/tfhe USES output LIBRARIES OpenSSL::Crypto)
add_layer(ckks src/ckks USES output ntt LIBRARIES OpenSSL::Crypto)
add_layer(command src/command USES output)
add_layer(jobs src/jobs USES command proving)
add_layer(bench src/bench USES proving tfhe ckks command)
add_layer(api src/api USES describe proving tfhe ckks)
add_layer(cli src/cli USES describe jobs bench)
