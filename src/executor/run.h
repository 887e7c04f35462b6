// Running a circuit or a claim with no proof. Every call is collective, over a power of two of
// ranks, and gives every rank the same result and status.
#pragma once

#include "cluster/cluster.h"
#include "kernels/tensor.h"
#include "verifier/claim.h"

enum { PROOF_MAX_RANKS = 1 << LG_BLOCK_ALIGN };

// This rank's share of a named commitment's cells, which then need not be computed.
typedef struct {
    Values table; // no data if there is none
    size_t length;
    // NULL if the table is whole. Otherwise, by place in the stack: where each tensor starts in it.
    const size_t *starts;
} StoredCells;
#define NOT_HELD SIZE_MAX

// Makes a prover cheat, for tests: `delta` is added to one element of a committed tensor, and what
// follows is computed from the changed value. With any fault, values that overflow are not refused.
typedef struct {
    Tensor tensor;
    size_t index; // in the dense array
    int64_t delta;
} Fault;

// Fills the circuit's outputs, and refuses what a prover would. `stored` is by CommitmentId, or
// NULL.
Status circuit_run(Cluster *cluster, const Circuit *circuit, const StoredCells *stored);
// Computes any one tensor in the same way, into a dense host array.
Status circuit_read(Cluster *cluster, const Circuit *circuit, const StoredCells *stored,
                    Tensor tensor, int64_t *values);

// Fills the claim's outputs.
Status claim_run(Cluster *cluster, const Claim *claim, const StoredCells *stored);
// Finds the greedy continuation of the claim's prompts, and puts it in the claim. A graph with
// tokens goes to src/decoder instead.
Status claim_continue(Arena *arena, Cluster *cluster, Claim *claim, const StoredCells *stored);
