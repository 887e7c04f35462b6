// Hashing the rows of a file with Poseidon over a 256-bit field.
#pragma once

#include "hash/poseidon256.h"
#include "output/output.h"

typedef struct {
    const char *input, *output;
    FieldName field;
    PoseidonVariant variant;
    bool tree;
    const char *tag;       // in decimal or as 0x...; NULL for the variant's
    const char *constants; // a file; NULL for the variant's
    size_t full_rounds;    // of that file's rounds
} HashRequest;

typedef struct {
    size_t digests, arity;
    U256 root; // of a tree
} HashResult;

// Collective.
Status hash_file(Arena *arena, const Run *run, const HashRequest *request, HashResult *result);
