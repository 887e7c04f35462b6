#include "bench/bench.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "bench/workload.h"
#include "cluster/phases.h"

enum { MIN_RUNS = 3, ENOUGH_RUNS = 21 };
static const double ENOUGH_SECONDS = 2;
static const double LONG_SECONDS = 4; // a run so long needs none to warm up

static const struct Workload {
    const char *name;
    Status (*run)(Bench *);
} workloads[] = {
#define WORKLOAD(name, function, purpose) {name, function},
#include "bench/workloads.def"
#undef WORKLOAD
};

typedef struct BenchClock {
    bool running, warm;
    double start, total, seconds[BENCH_MAX_RUNS];
    size_t runs, size;
    // What the last timed run did.
    Phases phases;
    ClusterCounters counters;
    size_t peak_bytes;
} BenchClock;

// Waits for the device and the other ranks, and returns the slowest rank's time since the start.
static double elapsed(Bench *bench) {
    Cluster *cluster = bench->cluster;
    const ClusterCounters counted = cluster->counters;
    phases_settle(cluster);
    double mine = clock_seconds() - bench->clock->start;
    double *all = HOST_ALLOC(double, (size_t)cluster->size);
    cluster_host_all_gather(cluster, all, &mine, sizeof mine);
    for (int rank = 0; rank < cluster->size; rank++)
        mine = all[rank] > mine ? all[rank] : mine;
    free(all);
    cluster->counters = counted;
    return mine;
}

void bench_restart_clock(Bench *bench) {
    elapsed(bench);
    phases_reset(bench->cluster);
    bench->clock->start = clock_seconds();
}

void bench_leave_out(Bench *bench, double seconds) {
    bench->clock->start += seconds;
}

static void end_run(Bench *bench) {
    BenchClock *clock = bench->clock;
    Cluster *cluster = bench->cluster;
    const double seconds = elapsed(bench);
    phases_settle(cluster);
    if (clock->warm || seconds > LONG_SECONDS) {
        clock->seconds[clock->runs++] = seconds;
        clock->total += seconds;
        clock->phases = *cluster->phases;
        clock->counters = cluster->counters;
        clock->peak_bytes = cluster->device->peak_bytes;
    }
    clock->warm = true;
}

bool bench_next(Bench *bench) {
    BenchClock *clock = bench->clock;
    if (clock->running)
        end_run(bench);
    const size_t wanted = bench->request->runs;
    clock->running = wanted ? clock->runs < wanted
                            : clock->runs < MIN_RUNS ||
                                  (clock->runs < ENOUGH_RUNS && clock->total < ENOUGH_SECONDS);
    if (cluster_any(bench->cluster, bench->cluster->device->status != STATUS_OK))
        clock->running = false;
    cluster_phase(bench->cluster, clock->running ? "run" : "check");
    if (clock->running)
        bench_restart_clock(bench);
    return clock->running;
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double bench_median_seconds(const Bench *bench) {
    if (bench->projection)
        return bench->projection->seconds;
    const size_t runs = bench->clock->runs;
    double sorted[BENCH_MAX_RUNS];
    memcpy(sorted, bench->clock->seconds, sizeof sorted);
    qsort(sorted, runs, sizeof *sorted, compare_doubles);
    return runs ? (sorted[(runs - 1) / 2] + sorted[runs / 2]) / 2 : 0;
}

size_t bench_size(Bench *bench, size_t standard) {
    const size_t given = bench->request->size;
    return bench->clock->size = given ? given : standard;
}

static Status find_workload(const char *name, const struct Workload **found) {
    Nearest nearest = {.word = name};
    for (*found = workloads; *found < workloads + COUNT_OF(workloads); ++*found) {
        if (strcmp((*found)->name, nearest.word) == 0)
            return STATUS_OK;
        nearest_offer(&nearest, (*found)->name);
    }
    return FAIL(STATUS_BAD_INPUT,
                "unknown workload '%s'; the nearest is '%s', and `tessera bench --help` lists all",
                nearest.word, nearest.best);
}

Status bench_check_name(const char *name) {
    const struct Workload *workload;
    return find_workload(name, &workload);
}

static const char *device_name(const Bench *bench) {
    return bench->projection ? bench->timeline.device : bench->cluster->device->name;
}

static void summarise(const Bench *bench) {
    Summary *summary = bench->summary;
    summary_real(summary, "median_s", bench_median_seconds(bench));
    summary_count(summary, "runs", bench->clock->runs);
    summary_text(summary, "device", "%s", device_name(bench));
    summary_flag(summary, "checked", bench->checked);
    summary_count(summary, "ranks", (uint64_t)bench->cluster->size);
    if (bench->request->share_of) {
        summary_count(summary, "share_of", (uint64_t)bench->request->share_of);
        summary_text(summary, "note", "for a projection: one rank's share, without its exchanges");
    }
    if (bench->clock->size)
        summary_count(summary, "size", bench->clock->size);
    summary_bytes(summary, "peak_run_bytes", bench->clock->peak_bytes);
    summary_begin_object(summary, "last_run_s");
    for (size_t i = 0; i < bench->clock->phases.count; i++)
        if (bench->clock->phases.list[i].seconds > 0)
            summary_real(summary, bench->clock->phases.list[i].name,
                         bench->clock->phases.list[i].seconds);
    summary_end(summary);
}

// /run then tells of the last timed run alone.
static Status save(const Bench *bench, Output *output) {
    const BenchClock *clock = bench->clock;
    Cluster *cluster = bench->cluster;
    output_text(output, "/", "name", bench->name);
    output_real(output, "/", "median_s", bench_median_seconds(bench));
    output_integer(output, "/", "runs", (int64_t)clock->runs);
    output_text(output, "/", "device", device_name(bench));
    output_integer(output, "/", "checked", bench->checked);
    output_integer(output, "/", "size", (int64_t)clock->size);
    if (bench->request->share_of)
        output_integer(output, "/", "share_of", bench->request->share_of);
    if (bench->request->prompts)
        output_integer(output, "/", "prompts", (int64_t)bench->request->prompts);
    if (bench->projection) {
        output_integer(output, "/", "projected_ranks", bench->request->project);
        output_text(output, "/", "timed_backend", bench->timeline.backend);
        output_real(output, "/", "slow_s", bench->projection->slow_seconds);
        output_real(output, "/", "one_rank_s", bench->projection->one_rank_seconds);
    }
    if (bench->timeline.count)
        timeline_write(output, &bench->timeline);
    output_put_vector(output, "/seconds", ELEMENT_F64, clock->runs, clock->seconds);
    if (bench->projection) {
        cluster_phase(cluster, "projection");
        cluster->device->peak_bytes = bench->projection->peak_bytes;
        return output_commit(output);
    }
    *cluster->phases = clock->phases;
    cluster->phases->stopped = true;
    cluster->counters = clock->counters;
    cluster->device->peak_bytes = clock->peak_bytes;
    return output_commit(output);
}

static Status time_whole(Bench *bench, const struct Workload *workload) {
    const Status status = workload->run(bench);
    TRY(device_wait(bench->cluster->device)); // the cause, if the check failed for that
    TRY(status);
    REQUIRE(!bench->request->project || bench->projection,
            "only proofs can be projected; see --share-of");
    return !bench->projection && cluster_any(bench->cluster, !bench->checked)
               ? FAIL(STATUS_FAILED, "%s computed a wrong result", bench->name)
               : STATUS_OK;
}

// The missing ranks are taken to hold this one's data, so the work is real and the result is not.
static Status time_share(Bench *bench, const struct Workload *workload) {
    Cluster *cluster = bench->cluster;
    const Cluster real = *cluster;
    if (real.size > 1)
        return FAIL(STATUS_BAD_INPUT,
                    "--share-of runs in one process; start it without a launcher");
    *cluster = cluster_dry(real.device, bench->request->share_of);
    cluster->phases = real.phases;
    const Status status = workload->run(bench);
    *cluster = real;
    bench->checked = false;
    TRY(device_wait(cluster->device));
    return bench->clock->runs && !bench->clock->running ? STATUS_OK : status;
}

Status bench_run(Arena *arena, const Run *run, const BenchRequest *request, Summary *summary) {
    const struct Workload *workload;
    TRY(find_workload(request->name, &workload));
    Bench bench = {.request = request,
                   .arena = arena,
                   .summary = summary,
                   .cluster = run->cluster,
                   .name = workload->name,
                   .clock = ARENA_ALLOC(arena, BenchClock, 1)};
    REQUIRE(request->project || !request->times, "--times needs --project");
    const OutputSpec spec = {.path = request->output, .format = "tessera-bench", .version = 1};
    Output *output = NULL;
    if (spec.path)
        TRY(output_create(arena, run, spec, &output));
    TRY(run_seed(run, &bench.seed));
    summary_text(summary, "name", "%s", bench.name);
    TRY(request->share_of ? time_share(&bench, workload) : time_whole(&bench, workload));
    if (request->size && !bench.clock->size)
        return FAIL(STATUS_BAD_INPUT, "%s has one size; leave out --size", bench.name);
    summarise(&bench);
    return output ? save(&bench, output) : STATUS_OK;
}
