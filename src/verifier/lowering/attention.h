// What an attention's forward pass keeps for its backward pass. All values have the scale 0.
#pragma once

#include "verifier/lowering/operator.h"

enum { KEY = SPARE_AXIS, HEAD = LAST_AXIS - 1, CHANNEL = LAST_AXIS };

typedef struct KeptBlock {
    Range columns; // of its keys
    Value distances;
    struct KeptBlock *next;
} KeptBlock;

typedef struct KeptTile {
    Range columns; // of its queries
    Value total;   // of its numerators
    Value mean;    // its result, as [heads x channels, queries]
    KeptBlock *blocks;
    struct KeptTile *next;
} KeptTile;

// Of a sheet that holds its samples whole. Its last tile is listed first, and a tile's first block.
typedef struct {
    Value queries, keys, values; // the last two with their tokens on the KEY axis
    KeptTile *tiles;
} KeptAttention;

typedef struct KeptAttentions {
    Arena *arena;
    KeptAttention **by_node;
} KeptAttentions;

// Some columns of a sheet's operand, with one head for each head of the node's queries.
Value attention_columns(Lowering *lowering, const Node *node, Value x, int axis, Range columns);
