#include "base/log.h"

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "base/progress.h"
#include "base/status.h"
#include "base/unicode.h"

enum { BAR_WIDTH = 20, LINE_BYTES = 256, BEAT_NANOSECONDS = 100 * 1000 * 1000 };
static const double BAR_AFTER_S = 0.5, LINE_INTERVAL_S = 8;

// The heartbeat is a thread, so that it speaks during the longest kernel, wait or child process.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool enabled, terminal, bar_showing, beating;
    double interval, last_line;
    const char *command; // NULL while none runs
    double command_began;
    ProgressState progress, detail;
    bool has_child;
    int child_reports;
} state;

static _Thread_local ProgressListener *listener;

double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void enter(void) {
    pthread_mutex_lock(&lock);
}

static void leave(void) {
    pthread_mutex_unlock(&lock);
}

void log_enable(bool enabled) {
    const char *chosen = getenv("TESSERA_PROGRESS_SECONDS");
    const double interval = chosen ? strtod(chosen, NULL) : 0;
    enter();
    state.enabled = enabled;
    state.terminal = isatty(STDERR_FILENO);
    state.interval = interval > 0 ? interval : LINE_INTERVAL_S;
    leave();
}

// ---- Lines. The static functions need the lock. ----

static void clear_bar(void) {
    if (state.bar_showing)
        (void)fputs("\r\033[K", stderr);
    state.bar_showing = false;
}

// One write a line, which a launcher then keeps whole.
static void print_line(const char *prefix, const char *text) {
    clear_bar();
    (void)fprintf(stderr, "%s%s\n", prefix, text);
    state.last_line = clock_seconds();
}

static void print_formatted(const char *prefix, const char *format, va_list arguments) {
    char text[STATUS_MESSAGE_BYTES];
    (void)vsnprintf(text, sizeof text, format, arguments);
    enter();
    if (state.enabled)
        print_line(prefix, text);
    leave();
}

void log_note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_formatted("", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_formatted("warning: ", format, arguments);
    va_end(arguments);
}

// A message may quote someone else's file, which must not get to draw on the terminal.
void log_failure(void) {
    char text[STATUS_MESSAGE_BYTES];
    (void)snprintf(text, sizeof text, "%s", status_message());
    unicode_mask_unprintable(text);
    enter();
    print_line("tessera: ", text);
    leave();
}

// ---- The heartbeat ----

static void draw_bar(double share, const char *text) {
    char bar[BAR_WIDTH + 4] = "", line[LINE_BYTES + sizeof bar];
    if (!isnan(share)) {
        memcpy(bar, "[....................] ", sizeof bar);
        memset(bar + 1, '#', (size_t)(share * BAR_WIDTH));
    }
    (void)snprintf(line, sizeof line, "%s%s", bar, text);
    struct winsize window; // a bar that wrapped could not be drawn over
    const bool is_known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col;
    (void)fprintf(stderr, "\r\033[K%.*s", (is_known ? window.ws_col : 80) - 1, line);
    state.bar_showing = true;
}

static void hear_child(double now) {
    char record[LINE_BYTES] = "", *what;
    if (state.child_reports < 0 || pread(state.child_reports, record, sizeof record - 1, 0) <= 0)
        return;
    const size_t done = strtoull(record, &what, 10), total = strtoull(what, &what, 10);
    what += *what == ' ';
    progress_set_phase(&state.progress, what);
    progress_set_share(&state.progress, what, done, total, now);
}

static void beat(void) {
    const double now = clock_seconds();
    // A child writes lines of its own, which would land in the middle of a bar.
    const bool draws = state.terminal && !state.has_child;
    if (state.has_child)
        hear_child(now);
    if (now - state.last_line < (draws ? fmin(BAR_AFTER_S, state.interval) : state.interval))
        return;
    char text[LINE_BYTES];
    const bool shows_detail = state.detail.done < state.detail.total &&
                              !(progress_seconds_left(&state.progress, now) > 0);
    const ProgressState *shown = shows_detail ? &state.detail : &state.progress;
    progress_describe(shown, state.command, now - state.command_began, now, text, sizeof text);
    if (draws)
        draw_bar(progress_share(shown), text);
    else
        print_line("", text);
}

static sem_t has_begun;

static void *keep_beating(void *unused) {
    sem_post(&has_begun);
    for (;;) {
        nanosleep(&(struct timespec){.tv_nsec = BEAT_NANOSECONDS}, NULL);
        enter();
        if (state.enabled && state.command)
            beat();
        leave();
    }
    return unused;
}

// Signals stay with the other threads. A thread may allocate as it begins, and AddressSanitizer's
// heap would stay locked in a child that was forked just then, so this waits until it has begun.
static void start_beating(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    sem_init(&has_begun, 0, 0);
    state.beating = pthread_create(&thread, NULL, keep_beating, NULL) == 0;
    if (state.beating) {
        sem_wait(&has_begun);
        pthread_detach(thread);
        pthread_atfork(enter, leave, leave);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

const char *log_command(const char *name) {
    enter();
    const char *outer = state.command;
    clear_bar();
    state.command = name;
    state.command_began = clock_seconds();
    if (!outer)
        state.last_line = state.command_began;
    state.progress = state.detail = (ProgressState){0};
    if (name && state.enabled && !state.beating)
        start_beating();
    leave();
    return outer;
}

void log_child(bool is_running, int reports) {
    enter();
    clear_bar();
    if (state.has_child && state.child_reports >= 0)
        state.progress = (ProgressState){0};
    state.has_child = is_running;
    state.child_reports = reports;
    leave();
}

// ---- What the work reports ----

ProgressListener *log_listen(ProgressListener *next) {
    ProgressListener *before = listener;
    listener = next;
    return before;
}

void log_phase(const char *name) {
    enter();
    progress_set_phase(&state.progress, name);
    leave();
    if (listener && progress_set_phase(&listener->progress, name))
        listener->hear(listener);
}

void log_progress(const char *what, size_t done, size_t total) {
    const double now = clock_seconds();
    enter();
    progress_set_share(&state.progress, what, done, total, now);
    leave();
    if (listener) {
        progress_set_share(&listener->progress, what, done, total, now);
        listener->hear(listener);
    }
}

void log_detail(const char *what, size_t done, size_t total) {
    enter();
    progress_set_share(&state.detail, what, done, total, clock_seconds());
    leave();
}
