#include "output/run_group.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cluster/phases.h"

typedef struct {
    ClusterCounters counters;
    uint64_t peak_device_bytes, peak_host_bytes;
    char host[HOST_NAME_BYTES], device[sizeof((Device *)NULL)->name];
    Phases phases;
} RankRecord;

typedef struct {
    Arena arena;
    Output *output;
    RankRecord *ranks;
    size_t size;
} Records;

// Not from `getrusage`, whose peak starts at that of the process that ran this program.
static uint64_t peak_host_bytes(void) {
    static const char KEY[] = "VmHWM:";
    FILE *status = fopen("/proc/self/status", "re");
    uint64_t kibibytes = 0;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, KEY, strlen(KEY)) == 0)
            kibibytes = strtoull(line + strlen(KEY), NULL, 10);
    if (status)
        (void)fclose(status);
    return kibibytes << 10;
}

static RankRecord own_record(Cluster *cluster) {
    phases_settle(cluster);
    RankRecord record = {.counters = cluster->counters, .peak_host_bytes = peak_host_bytes()};
    host_name(record.host);
    if (cluster->device) {
        record.peak_device_bytes = cluster->device->peak_bytes;
        memcpy(record.device, cluster->device->name, sizeof record.device);
    }
    if (cluster->phases)
        record.phases = *cluster->phases;
    return record;
}

// Joins a text field over the ranks, giving neighbours that repeat it once.
static void put_names(Records *records, const char *name, size_t field) {
    const char *text = "", *last = "";
    for (size_t rank = 0; rank < records->size; rank++) {
        const char *value = (const char *)&records->ranks[rank] + field;
        if (strcmp(value, last) != 0)
            text = arena_printf(&records->arena, "%s%s%s", text, *text ? "; " : "", value);
        last = value;
    }
    output_text(records->output, "/run", name, text);
}

static void put_counts(Records *records, const char *dataset, size_t field) {
    uint64_t *counts = ARENA_ALLOC(&records->arena, uint64_t, records->size);
    for (size_t rank = 0; rank < records->size; rank++)
        memcpy(&counts[rank], (const char *)&records->ranks[rank] + field, sizeof *counts);
    output_put_vector(records->output, dataset, ELEMENT_U64, records->size, counts);
}

// Rank 0 takes part in every phase, so its list names them all.
static void put_phase(Records *records, size_t index) {
    Arena *arena = &records->arena;
    const char *name = records->ranks[0].phases.list[index].name;
    double *seconds = ARENA_ALLOC(arena, double, records->size);
    double *communication = ARENA_ALLOC(arena, double, records->size);
    for (size_t rank = 0; rank < records->size; rank++) {
        const Phases *phases = &records->ranks[rank].phases;
        for (const Phase *phase = phases->list; phase < phases->list + phases->count; phase++)
            if (strcmp(phase->name, name) == 0) {
                seconds[rank] = phase->seconds;
                communication[rank] = phase->communication_seconds;
            }
    }
    const char *dataset = arena_printf(arena, "/run/seconds/%s", name);
    output_put_vector(records->output, dataset, ELEMENT_F64, records->size, seconds);
    output_integer(records->output, dataset, "order", (int64_t)index);
    output_put_vector(records->output, arena_printf(arena, "/run/communication_seconds/%s", name),
                      ELEMENT_F64, records->size, communication);
}

static void put_text_if_any(Output *output, const char *name, const char *text) {
    if (text)
        output_text(output, "/run", name, text);
}

static void put_records(Records *records, const Run *run, Audience audience) {
    Output *output = records->output;
    const Device *device = run->cluster->device;
    output_text(output, "/run", "version", TESSERA_VERSION);
    put_text_if_any(output, "command", run->command);
    put_text_if_any(output, "label", run->label);
    if (run->step)
        output_integer(output, "/run", "step", (int64_t)run->step);
    output_integer(output, "/run", "ranks", run->cluster->size);
    if (device) {
        output_text(output, "/run", "backend", device->backend == BACKEND_CUDA ? "cuda" : "cpu");
        put_names(records, "devices", offsetof(RankRecord, device));
    }
    if (audience == AUDIENCE_OWNER || audience == AUDIENCE_SECRET) {
        put_text_if_any(output, "command_line", run->command_line);
        put_text_if_any(output, "slurm_job", getenv("SLURM_JOB_ID"));
        put_names(records, "hosts", offsetof(RankRecord, host));
    }
    put_counts(records, "/run/collectives", offsetof(RankRecord, counters.collectives));
    put_counts(records, "/run/all_to_alls", offsetof(RankRecord, counters.all_to_alls));
    put_counts(records, "/run/bytes_sent", offsetof(RankRecord, counters.bytes_sent));
    put_counts(records, "/run/sharded_rounds", offsetof(RankRecord, counters.sharded_rounds));
    put_counts(records, "/run/cells", offsetof(RankRecord, counters.cells));
    put_counts(records, "/run/peak_device_bytes", offsetof(RankRecord, peak_device_bytes));
    // Times, and the pages that were touched, may depend on secret values. The rest follows from
    // shapes alone.
    if (audience == AUDIENCE_HIDING && !run->profile)
        return;
    put_counts(records, "/run/peak_host_bytes", offsetof(RankRecord, peak_host_bytes));
    for (size_t index = 0; index < records->ranks[0].phases.count; index++)
        put_phase(records, index);
}

void run_group_write(Output *output, const Run *run, Audience audience) {
    Records records = {.output = output, .size = (size_t)run->cluster->size};
    const RankRecord mine = own_record(run->cluster);
    records.ranks = ARENA_ALLOC(&records.arena, RankRecord, records.size);
    cluster_host_all_gather(run->cluster, records.ranks, &mine, sizeof mine);
    put_records(&records, run, audience);
    arena_free(&records.arena);
}
