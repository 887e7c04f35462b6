// Other programs, and the files that are installed beside this one.
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/status.h"

// Of the running program, and of what is installed with it, such as "slurm/job.sbatch.in".
const char *program_path(Arena *arena);
const char *resource_path(Arena *arena, const char *name);

typedef struct {
    const char *const *arguments;
    const char *input; // for its standard input; may be NULL
    bool output_to_log;
    bool takes_stop_requests; // otherwise SIGUSR1, which Slurm sends to it too, is held back
    FILE *reports;            // where it may say how far it has come; may be NULL
} Program;
// Passes signals on, and waits. Fails if the program cannot start, or is ended by a signal.
Status run_program(const Program *program, int *exit_status);
// `python -m tessera SUBCOMMAND`, with its `own` arguments, which end with NULL.
Status run_python(Arena *arena, const char *subcommand, const char *const *own, bool output_to_log);
// The service of files/request_text.h.
Status ask_python_about_text(Arena *arena, const Bytes *question, Bytes *reply);
