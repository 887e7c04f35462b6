// Building Plonky2's Poseidon tree over the rows of a file, and checking the paths of a result.
#pragma once

#include "hash/plonky2_tree.h"
#include "output/output.h"

#define MERKLE_FORMAT "tessera-merkle"

typedef struct {
    const char *input, *output;
    bool has_cap_height; // otherwise the cap has one entry per rank
    uint64_t cap_height;
    bool digests;
    const uint64_t *open; // the leaves whose paths are wanted
    size_t open_count;
} MerkleRequest;

typedef struct {
    TreeShape shape;
    size_t width;
    Digest root;  // of a tree that was built
    size_t paths; // that were checked
} MerkleResult;

// Collective, over a power of two of ranks.
Status merkle_file(Arena *arena, const Run *run, const MerkleRequest *request,
                   MerkleResult *result);
// STATUS_REJECTED unless every path in the file leads to its cap. Not collective.
Status merkle_check_file(Arena *arena, const char *file_path, MerkleResult *result);
