// How far some work has come, and how long the rest should take.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { PROGRESS_NAME_BYTES = 48 };

// Start from {0}. Times are `clock_seconds`.
typedef struct {
    char phase[PROGRESS_NAME_BYTES];
    char what[PROGRESS_NAME_BYTES]; // is counted; it may span several phases
    size_t first_done, done, total;
    double first_time, time;
} ProgressState;

// Whether it changed.
bool progress_set_phase(ProgressState *progress, const char *name);
void progress_set_share(ProgressState *progress, const char *what, size_t done, size_t total,
                        double now);

// Both are NAN if they are not known.
double progress_share(const ProgressState *progress);
double progress_seconds_left(const ProgressState *progress, double now);

// Such as "prove: proving (lookups), 37% done, about 1 min 20 s left".
void progress_describe(const ProgressState *progress, const char *command, double seconds_so_far,
                       double now, char *text, size_t bytes);

typedef struct ProgressListener {
    void (*hear)(struct ProgressListener *listener);
    ProgressState progress;
} ProgressListener;
