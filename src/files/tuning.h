// Reading an optimiser's settings and the public side of its state. proving/write_tuned.h writes
// them.
#pragma once

#include "files/models.h"

// The attributes of an object.
Status progress_read(const StoreFile *file, const char *object, Progress *progress);
// The group /state of a public model, if it has one.
Status state_read(const StoreFile *file, OptimiserState *state);
// Of a proof of training; not present if it names no optimiser. The loss scale of the state before
// is left for the model to give.
Status tuning_read(const StoreFile *file, Tuning *tuning);
// The tensors under /state in a model's file.
Secrets model_state(const Model *model);
