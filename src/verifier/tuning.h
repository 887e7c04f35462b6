// The settings of an optimiser, and the public numbers that follow from them. Every machine finds
// the same ones: docs/spec/tuning.md has the rules.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"
#include "base/status.h"

enum { MAX_LG_LOSS_SCALE = 20 };
#define MAX_TOTAL_STEPS ((int64_t)1 << 40)

// These numbers enter ids and transcripts.
typedef enum { OPTIMISER_SGD, OPTIMISER_MOMENTUM, OPTIMISER_ADAMW, OPTIMISERS } OptimiserKind;
extern const char *const OPTIMISER_NAMES[OPTIMISERS];

// What a state has to be made with, for it to mean anything. A factor that the kind lacks is 0.
typedef struct {
    OptimiserKind kind;
    double momentum; // AdamW's first beta
    double beta2;
} Optimiser;

// What is public of an optimiser's state.
typedef struct {
    Optimiser optimiser;
    size_t steps;      // since it was zero
    int lg_loss_scale; // which sets its units
} Progress;

typedef struct {
    bool present; // otherwise training is the first release's SGD, which keeps no state
    Optimiser optimiser;
    double epsilon, weight_decay, clip; // 0 if there is none
    int lg_loss_scale;
    bool shuffled;
    uint64_t shuffle_seed;
    size_t start; // the place, in the order of samples, at which the first step begins
    // Of the state that it goes on from; 0 if it starts from zero.
    size_t steps_before;
    int lg_loss_scale_before;
} Tuning;

// With PyTorch's defaults, but no weight decay.
Tuning tuning_default(OptimiserKind kind);
bool optimiser_equal(Optimiser a, Optimiser b);
Status optimiser_check(Optimiser optimiser);
Status tuning_check(const Tuning *tuning);
// Of the state that so many steps leave.
Progress tuning_progress(const Tuning *tuning, size_t steps);

// mantissa / 2^scale, where the mantissa is 0, or odd and below 2^16.
typedef struct {
    int64_t mantissa;
    int scale;
} Dyadic;
// `x` >= 0, rounded to 16 significant bits.
Dyadic dyadic_of(double x);
// (1 - beta) / (1 - beta^step): the share of that step's value in a bias-corrected moving average.
Dyadic average_share(double beta, size_t step);

// The samples in the order in which the steps take them, one epoch after another.
typedef struct SampleOrder SampleOrder;
SampleOrder *order_begin(Arena *arena, const Tuning *tuning, size_t samples);
size_t order_next(SampleOrder *order);
// How many different samples are among the first `count`.
size_t order_distinct(const Tuning *tuning, size_t samples, size_t count);
