#include "verifier/tuning.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/arith/blake2s.h"
#include "kernels/arith/goldilocks.h"

enum { MANTISSA_BITS = 16, UNIT_SCALE = 62 };
#define MAX_BETA 0.999999

const char *const OPTIMISER_NAMES[OPTIMISERS] = {
    [OPTIMISER_SGD] = "sgd", [OPTIMISER_MOMENTUM] = "momentum", [OPTIMISER_ADAMW] = "adamw"};

Tuning tuning_default(OptimiserKind kind) {
    const bool is_adamw = kind == OPTIMISER_ADAMW;
    return (Tuning){.present = true,
                    .optimiser = {kind, kind == OPTIMISER_SGD ? 0 : 0.9, is_adamw ? 0.999 : 0},
                    .epsilon = is_adamw ? 1e-8 : 0};
}

bool optimiser_equal(Optimiser a, Optimiser b) {
    return a.kind == b.kind && a.momentum == b.momentum && a.beta2 == b.beta2;
}

// Only one of the two zeros will do, since settings are hashed as they are stored.
static bool is_zero_or_in(double value, double low, double high) {
    return (value == 0 && !signbit(value)) || (value >= low && value <= high);
}

Status optimiser_check(Optimiser optimiser) {
    REQUIRE(is_zero_or_in(optimiser.momentum, 1e-3, MAX_BETA) &&
                is_zero_or_in(optimiser.beta2, 1e-3, MAX_BETA),
            "the momentum and beta2 must be 0, or lie between 0.001 and %g", MAX_BETA);
    REQUIRE(optimiser.kind != OPTIMISER_SGD || optimiser.momentum == 0,
            "a momentum needs the optimizer momentum or adamw");
    REQUIRE(optimiser.kind == OPTIMISER_ADAMW || optimiser.beta2 == 0,
            "beta2 needs the optimizer adamw");
    return STATUS_OK;
}

Status tuning_check(const Tuning *tuning) {
    TRY(optimiser_check(tuning->optimiser));
    REQUIRE(is_zero_or_in(tuning->epsilon, 1e-30, 1), "epsilon must lie between 0 and 1");
    REQUIRE(tuning->optimiser.kind == OPTIMISER_ADAMW || tuning->epsilon == 0,
            "epsilon needs the optimizer adamw");
    REQUIRE(is_zero_or_in(tuning->weight_decay, 1e-8, 100),
            "the weight decay must be 0, or lie between 1e-08 and 100");
    REQUIRE(is_zero_or_in(tuning->clip, 1e-4, 1e4),
            "the norm to clip to must lie between 0.0001 and 10000");
    REQUIRE(tuning->start <= MAX_TOTAL_STEPS && tuning->steps_before <= MAX_TOTAL_STEPS,
            "it starts past 2^40 samples or steps");
    REQUIRE(abs(tuning->lg_loss_scale) <= MAX_LG_LOSS_SCALE &&
                abs(tuning->lg_loss_scale_before) <= MAX_LG_LOSS_SCALE,
            "the loss scale must lie between 2^-%d and 2^%d", MAX_LG_LOSS_SCALE, MAX_LG_LOSS_SCALE);
    return STATUS_OK;
}

Progress tuning_progress(const Tuning *tuning, size_t steps) {
    return (Progress){tuning->optimiser, tuning->steps_before + steps, tuning->lg_loss_scale};
}

static Dyadic in_lowest_terms(int64_t mantissa, int scale) {
    if (mantissa == 0)
        return (Dyadic){0};
    const int zeros = __builtin_ctzll((uint64_t)mantissa);
    return (Dyadic){mantissa >> zeros, scale - zeros};
}

Dyadic dyadic_of(double x) {
    int exponent;
    const double fraction = frexp(x, &exponent);
    return in_lowest_terms(llround(ldexp(fraction, MANTISSA_BITS)), MANTISSA_BITS - exponent);
}

Dyadic average_share(double beta, size_t step) {
    const uint64_t one = pow2(UNIT_SCALE), base = (uint64_t)ldexp(beta, UNIT_SCALE);
    uint64_t power = one;
    for (int bit = 63; bit >= 0; bit--) {
        power = (uint64_t)(((uint128)power * power) >> UNIT_SCALE);
        if (step >> bit & 1)
            power = (uint64_t)(((uint128)power * base) >> UNIT_SCALE);
    }
    const uint128 numerator = one - base, denominator = one - power;
    int scale = 0;
    while (numerator << scale < denominator << (MANTISSA_BITS - 1))
        scale++;
    return in_lowest_terms(
        (int64_t)(((numerator << (scale + 1)) + denominator) / (2 * denominator)), scale);
}

struct SampleOrder {
    uint64_t seed;
    size_t samples, place;
    uint32_t *shuffled; // NULL if they are taken in order
    size_t settled;     // the places of this epoch that have their sample
};

SampleOrder *order_begin(Arena *arena, const Tuning *tuning, size_t samples) {
    SampleOrder *order = ARENA_ALLOC(arena, SampleOrder, 1);
    *order =
        (SampleOrder){.seed = tuning->shuffle_seed,
                      .samples = samples,
                      .place = tuning->start,
                      .shuffled = tuning->shuffled ? ARENA_ALLOC(arena, uint32_t, samples) : NULL};
    return order;
}

// One exchange of Fisher and Yates's shuffle.
static void settle_next(SampleOrder *order) {
    static const char purpose[] = "tessera shuffle 2";
    const size_t at = order->settled++;
    const uint64_t numbers[] = {order->seed, order->place / order->samples, at};
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, purpose, sizeof purpose);
    blake2s_update(&hash, numbers, sizeof numbers);
    const Digest digest = blake2s_end(&hash);
    uint64_t draw;
    memcpy(&draw, &digest, sizeof draw);
    const size_t other = at + draw % (order->samples - at);
    const uint32_t chosen = order->shuffled[other];
    order->shuffled[other] = order->shuffled[at];
    order->shuffled[at] = chosen;
}

size_t order_next(SampleOrder *order) {
    size_t sample = order->place % order->samples;
    if (order->shuffled) {
        if (sample == 0)
            order->settled = 0;
        for (size_t i = 0; order->settled == 0 && i < order->samples; i++)
            order->shuffled[i] = (uint32_t)i;
        while (order->settled <= sample)
            settle_next(order);
        sample = order->shuffled[sample];
    }
    order->place++;
    return sample;
}

size_t order_distinct(const Tuning *tuning, size_t samples, size_t count) {
    const bool is_one_epoch = tuning->start % samples + count <= samples;
    if (!tuning->shuffled || is_one_epoch || count >= 2 * samples)
        return min_size(samples, count);
    Arena arena = {0};
    SampleOrder *order = order_begin(&arena, tuning, samples);
    bool *seen = ARENA_ALLOC(&arena, bool, samples);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t sample = order_next(order);
        distinct += !seen[sample];
        seen[sample] = true;
    }
    arena_free(&arena);
    return distinct;
}
