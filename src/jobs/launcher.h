// The command line that starts `tessera run` on some ranks.
#pragma once

#include "jobs/job_file.h"

#define SLURM_LAUNCHER "srun --mpi=pmix --kill-on-bad-exit=1"

typedef struct {
    const char *launcher; // words with spaces between; NULL for a process that starts its own
    uint64_t ranks;
    uint64_t ranks_a_node; // 0 if unknown
    const char *argument;  // one more for `tessera run`, or NULL
} LaunchPlan;

// Whether the launcher's first word is that program, in any directory.
bool launcher_is(Arena *arena, const char *launcher, const char *program);
// Ends with NULL. It is to be run in the job's directory, and passes on the steps' defaults.
const char **launcher_arguments(const JobFile *job, LaunchPlan plan);
