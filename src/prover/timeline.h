// When the parts of a proof in forks were made, in seconds from its start. Loading the commitments
// is left out.
#pragma once

#include "prover/placement.h"
#include "verifier/protocol/verify.h"

// What a fork's time depends on. All of it follows from the shapes.
typedef struct {
    uint64_t cells;       // as they count toward a cut
    uint64_t committed;   // the cells that it makes
    uint64_t named_cells; // that it uses
    uint64_t segments, tensors;
} ForkSize;

typedef struct {
    ForkSize size;
    ForkTimes times;
    double lag;
    int64_t team;
} ForkRecord;

typedef enum {
    CLOSING_CLAIMS, // each team's own forks' claims on the commitments
    CLOSING_CELLS,  // passes over the commitments' cells, which the teams share out
    CLOSING_REST,   // what every team repeats
    CLOSING_PARTS,
} ClosingPart;

// Of the commitments that the closing opens.
typedef struct {
    uint64_t cells;
    uint64_t columns; // of their codewords, and of the masks'
    uint64_t rows;    // of the largest
} ClosingSize;

ClosingSize closing_size(const Statement *statement);

// The caller sets the arena.
typedef struct {
    Arena *arena;
    double start; // on the clock
    double lowering, loading, statement, closing[CLOSING_PARTS];
    uint64_t lowered_tensors;
    ClosingSize closing_size;
    int64_t team_size, teams;
    const char *backend, *device; // of a timeline that was read from a file
    ForkRecord *forks;
    size_t count;
} Timeline;
