// The back ends' tables and entry points, for this folder alone.
#pragma once

#include "kernels/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

extern const struct TensorKernels cpu_tensor_kernels, cuda_tensor_kernels;
extern const struct ProofKernels cpu_proof_kernels, cuda_proof_kernels;
extern const struct FractionKernels cpu_fraction_kernels, cuda_fraction_kernels;
extern const struct NttKernels cpu_ntt_kernels, cuda_ntt_kernels;
extern const struct MerkleKernels cpu_merkle_kernels, cuda_merkle_kernels;
extern const struct NegacyclicKernels cpu_negacyclic_kernels, cuda_negacyclic_kernels;
extern const struct CkksKernels cpu_ckks_kernels, cuda_ckks_kernels;
extern const struct ScoreKernels cpu_score_kernels, cuda_score_kernels;
extern const struct Poseidon256Kernels cpu_poseidon256_kernels, cuda_poseidon256_kernels;
extern const struct TfheKernels cpu_tfhe_kernels, cuda_tfhe_kernels;
extern const struct SlabKernels cpu_slab_kernels, cuda_slab_kernels;
extern const struct DecodeKernels cpu_decode_kernels, cuda_decode_kernels;

void cpu_open(Device *device);
int cuda_count(void);
const char *cuda_absence(void);
void cuda_open(Device *device);

#ifdef __cplusplus
}
#endif
