#include "output/name_lock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WAIT_MICROSECONDS = 20000, PATIENT_WAITS = 250, MAX_NOTE_BYTES = 1 << 22 };

struct NameLock {
    const char *target, *path, *shown;
    int descriptor; // negative once it is given up
    struct stat facts;
    NameLock *older;
};

// A thread would wait for its own lock, so it knows them. They tell two spellings of a name too.
static _Thread_local NameLock *held;

Status cannot_write(const char *shown) {
    const bool is_disk = errno == ENOSPC || errno == EDQUOT || errno == EIO;
    return FAIL(is_disk ? STATUS_FAILED : STATUS_BAD_INPUT, "cannot write %s: %s", shown,
                strerror(errno));
}

static bool is_file_of(const NameLock *lock, const char *path) {
    struct stat facts;
    return lstat(path, &facts) == 0 && facts.st_dev == lock->facts.st_dev &&
           facts.st_ino == lock->facts.st_ino;
}

void name_lock_give_up(NameLock *lock) {
    for (NameLock **link = &held; *link; link = &(*link)->older)
        if (*link == lock) {
            *link = lock->older;
            break;
        }
    if (lock->descriptor >= 0)
        close(lock->descriptor);
    lock->descriptor = -1;
}

static void release(void *lock) {
    name_lock_give_up(lock);
}

// The holder before may have removed the file just as it was opened, which makes its lock void.
static Status try_once(NameLock *lock, bool *taken) {
    lock->descriptor = open(lock->path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (lock->descriptor < 0 || fstat(lock->descriptor, &lock->facts) != 0)
        return cannot_write(errno == EACCES && access(lock->path, F_OK) == 0 ? lock->path
                                                                             : lock->shown);
    const bool busy = flock(lock->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    *taken = !busy && is_file_of(lock, lock->path);
    if (!*taken)
        name_lock_give_up(lock);
    return STATUS_OK;
}

Status name_lock_take(Arena *arena, const char *target, const char *shown, bool patient,
                      NameLock **result) {
    NameLock *lock = ARENA_ALLOC(arena, NameLock, 1);
    *lock = (NameLock){.target = arena_printf(arena, "%s", target),
                       .path = arena_printf(arena, "%s" LOCK_SUFFIX, target),
                       .shown = arena_printf(arena, "%s", shown),
                       .descriptor = -1};
    arena_defer(arena, release, lock);
    for (const NameLock *own = held; own; own = own->older)
        REQUIRE(!is_file_of(own, lock->path),
                "two results would be the same file, %s and %s; choose another name for one",
                own->shown, shown);
    for (int waits = 0;; waits++) {
        bool taken = false;
        TRY(try_once(lock, &taken));
        if (taken)
            break;
        REQUIRE(patient && waits < PATIENT_WAITS,
                "another command is writing %s; wait for it to end, or choose another name", shown);
        usleep(WAIT_MICROSECONDS);
    }
    lock->older = held;
    *result = held = lock;
    return STATUS_OK;
}

void name_lock_remove(NameLock *lock) {
    if (!lock || lock->descriptor < 0)
        return;
    if (is_file_of(lock, lock->path))
        unlink(lock->path);
    name_lock_give_up(lock);
}

void name_lock_sweep(const NameLock *lock) {
    Arena arena = {0};
    const char *prefix = arena_printf(&arena, "%s" PARTIAL_INFIX,
                                      basename(arena_printf(&arena, "%s", lock->target)));
    DIR *listing = opendir(dirname(arena_printf(&arena, "%s", lock->target)));
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0)
            continue;
        const char *number = entry->d_name + strlen(prefix);
        if (*number && !number[strspn(number, "0123456789abcdef")])
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    if (listing)
        closedir(listing);
    arena_free(&arena);
}

Bytes *name_lock_read_note(Arena *arena, const NameLock *lock) {
    Bytes *note = arena_bytes(arena);
    struct stat facts;
    if (fstat(lock->descriptor, &facts) != 0 || facts.st_uid != geteuid() || !facts.st_size ||
        facts.st_size > MAX_NOTE_BYTES)
        return note;
    void *read = arena_alloc(arena, (size_t)facts.st_size, 1);
    if (pread(lock->descriptor, read, (size_t)facts.st_size, 0) == facts.st_size)
        bytes_append(note, read, (size_t)facts.st_size);
    return note;
}

bool name_lock_write_note(const NameLock *lock, const Bytes *note) {
    errno = ENOSPC; // what a short write means
    return ftruncate(lock->descriptor, 0) == 0 &&
           pwrite(lock->descriptor, note->items, note->count, 0) == (ssize_t)note->count &&
           fsync(lock->descriptor) == 0;
}
