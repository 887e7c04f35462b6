// A neural network on ciphertexts: layers of integer weights, with a bootstrap as each activation.
#pragma once

#include "tfhe/files.h"

// Source 0 is the input, and source i + 1 is the result of layer i.
typedef struct {
    size_t source;
    TfheStencils stencils;
} TfheTerm;

typedef struct {
    size_t width;
    const uint64_t *bias;
    const int64_t *dense; // a matrix over the layer before; without it, the sum of the terms
    TfheTerm *terms;
    size_t term_count;
    TfheTables tables; // one a channel; none if the layer has no activation
    size_t place;      // in the scratch memory, in ciphertexts a sample
} TfheLayer;

typedef struct {
    TfheFile file;
    TfheEncoding input, output;
    TfheLayer *layers; // their arrays are on the device
    size_t layer_count;
    size_t held;       // ciphertexts a sample, for the layers that are needed at once
    size_t widest;     // layer, the input aside
    size_t narrowest;  // layer with tables, or else the first
    size_t bootstraps; // a sample
} TfheNetwork;

// The device holds the layers until the arena is freed.
Status tfhe_network_open(Arena *arena, Device *device, const char *path, TfheNetwork *network);

// How the layers are run: on ciphertexts, or on their phases alone, which are one word each.
typedef struct {
    size_t words;
    uint64_t *held; // room for `network->held` values a sample
    void *context;
    // Replaces `count` sums of that layer by their tables' values.
    void (*activate)(void *context, size_t layer, uint64_t *sums, size_t count);
} TfheEvaluator;

void tfhe_network_run(Device *device, const TfheNetwork *network, const TfheEvaluator *evaluator,
                      uint64_t *out, const uint64_t *in, size_t samples);

static inline size_t tfhe_source_width(const TfheNetwork *network, size_t source) {
    return source ? network->layers[source - 1].width : network->input.width;
}
