#include "tfhe/outputs.h"

#include <math.h>

// A guard adds 1/64 of a turn to its alarm, and an alarm has at most 32 guards.
static const double LOUDEST_SILENCE = 1.0 / 128;

static bool is_silent(const uint64_t *alarms, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (fabs(torus_to_real(alarms[i])) > LOUDEST_SILENCE)
            return false;
    return true;
}

static double lead_of_best(const double *values, size_t count) {
    double best = -INFINITY, second = count == 1 ? 0 : -INFINITY;
    for (size_t i = 0; i < count; i++) {
        second = fmax(second, fmin(best, values[i]));
        best = fmax(best, values[i]);
    }
    return fabs(best - second);
}

TfheReading tfhe_decode_sample(const TfheEncoding *encoding, const uint64_t *phases,
                               double *values) {
    const size_t width = encoding->width;
    const size_t copies = encoding->copies;
    const bool refined = copies && is_silent(phases + (1 + copies) * width, encoding->alarms);
    for (size_t i = 0; i < width; i++) {
        const double coarse = encoding->scale[i] * torus_to_real(phases[i]);
        values[i] = encoding->offset[i] + coarse;
        // Each copy votes for the nearest value that has its fine digit.
        for (size_t copy = 1; refined && copy <= copies; copy++) {
            const double digit = encoding->period[i] * torus_to_real(phases[copy * width + i]);
            values[i] += remainder(digit - coarse, encoding->period[i]) / (double)copies;
        }
    }
    const double margin = refined ? encoding->refined_tie_margin : encoding->tie_margin;
    return (TfheReading){.refined = refined, .near_tie = lead_of_best(values, width) < margin};
}
