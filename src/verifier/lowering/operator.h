// What an operator declares. Operators are listed in operators.def, and their rules are in
// docs/spec/operators.md. A lowering must leave the prover no choice that changes its result.
#pragma once

#include "verifier/lowering/value.h"

// The widest operand of an operator that takes a hint, which is computed in 64 bits.
enum { HINTED_MAX_BITS = 61 };

enum { LG_ATTENTION_TILE = 8 };

// A graph on its way into a circuit, one batch at a time.
typedef struct {
    Arena *arena; // outlives the circuit
    Circuit *circuit;
    const Graph *graph;
    Value *values; // by node
    Value *masks;  // by node: where its first operand passed through, for the backward pass
    struct KnownTable *tables;
    size_t step; // of training, from 1, for labels

    // For a graph with tokens: those on the sample axis. Only the first run can go on from an
    // earlier sheet.
    const TokenRun *runs;
    size_t run_count, token_count;
    struct Sheet **sheets;       // by node: what an attention keeps of the sample's earlier tokens
    struct KeptAttentions *kept; // NULL unless a backward pass follows
    Tensor causal_masks[LG_ATTENTION_TILE + 1];
    size_t visits;      // of nodes, by all sheets and pieces so far
    const Node **edges; // by node: all that a fork starting there would carry over, or NULL
} Lowering;

typedef struct Operator {
    const char *name;
    int operands, optional_operands;
    const char *signature; // see attributes.h
    // Checks operands and attributes, and sets the node's shape and scale.
    Status (*infer)(Node *);
    // NULL for a source, whose value comes from outside.
    Value (*forward)(Lowering *, const Node *);

    // An operand's share of the gradient, exactly, and before any sum over broadcast axes.
    // NULL if training cannot pass.
    Value (*backward)(Lowering *, const Node *, int operand, Value gradient);
    unsigned first_format; // of the proofs and files that may hold it; 0 means any
    bool narrows_gradient;
    bool is_layer; // its second and third operands may be trained
} Operator;

#define OPERATOR(name) extern const Operator name##_operator;
#include "verifier/lowering/operators.def"
#undef OPERATOR

static inline Value operand_value(const Lowering *lowering, const Node *node, int operand) {
    return lowering->values[node->operands[operand]->index];
}

static inline bool node_is_input(const Node *node) {
    return node->op == &input_operator || node->op == &float32_operator ||
           node->op == &tokens_operator;
}

// ---- For `infer` ----

// Takes the shape and scale of `model`.
void infer_like(Node *node, const Node *model);
// From the `shape` attribute.
Status infer_shape(Node *node);
// Broadcasts the first two operands, leaving the last `skipped` axes to the caller. The scale is
// the larger one.
Status infer_broadcast(Node *node, int skipped);
Status infer_aligned(Node *node);
// The optional third operand of a layer, whose scale is known.
Status check_bias(const Node *node);
Status check_axis(const Node *node);
// Each of the first operand's axes at most once.
Status check_axes(const Node *node);
bool broadcasts_to(const Node *from, const Node *to);

// For backward passes: makes the source's coordinate on `axis` the remap's divided by `stride`,
// and the result zero where that is not whole.
void remap_undo_stride(Lowering *lowering, Remap *remap, int axis, int64_t stride, int64_t size);

// ---- Rules that losses and generation use too ----

// Rounds to `scale`. It is `x` that must fit, `bits` plus the shift: zkReLU's range.
Value value_narrow(Circuit *circuit, Value x, int scale, int bits);
Value value_divide(Circuit *circuit, Value a, Value b, int scale, int bits);
// The same in two steps, for a caller that commits the quotient itself, at scale 0.
typedef struct {
    Value dividend, divisor, hint;
    int remainder_bits;
} Division;
Division division_begin(Circuit *circuit, Value a, Value b, int scale);
void division_require(Circuit *circuit, const Division *division, Value quotient);
// The key of a `lookup` node, counted from its table's first row.
Value lookup_key(Lowering *lowering, const Node *node);
// Rows of a constant or a weight. A row's elements go on a new last axis.
Value value_lookup(Lowering *lowering, const Node *source, Value key);
// Rounded down, at half the scale of `x`, which is even.
Value value_root(Circuit *circuit, Value x);
Value value_argmax(Lowering *lowering, Value x, int axis);

typedef struct {
    const int64_t *table; // outlives the circuit
    int lg_rows, table_scale;
    int axis, shift, bits;
} Exponentials;
// `mask` may be NULL.
Value value_exponentials(Lowering *lowering, Value x, const Value *mask, Exponentials rule);
