#include "jobs/sweep.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

enum { MAX_POINTS = 256, MAX_RANKS = 1 << 16 };
enum { STRONG, WEAK, BOTH };

static const Option sweep_keys[] = {
    {"ranks", OPTION_NUMBERS, .help = "the rank counts to run on", .min = 1, .max = MAX_RANKS,
     .required = true},
    {"sizes", OPTION_NUMBERS, .help = "the values of $size", .min = 1, .max = 1ULL << 40},
    {"scaling", OPTION_CHOICE, "strong|weak|both", .help = "weak multiplies sizes by the ranks",
     .fallback = "strong"},
    {"project", OPTION_NUMBERS, .help = "rank counts whose share one process times", .min = 2,
     .max = MAX_RANKS},
    {"threads", OPTION_NUMBER, .help = "OpenMP threads per rank", .min = 1, .max = 4096},
    {"results", OPTION_PATH, .help = "the directory of results", .fallback = "results"},
    {0}};

static void add_points(const Options *keys, SweepPoint point, Sweep *sweep) {
    Arena *arena = keys->arena;
    const uint64_t *ranks;
    const size_t count = option_numbers(keys, point.projected ? "project" : "ranks", &ranks);
    const char *size = point.size ? arena_printf(arena, "size%" PRIu64 "-", point.size) : "";
    for (size_t i = 0; i < count; i++) {
        point.ranks = ranks[i];
        point.name = arena_printf(arena, "%s-%s%s%" PRIu64, point.weak ? "weak" : "strong", size,
                                  point.projected ? "share" : "ranks", point.ranks);
        point.directory = arena_printf(arena, "%s/%s", option_text(keys, "results"), point.name);
        sweep->points[sweep->count++] = point;
        if (!point.projected && point.ranks > sweep->most_ranks)
            sweep->most_ranks = point.ranks;
    }
}

Status sweep_read(const YamlFile *file, const yaml_node_t *node, Sweep *sweep) {
    Options keys = {.arena = file->arena};
    options_add(&keys, sweep_keys);
    TRY(yaml_file_options(file, node, &keys));
    const uint64_t *sizes, *unused;
    const size_t size_count = option_numbers(&keys, "sizes", &sizes);
    const int scaling = option_choice(&keys, "scaling");
    const size_t count =
        (option_numbers(&keys, "ranks", &unused) + option_numbers(&keys, "project", &unused)) *
        (size_count ? size_count : 1) * (scaling == BOTH ? 2 : 1);
    if (count > MAX_POINTS)
        return yaml_file_at(
            file, node,
            FAIL(STATUS_BAD_INPUT, "%zu points, past the limit of %d", count, MAX_POINTS));
    *sweep = (Sweep){.points = ARENA_ALLOC(file->arena, SweepPoint, count),
                     .threads = option_number(&keys, "threads")};
    for (int weak = scaling == WEAK; weak <= (scaling != STRONG); weak++)
        for (size_t i = 0; i < size_count || i == 0; i++)
            for (int projected = 0; projected < 2; projected++)
                add_points(&keys,
                           (SweepPoint){.size = size_count ? sizes[i] : 0,
                                        .weak = weak,
                                        .projected = projected},
                           sweep);
    return STATUS_OK;
}

static const char *scaled(Arena *arena, const SweepPoint *point, uint64_t size) {
    return arena_printf(arena, "%" PRIu64, point->weak ? size * point->ranks : size);
}

const char *sweep_expand(Arena *arena, const SweepPoint *point, const char *text) {
    const Replacement replacements[] = {{"$ranks", arena_printf(arena, "%" PRIu64, point->ranks)},
                                        {"$size", scaled(arena, point, point->size)}};
    return text_replace(arena, text, replacements, point->size ? 2 : 1);
}

// A size, in the sweep or in the step, is the one-rank size.
static Status complete_bench(const SweepPoint *point, size_t index, Options *options) {
    Arena *arena = options->arena;
    Setting *size = options_find(options, "size");
    if (size->given && point->size)
        return FAIL(STATUS_BAD_INPUT, "give sizes in the sweep or in the step, not in both");
    if (!size->given && !point->size && point->weak)
        return FAIL(STATUS_BAD_INPUT, "weak scaling needs a 'size' here, or 'sizes' in the sweep");
    const uint64_t one_rank = size->given ? option_number(options, "size") : point->size;
    size->given = false;
    if (one_rank)
        TRY(options_set(options, "", "size", scaled(arena, point, one_rank)));
    if (point->projected)
        TRY(options_set(options, "", "share-of", arena_printf(arena, "%" PRIu64, point->ranks)));
    if (option_given(options, "output"))
        return STATUS_OK;
    return options_set(options, "", "output",
                       arena_printf(arena, "%s/%zu-%s.h5", point->directory, index + 1,
                                    option_text(options, "name")));
}

Status sweep_complete_step(const SweepPoint *point, size_t index, Invocation *invocation) {
    Options *options = &invocation->options;
    const bool bench = strcmp(invocation->command->name, "bench") == 0;
    const uint64_t size = bench && !point->size ? option_number(options, "size") : point->size;
    invocation->label =
        arena_printf(options->arena, "%s, %s%s",
                     bench ? option_text(options, "name") : invocation->command->name,
                     point->weak ? "weak" : "strong",
                     size ? arena_printf(options->arena, ", size %" PRIu64, size) : "");
    invocation->step = index + 1;
    if (!option_given(options, "profile"))
        TRY(options_set(options, "", "profile", "true"));
    if (bench)
        return complete_bench(point, index, options);
    return point->projected
               ? FAIL(STATUS_BAD_INPUT, "a sweep with 'project' takes only bench steps")
               : STATUS_OK;
}
