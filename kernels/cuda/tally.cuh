// Adding a block's values to tallies.
#pragma once

#include "kernels/arith/extension.h"
#include "kernels/cuda/launch.cuh"

// Adds every thread's values to as many tallies, with one atomic per word. The whole block calls.
template <unsigned COUNT>
static __device__ void block_tally(Tally *tallies, const Ext (&values)[COUNT]) {
    constexpr unsigned HALVES = 2 * EXT_DEGREE, WARPS = BLOCK_THREADS / 32;
    __shared__ uint64_t of_warps[WARPS][COUNT * HALVES];
#pragma unroll
    for (unsigned i = 0; i < COUNT * HALVES; i++) {
        // A tally keeps the 32-bit halves of each word in 64-bit sums, so that no carry is lost.
        // `__reduce_add_sync` wraps at 2^32, so a half is summed as two 16-bit quarters: 32 of
        // those stay under 2^21.
        const uint32_t half = (uint32_t)(values[i / HALVES].c[i % HALVES / 2] >> 32 * (i % 2));
        const uint64_t sum = __reduce_add_sync(~0U, half & 0xffff) +
                             ((uint64_t)__reduce_add_sync(~0U, half >> 16) << 16);
        if (threadIdx.x % 32 == 0)
            of_warps[threadIdx.x / 32][i] = sum;
    }
    __syncthreads();
    if (threadIdx.x < COUNT * HALVES) {
        unsigned long long sum = 0;
        for (unsigned warp = 0; warp < WARPS; warp++)
            sum += of_warps[warp][threadIdx.x];
        atomicAdd((unsigned long long *)&tallies[threadIdx.x / HALVES].halves[threadIdx.x % HALVES],
                  sum);
    }
    __syncthreads();
}
