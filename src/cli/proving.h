// What the commands that commit and prove have in common.
#pragma once

#include "cli/command.h"
#include "model/precious.h"
#include "model/prover/key.h"
#include "model/prover/write.h"
#include "model/samples.h"
#include "store/checkpoint.h"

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
    {                                                                                              \
        "checkpoint", OPTION_PATH, "DIR",                                                          \
            .help = "save there after each segment, and resume from there"                         \
    }
#define LOSS_OPTION                                                                                \
    { "loss", OPTION_CHOICE, "mse|cross-entropy", "as in PyTorch", .fallback = "mse" }
#define BUDGET_OPTION                                                                              \
    {                                                                                              \
        "budget", OPTION_NUMBER, "N",                                                              \
            "the proofs through which the commitment hides (default: 1000)",                       \
            .min = 1, .max = CLAIM_MAX_OPENINGS - RESERVED_OPENINGS                                \
    }
#define SEGMENT_OPTION_FROM(cells)                                                                 \
    {                                                                                              \
        "segment-cells", OPTION_NUMBER, "N",                                                       \
            "cells proved at a time; fewer take less memory and give a longer proof",              \
            .fallback = #cells, .min = 1, .max = MAX_SEGMENT_CELLS                                 \
    }
#define SEGMENT_OPTION SEGMENT_OPTION_FROM(134217728)
// A range proof commits to none of its cells, so twice as many take about the same memory.
#define RANGE_SEGMENT_OPTION SEGMENT_OPTION_FROM(268435456)

// NAME.h5 or NAME.pub.h5 gives NAME.KIND.h5.
const char *sibling_path(Arena *arena, const char *path, const char *kind);
// The value of an option that names a file, or else the sibling of `beside`.
const char *path_or_sibling(Call *call, const char *option, const char *beside, const char *kind);
// From --budget and --no-hiding; `budget` is the default.
size_t chosen_budget(const Call *call, size_t budget);
Status check_budget_options(const Options *options);
Binding binding_for_budget(size_t budget);

// Everything that outlives one proof, released with the arena.
Openers *openers_new(Arena *arena);
// Checks that the key belongs to the model, and prepares to open the model's commitment.
Status open_model_key(Call *call, const Model *model, Key *key, Openers *openers);

// Opens --input and sets the claim's samples, and with --generate its ports.
Status open_inputs(Call *call, const char *option, Claim *claim, Samples *samples);
// Opens --labels if it is given, checks this rank's part of the samples, and has the claim read
// them from `samples`, which must outlive it.
Status open_private_data(Call *call, Samples *samples, Claim *claim);

// A proof by `prove` or `train`, from its files to its bytes.
typedef struct {
    Model model;
    Key key, data_key; // the second only with --data
    Samples samples;
    Claim claim;
    bool hides[ROLES];
    Openers *openers;
    Seed fresh; // every secret of this proof derives from it
    Output *output;
    Slot *slots[2];
    Checkpoint checkpoint;
    const uint8_t *earlier; // the part of the proof that was saved
    size_t earlier_bytes;
    Bytes proof;
    double seconds;
} Proving;

// Collective. Opens the model, its key and the data, of which it reads `most_samples` at most.
Status proving_open(Call *call, ClaimKind kind, bool is_private, size_t most_samples,
                    Proving *proving);
// Checks memory and creates the result. Then either resumes, with the saved seed, or draws a seed
// and takes a slot of each budget.
Status proving_begin(Call *call, Proving *proving);
// Proves the claim, and writes it to the result, which is left to commit.
Status proving_run(Call *call, Proving *proving);
// Gives the files their names, removes the checkpoint and sums up.
Status proving_finish(Call *call, const Proving *proving, Output *const *outputs, size_t count);

// A public file and its key. Commit them in this order, the key first. Both are marked
// as seeded if the key is.
enum { KEY_FILE, PUBLIC_FILE };
Status create_published(Call *call, const char *public_path, const char *format, const Key *key,
                        bool replace_key, Output *outputs[2]);
