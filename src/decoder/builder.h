// Building a program: where values lie, and which steps share a launch.
#pragma once

#include "decoder/program.h"

// A value, dense and row-major. Its width, with the sign, follows from the declared ones.
typedef struct {
    Slot slot;
    int width;
    struct Buffer *buffer; // if a step makes it
} Array;

typedef struct {
    Array array;
    ProgramPart part;
    size_t uses;
    Array product;         // of a `linear`, if it was found along with an earlier one's
    Array share;           // of a weight, if the team shares it out
    PiecedMatrix borrowed; // of a weight; it has no rows if there is none
} NodeState;

typedef LIST(struct Buffer *) Buffers;
typedef struct {
    const int32_t *host, *device;
    size_t count;
} IndexTable;

typedef struct {
    Arena *arena, *scratch; // the first outlives the program
    Device *device;
    const Claim *model;
    Program *program;
    Status status; // of the loaders
    NodeState *nodes;
    const Node *node; // the one under way
    ProgramPart part;

    LIST(Step) steps;
    LIST(Stage) stages;
    LIST(IndexTable) tables;
    size_t waits;  // so far
    bool run_open; // the last stage may take more steps
    // Those that this node has made; that are dead, but may be in use until the next wait; and the
    // rest of the dead.
    Buffers made, dying, dead;
} Builder;

// ---- builder.c ----

// An array as a step reads it. Without maps, element i is its element i.
typedef struct {
    Array array;
    const IndexMap *elements, *terms;
    int shift;
} Input;

// Appends a step of the node under way, and gives its result. It needs no `out`, `operands`, `node`
// or `waits`; with an `out`, that is used.
Array builder_step(Builder *builder, Step step, int width, const Input *inputs, int count);
// The same for a STEP_ATTEND, which with `is_narrow` goes to the kernel `attend`.
Array builder_attend(Builder *builder, Step step, const Input inputs[3], bool is_narrow);
// Gives the products in `results`, each of which must be passed to `builder_adopt` later.
void builder_multiply(Builder *builder, ProductJob job, bool is_shared, int width, Array *results);
// Makes an array one that the node under way has made.
Array builder_adopt(Builder *builder, Array array);
// Room in the cache for `count` elements of each position.
Array builder_cache(Builder *builder, size_t count, int width);
// Ends the node under way, and lets go of what no later node needs.
void builder_end_node(Builder *builder, Array result);
void builder_end_stage(Builder *builder);

// The fewest bytes of an element that hold `width` bits.
uint8_t bytes_for_width(int width);

// ---- walk.c ----

// Goes through an array in the row-major order of some axes. Coordinate c of an axis stands for
// first + c step, or for index[c], and that times `stride` is added to the offset. If `limit` is
// not 0, there is no element unless it is in [0, limit).
enum { WALK_MAX_AXES = NODE_MAX_RANK + 1 };
typedef struct {
    int64_t size, stride, first, step, limit;
    const int64_t *index;
} WalkAxis;
typedef struct {
    WalkAxis axes[WALK_MAX_AXES];
    int count;
} Walk;

WalkAxis walk_axis(int64_t size, int64_t stride);
// Through `from`, broadcast to the shape of `to`.
Walk walk_broadcast(const Node *from, const Node *to);
size_t walk_length(const Walk *walk);
// The result lasts as long as the builder.
const IndexMap *walk_map(Builder *builder, const Walk *walk);

// ---- sources.c ----

// Finds the weights that can be used where a commitment holds them.
Status sources_borrow(Builder *builder, const StoredCells *stored);
// A weight or a constant is loaded when it is first asked for.
Array node_array(Builder *builder, const Node *node);
int node_width(const Builder *builder, const Node *node);
// A node of the fixed part, as rows along its first axis.
PiecedMatrix node_matrix(Builder *builder, const Node *node);
// This rank's run of a weight's rows. All runs are equally long, so the last may end in zeros.
PiecedMatrix weight_share(Builder *builder, const Node *weight);

// ---- operators.c ----

// Appends the steps of the node under way, and gives its value.
Array operator_build(Builder *builder);
