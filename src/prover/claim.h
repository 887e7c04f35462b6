// Sizing and proving a claim. Calls that take a cluster are collective. Teams that share out a
// proof's forks hold only the cells that they use, and only rank 0 is sure to get the proof and the
// outputs.
#pragma once

#include "prover/outline.h"
#include "prover/prove.h"
#include "verifier/published.h"

// What opens a claim's commitments.
typedef struct {
    Commitment *made[ROLES]; // kept between proofs
    Seed seeds[ROLES];
    // For a commitment that was published: what to say if the values no longer give its root.
    const char *mismatch[ROLES];
    CommitmentTop tops[ROLES]; // where its key has one
} Openers;
// With nothing made yet. The arena frees what will be.
Openers *openers_new(Arena *arena);
void openers_free(void *openers);

// Gives a team the whole of a commitment, unless it has it, and puts its root in the claim.
Status claim_commit(Cluster *team, Claim *claim, Role role, Openers *openers);
// The same for every commitment; then fills the outputs, and appends the proof to `proof`.
// Of `how`, the caller sets the `mask_seed`, new for each proof, and what it needs to resume.
Status claim_prove(Teams teams, Claim *claim, Openers *openers, ProverInputs how, Bytes *proof);
// By CommitmentId: the cells of the commitments that are made.
void openers_cells(const Openers *openers, const Claim *claim, StoredCells stored[ROLES]);

// Proves the public model's next edition, which it appends. The binding needs no root yet.
// The commitment is `openers`' ROLE_MODEL for the first, and ROLE_NEW_MODEL for a renewal.
Status edition_prove(Arena *arena, Teams teams, PublicModel *model, Edition next, Secrets weights,
                     Openers *openers, const Seed *fresh);

uint64_t default_fork_cells(uint64_t segment_cells);
// Sets the batch of an inference to the most samples, a power of two, that make at most `cells`.
Status claim_choose_batch(Claim *claim, uint64_t cells);

typedef struct {
    uint64_t weight_cells, cells;
    size_t forks, segments, tensors;
    int team_size;
    size_t least_crew;
    const Outline *outline;
    ForkPlaces placement;
    size_t held_bytes;              // of the named commitments, on the rank that holds most
    size_t peak_bytes, proof_bytes; // the first is a rank's; the second is an upper bound
    ClusterCounters within_team, across_teams; // a rank's
    double security_bits;
} Forecast;
// Goes through the prover without running anything. The claim needs no values. Teams are the
// smallest that leave none without a fork, and whose ranks need at most `capacity` bytes, if need
// be in crews that share out the weights; if no size does that, the largest.
Status claim_forecast(Arena *arena, const Claim *claim, int ranks, size_t capacity,
                      Forecast *forecast);
// Forms those teams. STATUS_FAILED, naming the rank count or segment size that would do, if the
// proof cannot fit.
Status claim_form_teams(Cluster *cluster, const Claim *claim, Teams *teams);
// For work that has no forks.
Teams largest_teams(Cluster *cluster);
