// Transforming the polynomials of a file.
#pragma once

#include "ntt/transform.h"
#include "output/output.h"

typedef struct {
    const char *input, *output;
    Transform transform; // without its sizes; a negacyclic transform takes only `inverse`
    size_t blowup;
    bool negacyclic;
    uint64_t modulus;
} NttRequest;

typedef struct {
    size_t transforms, points;
    uint64_t root; // of a negacyclic transform
} NttResult;

// Collective.
Status ntt_file(Arena *arena, const Run *run, const NttRequest *request, NttResult *result);
