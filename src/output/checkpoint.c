#include "output/checkpoint.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/signals.h"
#include "cluster/shared_file.h"
#include "output/together.h"

static const char FORMAT[] = "tessera-checkpoint", SUFFIX[] = ".checkpoint.h5";
enum { VERSION = 1 };

static const char *part_path(Arena *arena, const Checkpoint *checkpoint, const char *part) {
    return arena_printf(arena, "%s/%s%s", checkpoint->directory, part, SUFFIX);
}

// Whoever could write a part chose what is in it, and whoever could read it knows its secrets.
static Status check_private(const Checkpoint *checkpoint, const char *path, struct stat *facts) {
    const mode_t forbidden = checkpoint->secret ? S_IRWXG | S_IRWXO : S_IWGRP | S_IWOTH;
    if (lstat(path, facts) != 0)
        return FAIL(STATUS_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(facts->st_mode) || facts->st_uid != geteuid() || facts->st_mode & forbidden)
        return FAIL(STATUS_BAD_INPUT,
                    "%s is not a file of yours with mode 600, so others may have read or changed "
                    "it; remove it to start again",
                    path);
    return STATUS_OK;
}

// Putting another file in its place, even for a moment, changes the inode or its change time.
static Status open_private(Arena *arena, const Checkpoint *checkpoint, const char *path,
                           StoreFile *file) {
    struct stat before, after;
    shared_file_look_again(path);
    TRY(check_private(checkpoint, path, &before));
    Touched *touched = touched_watch(NULL); // a part is no input of the command
    const Status opened = store_open(arena, path, FORMAT, VERSION, file);
    touched_watch(touched);
    TRY(opened);
    TRY(check_private(checkpoint, path, &after));
    if (before.st_ino != after.st_ino || before.st_ctim.tv_sec != after.st_ctim.tv_sec ||
        before.st_ctim.tv_nsec != after.st_ctim.tv_nsec)
        return FAIL(STATUS_BAD_INPUT, "%s changed while it was opened; does another job use it?",
                    path);
    return STATUS_OK;
}

static Status open_part(Arena *arena, const Checkpoint *checkpoint, const char *path,
                        StoreFile *file) {
    Digest job;
    TRY(open_private(arena, checkpoint, path, file));
    TRY(store_read(file, "/job", ELEMENT_U8, sizeof job, &job));
    int64_t inputs = checkpoint->inputs;
    if (checkpoint->run->owns_checkpoint && store_has_attribute(file, "/", "inputs"))
        TRY(store_integer(file, "/", "inputs", 0, UINT32_MAX, &inputs));
    if (memcmp(&job, &checkpoint->job, sizeof job) != 0 || inputs != checkpoint->inputs ||
        file->seeded != checkpoint->run->seeded)
        return FAIL(STATUS_BAD_INPUT,
                    "%s holds the checkpoint of another job, whose inputs, keys or options differ; "
                    "name another directory, or remove this one to start again",
                    checkpoint->directory);
    return STATUS_OK;
}

typedef enum { CHECK_PARTS, REMOVE_UNFINISHED, REMOVE_ALL } Sweep;

static Status sweep(const Checkpoint *checkpoint, Sweep action) {
    DIR *listing = opendir(checkpoint->directory);
    if (!listing)
        return FAIL(STATUS_BAD_INPUT, "cannot keep a checkpoint in %s: %s", checkpoint->directory,
                    strerror(errno));
    Status status = STATUS_OK;
    for (const struct dirent *entry; status == STATUS_OK && (entry = readdir(listing));) {
        const char *suffix = strstr(entry->d_name, SUFFIX);
        if (!suffix)
            continue;
        Arena arena = {0};
        const char *path = arena_printf(&arena, "%s/%s", checkpoint->directory, entry->d_name);
        const bool whole = strcmp(suffix, SUFFIX) == 0;
        const bool unfinished = strncmp(suffix + strlen(SUFFIX), ".partial-", 9) == 0;
        if (whole && action == CHECK_PARTS)
            status = open_part(&arena, checkpoint, path, &(StoreFile){0});
        else if ((whole && action == REMOVE_ALL) || (unfinished && action != CHECK_PARTS))
            unlink(path);
        arena_free(&arena);
    }
    closedir(listing);
    return status;
}

static Status prepare(const Checkpoint *checkpoint) {
    if (mkdir(checkpoint->directory, 0700) != 0 && errno != EEXIST)
        return FAIL(STATUS_BAD_INPUT, "cannot make the checkpoint directory %s: %s",
                    checkpoint->directory, strerror(errno));
    struct stat facts;
    if (stat(checkpoint->directory, &facts) == 0 &&
        ((facts.st_uid != geteuid() && facts.st_uid != 0) ||
         (facts.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH))
        return FAIL(STATUS_BAD_INPUT,
                    "%s is another user's, or anyone may write to it; keep a checkpoint in a "
                    "directory of your own",
                    checkpoint->directory);
    const Status fits = sweep(checkpoint, CHECK_PARTS);
    if (fits == STATUS_OK || !checkpoint->run->owns_checkpoint)
        return fits == STATUS_OK ? sweep(checkpoint, REMOVE_UNFINISHED) : fits;
    log_note("the checkpoint in %s does not fit this step any more, which starts again",
             checkpoint->directory);
    return sweep(checkpoint, REMOVE_ALL);
}

// A job's digest cannot cover its private samples, so their files' sizes and times stand for them.
static uint32_t inputs_version(const Touched *touched) {
    Blake2s hash = blake2s_begin();
    for (size_t i = 0; i < touched->count; i++) {
        const FileState *state = &touched->items[i].before;
        if (touched->items[i].read)
            blake2s_update(&hash, (int64_t[]){state->bytes, state->modified}, 2 * sizeof(int64_t));
    }
    return blake2s_end(&hash).words[0];
}

Status checkpoint_open(const Run *run, const char *directory, Digest job, bool secret,
                       Checkpoint *checkpoint) {
    *checkpoint = (Checkpoint){run, directory, job, secret && !run->seeded};
    if (!directory)
        return STATUS_OK;
    if (run->owns_checkpoint)
        checkpoint->inputs = inputs_version(run->completion->touched);
    cluster_host_broadcast(run->cluster, &checkpoint->inputs, sizeof checkpoint->inputs);
    return cluster_agree(run->cluster, run->cluster->rank == 0 ? prepare(checkpoint) : STATUS_OK);
}

Status checkpoint_find(Arena *arena, const Checkpoint *checkpoint, const char *part,
                       StoreFile *file, bool *found) {
    *found = false;
    if (!checkpoint->directory)
        return STATUS_OK;
    Cluster *cluster = checkpoint->run->cluster;
    const char *path = part_path(arena, checkpoint, part);
    *found = cluster_any(cluster, cluster->rank == 0 && access(path, F_OK) == 0);
    return *found ? cluster_agree(cluster, open_part(arena, checkpoint, path, file)) : STATUS_OK;
}

bool checkpoint_peek(Arena *arena, const char *directory, const char *part, StoreFile *file) {
    const Checkpoint checkpoint = {.directory = directory};
    return directory &&
           open_private(arena, &checkpoint, part_path(arena, &checkpoint, part), file) == STATUS_OK;
}

Status checkpoint_create(Arena *arena, const Checkpoint *checkpoint, const char *part,
                         Output **output) {
    const OutputSpec spec = {.path = part_path(arena, checkpoint, part),
                             .format = FORMAT,
                             .version = VERSION,
                             .audience = AUDIENCE_SECRET,
                             .scratch = true};
    TRY(output_create(arena, checkpoint->run, spec, output));
    output_put_vector(*output, "/job", ELEMENT_U8, sizeof checkpoint->job, &checkpoint->job);
    if (checkpoint->run->owns_checkpoint)
        output_integer(*output, "/", "inputs", checkpoint->inputs);
    return STATUS_OK;
}

bool checkpoint_stop_requested(const Checkpoint *checkpoint) {
    return checkpoint->directory && cluster_any(checkpoint->run->cluster, signals_stop_requested());
}

Status checkpoint_pause(const Checkpoint *checkpoint) {
    if (!checkpoint_stop_requested(checkpoint))
        return STATUS_OK;
    return FAIL(STATUS_CHECKPOINT, "stopped on request; run it again to resume from %s",
                checkpoint->directory);
}

void checkpoint_remove_directory(const char *directory) {
    if (access(directory, F_OK) == 0 &&
        sweep(&(Checkpoint){.directory = directory}, REMOVE_ALL) == STATUS_OK)
        rmdir(directory);
}

void checkpoint_remove(const Checkpoint *checkpoint) {
    if (!checkpoint->directory)
        return;
    Completion *completion = checkpoint->run->completion;
    if (completion && completion->has_waiting)
        completion->checkpoint = checkpoint->directory;
    else if (checkpoint->run->cluster->rank == 0)
        checkpoint_remove_directory(checkpoint->directory);
}
