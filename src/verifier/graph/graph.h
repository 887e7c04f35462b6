// A model's integer graph, which describes one sample. docs/spec/formats.md has its text and
// limits, and docs/spec/operators.md its operators. A graph may come from anyone.
#pragma once

#include "base/memory.h"
#include "base/status.h"
#include "kernels/arith/blake2s.h"

enum {
    GRAPH_MAX_TEXT_BYTES = 1 << 24,
    GRAPH_MAX_NODES = 1 << 16,
    GRAPH_MAX_NAME_BYTES = 255,
    GRAPH_MAX_PORTS = 16, // inputs, and outputs
    GRAPH_MAX_CONSTANTS = 1 << 26,
    NODE_MAX_OPERANDS = 4,
    NODE_MAX_RANK = 6,
    NODE_MAX_SCALE = 256,
    NODE_MAX_BITS = 60,
    GRAPH_MAX_TOKENS = 1 << 17, // in a sample
    SOURCE_MAX_BITS = 48,       // of an input or a weight
};
#define NODE_MAX_ELEMENTS ((int64_t)1 << 32)

typedef struct {
    const int64_t *at;
    int count;
} Integers;

// Those that the node's operator does not list are zero.
typedef struct {
    int64_t scale, bits, integer, trainable, groups, axis, first, shift, value;
    int64_t gradient_scale, gradient_bits, update_shift, vocabulary, max;
    Integers shape, strides, pads, dilations, axes, starts, steps;
    Integers gradient; // which any node may have: none, or one or two pairs of a scale and a width
} Attributes;

typedef struct Node {
    const struct Operator *op;
    size_t index;
    const char *spelling; // as in the text
    const char *name;     // decoded
    const struct Node *operands[NODE_MAX_OPERANDS];
    int operand_count;
    Attributes attributes;
    const struct Node *tokens; // the graph's, if it is on an earlier line

    // Of its result.
    int rank, scale;
    int64_t dims[NODE_MAX_RANK];
    const int64_t *values; // of a constant, as are the next two
    int64_t least, greatest;
} Node;

typedef struct {
    Node **at;
    size_t count;
} Nodes;

// What ties a language model's tokens to text. Any part may be empty. Only the stop tokens enter a
// claim; the other two are JSON, for the Python package.
enum { LEXICON_MAX_STOP_TOKENS = 64, LEXICON_MAX_BYTES = 1 << 26 };
typedef struct {
    const int64_t *stop_tokens; // each in the vocabulary
    const char *tokenizer, *chat_template;
    size_t stop_count, tokenizer_bytes, chat_template_bytes;
} Lexicon;

// The value of `trainable` that makes the weights which do not train a frozen base.
enum { TRAINS_APART = 2 };

typedef struct Graph {
    Nodes nodes; // each after its operands
    Nodes inputs, outputs, weights, constants;
    const Node *tokens;    // its only input, if it describes one token and not one sample
    unsigned first_format; // of the proofs and files that may hold it
    Lexicon lexicon;       // of a graph with tokens; `graph_parse` leaves it empty
    // NULL, unless it has a frozen base. Then these are the graph again, with only the weights of
    // one commitment: those that train, and the others.
    const struct Graph *trained, *base;
} Graph;

// With the weights of the model's own commitment: all but a frozen base.
static inline const Graph *graph_trained(const Graph *graph) {
    return graph->trained ? graph->trained : graph;
}

// Gives the values of a constant, which must last as long as the graph.
typedef Status (*ConstantReader)(void *context, const Node *constant, const int64_t **values);

// Checks everything that can be checked without a sample. The graph belongs to the arena.
Status graph_parse(Arena *arena, const char *text, size_t bytes, ConstantReader read, void *context,
                   Graph *graph);

// The canonical text, which is what a public model shows: every attribute is spelled out, and
// only inputs and outputs keep their names.
const char *graph_text(Arena *arena, const Graph *graph);
const char *node_public_spelling(Arena *arena, const Node *node);
// Covers the canonical text, the constants and the lexicon.
Digest graph_digest(Arena *arena, const Graph *graph);

size_t node_elements(const Node *node);
// Counting from the last axis, which is 0; 1 for an axis that the node lacks.
static inline int64_t node_dim_from_end(const Node *node, int axis) {
    return axis < node->rank ? node->dims[node->rank - 1 - axis] : 1;
}
size_t nodes_elements(Nodes nodes);
