#include "tests/support/circuits.h"

#include <stdlib.h>

#include "tests/support/harness.h"

int64_t test_draw(uint64_t *state, int64_t bound) {
    const Seed seed = {{1}};
    return (int64_t)(chacha_block(&seed, 0, (*state)++).words[0] % (uint64_t)bound);
}

static Status load_stored(const void *stored, size_t first, size_t count, int64_t *values) {
    memcpy(values, (const int64_t *)stored + first, count * sizeof *values);
    return STATUS_OK;
}

Tensor test_private(Circuit *circuit, Shape shape, const int64_t *values) {
    return circuit_private(circuit, shape, load_stored, values);
}

Tensor test_digit(Circuit *circuit, CommitmentId into, Shape shape, const int64_t *values,
                  unsigned bits) {
    return circuit_digit(circuit, into, test_private(circuit, shape, values), 0, bits,
                         DIGIT_TOP_SIGNED);
}

Tensor test_pin(Circuit *circuit, Tensor source) {
    return circuit_pin(circuit, source, circuit_shape(circuit, source));
}

Status test_prove(Cluster *cluster, TestProof *proof) {
    ProverInputs inputs = proof->inputs;
    proof->proof = (Bytes){0};
    const Status status = proof_create(cluster, &proof->statement, &inputs, &proof->proof);
    arena_defer(test_arena(), free, proof->proof.items);
    for (size_t id = 0; id < CIRCUIT_MAX_COMMITMENTS; id++) {
        if (inputs.commitments[id])
            proof->roots[id] = commitment_root(inputs.commitments[id]);
        if (inputs.commitments[id] != proof->inputs.commitments[id])
            commitment_free(inputs.commitments[id]);
    }
    return status;
}

Status test_verify(const TestProof *proof) {
    Arena arena = {0};
    const Status status = proof_verify(&arena, &proof->statement, proof->roots, 128,
                                       proof->proof.items, proof->proof.count);
    arena_free(&arena);
    return status;
}

TestProof test_cheat(Circuit *circuit, bool hiding, const Fault *faults, size_t count) {
    Cluster cluster = cluster_alone(test_oracle());
    TestProof proof = {{circuit, "context", 7, hiding}, {.faults = faults, .fault_count = count}};
    assert_ok(test_prove(&cluster, &proof));
    return proof;
}

void assert_accepted(Circuit *circuit) {
    const TestProof proof = test_cheat(circuit, false, NULL, 0);
    assert_ok(test_verify(&proof));
}

// With hiding, checks on masked values all end in the opening of the masks.
void assert_caught(Circuit *circuit, const Fault *faults, size_t count, const char *check) {
    for (int hiding = 0; hiding < 2; hiding++) {
        const TestProof proof = test_cheat(circuit, hiding, faults, count);
        assert_fails(test_verify(&proof), STATUS_REJECTED, hiding ? "" : check);
    }
}

TestKernels test_replace_kernels(void) {
    static const Kernels *honest;
    static Kernels kernels;
    static struct TensorKernels tensor;
    static struct ProofKernels proof;
    static struct FractionKernels fraction;
    honest = honest ? honest : test_oracle()->kernels;
    kernels = *honest;
    tensor = *honest->tensor;
    proof = *honest->proof;
    fraction = *honest->fraction;
    kernels.fraction = &fraction;
    kernels.tensor = &tensor;
    kernels.proof = &proof;
    test_oracle()->kernels = &kernels;
    return (TestKernels){honest, &tensor, &proof, &fraction};
}
