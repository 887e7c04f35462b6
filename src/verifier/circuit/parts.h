// What a circuit is made of, for the proof system alone.
#pragma once

#include "base/memory.h"
#include "verifier/circuit/shape.h"

// A verifier's work grows with the square of the segments, and of the forks.
enum {
    LG_MAX_TENSORS = 24,
    LG_MAX_INDEX_ENTRIES = 26,
    MAX_SEGMENTS = 1 << 14,
    MAX_FORKS = 1 << 12
};

typedef enum {
    TENSOR_PUBLIC, // an output has its source as an input
    TENSOR_PRIVATE,
    TENSOR_CELLS,  // committed: a digit or a copy of its input
    TENSOR_COUNTS, // committed: how often a segment looks up each row of a table
    TENSOR_LINEAR,
    TENSOR_REMAINDER, // its input, whose range is checked
    TENSOR_VIEW,
    TENSOR_PRODUCT,
    TENSOR_PAIR_HINT,
    TENSOR_MAXIMUM_HINT,
    TENSOR_CUTOFF_HINT,
    TENSOR_RESHAPE_HINT,
    TENSOR_TABLE_HINT,
    TENSOR_NOTE, // its input, on the prover's host
} TensorKind;

typedef struct {
    TensorKind kind;
    Shape shape;
    Bounds bounds;
    bool is_hint;
    int depth; // of products resting on products
    // The claims that one claim on a virtual tensor turns into, and the longest way down to them.
    int paths, nesting;
    int label, segment;
    int input_count;
    Tensor inputs[LINEAR_MAX_TERMS];
    int stack; // where a committed tensor lies; ADVICE until the circuit is finished
    size_t offset;
    union {
        int64_t *values;
        struct {
            TensorLoader load; // or else
            NarrowLoader load_narrow;
            const void *context;
        } loader;
        struct {
            unsigned shift;
            bool masked;
            Tensor source; // of a remainder
        } digit;
        struct {
            const int64_t *coefficients;
            int64_t constant;
        } linear;
        const View *view;
        Contraction contraction;
        HintKind hint;
        struct {
            int axis;
            bool position;
        } maximum;
    } as;
} TensorInfo;

// Its keys are 0 to rows - 1. A range is a table with no values.
typedef struct {
    Tensor values, counts;
    int64_t rows;
} Table;

typedef struct {
    size_t table; // in the segment; the tag that tells tables apart is this plus one
    Tensor key, value;
    int64_t key_offset;
} Lookup;

// One tensor's place in a stacked table.
typedef struct {
    Shape shape;
    size_t item, offset;
} Block;

typedef struct {
    Tensor first_tensor;
    LIST(Tensor) zeros;
    // Digits whose lookups are added when the segment ends, unless a table has them as its key.
    LIST(Tensor) unchecked;
    LIST(Table) tables;
    LIST(Lookup) lookups;
    Block *leaves; // items are the lookups, then the tables
    size_t leaf_cells, trees;
    unsigned tree_height;
    int depth;
    int fork;
} Segment;

// Consecutive segments. A format without forks has all of them in one.
typedef struct {
    int first_segment, last_segment;
    uint64_t cells; // as they count toward a cut
    size_t strand;
} Fork;

// The cells of one commitment, made before `first_segment` is proved and opened after
// `last_segment`. With forks these are the ends of forks, and each fork between them may open it.
// Named commitments come first.
typedef struct {
    CommitmentSpec spec;
    LIST(Tensor) tensors;
    size_t cells;
    int first_segment, last_segment;
    unsigned low_variables; // that are bound first, if its claims are reduced to one point
} Stack;

// Of following claims down to the commitments; upper bounds, to within a small factor.
typedef struct {
    double steps;         // field operations
    double scratch, kept; // elements held until the fork or segment ends, and until the proof does
    double allowed_steps, allowed_kept; // the parts of those that the forks' own allowances cover
} VerifierCost;

struct Circuit {
    const Format *format;
    Arena *arena, *scratch; // whoever uses the second empties it again
    LIST(TensorInfo) tensors;
    LIST(Label) labels;
    LIST(Segment) segments;
    LIST(Fork) forks;
    LIST(Stack) stacks;
    int named_stacks;
    uint64_t segment_cells, fork_cells, cells, cells_since_cut;
    size_t index_entries; // of all views
    VerifierCost cost;
    bool cut_due, fork_due;
    bool fork_is_fresh, next_fork_is_fresh; // whether it starts at an EDGE_FRESH
    const char *refusal;
};

static inline const TensorInfo *tensor_info(const Circuit *circuit, Tensor tensor) {
    return &circuit->tensors.items[tensor];
}

static inline bool tensor_is_committed(const TensorInfo *info) {
    return info->kind == TENSOR_CELLS || info->kind == TENSOR_COUNTS;
}

static inline bool tensor_is_virtual(const TensorInfo *info) {
    return info->kind == TENSOR_LINEAR || info->kind == TENSOR_VIEW ||
           info->kind == TENSOR_PRODUCT || info->kind == TENSOR_REMAINDER;
}

static inline bool tensor_is_output(const TensorInfo *info) {
    return info->kind == TENSOR_PUBLIC && info->input_count > 0;
}

// One past the last tensor that was made in the segment.
static inline Tensor segment_end(const Circuit *circuit, int segment) {
    return (size_t)segment + 1 < circuit->segments.count
               ? circuit->segments.items[segment + 1].first_tensor
               : (Tensor)circuit->tensors.count;
}

static inline Tensor fork_first_tensor(const Circuit *circuit, const Fork *fork) {
    return circuit->segments.items[fork->first_segment].first_tensor;
}

static inline bool stack_lives_in(const Stack *stack, const Fork *fork) {
    return stack->first_segment <= fork->last_segment && stack->last_segment >= fork->first_segment;
}

// The number of forks in which it lives.
static inline size_t stack_forks(const Circuit *circuit, const Stack *stack) {
    const Segment *segments = circuit->segments.items;
    return 1 + (size_t)(segments[stack->last_segment].fork - segments[stack->first_segment].fork);
}

// The commitments that the closing opens, which come first. A proof of one fork leaves its advice
// to the closing too, and so has one opening.
static inline int closed_stacks(const Circuit *circuit) {
    return circuit->format->has_forks && circuit->forks.count == 1 ? (int)circuit->stacks.count
                                                                   : circuit->named_stacks;
}

static inline bool bounds_fit_int16(Bounds bounds) {
    return bounds.low >= INT16_MIN && bounds.high <= INT16_MAX;
}

static inline bool bounds_fit_int32(Bounds bounds) {
    return bounds.low >= INT32_MIN && bounds.high <= INT32_MAX;
}

// The rows of a view's source that a claim on the view falls on: all, unless the source is cells.
// So the claims on a batch cost its own rows, and not those of its data set.
Rows circuit_claimed_rows(const Circuit *circuit, const TensorInfo *view);

// For the files that build circuits. They do nothing once something has been refused.
Tensor circuit_add(Circuit *circuit, TensorInfo info);
// Whether the tensor exists and may enter a relation; refuses it otherwise.
bool circuit_admits(Circuit *circuit, Tensor tensor);
bool circuit_admits_shape(Circuit *circuit, const Shape *shape);

// Counts new cells, before they are added: they are the first of a new segment if a cut is due.
void circuit_count_toward_cut(Circuit *circuit, size_t cells);
// Adds the lookups of the current segment's unchecked digits.
void circuit_end_segment(Circuit *circuit);
// Once it is laid out.
VerifierCost circuit_cost(const Circuit *circuit);
// Refuses a circuit that would cost a verifier too much time or memory. Not all of its `tensors`
// need be in it.
void circuit_check_limits(Circuit *circuit, size_t tensors);
// The forks that a verifier may check at the same time, within its limit on memory.
size_t circuit_forks_at_once(const Circuit *circuit);

// Orders the blocks by descending row size, then by item, and gives each its offset.
// Returns the length of the table.
size_t blocks_stack(Block *blocks, size_t count);
size_t block_length(const Block *block);
