// Proving a circuit. Every call is collective over a team, a power of two of ranks that share each
// table, and gives every rank the same result and status. On a dry cluster they only count memory
// and exchanges.
#pragma once

#include "base/memory.h"
#include "cluster/cluster.h"
#include "executor/run.h"
#include "kernels/arith/chacha.h"
#include "verifier/protocol/verify.h"

// This rank's share of a named commitment's cells, codeword and tree. It outlives its circuit.
typedef struct Commitment Commitment;

// The seed, which a commitment without `openings` ignores, fixes the commitment: keep it secret,
// and make the commitment again from it for each later proof.
Status commitment_create(Cluster *cluster, const Circuit *circuit, CommitmentId id,
                         const Seed *seed, Commitment **commitment);

// What a key keeps, so that a later process need not encode and hash the cells.
typedef struct {
    const Digest *blocks; // the tree's nodes above blocks of columns; NULL if there is no top
    size_t count;
    Digest fingerprint; // of the cells
} CommitmentTop;

CommitmentTop commitment_top(Arena *arena, const Commitment *commitment);
// As `commitment_create`. It trusts the top only if the cells have its fingerprint, and otherwise
// commits to them afresh; either way, the caller compares the root with the published one.
Status commitment_restore(Cluster *cluster, const Circuit *circuit, CommitmentId id,
                          const Seed *seed, const CommitmentTop *top, Commitment **commitment);
// Leaves a named commitment as `commitment_restore` would give it.
void commitment_drop_codeword(Commitment *commitment);

size_t commitment_length(const Commitment *commitment); // in cells
Digest commitment_root(const Commitment *commitment);
// Its cells, for running another circuit on them. `commitment` may be NULL.
StoredCells commitment_cells(const Commitment *commitment);
void commitment_free(Commitment *commitment);

typedef struct {
    // By CommitmentId. The prover makes those that are NULL, from `commitment_seeds`, and leaves
    // them here for the caller to free, whatever the status.
    Commitment *commitments[CIRCUIT_MAX_COMMITMENTS];
    Seed commitment_seeds[CIRCUIT_MAX_COMMITMENTS];
    Seed mask_seed; // fresh for each hiding proof
    // Tables of at most 2^this elements are gathered and finished on every rank; 0 is the default.
    // It never changes the proof.
    unsigned lg_gather;
    // The other teams, which make the same call and share out the forks; NULL if there are none.
    Cluster *across;
    // To resume: the proof as `after_part` last saw it, and the same seeds. The masks follow
    // from the seed and the whole statement, so they can only meet the challenges they met before.
    const uint8_t *earlier;
    size_t earlier_bytes;
    // Called by all ranks whenever every team has finished a fork, or without forks a segment, and
    // more remain. Any status but STATUS_OK ends the proof. It makes the teams wait for each other.
    Status (*after_part)(void *context, const Bytes *proof);
    void *context;
    const Fault *faults;
    size_t fault_count;
} ProverInputs;

// Fills the circuit's outputs and writes the proof to `proof`, which is empty.
// STATUS_BAD_INPUT if a value is past its width.
Status proof_create(Cluster *cluster, const Statement *statement, ProverInputs *inputs,
                    Bytes *proof);
