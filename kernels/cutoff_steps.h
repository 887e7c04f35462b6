// The search for a row's cutoff, which both back ends run a bit at a time, from the top.
#pragma once

#include "kernels/tensor_steps.h"

// A key, and under it the position, which breaks ties.
SCALAR unsigned cutoff_order_bits(const CutoffJob *job) {
    return job->key_bits + job->lg_length;
}

// The amounts of elements first, first + step, ... of output i's row whose order is under `bound`.
SCALAR int64_t cutoff_amount_under(const CutoffJob *job, size_t i, uint128 bound, size_t first,
                                   size_t step) {
    const size_t row = shard_position(&job->shard, i) << job->lg_length;
    const int64_t key_bound = (int64_t)(bound >> job->lg_length);
    const size_t position_bound = (size_t)bound & (pow2(job->lg_length) - 1);
    int64_t sum = 0;
    for (size_t j = first; j < job->length; j += step)
        if (values_load(job->keys, row + j) < key_bound + (j < position_bound))
            sum += values_load(job->amounts, row + j);
    return sum;
}

// `order` is the greatest under which the amounts fall short of the goal.
SCALAR void cutoff_store(const CutoffJob *job, size_t i, uint128 order) {
    values_store(job->out, i, (int64_t)((size_t)order & (pow2(job->lg_length) - 1)));
}

// Padding has no row, and its search no steps.
SCALAR unsigned cutoff_steps(const CutoffJob *job, size_t i) {
    return shard_contains(&job->shard, shard_position(&job->shard, i)) ? cutoff_order_bits(job) : 0;
}
