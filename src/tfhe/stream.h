// Streaming a file of ciphertexts through the ranks' devices, with restart.
//
// The file goes by in rounds, each dealt out in contiguous ranges. While a device works on one
// round, its rank writes the one before and reads the next.
#pragma once

#include "output/checkpoint.h"
#include "tfhe/tfhe.h"

typedef struct {
    const char *what; // for the progress bar
    const Array *input;
    OutputArray output;
    size_t samples, chunk;      // in all, and a rank a round
    size_t in_words, out_words; // a sample
    Checkpoint checkpoint;      // bound to all but the input's words, which its parts check
    void *context;
    // Queues the work on `samples`, of which there are some, in device memory.
    void (*work)(void *context, uint64_t *out, const uint64_t *in, Range samples);
} CiphertextStream;

// Collective. A chunk for samples that each take `words` of the device and `width` places in a
// wave.
size_t ciphertext_chunk(Cluster *cluster, size_t samples, size_t words, size_t wave, size_t width);

// Collective. Commits the output.
Status stream_ciphertexts(Arena *arena, Cluster *cluster, const CiphertextStream *stream,
                          StreamReport *report);
