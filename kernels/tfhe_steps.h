// The operations of tfhe.h that are written element by element. The back ends add only the loop.
#pragma once

#include "kernels/tfhe.h"

// Items are ordered [sample][run of words][output][word of the run]. Neighbouring outputs read the
// same inputs, so a run of all the inputs is fetched once and then found in the cache.
SCALAR void tfhe_convolve_at(const TfheConvolution *job, size_t item) {
    const TfheStencils *term = &job->term;
    const size_t words = job->words, run = tfhe_run_words(words), runs = div_ceil(words, run);
    const size_t output = item / run % term->outputs, slab = item / run / term->outputs;
    const size_t sample = slab / runs, word = slab % runs * run + item % run;
    if (word >= words)
        return;
    const uint64_t *window =
        job->in + (sample * term->inputs + term->origin[output]) * words + word;
    const uint32_t *taps = term->starts + term->stencil[output];
    uint64_t *out = job->out + (sample * term->outputs + output) * words + word;
    uint64_t sum = !job->bias ? *out : word + 1 == words ? job->bias[output] : 0;
    for (uint32_t tap = taps[0], end = taps[1]; tap < end; tap++)
        sum += (uint64_t)term->weights[tap] * window[term->offsets[tap] * words];
    *out = sum;
}
