// Streaming the independent rows of an array of words through the devices, a chunk at a time.
#pragma once

#include "output/output.h"

typedef struct {
    const char *what; // for the progress bar
    const Array *input;
    size_t rows, chunk_rows;
    size_t in_words, out_words; // a row
    void *context;
    // Optional. Refuses host words, which are the input's from `first` on.
    Status (*check)(void *context, const uint64_t *words, size_t first, size_t count);
    // Leaves the rows' results in their place, in device memory. All ranks call it equally often,
    // some with no rows.
    Status (*work)(void *context, uint64_t *words, Range rows);
} RowJob;

// Collective. How many rows that each take `words` of a device make a chunk; at least one.
size_t rows_a_chunk(Cluster *cluster, size_t words);

// Collective. Deals the rows out to the ranks; `output` is NULL if the job has no result a row.
Status rows_stream(Arena *arena, Cluster *cluster, const RowJob *job, const OutputArray *output);

// Collective. The steps of that, for words at `words` on the device, by way of `host`.
Status rows_load(Cluster *cluster, const RowJob *job, Range range, uint64_t *host, uint64_t *words);
Status rows_save(Cluster *cluster, const OutputArray *output, Range range, uint64_t *host,
                 const uint64_t *words);
