#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/signals.h"
#include "cluster/shared_file.h"
#include "command/programs.h"
#include "jobs/launcher.h"
#include "jobs/stamps.h"

typedef struct {
    Arena *arena;
    Cluster *cluster;
    const JobRequest *request;
    Summary *summary;
} Runner;

static Status paused(const JobFile *job) {
    return FAIL(STATUS_CHECKPOINT, "stopped on request; run %s again to resume", job->path);
}

static Status record_step(void *stamp, const Touched *touched) {
    Arena arena = {0};
    const Status status = stamp_write(&arena, stamp, touched);
    arena_free(&arena);
    return status;
}

static Status execute_step(Runner *runner, Arena *arena, const char *stamp, Step *step) {
    Cluster *cluster = runner->cluster;
    Invocation *invocation = &step->invocation;
    const Setting *checkpoint = options_find(&invocation->options, "checkpoint");
    invocation->owns_checkpoint = checkpoint && (!checkpoint->given || runner->request->force);
    if (checkpoint && !checkpoint->given)
        TRY(options_set(&invocation->options, "", "checkpoint",
                        stamp_checkpoint(runner->arena, stamp)));
    TRY(cluster_agree(cluster, cluster->rank == 0 ? stamp_prepare(arena, stamp, step) : STATUS_OK));
    invocation->record = record_step;
    invocation->context = (void *)stamp;
    invocation->collector = runner->request->collect ? runner->summary : NULL;
    return invocation_execute(invocation, cluster);
}

static Status run_step(Runner *runner, const JobFile *job, const Stage *stage, Step *step,
                       bool *is_new) {
    Arena arena = {0};
    const char *name = step->invocation.command->name;
    const char *stamp = stamp_path(&arena, job, step, (uint64_t)runner->cluster->size);
    if (runner->cluster->rank == 0) // a sweep's own process may have removed it, on another node
        shared_file_look_again(stamp);
    *is_new = cluster_any(runner->cluster,
                          runner->cluster->rank == 0 &&
                              (runner->request->force || !stamp_holds(&arena, job, stamp, step)));
    const Status tidied = cluster_agree(runner->cluster, !*is_new && runner->cluster->rank == 0
                                                             ? stamp_tidy(&arena, stamp, step)
                                                             : STATUS_OK);
    const bool runs = *is_new || step->invocation.command->gives_verdict;
    log_note("step %td of %zu, %s%s", step - stage->steps + 1, stage->step_count, name,
             runs ? "" : ": finished before, skipped");
    summary_begin_object(runner->summary, NULL);
    summary_text(runner->summary, "command", "%s", name);
    summary_flag(runner->summary, "skipped", !runs);
    const Status status =
        runs && tidied == STATUS_OK ? execute_step(runner, &arena, stamp, step) : tidied;
    summary_end(runner->summary);
    arena_free(&arena);
    if (status == STATUS_OK || status == STATUS_CHECKPOINT)
        return status == STATUS_OK ? status : paused(job);
    return FAIL(status, "%s:%zu: %s%s%s", job->path, step->line, name,
                *status_message() ? ": " : " failed", status_message());
}

static Status run_stage(Runner *runner, const JobFile *job, const Stage *stage) {
    TRY(stage_check_ranks(job, stage, (uint64_t)runner->cluster->size));
    summary_begin_list(runner->summary, "steps");
    for (size_t i = 0; i < stage->step_count; i++) {
        bool is_new;
        TRY(run_step(runner, job, stage, &stage->steps[i], &is_new));
        // Only after new work, so that every start of the job gets further.
        if (is_new && i + 1 < stage->step_count &&
            cluster_any(runner->cluster, signals_stop_requested()))
            return paused(job);
    }
    summary_end(runner->summary);
    return STATUS_OK;
}

static bool stage_finished(Arena *arena, const JobFile *job, const Stage *stage) {
    for (const Step *step = stage->steps; step < stage->steps + stage->step_count; step++)
        if (!stamp_holds(arena, job, stamp_path(arena, job, step, point_processes(&stage->point)),
                         step))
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

static Status launch_stage(Runner *runner, const JobFile *job, const Stage *stage) {
    const char *chosen = runner->request->launcher;
    const char *a_node = getenv("SLURM_NTASKS_PER_NODE");
    const LaunchPlan plan = {.launcher = chosen                   ? chosen
                                         : getenv("SLURM_JOB_ID") ? SLURM_LAUNCHER
                                                                  : "mpirun --bind-to none",
                             .ranks = point_processes(&stage->point),
                             .ranks_a_node = a_node ? strtoull(a_node, NULL, 10) : 0,
                             .argument =
                                 arena_printf(runner->arena, "--point=%s", stage->point.name)};
    const Program program = {.arguments = launcher_arguments(job, plan),
                             .output_to_log = runner->request->collect,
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
static Status launch_and_confirm(Runner *runner, const JobFile *job, const Stage *stage) {
    const uint64_t ranks = point_processes(&stage->point);
    const Step *end = stage->steps + stage->step_count;
    for (const Step *step = stage->steps; step < end; step++)
        if (step->invocation.command->gives_verdict)
            TRY(stamp_prepare(runner->arena, stamp_path(runner->arena, job, step, ranks), step));
    TRY(launch_stage(runner, job, stage));
    shared_file_look_again(stamp_path(runner->arena, job, stage->steps, ranks));
    for (const Step *step = stage->steps; step < end; step++)
        if (step->invocation.command->gives_verdict &&
            access(stamp_path(runner->arena, job, step, ranks), F_OK) != 0)
            return FAIL(STATUS_FAILED, "%s:%zu: the launcher ended, but no rank checked the proof",
                        job->path, step->line);
    return STATUS_OK;
}

static Status run_sweep(Runner *runner, const JobFile *job) {
    if (runner->cluster->size > 1)
        return FAIL(STATUS_BAD_INPUT,
                    "%s is a sweep, which starts its own ranks; run it without mpirun or srun",
                    job->path);
    if (job->threads)
        setenv("OMP_NUM_THREADS", arena_printf(runner->arena, "%zu", (size_t)job->threads), 1);
    const Stage *end = job->stages + job->stage_count;
    for (const Stage *stage = job->stages; runner->request->force && stage < end; stage++)
        for (const Step *step = stage->steps; step < stage->steps + stage->step_count; step++)
            TRY(stamp_prepare(runner->arena,
                              stamp_path(runner->arena, job, step, point_processes(&stage->point)),
                              step));
    summary_begin_list(runner->summary, "points");
    for (const Stage *stage = job->stages; stage < end; stage++) {
        const bool finished = stage_finished(runner->arena, job, stage);
        const bool skipped = finished && !stage_gives_verdict(stage);
        log_note("point %td of %zu, %s%s", stage - job->stages + 1, job->stage_count,
                 stage->point.name, skipped ? ": finished before, skipped" : "");
        if (!skipped)
            TRY(launch_and_confirm(runner, job, stage));
        summary_begin_object(runner->summary, NULL);
        summary_text(runner->summary, "name", "%s", stage->point.name);
        summary_flag(runner->summary, "skipped", skipped);
        summary_end(runner->summary);
        if (!finished && stage + 1 < end && signals_stop_requested())
            return paused(job);
    }
    summary_end(runner->summary);
    return STATUS_OK;
}

static Status run_point(Runner *runner, const JobFile *job, const char *name) {
    for (const Stage *stage = job->stages; stage < job->stages + job->stage_count; stage++) {
        if (!stage->point.name || strcmp(stage->point.name, name) != 0)
            continue;
        if (point_processes(&stage->point) != (uint64_t)runner->cluster->size)
            return FAIL(STATUS_BAD_INPUT, "point %s needs %zu ranks, and the launcher started %d",
                        name, (size_t)point_processes(&stage->point), runner->cluster->size);
        return run_stage(runner, job, stage);
    }
    return FAIL(STATUS_BAD_INPUT, "%s has no point '%s'", job->path, name);
}

Status job_run(Arena *arena, Cluster *cluster, const JobRequest *request, Summary *summary) {
    Runner runner = {.arena = arena, .cluster = cluster, .request = request, .summary = summary};
    JobFile job;
    touched_watch(NULL); // each step keeps its own list
    JobSource source = request->source;
    source.checked_elsewhere = cluster->rank != 0;
    TRY(cluster_agree(cluster, job_file_load(arena, &source, &job)));
    if (request->check_only) {
        log_note("%s has no mistake that shows before it runs", job.path);
        return STATUS_OK;
    }
    if (request->point)
        return run_point(&runner, &job, request->point);
    if (cluster->rank == 0)
        stamps_remove_checkpoints(&job, request->force);
    return job.is_sweep ? run_sweep(&runner, &job) : run_stage(&runner, &job, job.stages);
}
