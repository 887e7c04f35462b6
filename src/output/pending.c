#include "output/pending.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"

static Status cannot_write(Status status, const char *path) {
    return FAIL(status, "cannot write %s: %s", path, strerror(errno));
}

static Status already_there(const char *path) {
    return FAIL(STATUS_BAD_INPUT, "%s exists, and is not replaced; move it, or choose another name",
                path);
}

static Status create_exclusively(const char *path, mode_t mode) {
    const int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return descriptor >= 0 && close(descriptor) == 0 ? STATUS_OK : STATUS_FAILED;
}

static Status find_target(Arena *arena, PendingFile *file) {
    struct stat facts;
    if (stat(file->path, &facts) != 0)
        return errno == ENOENT && *file->path ? STATUS_OK
                                              : cannot_write(STATUS_BAD_INPUT, file->path);
    if (!S_ISREG(facts.st_mode))
        return FAIL(STATUS_BAD_INPUT, "cannot write %s: it is %s; name a file", file->path,
                    S_ISDIR(facts.st_mode) ? "a directory" : "a pipe or a device");
    if (file->keep_existing)
        return already_there(file->path);
    char *target = realpath(file->path, NULL);
    arena_defer(arena, free, target);
    file->target = target;
    return target && access(target, W_OK) == 0 ? STATUS_OK
                                               : cannot_write(STATUS_BAD_INPUT, file->path);
}

Status pending_name(Arena *arena, const char *path, bool keep_existing, PendingFile *file) {
    path = arena_printf(arena, "%s", path);
    *file = (PendingFile){.path = path, .target = path, .keep_existing = keep_existing};
    TRY(find_target(arena, file));
    Seed random;
    uint32_t suffix;
    TRY(seed_from_system(&random));
    memcpy(&suffix, &random, sizeof suffix);
    file->temporary = arena_printf(arena, "%s.partial-%08x", file->target, suffix);
    return STATUS_OK;
}

Status pending_touch(const PendingFile *file, bool secret) {
    if (create_exclusively(file->temporary, secret ? 0600 : 0666) == STATUS_OK)
        return STATUS_OK;
    return cannot_write(errno == ENOSPC || errno == EDQUOT ? STATUS_FAILED : STATUS_BAD_INPUT,
                        file->path);
}

Status pending_create(Arena *arena, const char *path, bool secret, bool keep_existing,
                      PendingFile *file) {
    TRY(pending_name(arena, path, keep_existing, file));
    return pending_touch(file, secret);
}

static bool synchronize(const char *path) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    const bool synchronized = fsync(descriptor) == 0;
    return close(descriptor) == 0 && synchronized;
}

Status pending_flush(const PendingFile *file) {
    return synchronize(file->temporary) ? STATUS_OK : cannot_write(STATUS_FAILED, file->path);
}

// O_EXCL is the one way to claim a name that NFS and Lustre honour.
static Status claim_names(PendingFile *const *files, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!files[i]->keep_existing || create_exclusively(files[i]->target, 0600) == STATUS_OK)
            continue;
        const Status status = errno == EEXIST ? already_there(files[i]->path)
                                              : cannot_write(STATUS_FAILED, files[i]->path);
        while (i-- > 0)
            if (files[i]->keep_existing)
                unlink(files[i]->target);
        return status;
    }
    return STATUS_OK;
}

Status pending_publish(PendingFile *const *files, size_t count) {
    TRY(claim_names(files, count));
    for (size_t i = 0; i < count; i++) {
        if (rename(files[i]->temporary, files[i]->target) != 0)
            return cannot_write(STATUS_FAILED, files[i]->path);
        Arena arena = {0};
        // Makes the name last through a power cut, on the file systems that can.
        synchronize(dirname(arena_printf(&arena, "%s", files[i]->target)));
        arena_free(&arena);
    }
    return STATUS_OK;
}
