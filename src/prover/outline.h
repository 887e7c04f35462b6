// All forks of a claim, without their tensors. It is what a team must know of the strands that it
// does not lower: enough to number the forks, masks and commitments, and to share out the work.
#pragma once

#include "cluster/cluster.h"
#include "prover/timeline.h"
#include "verifier/claim.h"

// A tensor of a named commitment.
typedef struct {
    uint32_t stack, place;
} NamedTensor;

typedef struct {
    ForkSize size;
    const NamedTensor *uses;
    size_t use_count;
} ForkOutline;

typedef struct {
    Statement statement; // its circuit has forks, segments and stacks, but perhaps no tensors
    ForkOutline *forks;
    const Range *samples; // by strand
    size_t strands;
    uint64_t weight_cells;
    // What was lowered on the way, and which strands that has.
    Lowered lowered;
    Range lowered_strands;
    Arena *lowered_arena;
    bool has_all_forks;
} Outline;

// Each rank of `peers` lowers a part of the strands, and tells the others. Without peers it lowers
// all: together if `keeps_all`, and else one at a time. The result belongs to the arena.
Status outline_claim(Arena *arena, Cluster *peers, const Claim *claim, bool keeps_all,
                     Outline *outline);
// Makes `outline->lowered` a circuit with every fork, of which those of `strands` have their
// tensors.
Status outline_fill(Outline *outline, const Claim *claim, Range strands);
