#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/signals.h"
#include "cli/jobs/launcher.h"
#include "cli/jobs/stamps.h"
#include "cli/programs.h"

static Status paused(const JobFile *job) {
    return FAIL(STATUS_CHECKPOINT, "stopped on request; run %s again to resume", job->path);
}

static Status execute_step(Call *call, Arena *arena, const char *stamp, Step *step) {
    Cluster *cluster = call->cluster;
    Invocation *invocation = &step->invocation;
    const Setting *checkpoint = options_find(&invocation->options, "checkpoint");
    if (checkpoint && !checkpoint->given)
        TRY(options_set(&invocation->options, "", "checkpoint",
                        arena_printf(call->arena, "%s.checkpoint", stamp)));
    TRY(cluster_agree(cluster, cluster->rank == 0 ? stamp_prepare(arena, stamp, step) : STATUS_OK));
    Bytes written = {0};
    invocation->written = &written;
    invocation->collector = option_given(call->options, "json") ? call->summary : NULL;
    const Status status = invocation_execute(invocation, cluster);
    arena_defer(arena, free, written.items);
    TRY(status);
    return cluster_agree(cluster, cluster->rank == 0 ? stamp_write(arena, stamp, step, &written)
                                                     : STATUS_OK);
}

static Status run_step(Call *call, const JobFile *job, const Stage *stage, Step *step,
                       bool *is_new) {
    Arena arena = {0};
    const char *name = step->invocation.command->name;
    const char *stamp = stamp_path(&arena, job, step, (uint64_t)call->cluster->size);
    *is_new = cluster_any(call->cluster,
                          call->cluster->rank == 0 && (option_given(call->options, "force") ||
                                                       !stamp_holds(&arena, stamp, step)));
    const bool runs = *is_new || step->invocation.command->gives_verdict;
    log_note("step %td of %zu, %s%s", step - stage->steps + 1, stage->step_count, name,
             runs ? "" : ": finished before, skipped");
    summary_begin_object(call->summary, NULL);
    summary_text(call->summary, "command", "%s", name);
    summary_flag(call->summary, "skipped", !runs);
    const Status status = runs ? execute_step(call, &arena, stamp, step) : STATUS_OK;
    summary_end(call->summary);
    arena_free(&arena);
    if (status == STATUS_OK || status == STATUS_CHECKPOINT)
        return status == STATUS_OK ? status : paused(job);
    return FAIL(status, "%s:%zu: %s%s%s", job->path, step->line, name,
                *status_message() ? ": " : " failed", status_message());
}

static Status run_stage(Call *call, const JobFile *job, const Stage *stage) {
    TRY(stage_check_ranks(job, stage, (uint64_t)call->cluster->size));
    summary_begin_list(call->summary, "steps");
    for (size_t i = 0; i < stage->step_count; i++) {
        bool is_new;
        TRY(run_step(call, job, stage, &stage->steps[i], &is_new));
        // Only after new work, so that every start of the job gets further.
        if (is_new && i + 1 < stage->step_count &&
            cluster_any(call->cluster, signals_stop_requested()))
            return paused(job);
    }
    summary_end(call->summary);
    return STATUS_OK;
}

static bool stage_finished(Arena *arena, const JobFile *job, const Stage *stage) {
    for (const Step *step = stage->steps; step < stage->steps + stage->step_count; step++)
        if (!stamp_holds(arena, stamp_path(arena, job, step, point_processes(&stage->point)), step))
            return false;
    return true;
}

static bool stage_gives_verdict(const Stage *stage) {
    for (size_t i = 0; i < stage->step_count; i++)
        if (stage->steps[i].invocation.command->gives_verdict)
            return true;
    return false;
}

// A launcher that cannot start the ranks exits with 1 too, which only `verify` may mean.
static Status status_of_launch(const Stage *stage, int code) {
    if (code == STATUS_REJECTED && stage_gives_verdict(stage))
        return STATUS_REJECTED;
    return code == STATUS_BAD_INPUT ? STATUS_BAD_INPUT : STATUS_FAILED;
}

static Status launch_stage(Call *call, const JobFile *job, const Stage *stage) {
    const char *chosen = option_text(call->options, "launcher");
    const char *a_node = getenv("SLURM_NTASKS_PER_NODE");
    const LaunchPlan plan = {.launcher = chosen                   ? chosen
                                         : getenv("SLURM_JOB_ID") ? SLURM_LAUNCHER
                                                                  : "mpirun --bind-to none",
                             .ranks = point_processes(&stage->point),
                             .ranks_a_node = a_node ? strtoull(a_node, NULL, 10) : 0,
                             .argument =
                                 arena_printf(call->arena, "--point=%s", stage->point.name)};
    const Program program = {.arguments = launcher_arguments(job, call->options, plan),
                             .output_to_log = option_given(call->options, "json"),
                             .takes_stop_requests = true};
    int code = 0;
    const Status started = run_program(&program, &code);
    if (started == STATUS_OK && code == 0)
        return STATUS_OK;
    if (code == STATUS_CHECKPOINT || signals_stop_requested())
        return paused(job);
    TRY(started);
    return FAIL(status_of_launch(stage, code), "%s: point %s failed: %s exited with %d", job->path,
                stage->point.name, program.arguments[0], code);
}

// The launcher's status 0 is no verdict. Only a rank that checked a proof stamps that step anew.
static Status launch_and_confirm(Call *call, const JobFile *job, const Stage *stage) {
    const uint64_t ranks = point_processes(&stage->point);
    const Step *end = stage->steps + stage->step_count;
    for (const Step *step = stage->steps; step < end; step++)
        if (step->invocation.command->gives_verdict)
            TRY(stamp_prepare(call->arena, stamp_path(call->arena, job, step, ranks), step));
    TRY(launch_stage(call, job, stage));
    for (const Step *step = stage->steps; step < end; step++)
        if (step->invocation.command->gives_verdict &&
            access(stamp_path(call->arena, job, step, ranks), F_OK) != 0)
            return FAIL(STATUS_FAILED, "%s:%zu: the launcher ended, but no rank checked the proof",
                        job->path, step->line);
    return STATUS_OK;
}

static Status run_sweep(Call *call, const JobFile *job) {
    if (call->cluster->size > 1)
        return FAIL(STATUS_BAD_INPUT,
                    "%s is a sweep, which starts its own ranks; run it without mpirun or srun",
                    job->path);
    if (job->threads)
        setenv("OMP_NUM_THREADS", arena_printf(call->arena, "%zu", (size_t)job->threads), 1);
    const Stage *end = job->stages + job->stage_count;
    for (const Stage *stage = job->stages; option_given(call->options, "force") && stage < end;
         stage++)
        for (const Step *step = stage->steps; step < stage->steps + stage->step_count; step++)
            TRY(stamp_prepare(call->arena,
                              stamp_path(call->arena, job, step, point_processes(&stage->point)),
                              step));
    summary_begin_list(call->summary, "points");
    for (const Stage *stage = job->stages; stage < end; stage++) {
        const bool finished = stage_finished(call->arena, job, stage);
        const bool skipped = finished && !stage_gives_verdict(stage);
        log_note("point %td of %zu, %s%s", stage - job->stages + 1, job->stage_count,
                 stage->point.name, skipped ? ": finished before, skipped" : "");
        if (!skipped)
            TRY(launch_and_confirm(call, job, stage));
        summary_begin_object(call->summary, NULL);
        summary_text(call->summary, "name", "%s", stage->point.name);
        summary_flag(call->summary, "skipped", skipped);
        summary_end(call->summary);
        if (!finished && stage + 1 < end && signals_stop_requested())
            return paused(job);
    }
    summary_end(call->summary);
    return STATUS_OK;
}

static Status run_point(Call *call, const JobFile *job, const char *name) {
    for (const Stage *stage = job->stages; stage < job->stages + job->stage_count; stage++) {
        if (!stage->point.name || strcmp(stage->point.name, name) != 0)
            continue;
        if (point_processes(&stage->point) != (uint64_t)call->cluster->size)
            return FAIL(STATUS_BAD_INPUT, "point %s needs %zu ranks, and the launcher started %d",
                        name, (size_t)point_processes(&stage->point), call->cluster->size);
        return run_stage(call, job, stage);
    }
    return FAIL(STATUS_BAD_INPUT, "%s has no point '%s'", job->path, name);
}

static Status run(Call *call) {
    JobFile job;
    TRY(cluster_agree(call->cluster, job_file_load(call->arena, option_text(call->options, "input"),
                                                   call->options, &job)));
    call->summary->silent = !option_given(call->options, "json"); // each step prints its own
    if (option_given(call->options, "check")) {
        log_note("%s has no mistake that shows before it runs", job.path);
        return STATUS_OK;
    }
    if (option_given(call->options, "point"))
        return run_point(call, &job, option_text(call->options, "point"));
    return job.is_sweep ? run_sweep(call, &job) : run_stage(call, &job, job.stages);
}

static const Option options[] = {
    {"input", OPTION_INPUT, "JOB.yaml", "the job file", .required = true, .positional = true},
    {"check", OPTION_FLAG, .help = "check the file, and run nothing"},
    {"force", OPTION_FLAG, .help = "run finished steps again"},
    {"launcher", OPTION_TEXT, "WORDS",
     .help = "starts a sweep's points (default: srun in an allocation, else mpirun)"},
    {"point", OPTION_TEXT, "NAME", .help = "run one point of a sweep, on these ranks"},
    {0}};

const Command run_command = {
    .name = "run",
    .purpose = "Run the steps of a job file, skipping those that have finished",
    .details =
        "A step is a command with its long options as keys; paths start from the job file:\n\n"
        "  steps:\n"
        "    - commit: {model: net.h5}\n"
        "    - prove: {model: net.h5, input: x.npy, output: proof.h5}\n\n"
        "Progress and checkpoints are kept in JOB.yaml.state. On SIGUSR1 the job stops at\n"
        "its next checkpoint with status 75. The options for every command pass to the steps.",
    .options = options,
    .placement = ON_RANKS_WITHOUT_DEVICE,
    .run = run,
};
