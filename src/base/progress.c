#include "base/progress.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static bool rename_to(char name[PROGRESS_NAME_BYTES], const char *next) {
    if (strncmp(name, next, PROGRESS_NAME_BYTES - 1) == 0)
        return false;
    (void)snprintf(name, PROGRESS_NAME_BYTES, "%.*s", PROGRESS_NAME_BYTES - 1, next);
    return true;
}

bool progress_set_phase(ProgressState *progress, const char *name) {
    if (progress->done >= progress->total) // what was counted is over
        progress->done = progress->total = 0;
    return rename_to(progress->phase, name);
}

void progress_set_share(ProgressState *progress, const char *what, size_t done, size_t total,
                        double now) {
    if (rename_to(progress->what, what) || total != progress->total || done < progress->done) {
        progress->first_done = done;
        progress->first_time = now;
    }
    if (done != progress->done)
        progress->time = now;
    progress->done = done;
    progress->total = total;
}

double progress_share(const ProgressState *progress) {
    return progress->total ? fmin((double)progress->done / (double)progress->total, 1) : NAN;
}

double progress_seconds_left(const ProgressState *progress, double now) {
    if (progress->total && progress->done >= progress->total)
        return 0;
    if (!progress->total || progress->done <= progress->first_done)
        return NAN;
    const double ratio = (double)(progress->total - progress->done) /
                         (double)(progress->done - progress->first_done);
    const double left = (progress->time - progress->first_time) * ratio - (now - progress->time);
    // Once it is overdue, the step that is under way counts towards the pace too.
    return left > 0 ? left : (now - progress->first_time) * ratio;
}

typedef struct {
    char text[48];
} Duration;

static Duration spell(double seconds) {
    const long whole = lround(fmax(seconds, 1));
    Duration out;
    if (whole < 60)
        (void)snprintf(out.text, sizeof out.text, "%ld s", whole);
    else if (whole < 3600)
        (void)snprintf(out.text, sizeof out.text, "%ld min %ld s", whole / 60, whole % 60);
    else
        (void)snprintf(out.text, sizeof out.text, "%ld h %ld min", whole / 3600, whole / 60 % 60);
    return out;
}

void progress_describe(const ProgressState *progress, const char *command, double seconds_so_far,
                       double now, char *text, size_t bytes) {
    if (progress->done >= progress->total) {
        (void)snprintf(text, bytes, "%s: %s%s%s so far", command, progress->phase,
                       *progress->phase ? ", " : "", spell(seconds_so_far).text);
        return;
    }
    char phase[PROGRESS_NAME_BYTES + 3] = "";
    if (*progress->phase && strcmp(progress->phase, progress->what) != 0)
        (void)snprintf(phase, sizeof phase, " (%s)", progress->phase);
    const double left = progress_seconds_left(progress, now);
    (void)snprintf(text, bytes, "%s: %s%s, %.0f%% done, %s%s %s", command, progress->what, phase,
                   floor(100 * progress_share(progress)), isnan(left) ? "" : "about ",
                   spell(isnan(left) ? seconds_so_far : left).text,
                   isnan(left) ? "so far" : "left");
}
