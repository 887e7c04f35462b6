#include "base/watchdog.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/signals.h"
#include "base/status.h"

// Of the reading thread's processor time, so that a busy machine or a slow disk refuses nothing.
// A file gets one more for each 16 MiB.
enum { LEAST_SECONDS = 3, MOST_SECONDS = 60, LG_BYTES_PER_SECOND = 24 };

static const int FATAL[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
static struct sigaction actions_before[COUNT_OF(FATAL)];
static _Thread_local pid_t enabled_in; // a child has limits of its own
static _Thread_local _Atomic(const char *) reading;
static _Thread_local unsigned depth;
static time_t deadline;

static time_t thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec;
}

static void give_up(const char *what) {
    const char *const words[] = {"tessera: ", reading, " is damaged: HDF5 ", what,
                                 " on it; restore the file from a copy, or make it again\n"};
    temporary_remove_all();
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (write(STDERR_FILENO, words[i], strlen(words[i])) < 0)
            break;
    _exit(STATUS_BAD_INPUT);
}

static void on_crash(int number) {
    if (reading)
        give_up("crashed");
    raise(number); // another thread's fault; the handler has been reset
}

static void on_tick(int number) {
    (void)number;
    if (reading && thread_seconds() > deadline)
        give_up("loops");
}

void watchdog_enable(void) {
    enabled_in = getpid();
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
}

void watchdog_begin(const char *path) {
    if (depth++ || enabled_in != getpid())
        return;
    struct stat facts = {0};
    stat(path, &facts);
    const time_t seconds = LEAST_SECONDS + (facts.st_size >> LG_BYTES_PER_SECOND);
    deadline = thread_seconds() + (seconds < MOST_SECONDS ? seconds : MOST_SECONDS);
    reading = path;
    const struct sigaction action = {.sa_handler = on_crash, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(FATAL); i++)
        sigaction(FATAL[i], &action, &actions_before[i]);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{.tv_sec = 1}, {.tv_sec = 1}}, NULL);
}

void watchdog_end(void) {
    if (--depth || !reading)
        return;
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
    for (size_t i = 0; i < COUNT_OF(FATAL); i++)
        sigaction(FATAL[i], &actions_before[i], NULL);
    reading = NULL;
}
