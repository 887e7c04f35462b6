#include "jobs/job_file.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "jobs/sweep.h"
#include "kernels/arith/scalar.h"

enum { MAX_STEPS = 4096 };

typedef struct {
    YamlFile yaml;
    const JobSource *source;
    const Stage *setup; // NULL until it has been read
    size_t steps_read;
} Reader;

bool option_passes_to_steps(const Option *option) {
    return option_is_common(option) && strcmp(option->name, "json") != 0 &&
           strcmp(option->name, "force") != 0;
}

// Commands write some files beside one that is named: net.pub.h5 comes with net.h5.
static bool is_companion(const char *path, const char *named) {
    const char *dot = strrchr(named, '.');
    const size_t stem = dot && !strchr(dot, '/') ? (size_t)(dot - named) : strlen(named);
    return strncmp(path, named, stem) == 0 &&
           (strcmp(path + stem, ".pub.h5") == 0 || strcmp(path + stem, ".key.h5") == 0 ||
            strcmp(path + stem, ".client.h5") == 0);
}

static const char *without_dot(const char *path) {
    return strncmp(path, "./", 2) == 0 ? without_dot(path + 2) : path;
}

// Whether a step so far writes this file, or into this directory; `beside_inputs` also counts
// the companions of what the steps read.
static bool is_made_by(const Stage *stage, const char *path, bool beside_inputs) {
    path = without_dot(path);
    const size_t length = strlen(path) - (path[strlen(path) - 1] == '/');
    for (const Step *step = stage->steps; step < stage->steps + stage->step_count; step++)
        for (size_t i = 0; i < step->invocation.options.count; i++) {
            const Setting *setting = &step->invocation.options.settings[i];
            const OptionKind kind = setting->option->kind;
            if (!setting->text ||
                (kind != OPTION_OUTPUT && (kind != OPTION_INPUT || !beside_inputs)))
                continue;
            const char *named = without_dot(setting->text);
            if (is_companion(path, named) ||
                (kind == OPTION_OUTPUT && strncmp(named, path, length) == 0 &&
                 (named[length] == '\0' || named[length] == '/')))
                return true;
        }
    return false;
}

// An array's spec, less any ":/dataset"; the file need not exist yet.
static const char *file_of(Arena *arena, const char *spec) {
    const char *dataset = strstr(spec, ":/");
    return dataset && dataset > spec ? arena_printf(arena, "%.*s", (int)(dataset - spec), spec)
                                     : spec;
}

// A point's results go into its own directory, where its later steps find them.
static const char *place_in_point(Arena *arena, const Stage *stage, OptionKind kind,
                                  const char *text) {
    text = sweep_expand(arena, &stage->point, text);
    const char *inside = arena_printf(arena, "%s/%s", stage->point.directory, without_dot(text));
    const bool moves = kind == OPTION_OUTPUT ||
                       (kind == OPTION_INPUT && is_made_by(stage, file_of(arena, inside), false));
    return moves && *text && *text != '/' ? inside : text;
}

static Status check_input(const Reader *reader, const Stage *stage, const char *spec) {
    Arena *arena = reader->yaml.arena;
    const char *path = file_of(arena, spec);
    if (access(array_spec_file(arena, spec), F_OK) == 0 || is_made_by(stage, path, true) ||
        (reader->setup && is_made_by(reader->setup, path, true)))
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT,
                "%s does not exist, and no earlier step writes it; paths start from the job file",
                path);
}

static bool looks_like_hub_name(const char *text) {
    return fnmatch("[!.]*/?*", text, FNM_PATHNAME) == 0 && fnmatch("*.onnx", text, 0) != 0;
}

static Status read_value(const Reader *reader, const Stage *stage, const YamlEntry *entry,
                         Options *options) {
    const YamlFile *yaml = &reader->yaml;
    const char *text;
    TRY(yaml_file_value(yaml, entry, options, &text));
    if (!text)
        return STATUS_OK;
    const Option *option = options_find(options, entry->name)->option;
    const OptionKind kind = option->kind;
    if (stage->point.directory)
        text = place_in_point(yaml->arena, stage, kind, text);
    TRY(yaml_file_at(yaml, entry->key, options_set(options, "", entry->name, text)));
    if (kind != OPTION_INPUT || reader->source->checked_elsewhere ||
        (option->may_name_hub_model && looks_like_hub_name(text)))
        return STATUS_OK;
    return yaml_file_at(yaml, entry->key, check_input(reader, stage, text));
}

static Status read_key(const Reader *reader, const Stage *stage, const YamlEntry *entry,
                       Options *options) {
    const Setting *setting = options_find(options, entry->name);
    if (!setting || !setting->option->repeats || entry->value->type != YAML_SEQUENCE_NODE)
        return read_value(reader, stage, entry, options);
    const YamlEntry *items;
    size_t count;
    TRY(yaml_file_entries(&reader->yaml, entry->value, YAML_SEQUENCE_NODE, &items, &count));
    for (size_t i = 0; i < count; i++) {
        YamlEntry one = *entry;
        one.value = items[i].value;
        TRY(read_value(reader, stage, &one, options));
    }
    return STATUS_OK;
}

static Status complete_step(const Reader *reader, const Stage *stage, Invocation *invocation) {
    Options *options = &invocation->options;
    for (size_t i = 0; i < reader->source->options->count; i++) {
        const Setting *outer = &reader->source->options->settings[i];
        if (outer->given && option_passes_to_steps(outer->option) &&
            !option_given(options, outer->option->name))
            TRY(options_set(options, "", outer->option->name, outer->text));
    }
    TRY(options_check_required(options, ""));
    if (stage->point.directory)
        TRY(sweep_complete_step(&stage->point, stage->step_count, invocation));
    return reader->source->checked_elsewhere ? STATUS_OK : invocation_check(invocation);
}

static Status read_step(const Reader *reader, const Stage *stage, const yaml_node_t *node,
                        Step *step) {
    const YamlFile *yaml = &reader->yaml;
    const YamlEntry *command, *keys;
    size_t count = 0;
    if (node->type == YAML_MAPPING_NODE)
        TRY(yaml_file_entries(yaml, node, YAML_MAPPING_NODE, &command, &count));
    if (count != 1)
        return yaml_file_at(yaml, node,
                            FAIL(STATUS_BAD_INPUT,
                                 "a step is one command with its keys indented "
                                 "below it, or as in '- commit: {model: net.h5}'"));
    step->line = yaml_file_line(node);
    Invocation *invocation = &step->invocation;
    TRY(yaml_file_at(
        yaml, node,
        invocation_begin(yaml->arena, reader->source->commands, command->name, invocation)));
    if (step_is(step, "run") || step_is(step, "submit"))
        return yaml_file_at(yaml, node, FAIL(STATUS_BAD_INPUT, "a job cannot start another job"));
    TRY(yaml_file_entries(yaml, command->value, YAML_MAPPING_NODE, &keys, &count));
    for (size_t i = 0; i < count; i++)
        TRY(read_key(reader, stage, &keys[i], &invocation->options));
    return yaml_file_at(yaml, node, complete_step(reader, stage, invocation));
}

static bool same_step(const Invocation *a, const Invocation *b) {
    bool same = a->command == b->command && a->options.count == b->options.count;
    for (size_t i = 0; same && i < a->options.count; i++) {
        const char *first = a->options.settings[i].text, *second = b->options.settings[i].text;
        same = first && second ? strcmp(first, second) == 0 : first == second;
    }
    return same;
}

static Status read_stage(Reader *reader, const YamlEntry *list, SweepPoint point, Stage *stage) {
    const YamlFile *yaml = &reader->yaml;
    const YamlEntry *items;
    size_t count;
    TRY(yaml_file_entries(yaml, list->value, YAML_SEQUENCE_NODE, &items, &count));
    if (count == 0 || (reader->steps_read += count) > MAX_STEPS)
        return yaml_file_at(yaml, list->key,
                            FAIL(STATUS_BAD_INPUT,
                                 "'%s' must list at least one step, and a job at "
                                 "most %d over all its points",
                                 list->name, MAX_STEPS));
    *stage = (Stage){point, ARENA_ALLOC(yaml->arena, Step, count), 0};
    for (Step *step = stage->steps; stage->step_count < count; step++, stage->step_count++) {
        TRY(read_step(reader, stage, items[stage->step_count].value, step));
        for (const Step *earlier = stage->steps; earlier < step; earlier++)
            step->repeat += same_step(&earlier->invocation, &step->invocation);
    }
    return STATUS_OK;
}

typedef enum { KEY_STEPS, KEY_SWEEP, KEY_SETUP, KEY_COUNT } TopKey;

static Status read_top_keys(const YamlFile *yaml, const YamlEntry *found[KEY_COUNT]) {
    static const Option table[] = {{"steps", OPTION_TEXT, .help = "the commands", .required = true},
                                   {"sweep", OPTION_TEXT},
                                   {"setup", OPTION_TEXT},
                                   {0}};
    Options keys = {.arena = yaml->arena};
    options_add(&keys, table);
    const YamlEntry *entries;
    size_t count;
    TRY(yaml_file_entries(yaml, yaml->root, YAML_MAPPING_NODE, &entries, &count));
    for (const YamlEntry *entry = entries; entry < entries + count; entry++) {
        const char *place = arena_printf(yaml->arena, "line %zu", yaml_file_line(entry->key));
        TRY(yaml_file_at(yaml, entry->key, options_set(&keys, "", entry->name, place)));
        found[options_find(&keys, entry->name) - keys.settings] = entry;
    }
    if (found[KEY_SETUP] && !found[KEY_SWEEP])
        return yaml_file_at(yaml, found[KEY_SETUP]->key,
                            FAIL(STATUS_BAD_INPUT, "'setup' goes with 'sweep'; without one, put "
                                                   "these steps first in 'steps'"));
    return yaml_file_at(yaml, yaml->root, options_check_required(&keys, ""));
}

static Status read_sweep(Reader *reader, const YamlEntry *const keys[KEY_COUNT], JobFile *job) {
    Sweep sweep;
    TRY(sweep_read(&reader->yaml, keys[KEY_SWEEP]->value, &sweep));
    job->is_sweep = true;
    job->threads = sweep.threads;
    job->stages = ARENA_ALLOC(reader->yaml.arena, Stage, sweep.count + 1);
    if (keys[KEY_SETUP]) {
        const SweepPoint setup = {.name = "setup",
                                  .ranks = pow2(lg_ceil(sweep.most_ranks + 1) - 1)};
        TRY(read_stage(reader, keys[KEY_SETUP], setup, &job->stages[job->stage_count++]));
        reader->setup = job->stages;
    }
    for (size_t i = 0; i < sweep.count; i++) {
        Stage *stage = &job->stages[job->stage_count++];
        TRY(read_stage(reader, keys[KEY_STEPS], sweep.points[i], stage));
        TRY(stage_check_ranks(job, stage, stage->point.ranks));
    }
    return STATUS_OK;
}

static Status enter_directory(Arena *arena, const JobSource *source, JobFile *job) {
    const char *path = source->path;
    char *directory = realpath(dirname(arena_printf(arena, "%s", path)), NULL);
    arena_defer(arena, free, directory);
    if (!directory || chdir(directory) != 0)
        return FAIL(STATUS_BAD_INPUT, "cannot enter the directory of %s: %s", path,
                    strerror(errno));
    const char *name = basename(arena_printf(arena, "%s", path));
    *job = (JobFile){.source = *source,
                     .path = path,
                     .directory = directory,
                     .file_name = name,
                     .state = arena_printf(arena, "%s.state", name)};
    return STATUS_OK;
}

Status job_file_load(Arena *arena, const JobSource *source, JobFile *job) {
    Reader reader = {.source = source};
    const YamlEntry *keys[KEY_COUNT] = {NULL};
    TRY(yaml_file_load(arena, source->path, &reader.yaml));
    TRY(read_top_keys(&reader.yaml, keys));
    TRY(enter_directory(arena, source, job));
    if (keys[KEY_SWEEP])
        return read_sweep(&reader, keys, job);
    job->stages = ARENA_ALLOC(arena, Stage, job->stage_count = 1);
    return read_stage(&reader, keys[KEY_STEPS], (SweepPoint){0}, job->stages);
}

bool step_is(const Step *step, const char *command) {
    return strcmp(step->invocation.command->name, command) == 0;
}

const Step *stage_power_of_two_step(const Stage *stage, bool to_be_safe) {
    for (const Step *step = stage->steps; step < stage->steps + stage->step_count; step++) {
        const Command *command = step->invocation.command;
        if (command->placement == ON_POWER_OF_TWO_RANKS ||
            (to_be_safe && (step_is(step, "bench") || step_is(step, "ntt"))))
            return step;
    }
    return NULL;
}

Status stage_check_ranks(const JobFile *job, const Stage *stage, uint64_t ranks) {
    const Step *step = stage_power_of_two_step(stage, false);
    if (!step || is_pow2(ranks))
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "%s:%zu: %s needs a power of two of ranks, not %" PRIu64,
                job->path, step->line, step->invocation.command->name, ranks);
}
