// A graph with tokens as launches of the decoder's kernels.
#pragma once

#include "executor/run.h"
#include "kernels/decode.h"

typedef enum { STAGE_RUN, STAGE_MULTIPLY, STAGE_ATTEND } StageKind;
typedef struct {
    StageKind kind;
    size_t first, count; // among the steps
    ProductJob product;
    bool is_shared; // the team's ranks each have a run of the matrices' rows, and swap the results
} Stage;

// The fixed part does not depend on the token, and is run once. The body is what the attentions
// rest on. The head is the rest, and is run only where a token is to be chosen.
typedef enum { PART_FIXED, PART_BODY, PART_HEAD, PARTS } ProgramPart;

typedef struct {
    const Graph *graph;
    Device *device;
    Cluster *team; // whose ranks all run it on the same tokens, to share out the weights
    const Step *steps, *device_steps;
    const Stage *stages;
    size_t part_ends[PARTS];  // among the stages
    size_t row_bytes[SPACES]; // for the cache, those of a position
    Slot logits;              // if the graph has any; the greedy choice goes to the TokenRow
    Slot output;              // the first
} Program;

// Loads the weights that are not in `stored`, which is NULL or the model's whole commitment, or its
// base's if it has one, and runs the fixed part. The arena owns the device's memory too.
Status program_build(Arena *arena, Cluster *team, const Claim *model, const StoredCells *stored,
                     Program *program);
// Room on the device for so many rows, and at least so many positions in the cache.
Pass program_pass(Arena *arena, const Program *program, size_t rows, size_t head_rows,
                  size_t positions);
// Collective over the team.
void program_run(const Program *program, ProgramPart part, const Pass *pass);
// `where` follows the node's name in the message.
Status program_refuse(const Program *program, uint64_t misfit, const char *where);
