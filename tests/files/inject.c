// Preloaded into the program, it makes the FAULT_AT-th call that renames, syncs or removes a file
// go wrong, or else the rename to a path that ends in FAULT_ON. FAULT is a signal's number, or 0
// for a full disk.
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/fcntl.h>

static bool is_chosen(const char *new_name) {
    static long calls;
    const char *at = getenv("FAULT_AT"), *on = getenv("FAULT_ON");
    if (at)
        return ++calls == strtol(at, NULL, 10);
    return on && strlen(new_name) >= strlen(on) &&
           strcmp(new_name + strlen(new_name) - strlen(on), on) == 0;
}

static bool fails(const char *new_name) {
    static const char notice[] = "fault injected\n";
    const char *fault = getenv("FAULT");
    if (!fault || !is_chosen(new_name) || write(STDERR_FILENO, notice, sizeof notice - 1) < 0)
        return false;
    const int number = (int)strtol(fault, NULL, 10);
    if (number)
        (void)raise(number);
    errno = ENOSPC;
    return number == 0;
}

int rename(const char *from, const char *to) {
    return fails(to) ? -1 : (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}

int fsync(int descriptor) {
    return fails("") ? -1 : (int)syscall(SYS_fsync, descriptor);
}

// Removing needs no room.
int unlink(const char *path) {
    (void)fails("");
    return (int)syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}
