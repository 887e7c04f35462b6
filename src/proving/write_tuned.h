// Writing what training leaves: the trained model, and the optimiser's settings and state.
// Collective, as output.h is.
#pragma once

#include "proving/proving.h"
#include "proving/write.h"

void write_progress(Output *output, const char *object, Progress progress);
// Nothing unless it is present.
void write_tuning(Output *output, const Tuning *tuning);
// What `reference_read` reads, in a file that will be named `own`.
void write_reference(Output *output, const char *own, const char *object, const char *name,
                     const char *target);

typedef struct {
    const char *path;
    const Model *before;
    const Claim *claim;
    Commitment *weights, *state; // the new ones; the second may be NULL
    BaseChoice base;
} TrainedModel;

Status write_trained_model(Output *output, Cluster *cluster, Cluster *team,
                           const TrainedModel *trained);
