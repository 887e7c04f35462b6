#include "base/child.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/signals.h"

// A child that gets less than this share of a core is taken to be blocked.
enum { SLOWEST_SHARE = 20 };

static int stream_to_parent = -1; // set in the child alone

static void lower_limit(int resource, rlim_t most) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur < most)
        most = limit.rlim_cur;
    if (setrlimit(resource, &(struct rlimit){most, most}) != 0)
        _exit(STATUS_FAILED);
}

// CUDA and AddressSanitizer reserve terabytes, so only a limit on growth suits every host.
static void limit_growth(size_t bytes) {
    char pages[32];
    FILE *sizes = fopen("/proc/self/statm", "re");
    if (!sizes)
        return;
    if (fgets(pages, sizeof pages, sizes))
        lower_limit(RLIMIT_AS, strtoull(pages, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE) + bytes);
    (void)fclose(sizes);
}

// Other signals stay blocked: one that is sent to the whole job is the parent's to answer.
static void confine(ChildLimits limits) {
    const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGPROF};
    sigset_t unblocked;
    sigemptyset(&unblocked);
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        sigaction(fatal[i], &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        sigaddset(&unblocked, fatal[i]);
    }
    temporary_forget_all();
    limit_growth(limits.bytes);
    lower_limit(RLIMIT_CPU, limits.seconds);
    lower_limit(RLIMIT_FSIZE, 0); // the host may have files open, with changes yet to be written
    lower_limit(RLIMIT_CORE, 0);
    prctl(PR_SET_DUMPABLE, 0); // a core that is piped to a program ignores the limit
    sigprocmask(SIG_UNBLOCK, &unblocked, NULL);
}

Status child_start(ChildLimits limits, Status (*work)(void *), void *context, Child *child) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(STATUS_FAILED, "cannot connect to a new process: %s", strerror(errno));
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before); // on Linux, of this thread alone
    const pid_t process = fork();
    if (process == 0) {
        close(ends[0]);
        stream_to_parent = ends[1];
        confine(limits);
        // Its own guard, or a lack of memory would return to the host's code in this process too.
        const Status status = guarded(work, context);
        shutdown(stream_to_parent, SHUT_WR); // another thread's child may hold a copy of this end
        _exit((int)status);
    }
    const int error = errno;
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    *child = (Child){process, ends[0], (int)limits.seconds * SLOWEST_SHARE * 1000};
    if (process > 0)
        return STATUS_OK;
    close(ends[0]);
    return FAIL(STATUS_FAILED, "cannot start a process: %s", strerror(error));
}

bool child_receive(Child *child, void *to, size_t bytes) {
    // In short waits, since a host's timer may interrupt every long one.
    enum { WAIT_MS = 10 };
    for (size_t done = 0, silent_ms = 0; done < bytes;) {
        if (poll(&(struct pollfd){.fd = child->stream, .events = POLLIN}, 1, WAIT_MS) <= 0) {
            if ((silent_ms += WAIT_MS) > (size_t)child->patience_ms)
                return false;
            continue;
        }
        const ssize_t count = read(child->stream, (char *)to + done, bytes - done);
        child->ended = count == 0;
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        done += count > 0 ? (size_t)count : 0;
        silent_ms = 0;
    }
    return true;
}

void child_finish(Child *child) {
    if (!child->ended) // or else the host may have reaped it, and its number be another's
        kill(child->process, SIGKILL);
    close(child->stream);
    while (waitpid(child->process, NULL, 0) < 0 && errno == EINTR) {
    }
}

void child_send(const void *from, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t count = write(stream_to_parent, (const char *)from + done, bytes - done);
        if (count < 0 && errno != EINTR)
            _exit(STATUS_FAILED);
        done += count > 0 ? (size_t)count : 0;
    }
}

void child_allow(double seconds) {
    const time_t whole = (time_t)seconds;
    const struct timeval time = {whole, (suseconds_t)((seconds - (double)whole) * 1e6)};
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = time}, NULL);
}
