// Preloaded, it makes every rank but the first look files up as another node of NFS does: a name
// that was missing stays missing until its directory is opened. NFS_MISSING starts as such a name,
// and NFS_NOCTO makes opening useless.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT and O_TMPFILE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { NAMES = 256 };
static char missing[NAMES][PATH_MAX];
static size_t count;

static void remember(const char *path) {
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    if (path && strstr(path, ".h5") && rank && strcmp(rank, "0") != 0 && count < NAMES)
        snprintf(missing[count++], PATH_MAX, "%s", path);
}

__attribute__((constructor)) static void start(void) {
    remember(getenv("NFS_MISSING"));
}

static bool is_remembered(const char *path) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(missing[i], path) == 0) {
            errno = ENOENT;
            return true;
        }
    return false;
}

static int noted(const char *path, int result) {
    if (result != 0 && errno == ENOENT)
        remember(path);
    return result;
}

static void forget_names_in(int directory) {
    struct stat opened, parent;
    for (size_t i = 0; i < count && fstat(directory, &opened) == 0; i++) {
        char path[PATH_MAX];
        const char *slash = strrchr(missing[i], '/');
        snprintf(path, sizeof path, "%.*s.", slash ? (int)(slash + 1 - missing[i]) : 0, missing[i]);
        if (fstatat(AT_FDCWD, path, &parent, 0) == 0 && parent.st_ino == opened.st_ino)
            *missing[i] = '\0';
    }
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved
int access(const char *path, int mode) {
    int (*real)(const char *, int) = dlsym(RTLD_NEXT, "access");
    return is_remembered(path) ? -1 : noted(path, real(path, mode));
}

int stat(const char *path, struct stat *facts) {
    return is_remembered(path) ? -1 : noted(path, fstatat(AT_FDCWD, path, facts, 0));
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    const mode_t mode =
        flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    const int descriptor = openat(AT_FDCWD, path, flags, mode);
    if (descriptor >= 0 && flags & O_DIRECTORY && !getenv("NFS_NOCTO"))
        forget_names_in(descriptor);
    return descriptor;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
