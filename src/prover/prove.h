// Proving a circuit. Every call is collective over a team, a power of two of ranks that share each
// table, and gives every rank the same result and status. On a dry cluster they only count memory
// and exchanges.
#pragma once

#include "base/memory.h"
#include "cluster/cluster.h"
#include "executor/run.h"
#include "kernels/arith/chacha.h"
#include "kernels/arith/tree_hash.h"
#include "prover/placement.h"
#include "prover/timeline.h"
#include "verifier/protocol/verify.h"

// Rows that a commitment without a codeword encodes together.
enum { ROWS_AT_ONCE = BLAKE2S_BLOCK_WORDS };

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
// Who holds a named commitment's cells: one team all of them, or with `across` each team those that
// it uses. Calls on such a commitment are collective over all teams.
typedef struct {
    Cluster *team, *across;
    const bool *users; // [the stack's tensors][teams]
} Holders;

// As `commitment_create`. It trusts the top only if the cells have its fingerprint, and otherwise
// commits to them afresh; either way, the caller compares the root with the published one.
Status commitment_restore(Holders holders, const Circuit *circuit, CommitmentId id,
                          const Seed *seed, const CommitmentTop *top, Commitment **commitment);
// Reads a commitment's cells again, unless every team has those that it uses.
Status commitment_hold(Holders holders, const Circuit *circuit, CommitmentId id,
                       Commitment *commitment);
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
    const ForkPlaces *placement; // of the forks on those; NULL gives each team a run of them
    Timeline *timeline;          // if not NULL, it gets the times of a proof in forks
    // To resume: the proof as `after_part` last saw it, and the same seeds. The masks follow
    // from the seed and the whole statement, so they can only meet the challenges they met before.
    const uint8_t *earlier;
    size_t earlier_bytes;
    // Called by all ranks after one or more waves of forks, or without forks each segment, if more
    // remain. Only the first team has the bytes. Any status but STATUS_OK ends the proof. It makes
    // the teams wait for each other.
    Status (*after_part)(void *context, const Bytes *proof);
    void *context;
    const Fault *faults;
    size_t fault_count;
} ProverInputs;

// Gives every team the first failure. `across` may be NULL.
static inline Status teams_agree(Cluster *across, Status status) {
    return across ? cluster_agree(across, status) : status;
}

// Whether teams can share out its forks. Otherwise each of them makes the whole proof.
static inline bool circuit_is_divisible(const Circuit *circuit) {
    return circuit->forks.count > 1;
}

// By fork: whether a checkpoint of the statement has it.
const bool *forks_in_checkpoint(Arena *arena, const Statement *statement,
                                const ProverInputs *inputs);

// Fills the outputs of this team's forks. The first team gets the proof in `proof`, which is empty.
// STATUS_BAD_INPUT if a value is past its width.
Status proof_create(Cluster *cluster, const Statement *statement, ProverInputs *inputs,
                    Bytes *proof);
