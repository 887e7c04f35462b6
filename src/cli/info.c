#include <math.h>
#include <string.h>

#include "cli/command.h"
#include "cli/describe_model.h"
#include "files/models.h"

enum { MAX_RANKS = 1 << 20, MAX_DATASETS_SHOWN = 24 };

static const struct {
    const char *format;
    Status (*describe)(const StoreFile *, Summary *);
} describers[] = {
#define FORMAT(format, describe) {format, describe},
#include "cli/formats.def"
    {NULL, NULL}};

static void describe_array(Summary *summary, const char *key, const Array *array) {
    summary_text(summary, key, "%s %s", element_name(array->element),
                 dims_text(summary->arena, array->rank, array->dims));
}

static Status describe_datasets(const StoreFile *file, size_t most, Summary *summary) {
    const char **paths;
    size_t count;
    TRY(store_datasets(file, "/", &paths, &count));
    summary_begin_object(summary, "datasets");
    for (size_t i = 0; i < count && i < most; i++) {
        Array array;
        if (store_array(file, paths[i], &array) == STATUS_OK)
            describe_array(summary, paths[i], &array);
        else
            summary_text(summary, paths[i], "%s", status_message());
    }
    if (count > most)
        summary_text(summary, "others", "%zu, which --json lists", count - most);
    summary_end(summary);
    return STATUS_OK;
}

static Status largest_of_ranks(const StoreFile *file, const char *dataset, double *largest) {
    const double *values;
    size_t count;
    TRY(store_load(file, dataset, ELEMENT_F64, MAX_RANKS, &values, &count));
    *largest = 0;
    for (size_t rank = 0; rank < count; rank++)
        *largest = fmin(fmax(*largest, values[rank]), 0x1p63);
    return STATUS_OK;
}

static Status describe_phases(const StoreFile *file, Summary *summary) {
    const char **paths;
    size_t count;
    TRY(store_datasets(file, "/run/seconds", &paths, &count));
    const char **ordered = ARENA_ALLOC(file->arena, const char *, count);
    for (size_t i = 0; i < count; i++) {
        int64_t order;
        TRY(store_integer(file, paths[i], "order", 0, (int64_t)count - 1, &order));
        ordered[order] = paths[i];
    }
    summary_begin_object(summary, "seconds");
    for (size_t i = 0; i < count && ordered[i]; i++) {
        double seconds;
        TRY(largest_of_ranks(file, ordered[i], &seconds));
        summary_real(summary, strrchr(ordered[i], '/') + 1, seconds);
    }
    summary_end(summary);
    return STATUS_OK;
}

// Figures are those of the rank that has the most.
static Status describe_run(const StoreFile *file, Summary *summary) {
    static const char *const texts[] = {"version", "command", "command_line", "label",
                                        "backend", "devices", "hosts",        "slurm_job"};
    static const char *const figures[] = {"collectives", "all_to_alls",       "cells",
                                          "bytes_sent",  "peak_device_bytes", "peak_host_bytes"};
    summary_begin_object(summary, "run");
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *text;
        if (store_text(file, "/run", texts[i], &text) == STATUS_OK)
            summary_text(summary, texts[i], "%s", text);
    }
    int64_t ranks;
    if (store_integer(file, "/run", "ranks", 1, MAX_RANKS, &ranks) == STATUS_OK)
        summary_count(summary, "ranks", (uint64_t)ranks);
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        double largest;
        const char *dataset = arena_printf(file->arena, "/run/%s", figures[i]);
        if (largest_of_ranks(file, dataset, &largest) == STATUS_OK)
            (strstr(figures[i], "bytes") ? summary_bytes : summary_count)(summary, figures[i],
                                                                          (uint64_t)largest);
    }
    if (store_has(file, "/run/seconds"))
        TRY(describe_phases(file, summary));
    summary_end(summary);
    return STATUS_OK;
}

// Keys, weights and ciphertexts may be of any size, and only their shapes are shown.
static bool is_described(const char *format, const char *dataset, size_t bytes) {
    if (strcmp(format, PUBLIC_MODEL_FORMAT) == 0 || strcmp(dataset, "/graph") == 0 ||
        store_path_is_in(dataset, "/constants") || store_path_is_in(dataset, "/text"))
        return true; // ids and counts come from them
    return bytes <= MAX_RANKS * sizeof(double) && !store_path_is_in(dataset, "/weights");
}

static Status run(Call *call) {
    const char *path = option_text(call->options, "input");
    Summary *summary = call->summary;
    StoreFile file = {0};
    if (strcmp(array_spec_file(call->arena, path), path) == 0)
        TRY(store_inspect(call->arena, path, is_described, &file));
    if (!file.format) {
        Array array;
        TRY(array_open_untrusted(call->arena, path, NULL, true, 0, &array));
        if (option_given(call->options, "graph"))
            return FAIL(STATUS_BAD_INPUT, "%s holds no graph; name a model or a public model",
                        path);
        summary_text(summary, "format", "a plain array");
        describe_array(summary, "array", &array);
        return STATUS_OK;
    }
    summary_text(summary, "format", "%s", file.format);
    summary_count(summary, "format_version", file.version);
    if (option_given(call->options, "graph"))
        return describe_graph(&file, summary);
    if (file.seeded)
        summary_text(summary, "seeded", "made with --seed, so nothing in it is secret");
    for (size_t i = 0; describers[i].format; i++)
        if (strcmp(describers[i].format, file.format) == 0)
            TRY(describers[i].describe(&file, summary));
    TRY(describe_datasets(
        &file, option_given(call->options, "json") ? SIZE_MAX : MAX_DATASETS_SHOWN, summary));
    return store_has(&file, "/run") ? describe_run(&file, summary) : STATUS_OK;
}

static const Option options[] = {
    {"input", OPTION_INPUT, "FILE", "a file that tessera wrote, or an array", .required = true,
     .positional = true},
    {"graph", OPTION_FLAG,
     .help = "print a model's graph, and which weights and inputs reach an output"},
    {0}};

const Command info_command = {
    .name = "info",
    .purpose = "Explain a file: what it holds, and the run that made it",
    .details = "It checks a public model's renewals and nothing else: only `verify` says whether a "
               "proof holds.",
    .options = options,
    .placement = ON_HOST,
    .run = run,
};
