// Writing a result: one HDF5 file, under a temporary name until every rank has finished it.
//
// Every call is collective, and a Status is the same on all ranks. Calls without one keep their
// first failure for the next call that has one. A result that was not committed is removed when
// its arena is freed, or when the job is stopped.
#pragma once

#include "base/random.h"
#include "cluster/cluster.h"
#include "files/store.h"
#include "files/touched.h"

// The run that writes a file, for its /run group. Only `cluster` is needed.
typedef struct {
    Cluster *cluster;
    const char *command;      // its name
    const char *command_line; // without the seed
    const char *label;        // with `step`, tells the series of a scaling study apart
    size_t step;
    // If not NULL, files that are committed together wait there for the end of the command.
    struct Completion *completion;
    bool force;           // results may replace what cannot be made again
    bool owns_checkpoint; // one that does not fit this run is removed, and not refused
    bool seeded, profile;
    uint64_t seed;       // the value of --seed, which no file records
    bool through_rank0;  // instead of MPI-IO
    bool *rests_on_seed; // if not NULL, set when an input makes the result not secret
} Run;

// The same seed on every rank: fresh from the system, or fixed by --seed. Derive one for each
// purpose with `seed_derive`.
Status run_seed(const Run *run, Seed *seed);

// Who a file is for, which sets its mode and what /run may say.
typedef enum {
    AUDIENCE_OWNER,
    AUDIENCE_SECRET, // mode 600
    AUDIENCE_OTHERS, // no command line, path or host
    AUDIENCE_HIDING, // nor timings, without --profile
} Audience;

typedef struct {
    const char *path, *format;
    unsigned version;
    Audience audience;
    // What it may replace, as in guard.h.
    bool keep_existing, replace_like;
    const FileState *succeeds;
    bool scratch; // part of a checkpoint
} OutputSpec;

typedef struct Output Output;

// Create a result before the work, so that an unwritable path is found at once.
Status output_create(Arena *arena, const Run *run, OutputSpec spec, Output **output);

// Completes a step that was interrupted while it named this file. Call it before reading a file
// that is to be replaced; `output_create` does it too.
Status output_recover(const Run *run, const char *path);

// Whether this is rank 0, whose values the calls below take.
bool output_is_written_here(const Output *output);

// A dataset from rank 0's host memory; other ranks' `values` and `dims` are ignored.
// Groups are made as needed.
void output_put(Output *output, const char *dataset, Element element, unsigned rank,
                const size_t *dims, const void *values);
void output_put_vector(Output *output, const char *dataset, Element element, size_t count,
                       const void *values);

// Attributes, from rank 0. "/" is the root; an object that does not exist yet becomes a group.
void output_text(Output *output, const char *object, const char *name, const char *text);
void output_integer(Output *output, const char *object, const char *name, int64_t value);
void output_real(Output *output, const char *object, const char *name, double value);

// A dataset that the ranks fill, piece by piece and in any order, each element once.
typedef struct {
    Output *output;
    uint64_t offset;
    size_t element_bytes, count;
    size_t number; // among the file's datasets
} OutputArray;

OutputArray output_declare(Output *output, const char *dataset, Element element, unsigned rank,
                           const size_t *dims);
// This rank's elements [first, first + count), in C order, from host memory. A rank with nothing
// to write still calls, with a count of zero: see `cluster_chunk`.
Status output_write(const OutputArray *array, size_t first, size_t count, const void *values);

// Adds /run, with the checksums that files/kinds.c asks for, flushes to disk, and gives the file
// its name.
Status output_commit(Output *output);
// Names all of the files or none, in order: see together.h. With a `run->completion`, that happens
// when the command has ended well, so they must have been created in the command's own arena.
Status output_commit_all(Output *const *outputs, size_t count);
