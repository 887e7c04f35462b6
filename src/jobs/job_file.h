// A job file, checked in full and turned into commands that are ready to execute.
#pragma once

#include "command/frame.h"
#include "jobs/jobs.h"

// One run of the steps in a sweep.
typedef struct {
    const char *name, *directory;
    uint64_t ranks;
    uint64_t size; // before weak scaling; 0 if the sweep has no sizes
    bool weak;
    bool projected; // one process times one rank's share
} SweepPoint;

static inline uint64_t point_processes(const SweepPoint *point) {
    return point->projected ? 1 : point->ranks;
}

typedef struct {
    Invocation invocation;
    size_t line;
    size_t repeat; // how many steps before it are the same
} Step;

// What one launch runs: a plain job, a sweep's set-up, or one of its points.
typedef struct {
    SweepPoint point; // `name` is NULL in a plain job, and `directory` in set-up too
    Step *steps;
    size_t step_count;
} Stage;

typedef struct {
    JobSource source;
    const char *path;      // as the user gave it
    const char *directory; // absolute
    const char *file_name;
    const char *state; // the directory of finished steps' stamps, and of checkpoints
    Stage *stages;
    size_t stage_count;
    bool is_sweep;
    uint64_t threads; // a rank, in a sweep; 0 leaves it to each rank
} JobFile;

// Enters the job's directory, which its paths are relative to.
Status job_file_load(Arena *arena, const JobSource *source, JobFile *job);

bool step_is(const Step *step, const char *command);
// The first step that needs a power of two of ranks, or NULL. Whether `ntt` and `bench` do is
// known only when they run; `to_be_safe` counts them.
const Step *stage_power_of_two_step(const Stage *stage, bool to_be_safe);
Status stage_check_ranks(const JobFile *job, const Stage *stage, uint64_t ranks);
// Whether an option given to `run` or `submit` is one that passes on to the steps.
bool option_passes_to_steps(const Option *option);
