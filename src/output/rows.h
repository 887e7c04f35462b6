// Streaming the independent rows of an array of words through the devices, a chunk at a time.
#pragma once

#include "output/stream.h"

typedef struct {
    const char *what; // for the progress bar
    StreamSource input;
    size_t rows, chunk_rows;
    size_t in_words, out_words; // per row
    void *context;
    // Leaves the rows' results in their place, in device memory. All ranks call it equally often,
    // some with no rows.
    Status (*work)(void *context, uint64_t *words, Range rows);
} RowJob;

// Collective. How many rows that each take `words` of a device make a chunk; at least one.
size_t rows_a_chunk(Cluster *cluster, size_t words);

// Collective. Deals the rows out to the ranks, and settles the stream. `output` is NULL if the job
// has no result per row.
Status rows_stream(Stream *stream, Cluster *cluster, const RowJob *job, const OutputArray *output);
