// Small helpers for tests that build, prove and verify circuits.
#pragma once

#include "kernels/fractions.h"
#include "kernels/tensor.h"
#include "prover/prove.h"

// A replayable stream of numbers under `bound`.
int64_t test_draw(uint64_t *state, int64_t bound);

// `values` must outlive the circuit.
Tensor test_private(Circuit *circuit, Shape shape, const int64_t *values);
// The same, committed as one signed digit.
Tensor test_digit(Circuit *circuit, CommitmentId into, Shape shape, const int64_t *values,
                  unsigned bits);

// A committed copy.
Tensor test_pin(Circuit *circuit, Tensor source);

typedef struct {
    Statement statement;
    ProverInputs inputs;
    Digest roots[CIRCUIT_MAX_COMMITMENTS];
    Bytes proof;
} TestProof;

// Proves `proof->statement` with `proof->inputs`, and keeps the bytes in the test's arena.
Status test_prove(Cluster *cluster, TestProof *proof);
Status test_verify(const TestProof *proof);

// A proof by one CPU rank, which commits these faults.
TestProof test_cheat(Circuit *circuit, bool hiding, const Fault *faults, size_t count);
void assert_accepted(Circuit *circuit);
// The verifier rejects such a proof with a message that contains `check`, and a hiding one too.
void assert_caught(Circuit *circuit, const Fault *faults, size_t count, const char *check);
#define BY_RELATIONS "do not satisfy the relations"
#define BY_RANGES "outside its range or table"

// Gives the oracle fresh copies of its kernel tables, whose entries a test may replace.
typedef struct {
    const Kernels *honest;
    struct TensorKernels *tensor;
    struct ProofKernels *proof;
    struct FractionKernels *fraction;
} TestKernels;
TestKernels test_replace_kernels(void);
