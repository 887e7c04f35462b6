// Notes and progress on standard error. Silent until the program turns them on, on rank 0.
#pragma once

#include <stdbool.h>
#include <stddef.h>

void log_enable(bool enabled);
void log_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));
// Prints this thread's status message, whether or not notes are on.
void log_failure(void);

// While a command runs, its progress is shown: as a bar on a terminal, and in a log as a line after
// every few seconds of silence. NULL ends it. Returns the command that was running.
const char *log_command(const char *name);
// These two only record, so they are cheap enough to call at every step. The units are the
// caller's, and the time left follows from the first call on.
void log_phase(const char *name);
void log_progress(const char *what, size_t done, size_t total);
// For a long step that may be part of such a task. It is shown until the task has a pace of its
// own.
void log_detail(const char *what, size_t done, size_t total);
// Another program has begun or ceased to share standard error. It may keep "DONE TOTAL WHAT" at the
// start of the file `reports`, which is otherwise -1.
void log_child(bool is_running, int reports);

// Has this thread's phases and progress go to a listener too, or with NULL to none. Returns the
// one before.
struct ProgressListener *log_listen(struct ProgressListener *next);

// Seconds on a clock that never steps back.
double clock_seconds(void);
