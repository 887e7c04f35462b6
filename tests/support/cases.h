// A claim about a small graph, for tests in which a prover cheats inside an operator.
#pragma once

#include "prover/claim.h"
#include "verifier/circuit/parts.h"

typedef struct {
    Graph graph;
    Claim claim;
    Lowered lowered;
    const Circuit *circuit;
} Case;

// In the test's format. The caller completes the claim, and then lowers it.
Case *case_about(const char *text, ConstantReader read_constant, ClaimKind kind);
void case_lower(Case *it);

// The verifier lowers the claim anew, so it never sees a change to the prover's circuit.
Status prove_and_verify(Case *it, const Fault *faults, size_t count);
void expect_rejection(Case *it, const Fault *faults, size_t count);

const char *label_of(const Case *it, Tensor tensor);
Tensor last_of_kind(const Case *it, TensorKind kind);
const int64_t *honest_values(const Case *it, Tensor tensor);
