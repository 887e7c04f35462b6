#include "jobs/stamps.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "files/text_file.h"
#include "kernels/arith/blake2s.h"

enum { MAX_STAMP_BYTES = 1 << 20 };

static bool affects_result(const Option *option) {
    return !option_is_common(option) || strcmp(option->name, "seed") == 0;
}

static bool affects_measurement(const Option *option) {
    return strcmp(option->name, "json") != 0;
}

const char *stamp_path(Arena *arena, const JobFile *job, const Step *step, uint64_t ranks) {
    const Command *command = step->invocation.command;
    const bool measures = step_is(step, "bench") || step_is(step, "doctor");
    const uint64_t numbers[] = {step->repeat, measures ? ranks : 0};
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, numbers, sizeof numbers);
    for (const char **word = options_arguments(&step->invocation.options,
                                               measures ? affects_measurement : affects_result);
         *word; word++)
        blake2s_update(&hash, *word, strlen(*word) + 1);
    const Digest digest = blake2s_end(&hash);
    return arena_printf(arena, "%s/%s-%08" PRIx32 "%08" PRIx32, job->state, command->name,
                        digest.words[0], digest.words[1]);
}

static Digest files_digest(Arena *arena, const Step *step) {
    const Options *options = &step->invocation.options;
    Blake2s hash = blake2s_begin();
    for (const Setting *at = options->settings; at < options->settings + options->count; at++) {
        if (!at->text || (at->option->kind != OPTION_INPUT && at->option->kind != OPTION_OUTPUT))
            continue;
        struct stat facts = {0};
        stat(array_spec_file(arena, at->text), &facts);
        const int64_t identity[] = {facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec};
        blake2s_update(&hash, identity, sizeof identity);
    }
    return blake2s_end(&hash);
}

// A stamp is that digest, then the paths that were written, each ending in a NUL.
bool stamp_holds(Arena *arena, const char *stamp, const Step *step) {
    const Digest files = files_digest(arena, step);
    Bytes held;
    if (text_file_read(arena, stamp, MAX_STAMP_BYTES, &held) != STATUS_OK ||
        held.count < sizeof files || memcmp(held.items, &files, sizeof files) != 0)
        return false;
    for (size_t at = sizeof files; at < held.count; at += strlen((char *)held.items + at) + 1)
        if (access((char *)held.items + at, F_OK) != 0)
            return false;
    return true;
}

static Status make_parents(Arena *arena, const char *file, mode_t mode) {
    char *path = arena_printf(arena, "%s", file);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (access(path, F_OK) != 0 && mkdir(path, mode) != 0 && errno != EEXIST)
            return FAIL(STATUS_BAD_INPUT, "cannot make the directory %s: %s", path,
                        strerror(errno));
    }
    return STATUS_OK;
}

Status stamp_prepare(Arena *arena, const char *stamp, const Step *step) {
    const Options *options = &step->invocation.options;
    unlink(stamp);
    for (const Setting *at = options->settings; at < options->settings + options->count; at++)
        if (at->text && at->option->kind == OPTION_OUTPUT)
            TRY(make_parents(arena, at->text, 0777));
    return make_parents(arena, stamp, 0700);
}

Status stamp_write(Arena *arena, const char *stamp, const Step *step, const Bytes *written) {
    const Digest files = files_digest(arena, step);
    FILE *file = fopen(stamp, "wbe");
    bool saved = file && fwrite(&files, sizeof files, 1, file) == 1;
    for (size_t at = 0; saved && at < written->count;) {
        const char *path = (const char *)written->items + at;
        at += strlen(path) + 1;
        if (access(path, F_OK) == 0) // a checkpoint is gone by now
            saved = fwrite(path, strlen(path) + 1, 1, file) == 1;
    }
    if ((file && fclose(file) != 0) || !saved)
        return FAIL(STATUS_FAILED, "cannot write %s: %s", stamp, strerror(errno));
    return STATUS_OK;
}
