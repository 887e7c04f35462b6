#include "tests/support/cases.h"

#include <stdlib.h>
#include <string.h>

#include "files/proofs.h"
#include "tests/support/harness.h"

Case *case_about(const char *text, ConstantReader read_constant, ClaimKind kind) {
    Arena *arena = test_arena();
    Case *it = ARENA_ALLOC(arena, Case, 1);
    assert_ok(graph_parse(arena, text, strlen(text), read_constant, NULL, &it->graph));
    it->claim =
        claim_about(test_format(), kind, &it->graph, graph_digest(arena, &it->graph), (Binding){0});
    return it;
}

void case_lower(Case *it) {
    assert_ok(claim_lower(test_arena(), &it->claim, &it->lowered));
    it->circuit = it->lowered.statement.circuit;
}

Status prove_and_verify(Case *it, const Fault *faults, size_t count) {
    ProverInputs inputs = {.faults = faults, .fault_count = count};
    Bytes proof = {0};
    assert_ok(proof_create(test_cluster(), &it->lowered.statement, &inputs, &proof));
    for (int role = 0; role < ROLES; role++) {
        if (!it->claim.bindings[role].present)
            continue;
        Commitment *made = inputs.commitments[claim_commitment(&it->claim, (Role)role)];
        it->claim.bindings[role].root = commitment_root(made);
        commitment_free(made);
    }
    double bits = 0;
    const Status status =
        claim_verify(&it->claim, DEFAULT_MIN_BITS, proof.items, proof.count, &bits);
    free(proof.items);
    return status;
}

void expect_rejection(Case *it, const Fault *faults, size_t count) {
    if (prove_and_verify(it, faults, count) != STATUS_REJECTED)
        fail_msg("a change of %d to element %zu of tensor %d, in %s, was accepted",
                 (int)faults->delta, faults->index, faults->tensor, label_of(it, faults->tensor));
}

const char *label_of(const Case *it, Tensor tensor) {
    return it->circuit->labels.items[tensor_info(it->circuit, tensor)->label].name;
}

Tensor last_of_kind(const Case *it, TensorKind kind) {
    Tensor t = (Tensor)it->circuit->tensors.count - 1;
    while (t > 0 && tensor_info(it->circuit, t)->kind != kind)
        t--;
    assert_true(t > 0);
    return t;
}

const int64_t *honest_values(const Case *it, Tensor tensor) {
    int64_t *values = ARENA_ALLOC(test_arena(), int64_t,
                                  shape_elements(&tensor_info(it->circuit, tensor)->shape));
    assert_ok(circuit_read(test_cluster(), it->circuit, NULL, tensor, values));
    return values;
}
