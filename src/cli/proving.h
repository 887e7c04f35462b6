// The options and the summary lines that the commands of src/proving share.
#pragma once

#include "cli/command.h"
#include "proving/proving.h"

#define MODEL_OPTION                                                                               \
    {                                                                                              \
        "model", OPTION_INPUT, "FILE", "the model that `import` wrote", .required = true,          \
                                                                        .positional = true         \
    }
#define INPUT_OPTION                                                                               \
    { "input", OPTION_INPUT, "ARRAY", "the samples, along the first axis", .required = true }
#define KEY_OPTION                                                                                 \
    { "key", OPTION_INPUT, "FILE", "the model's key (default: beside the model)" }
#define DATA_OPTION                                                                                \
    { "data", OPTION_INPUT, "FILE", "a commitment to the samples, from `commit --data`" }
#define GENERATE_OPTION                                                                            \
    {                                                                                              \
        "generate", OPTION_NUMBER, "N", "give a language model's next N tokens, greedily",         \
            .min = 1, .max = CLAIM_MAX_VALUES                                                      \
    }
#define CHECKPOINT_OPTION                                                                          \
    { "checkpoint", OPTION_PATH, "DIR", .help = "where to save progress, and resume from" }
#define LOSS_OPTION                                                                                \
    { "loss", OPTION_CHOICE, "mse|cross-entropy", "as in PyTorch", .fallback = "mse" }
#define BUDGET_OPTION                                                                              \
    {                                                                                              \
        "budget", OPTION_NUMBER, "N",                                                              \
            "the proofs through which the commitment hides (default: 1000)", .min = 1,             \
                                                                             .max = MAX_BUDGET     \
    }
#define TIMES_OPTION                                                                               \
    {                                                                                              \
        "times", OPTION_INPUT, "FILE",                                                             \
            .help = "project from the forks' times in this result of `prove --profile` or `bench`" \
    }
#define SEGMENT_OPTION                                                                             \
    {                                                                                              \
        "segment-cells", OPTION_NUMBER, "N",                                                       \
            "cells proved at a time; fewer take less memory and give a longer proof (default: "    \
            "2^27 or more, by the model's size)",                                                  \
            .min = 1, .max = MAX_SEGMENT_CELLS                                                     \
    }
#define FORK_OPTION                                                                                \
    {                                                                                              \
        "fork-cells", OPTION_NUMBER, "N",                                                          \
            "cells of a fork, a part that one GPU proves alone; fewer keep more GPUs busy and "    \
            "give a longer proof (default: 16 segments, up to 2^31)",                              \
            .min = 1, .max = MAX_FORK_CELLS                                                        \
    }
#define FORMAT_OPTION                                                                              \
    {                                                                                              \
        "format", OPTION_CHOICE, "1|2",                                                            \
            .help = "the proof format; a verifier of the first release needs 1 (default: 2)"       \
    }

// NULL unless --format is given.
const Format *option_format(const Options *options);
// From --budget and --no-hiding, which exclude each other.
BudgetChoice option_budget(const Options *options);
Status check_budget_options(const Options *options);

// The part of a request that `prove` and `train` have in common.
ProveRequest option_proof(const Options *options);
void summarise_proof(Summary *summary, const ProveRequest *request, const ProveResult *result);
