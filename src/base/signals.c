#include "base/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/watchdog.h"

// A command has a few files under way at once; any past these would be left behind by a signal.
static _Atomic(const char *) temporaries[64];
static atomic_bool stop_requested;
static atomic_int child, kept_status;
// Not a signal mask, since any thread of MPI or OpenMP may take the signal.
enum { NOT_HELD = -1 };
static atomic_int held_signal = NOT_HELD; // 0 while held, until one comes

static void replace_temporary(const char *old, const char *replacement) {
    for (size_t i = 0; i < COUNT_OF(temporaries); i++) {
        const char *expected = old;
        if (atomic_compare_exchange_strong(&temporaries[i], &expected, replacement))
            return;
    }
}

void temporary_remember(const char *path) {
    replace_temporary(NULL, path);
}

void temporary_forget(const char *path) {
    replace_temporary(path, NULL);
}

void temporary_forget_all(void) {
    for (size_t i = 0; i < COUNT_OF(temporaries); i++)
        atomic_store(&temporaries[i], NULL);
}

void temporary_remove_all(void) {
    for (size_t i = 0; i < COUNT_OF(temporaries); i++) {
        const char *path = atomic_load(&temporaries[i]);
        if (path)
            unlink(path);
    }
}

void signals_forward_to(int process) {
    atomic_store(&child, process);
}

static void forward(int number) {
    const int process = atomic_load(&child), saved = errno;
    if (process > 0)
        kill(process, number);
    errno = saved;
}

static void on_stop_request(int number) {
    forward(number);
    atomic_store(&stop_requested, true);
}

static void on_termination(int number) {
    if (atomic_compare_exchange_strong(&held_signal, &(int){0}, number))
        return;
    forward(number);
    temporary_remove_all();
    if (number == SIGTERM && atomic_load(&kept_status))
        _exit(atomic_load(&kept_status));
    raise(number); // the handler has been reset
}

void signals_keep_status(int status) {
    atomic_store(&kept_status, status);
}

void signals_hold(void) {
    atomic_compare_exchange_strong(&held_signal, &(int){NOT_HELD}, 0); // and keep one that has come
}

void signals_release(void) {
    const int number = atomic_exchange(&held_signal, NOT_HELD);
    if (number > 0)
        on_termination(number);
}

void signals_install(void) {
    watchdog_enable();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_stop_request, .sa_flags = SA_RESTART},
              NULL);
    signal(SIGXFSZ, SIG_IGN); // a file size limit is then a failed write, with a message
    const int endings[] = {SIGHUP, SIGINT, SIGTERM, SIGXCPU};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction action;
        sigaction(endings[i], NULL, &action);
        if (action.sa_handler == SIG_IGN) // as under nohup
            continue;
        action = (struct sigaction){.sa_handler = on_termination, .sa_flags = (int)SA_RESETHAND};
        sigaction(endings[i], &action, NULL);
    }
}

bool signals_stop_requested(void) {
    return atomic_load(&stop_requested);
}
