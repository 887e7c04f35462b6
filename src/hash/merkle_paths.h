// The openings of a tree: collected as the pieces of the tree go by, saved, and checked.
#pragma once

#include "hash/merkle_file.h"

// Leaves and paths are filled in on the rank that holds them.
typedef struct {
    TreeShape shape;
    size_t width, count;
    const uint64_t *indices;
    bool *own;
    uint64_t *leaves; // [count][width]
    Digest *siblings; // [count][lg_leaves]: up to the root, of which the path is a prefix
} Paths;

// For the leaves that the request opens.
Status paths_begin(Arena *arena, const MerkleRequest *request, TreeShape shape, size_t width,
                   Paths *paths);
// `tree` is subtree number `piece` among those of its size.
void paths_take_piece(Paths *paths, Cluster *alone, const MerkleTree *tree, Leaves leaves,
                      size_t piece);
// `digests` are those of the tree above the pieces, in Plonky2's order.
void paths_take_top(Paths *paths, TreeShape top, const Digest *digests);
// Collective.
Status paths_save(const Paths *paths, Output *output);
