// Saving a long job's progress, so that it can resume on any number of ranks.
//
// A checkpoint is a directory of named parts, each a file of mode 600 that is bound to the job's
// digest and is either whole or absent. Every call is collective. A job's loop is:
//
//     checkpoint_find(part)  ->  read it; or work, checkpoint_create(part), output_commit
//     TRY(checkpoint_pause(...))
//
// and, once its result is committed, `checkpoint_remove`.
#pragma once

#include "kernels/arith/blake2s.h"
#include "output/output.h"

typedef struct {
    const Run *run;
    const char *directory; // NULL if the job keeps no checkpoint
    Digest job;
    bool secret;     // its parts hold seeds, and are refused if others could read them
    uint32_t inputs; // their sizes and times, if `run->owns_checkpoint`
} Checkpoint;

// `job` covers all that the result depends on (inputs, keys, options) and not the rank count.
// Makes the directory, or refuses one that holds another job's parts. With a NULL directory
// nothing is ever found, and the job never pauses.
Status checkpoint_open(const Run *run, const char *directory, Digest job, bool secret,
                       Checkpoint *checkpoint);

// Opens the part if it was saved. Part names are short words and numbers, such as "segment-12".
Status checkpoint_find(Arena *arena, const Checkpoint *checkpoint, const char *part,
                       StoreFile *file, bool *found);
// Not collective. Opens a part before the job's digest is known, for the options that it was begun
// with. Nothing in it may be trusted: `checkpoint_open` checks it.
bool checkpoint_peek(Arena *arena, const char *directory, const char *part, StoreFile *file);
// The part is saved, replacing any older one of that name, by `output_commit`.
Status checkpoint_create(Arena *arena, const Checkpoint *checkpoint, const char *part,
                         Output **output);

// Whether any rank has had SIGUSR1; for a job that saves less often than it could stop.
bool checkpoint_stop_requested(const Checkpoint *checkpoint);
// Call where all progress is saved. STATUS_CHECKPOINT if a stop was requested.
Status checkpoint_pause(const Checkpoint *checkpoint);
// Deletes the parts, and the directory if nothing else is in it, once the results have names.
void checkpoint_remove(const Checkpoint *checkpoint);
// The same at once, and not collective.
void checkpoint_remove_directory(const char *directory);
