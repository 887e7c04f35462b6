// One team's part of a claim: the strands that it lowers, its forks, and the cells that it holds.
#pragma once

#include "prover/outline.h"
#include "prover/prove.h"

typedef struct {
    Arena *arena;
    const Claim *claim;
    Outline *outline; // whose `lowered` is this team's circuit
    Teams teams;      // with no `across` if the proof cannot be divided
    ForkPlaces placement;
} TeamWork;

// `finished` is by fork, or NULL.
PlacementRules team_work_rules(const Claim *claim, const Outline *outline, size_t teams,
                               size_t least_crew, const bool *finished);
// It belongs to the arena.
Status team_work_find(Arena *arena, Teams teams, const Claim *claim, Outline *outline,
                      const bool *finished, TeamWork *work);
Holders team_work_holders(const TeamWork *work, CommitmentId id);
// Whether the teams make a new commitment together, before the proof. Otherwise each makes all of
// it, in the proof's first run.
bool team_work_spreads_new(const TeamWork *work);
// Reads the public inputs of this team's strands, if the claim leaves that to it.
Status team_work_read_inputs(const TeamWork *work);
// Gives rank 0 the outputs of the others' forks.
void team_work_collect_outputs(const TeamWork *work);
