#include "jobs/memory_check.h"

#include <inttypes.h>

#include "cluster/room.h"
#include "executor/run.h"

static const double GIB = 1 << 30;

// Where there are several inputs, each has the samples as its first axis.
static Status open_first_input(Arena *arena, const char *spec, Array *array) {
    StoreFile file;
    const char **datasets;
    size_t count;
    if (array_open(arena, spec, NULL, array) != STATUS_OK) {
        TRY(store_open_any(arena, spec, &file));
        TRY(store_datasets(&file, "/", &datasets, &count));
        TRY(store_array(&file, count ? datasets[0] : "/", array));
    }
    return STATUS_OK;
}

// `plan` takes the step's options of the same names.
static Status plan_step(Arena *arena, const JobFile *job, const Options *step, uint64_t ranks,
                        Summary *summary) {
    Invocation plan;
    *summary = (Summary){.arena = arena};
    TRY(invocation_begin(arena, job->source.commands, "plan", &plan));
    for (const Setting *at = step->settings; at < step->settings + step->count; at++)
        if (at->text && !option_is_common(at->option) &&
            options_find(&plan.options, at->option->name))
            TRY(options_set(&plan.options, "", at->option->name, at->text));
    TRY(options_set(&plan.options, "", "ranks", arena_printf(arena, "%" PRIu64, ranks)));
    if (!option_given(&plan.options, "batch") && option_text(step, "input")) {
        Array input;
        TRY(open_first_input(arena, option_text(step, "input"), &input));
        TRY(options_set(&plan.options, "", "batch", arena_printf(arena, "%zu", input.rows)));
        TRY(options_set(&plan.options, "", "tokens", arena_printf(arena, "%zu", input.row_length)));
    }
    plan.collector = summary;
    Cluster alone = cluster_alone(NULL);
    return invocation_execute(&plan, &alone);
}

static Status plan_peak_bytes(Arena *arena, const JobFile *job, const Options *step, uint64_t ranks,
                              uint64_t *bytes) {
    Summary summary;
    TRY(plan_step(arena, job, step, ranks, &summary));
    *bytes = summary_find_count(&summary, "peak_bytes_a_rank");
    return STATUS_OK;
}

static Status check_step(Arena *arena, const JobFile *job, const Step *step, uint64_t ranks,
                         uint64_t gpu_bytes) {
    const Options *options = &step->invocation.options;
    uint64_t bytes, enough = ranks;
    if (plan_peak_bytes(arena, job, options, ranks, &bytes) != STATUS_OK) {
        log_note("line %zu: memory is not checked, since %s", step->line, status_message());
        return STATUS_OK;
    }
    const double needed = (double)bytes / GIB, held = (double)gpu_bytes / GIB;
    const double room = (double)room_for_work(gpu_bytes, ranks) / GIB;
    if (bytes <= room_for_work(gpu_bytes, ranks)) {
        log_note("line %zu: %s needs %.2f GiB per rank, of a GPU's %.0f", step->line,
                 step->invocation.command->name, needed, held);
        return STATUS_OK;
    }
    while (bytes > room_for_work(gpu_bytes, enough) && enough < PROOF_MAX_RANKS)
        TRY(plan_peak_bytes(arena, job, options, enough *= 2, &bytes));
    return FAIL(STATUS_BAD_INPUT,
                "it needs %.2f GiB per rank on %" PRIu64 ", and a GPU has %.0f (gpu-memory in the "
                "site file), of which CUDA and NCCL leave %.2f; %sset a smaller segment-cells",
                needed, ranks, held, room,
                bytes > room_for_work(gpu_bytes, enough)
                    ? ""
                    : arena_printf(arena, "use %" PRIu64 " ranks, or ", enough));
}

// Only a power of two of ranks can share a table. So a fork that is too large for one GPU may fit a
// power of two of them, and not a few more.
static bool step_needs(Arena *arena, const JobFile *job, const Step *step, uint64_t power,
                       uint64_t more, uint64_t gpu_bytes) {
    uint64_t on_power, on_more;
    const Options *options = &step->invocation.options;
    return plan_peak_bytes(arena, job, options, more, &on_more) == STATUS_OK &&
           on_more > room_for_work(gpu_bytes, more) &&
           plan_peak_bytes(arena, job, options, power, &on_power) == STATUS_OK &&
           on_power < on_more;
}

bool proofs_need_power_of_two(Arena *arena, const JobFile *job, uint64_t power, uint64_t more,
                              uint64_t gpu_bytes) {
    const Stage *stage = job->stages;
    for (const Step *step = stage->steps; step < stage->steps + stage->step_count; step++)
        if ((step_is(step, "prove") || step_is(step, "train")) &&
            step_needs(arena, job, step, power, more, gpu_bytes))
            return true;
    return false;
}

Status memory_check(Arena *arena, const JobFile *job, uint64_t ranks, uint64_t gpu_bytes) {
    for (const Stage *stage = job->stages; stage < job->stages + job->stage_count; stage++)
        for (const Step *step = stage->steps; step < stage->steps + stage->step_count; step++) {
            const Command *command = step->invocation.command;
            if ((step_is(step, "prove") || step_is(step, "train")) &&
                check_step(arena, job, step, job->is_sweep ? stage->point.ranks : ranks,
                           gpu_bytes) != STATUS_OK)
                return FAIL(STATUS_BAD_INPUT, "%s:%zu: %s: %s", job->path, step->line,
                            command->name, status_message());
        }
    return STATUS_OK;
}
