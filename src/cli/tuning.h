// The options of an optimiser, which `train` and `plan` share.
#pragma once

#include "cli/command.h"
#include "proving/proving.h"

#define OPTIMIZER_OPTION                                                                           \
    {                                                                                              \
        "optimizer", OPTION_CHOICE, "sgd|momentum|adamw",                                          \
            .help = "as in PyTorch (default: the one that trained the model, or sgd)"              \
    }
#define WEIGHT_DECAY_OPTION                                                                        \
    { "weight-decay", OPTION_REAL, "W", "as in PyTorch", .fallback = "0" }
#define CLIP_OPTION                                                                                \
    { "clip", OPTION_REAL, "NORM", .help = "scale each step's gradients down to this global norm" }

// Of those three.
TuningRequest option_tuning(const Options *options);
Status check_tuning_options(const Options *options);
