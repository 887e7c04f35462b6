// How long a proof would take on many GPUs: the times of its forks, replayed through the prover's
// own placement over assumed links. docs/performance.md compares this with measured times.
#pragma once

#include "base/summary.h"
#include "output/output.h"
#include "prover/claim.h"

typedef struct {
    double seconds;
    double slow_seconds;     // with slower ranks and links
    double cold_seconds;     // with the time to read the weights and send them to their users
    double one_rank_seconds; // as if one rank had room for it all
    size_t recorded_forks;   // that have the very size of one that ran; the others are scaled
    size_t peak_bytes;
    Timeline timeline; // of the first case
} Projection;

// `recorded` is a proof that ran, of any length. Without one, times come from rates fitted on an
// H100.
Projection projection_of(Arena *arena, const Forecast *forecast, const Timeline *recorded);
void projection_summarise(const Projection *projection, const Forecast *forecast, Summary *summary);

// The group /run/forks of a result. The first is collective.
void timeline_write(Output *output, const Timeline *timeline);
Status timeline_read(Arena *arena, const char *path, Timeline *timeline);
