#include "jobs/stamps.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/text.h"
#include "files/text_file.h"
#include "kernels/arith/blake2s.h"
#include "output/checkpoint.h"
#include "output/together.h"
#include "proving/key.h"

enum { MAX_STAMP_BYTES = 1 << 24, MAX_SUMMED_BYTES = 256 << 20, NO_SUM = -1 };
static const char STAMP_FORMAT[] = "tessera stamp 2", CHECKPOINT_SUFFIX[] = ".checkpoint";

// A file that a step read or wrote.
typedef struct {
    Touch touch;
    FileState left; // as the step left it, or as it read it
    int64_t sum;    // of its bytes, unless it is large
} Entry;

typedef struct {
    bool found;
    Entry *entries;
    size_t count;
} Stamp;

static bool affects_measurement(const Option *option) {
    return strcmp(option->name, "json") != 0;
}

const char *stamp_path(Arena *arena, const JobFile *job, const Step *step, uint64_t ranks) {
    const Command *command = step->invocation.command;
    const bool measures = step_is(step, "bench") || step_is(step, "doctor");
    const uint64_t numbers[] = {step->repeat, measures ? ranks : 0};
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, numbers, sizeof numbers);
    for (const char **word = options_arguments(
             &step->invocation.options, measures ? affects_measurement : option_affects_result);
         *word; word++)
        blake2s_update(&hash, *word, strlen(*word) + 1);
    const Digest digest = blake2s_end(&hash);
    return arena_printf(arena, "%s/%s-%08" PRIx32 "%08" PRIx32, job->state, command->name,
                        digest.words[0], digest.words[1]);
}

const char *stamp_checkpoint(Arena *arena, const char *stamp) {
    return arena_printf(arena, "%s%s", stamp, CHECKPOINT_SUFFIX);
}

static int64_t sum_of(const char *path, FileState state) {
    FILE *file = state.bytes <= MAX_SUMMED_BYTES ? fopen(path, "rbe") : NULL;
    if (!file)
        return NO_SUM;
    uint8_t piece[1 << 16];
    uLong sum = 0;
    for (size_t bytes = 1; bytes && !feof(file) && !ferror(file);)
        sum = crc32_z(sum, piece, bytes = fread(piece, 1, sizeof piece, file));
    const bool whole = !ferror(file);
    (void)fclose(file);
    return whole ? (int64_t)sum : NO_SUM;
}

// `cp -p` and `rsync -t` can put other bytes under the same size and time, but they move the change
// time. So do a copy of the whole job and chmod, which is why the bytes then decide.
static bool is_unchanged(const Entry *entry) {
    const FileState now = file_state(entry->touch.path);
    if (now.bytes != entry->left.bytes || now.modified != entry->left.modified)
        return false;
    return (now.inode == entry->left.inode && now.changed == entry->left.changed) ||
           (entry->sum != NO_SUM && sum_of(entry->touch.path, now) == entry->sum);
}

// ---- Stamps of version 0.1.0: a digest of the named files, then the paths that were written ----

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

static bool is_newer(const char *path, const char *stamp) {
    return file_state(path).modified > file_state(stamp).modified;
}

// It does not say which key the step read, so the one beside its model must be older than it.
static bool first_stamp_holds(Arena *arena, const char *stamp, const Bytes *held,
                              const Step *step) {
    const Digest files = files_digest(arena, step);
    if (held->count < sizeof files || memcmp(held->items, &files, sizeof files) != 0)
        return false;
    Fields written = fields_of(&(Bytes){held->items + sizeof files, held->count - sizeof files});
    for (const char *path; *(path = fields_text(&written));)
        if (access(path, F_OK) != 0 || is_newer(path, stamp))
            return false;
    if (!step_is(step, "prove") && !step_is(step, "train"))
        return true;
    return !is_newer(sibling_path(arena, option_text(&step->invocation.options, "model"), "key"),
                     stamp);
}

// ---- Whether a stamp holds ----

static Stamp stamp_read(Arena *arena, const char *path, const Step *step) {
    Bytes held;
    if (text_file_read(arena, path, MAX_STAMP_BYTES, &held) != STATUS_OK)
        return (Stamp){0};
    Fields fields = fields_of(&held);
    if (strcmp(fields_text(&fields), STAMP_FORMAT) != 0)
        return (Stamp){.found = first_stamp_holds(arena, path, &held, step)};
    Stamp stamp = {.count = min_size((size_t)fields_number(&fields), held.count)};
    stamp.entries = ARENA_ALLOC(arena, Entry, stamp.count);
    for (Entry *entry = stamp.entries; entry < stamp.entries + stamp.count; entry++) {
        entry->touch = touch_take(&fields);
        entry->left = file_state_take(&fields);
        entry->sum = fields_number(&fields);
    }
    stamp.found = !fields.overrun;
    return stamp;
}

// The versions of files that later steps of the job replaced, as `commit --renew` does a key.
typedef LIST(Touch) Replaced;

static bool was_replaced(const Replaced *replaced, FileState state) {
    for (size_t i = 0; i < replaced->count; i++)
        if (state.inode && file_state_equal(replaced->items[i].before, state))
            return true;
    return false;
}

static bool holds_given(const Stamp *stamp, const Replaced *replaced) {
    bool holds = stamp->found;
    for (size_t i = 0; holds && i < stamp->count; i++)
        holds = was_replaced(replaced, stamp->entries[i].left) || is_unchanged(&stamp->entries[i]);
    return holds;
}

// Goes back from the job's last step. A step that must run again needs the files as the steps
// before it left them, so nothing after it excuses them, unless it only brought a file up to date.
static void find_replaced(Arena *arena, const JobFile *job, const Step *until, Replaced *replaced) {
    for (size_t i = job->stage_count; i-- > 0;)
        for (size_t k = job->stages[i].step_count; k-- > 0;) {
            const Step *step = &job->stages[i].steps[k];
            if (step == until)
                return;
            const uint64_t ranks = point_processes(&job->stages[i].point);
            const Stamp stamp = stamp_read(arena, stamp_path(arena, job, step, ranks), step);
            const bool holds = holds_given(&stamp, replaced);
            for (size_t at = replaced->count; !holds && at-- > 0;)
                if (!replaced->items[at].read)
                    replaced->items[at] = replaced->items[--replaced->count];
            for (size_t at = 0; holds && at < stamp.count; at++)
                if (stamp.entries[at].touch.written)
                    LIST_PUSH(*replaced, stamp.entries[at].touch);
        }
}

bool stamp_holds(Arena *arena, const JobFile *job, const char *path, const Step *step) {
    const Stamp stamp = stamp_read(arena, path, step);
    Replaced replaced = {0};
    if (!stamp.found || holds_given(&stamp, &replaced))
        return stamp.found;
    find_replaced(arena, job, step, &replaced);
    arena_defer(arena, free, replaced.items);
    return holds_given(&stamp, &replaced);
}

// ---- Writing and tidying ----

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

// An input counts as it was read, so that a change during the step shows. A directory is an
// exception, since the step may write into it.
static void put_entry(Bytes *bytes, const Touch *touch) {
    struct stat facts = {0};
    stat(touch->path, &facts);
    const FileState now = file_state(touch->path);
    const FileState left = touch->written || S_ISDIR(facts.st_mode) ? now : touch->before;
    touch_put(bytes, touch);
    file_state_put(bytes, left);
    const bool is_summed = S_ISREG(facts.st_mode) && left.changed == now.changed;
    fields_put_number(bytes, is_summed ? sum_of(touch->path, left) : NO_SUM);
}

Status stamp_write(Arena *arena, const char *stamp, const Touched *touched) {
    Bytes *bytes = arena_bytes(arena);
    fields_put_text(bytes, STAMP_FORMAT);
    Bytes *entries = arena_bytes(arena);
    int64_t count = 0;
    for (size_t i = 0; i < touched->count; i++)
        if (access(touched->items[i].path, F_OK) == 0) { // else the step made it for its own use
            put_entry(entries, &touched->items[i]);
            count++;
        }
    fields_put_number(bytes, count);
    bytes_append(bytes, entries->items, entries->count);
    PendingFile *pending;
    TRY(pending_name(arena, (PendingSpec){.path = stamp}, NULL, &pending));
    TRY(pending_touch(pending));
    return pending_publish_bytes(pending, bytes);
}

Status stamp_tidy(Arena *arena, const char *path, const Step *step) {
    const Stamp stamp = stamp_read(arena, path, step);
    for (size_t i = 0; stamp.found && i < stamp.count; i++)
        if (stamp.entries[i].touch.written)
            TRY(together_tidy(stamp.entries[i].touch.path, NULL));
    return together_tidy(path, NULL);
}

static bool is_checkpoint_of_a_step(Arena *arena, const JobFile *job, const char *path) {
    for (const Stage *stage = job->stages; stage < job->stages + job->stage_count; stage++)
        for (const Step *step = stage->steps; step < stage->steps + stage->step_count; step++)
            if (strcmp(stamp_checkpoint(arena, stamp_path(arena, job, step, 0)), path) == 0)
                return true;
    return false;
}

void stamps_remove_checkpoints(const JobFile *job, bool all) {
    DIR *listing = opendir(job->state);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        Arena arena = {0};
        const char *suffix = strrchr(entry->d_name, '.');
        const char *path = arena_printf(&arena, "%s/%s", job->state, entry->d_name);
        if (suffix && strcmp(suffix, CHECKPOINT_SUFFIX) == 0 &&
            (all || !is_checkpoint_of_a_step(&arena, job, path)))
            checkpoint_remove_directory(path);
        arena_free(&arena);
    }
    if (listing)
        closedir(listing);
}
