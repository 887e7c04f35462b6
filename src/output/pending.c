#include "output/pending.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"
#include "base/signals.h"
#include "output/together.h"

static Status check_suffix(PendingSpec spec) {
    const char *suffix = strrchr(spec.path, '.');
    REQUIRE(!spec.format || !suffix ||
                (strcasecmp(suffix, ".npy") != 0 && strcasecmp(suffix, ".npz") != 0),
            "%s would be an HDF5 file, which numpy.load cannot read; name it %.*s.h5, and read it "
            "with h5py",
            spec.path, (int)(suffix - spec.path), spec.path);
    return STATUS_OK;
}

static Status find_target(Arena *arena, const char *path, const char **target) {
    struct stat facts;
    *target = path;
    if (stat(path, &facts) != 0)
        return errno == ENOENT && *path ? STATUS_OK : cannot_write(path);
    REQUIRE(S_ISREG(facts.st_mode), "cannot write %s: it is %s; name a file", path,
            S_ISDIR(facts.st_mode) ? "a directory" : "a pipe or a device");
    *target = path_resolve(arena, path);
    return STATUS_OK;
}

void pending_settle(PendingFile *file) {
    file->settled = true;
    temporary_forget(file->temporary);
    temporary_forget(file->lock_path);
}

static void discard(void *object) {
    PendingFile *file = object;
    if (file->settled)
        return;
    unlink(file->temporary);
    pending_settle(file);
    name_lock_remove(file->lock);
}

static Status take_name(Arena *arena, Completion *completion, PendingFile *file) {
    TRY(name_lock_take(arena, file->target, file->spec.path, true, &file->lock));
    TRY(together_recover(file->lock, file->target, completion));
    name_lock_sweep(file->lock);
    file->lock_path = arena_printf(arena, "%s" LOCK_SUFFIX, file->target);
    temporary_remember(file->lock_path);
    return STATUS_OK;
}

Status pending_name(Arena *arena, PendingSpec spec, Completion *completion, PendingFile **named) {
    PendingFile *file = *named = ARENA_ALLOC(arena, PendingFile, 1);
    Seed random;
    spec.path = arena_printf(arena, "%s", spec.path);
    file->spec = spec;
    TRY(check_suffix(spec));
    TRY(find_target(arena, spec.path, &file->target));
    TRY(seed_from_system(&random));
    // A signal waits until the lock is known as a file to remove.
    signals_hold();
    const Status status = spec.scratch ? STATUS_OK : take_name(arena, completion, file);
    signals_release();
    TRY(status);
    file->temporary = arena_printf(arena, "%s" PARTIAL_INFIX "%08x", file->target, random.words[0]);
    temporary_remember(file->temporary);
    arena_defer(arena, discard, file);
    return pending_approve(file);
}

Status pending_touch(PendingFile *file) {
    const int descriptor = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                file->spec.secret ? 0600 : 0666);
    struct stat facts;
    if (descriptor < 0)
        return cannot_write(file->spec.path);
    if (file->spec.unseen && fstat(descriptor, &facts) == 0 && fchmod(descriptor, 0600) == 0)
        file->mode = facts.st_mode & 0777;
    return close(descriptor) == 0 ? STATUS_OK : cannot_write(file->spec.path);
}

static bool synchronize(const char *path) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    const bool synchronized = fsync(descriptor) == 0;
    return close(descriptor) == 0 && synchronized;
}

void flush_directory_of(const char *path) {
    Arena arena = {0};
    synchronize(dirname(arena_printf(&arena, "%s", path)));
    arena_free(&arena);
}

static Status failed_late(const PendingFile *file) {
    return FAIL(STATUS_FAILED, "cannot write %s: %s", file->spec.path,
                errno == ENOENT ? "its unfinished copy was removed; does another command write it?"
                                : strerror(errno));
}

Status pending_flush(const PendingFile *file) {
    return synchronize(file->temporary) ? STATUS_OK : failed_late(file);
}

Status pending_approve(const PendingFile *file) {
    const PendingSpec *spec = &file->spec;
    if (spec->scratch)
        return STATUS_OK;
    TRY(guard_replacement(spec->path, spec->format, spec->replacing));
    if (access(file->target, W_OK) != 0 && errno != ENOENT)
        return cannot_write(spec->path);
    touched_note_written(spec->path);
    return STATUS_OK;
}

Status pending_publish(PendingFile *file) {
    TRY(pending_approve(file));
    if ((file->mode && chmod(file->temporary, file->mode) != 0) ||
        rename(file->temporary, file->target) != 0)
        return failed_late(file);
    flush_directory_of(file->target);
    pending_settle(file);
    name_lock_remove(file->lock);
    return STATUS_OK;
}

Status pending_publish_bytes(PendingFile *file, const Bytes *bytes) {
    FILE *stream = fopen(file->temporary, "wbe");
    const bool saved =
        stream && (!bytes->count || fwrite(bytes->items, bytes->count, 1, stream) == 1);
    if ((stream && fclose(stream) != 0) || !saved)
        return FAIL(STATUS_FAILED, "cannot write %s: %s", file->spec.path, strerror(errno));
    TRY(pending_flush(file));
    return pending_publish(file);
}
