// Job files: running their steps, and handing them to Slurm.
#pragma once

#include "command/command.h"

typedef struct {
    const char *path;
    const Command *const *commands; // those that a step may name; ends with NULL
    // Those of them that every command takes become the steps' defaults.
    const Options *options;
    // Rank 0 checks the steps for all. NFS would remember, on the other nodes, that the files which
    // the steps have yet to write are missing.
    bool checked_elsewhere;
} JobSource;

typedef struct {
    JobSource source;
    bool check_only;
    bool force;           // finished steps run again
    bool collect;         // the steps' summaries go into the job's, and not to standard output
    const char *launcher; // starts a sweep's points; NULL for srun in an allocation, else mpirun
    const char *point;    // if not NULL, only this point of a sweep runs, on these ranks
} JobRequest;

// Collective. Enters the job file's directory.
Status job_run(Arena *arena, Cluster *cluster, const JobRequest *request, Summary *summary);

typedef struct {
    JobSource source;
    const char *site; // the site file; may be NULL
    const char *time_limit;
    uint64_t nodes, gpus_a_node;
    uint64_t ranks; // 0 for the most that the steps allow
    bool share_gpu;
} ScriptRequest;

typedef struct {
    const char *text;
    uint64_t ranks, idle_gpus;
    bool needs_cuda;
} BatchScript;

Status slurm_check_time_limit(const char *limit);
// Enters the job file's directory.
Status slurm_write_script(Arena *arena, const ScriptRequest *request, BatchScript *script);
// `quietly` sends what sbatch prints to the log, and not to standard output.
Status slurm_submit(const BatchScript *script, bool quietly);
