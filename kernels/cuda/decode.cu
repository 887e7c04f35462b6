// The decoder's steps and its attention on the GPU. Its product is in decode_product.cu.
#include <cooperative_groups.h>

#include "kernels/backends.h"
#include "kernels/cuda/decode.cuh"
#include "kernels/decode_steps.h"

constexpr unsigned WARP = 32, ALL_LANES = ~0u;

// ---- Steps ----
//
// A run of steps is one launch, since each is far shorter than a launch. A team of threads takes
// each row: one block, or while there are few rows a cluster of them, where the GPU has clusters.

constexpr unsigned STEP_THREADS = 512, CLUSTER_BLOCKS = 8;

static __device__ __forceinline__ void wait_for_team() {
#if __CUDA_ARCH__ >= 900
    if (gridDim.x > 1) {
        cooperative_groups::this_cluster().sync();
        return;
    }
#endif
    __syncthreads();
}

static __device__ __forceinline__ int128 join_over_warp(const Step *step, int128 part) {
    for (unsigned distance = WARP / 2; distance; distance /= 2) {
        const uint64_t low = __shfl_xor_sync(ALL_LANES, (uint64_t)part, distance);
        const uint64_t high = __shfl_xor_sync(ALL_LANES, (uint64_t)(part >> 64), distance);
        part = parts_join(step, part, (int128)((uint128)high << 64 | low));
    }
    return part;
}

// An element is found by a thread, a warp or a block, the more the longer its terms are.
static __device__ __forceinline__ void reduce(const StepRow &row) {
    __shared__ int128 of_warps[STEP_THREADS / WARP];
    const Step *step = row.step;
    const unsigned lanes = step->terms < WARP                                  ? 1
                           : step->terms < 1024 || step->count > 4 * gridDim.x ? WARP
                                                                               : STEP_THREADS;
    const unsigned lane = threadIdx.x % lanes;
    for (unsigned i = (unsigned)thread_index() / lanes; i < step->count;
         i += gridDim.x * STEP_THREADS / lanes) {
        int128 part = step_part(&row, i, lane, lanes);
        if (lanes > 1)
            part = join_over_warp(step, part);
        if (lanes > WARP) {
            __syncthreads();
            if (lane % WARP == 0)
                of_warps[lane / WARP] = part;
            __syncthreads();
            for (unsigned warp = 1; lane == 0 && warp < STEP_THREADS / WARP; warp++)
                part = parts_join(step, part, of_warps[warp]);
        }
        if (lane == 0)
            step_finish(&row, i, part);
    }
}

// Element i of every step without terms goes to the same thread, which `Step.waits` relies on.
static __global__ void __launch_bounds__(STEP_THREADS, 2)
    run_steps(const __grid_constant__ Pass pass, const Step *stored, unsigned count) {
    __shared__ Step steps[RUN_MAX_STEPS];
    for (unsigned i = threadIdx.x; i < count * sizeof(Step) / sizeof(uint64_t); i += STEP_THREADS)
        ((uint64_t *)steps)[i] = ((const uint64_t *)stored)[i];
    await_earlier_kernels();
    __syncthreads();
    for (const Step *step = steps; step < steps + count; step++) {
        if (step->waits && step > steps)
            wait_for_team();
        const StepRow row = step_row(&pass, step, blockIdx.y);
        if (step_has_terms(step))
            reduce(row);
        else
            for (unsigned i = (unsigned)thread_index(); i < step->count;
                 i += gridDim.x * STEP_THREADS)
                step_element(&row, i);
    }
}

bool decode_has_clusters(Device *device) {
    static thread_local cudaFuncAttributes kernel;
    static thread_local int ordinal = -1;
    if (ordinal != device->ordinal && CUDA_CHECK(device, cudaFuncGetAttributes(&kernel, run_steps)))
        ordinal = device->ordinal;
    return kernel.ptxVersion >= 90;
}

static void cuda_run(Device *device, const Pass *pass, const Step *steps, size_t count) {
    unsigned blocks = decode_has_clusters(device) ? CLUSTER_BLOCKS : 1;
    while (blocks > 1 && blocks * pass->rows > 2 * (size_t)device->multiprocessors)
        blocks /= 2;
    launch_early(device, run_steps, {blocks, (unsigned)pass->rows}, STEP_THREADS, blocks, *pass,
                 steps, (unsigned)count);
}

// ---- Attention ----
//
// A block takes one row, up to HEADS heads that share their keys, and SLICE channels of the values.
// It meets the keys in tiles, one for each thread. The greatest score must be known first, so the
// scores of all tiles but the first are found twice.

constexpr unsigned TILE = 1024, SLICE = 128;
static_assert((uint64_t)SLICE << 31 << (ATTEND_MAX_VALUE_BITS - 1) <= (uint64_t)1 << 63);

template <int HEADS>
static __device__ __forceinline__ void find_scores(const StepRow &row, const int32_t *keys,
                                                   const int32_t (*queries)[HEADS],
                                                   int64_t scores[HEADS]) {
#pragma unroll
    for (int h = 0; h < HEADS; h++)
        scores[h] = 0;
    const unsigned channels = row.step->attention.channels;
#pragma unroll(HEADS == 1 ? 32 : 16)
    for (unsigned c = 0; c < channels; c++) {
        const int32_t key = keys[c * row.positions];
#pragma unroll
        for (int h = 0; h < HEADS; h++)
            scores[h] += (int64_t)key * queries[c][h];
    }
#pragma unroll
    for (int h = 0; h < HEADS; h++)
        scores[h] = hinted(&row, scores[h]);
}

// Gives every thread the greatest, or the sum, of the block's values.
template <bool SUMS>
static __device__ __forceinline__ int64_t join_over_block(int64_t value, int64_t of_warps[WARP]) {
    const auto over_warp = [](int64_t own) {
        for (unsigned distance = WARP / 2; distance; distance /= 2) {
            const int64_t other = __shfl_xor_sync(ALL_LANES, own, distance);
            own = SUMS ? own + other : max(own, other);
        }
        return own;
    };
    value = over_warp(value);
    if (threadIdx.x % WARP == 0)
        of_warps[threadIdx.x / WARP] = value;
    __syncthreads();
    return over_warp(of_warps[threadIdx.x % WARP]);
}

template <int HEADS>
static __global__ void __launch_bounds__(TILE)
    attend(const __grid_constant__ Pass pass, const __grid_constant__ Step step) {
    __shared__ __align__(16) int32_t queries[ATTEND_MAX_CHANNELS][HEADS];
    __shared__ __align__(16) union {
        int32_t weights[TILE][HEADS];
        int64_t parts[HEADS][TILE];
    } shared;
    __shared__ int64_t of_warps[2][HEADS][WARP];

    await_earlier_kernels();
    const StepRow row = step_row(&pass, &step, blockIdx.y);
    const unsigned channels = step.attention.channels, width = step.attention.value_channels;
    const unsigned groups = step.attention.groups, share = step.attention.heads / groups;
    const unsigned sets = (share + HEADS - 1) / HEADS, group = blockIdx.x / sets;
    const unsigned first_head = group * share + blockIdx.x % sets * HEADS;
    const unsigned heads = min(HEADS, (group + 1) * share - first_head);
    const size_t first = (size_t)row.token->first_position;
    const unsigned length = (unsigned)row.token->place + 1;
    const int32_t *keys =
        (const int32_t *)row.operands[1] + (size_t)group * channels * pass.positions + first;
    // Heads past the group's last repeat it, and so cannot misfit on their own.
    for (unsigned i = threadIdx.x; i < channels * HEADS; i += TILE)
        queries[i % channels][i / channels] =
            ((const int32_t *)
                 row.operands[0])[(size_t)(first_head + min(i / channels, heads - 1)) * channels +
                                  i % channels];
    __syncthreads();

    int64_t scores[HEADS], greatest[HEADS], totals[HEADS] = {};
#pragma unroll
    for (int h = 0; h < HEADS; h++)
        greatest[h] = INT64_MIN;
    for (int key = (int)((length - 1) / TILE * TILE + threadIdx.x); key >= 0; key -= TILE)
        if (key < length) {
            find_scores<HEADS>(row, keys + key, queries, scores);
#pragma unroll
            for (int h = 0; h < HEADS; h++)
                greatest[h] = max(greatest[h], scores[h]);
        }
#pragma unroll
    for (int h = 0; h < HEADS; h++)
        greatest[h] = join_over_block<false>(greatest[h], of_warps[0][h]);

    // A thread weighs every `lanes`th key for one channel. The first threads then gather a head
    // each.
    const unsigned lanes = TILE / SLICE, lane = threadIdx.x / SLICE;
    const unsigned channel = blockIdx.z * SLICE + threadIdx.x % SLICE;
    const size_t stride = (size_t)groups * width;
    const int32_t *values =
        (const int32_t *)row.operands[2] + first * stride + (size_t)group * width + channel;
    int128 weighted = 0;
    for (unsigned start = 0; start < length; start += TILE) {
        const unsigned count = min(TILE, length - start);
        if (threadIdx.x < count) {
            if (start)
                find_scores<HEADS>(row, keys + start + threadIdx.x, queries, scores);
#pragma unroll
            for (int h = 0; h < HEADS; h++)
                totals[h] += shared.weights[threadIdx.x][h] =
                    attention_weight(&row, greatest[h], scores[h]);
        }
        __syncthreads();
        int64_t parts[HEADS] = {};
#pragma unroll(HEADS == 1 ? 16 : 8)
        for (unsigned j = channel < width ? lane : count; j < count; j += lanes) {
            const int32_t value = values[(start + j) * stride];
#pragma unroll
            for (int h = 0; h < HEADS; h++)
                parts[h] += (int64_t)value * shared.weights[j][h];
        }
        __syncthreads();
#pragma unroll
        for (int h = 0; h < HEADS; h++)
            shared.parts[h][threadIdx.x] = parts[h];
        __syncthreads();
        for (unsigned other = 0; lane < heads && other < lanes; other++)
            weighted += shared.parts[lane][other * SLICE + threadIdx.x % SLICE];
        __syncthreads();
    }
    int64_t total = 0;
#pragma unroll
    for (int h = 0; h < HEADS; h++) {
        const int64_t sum = join_over_block<true>(totals[h], of_warps[1][h]);
        total = h == lane ? sum : total;
    }
    if (lane < heads && channel < width)
        ((int32_t *)row.out)[(size_t)(first_head + lane) * width + channel] =
            (int32_t)attention_mean(&row, weighted, total);
}

// Heads share a block only if there are enough of them to fill the device even so.
static void cuda_attend(Device *device, const Pass *pass, const Step *step) {
    constexpr int SHARED_HEADS = 4;
    const unsigned heads = step->attention.heads, groups = step->attention.groups;
    const bool shares = heads > groups && heads * pass->rows > 2 * (size_t)device->multiprocessors;
    const dim3 grid(shares ? groups * (unsigned)div_ceil(heads / groups, SHARED_HEADS) : heads,
                    (unsigned)pass->rows,
                    (unsigned)div_ceil(step->attention.value_channels, SLICE));
    const auto kernel = shares ? attend<SHARED_HEADS> : attend<1>;
    launch_early(device, kernel, grid, TILE, 1, *pass, *step);
}

const struct DecodeKernels cuda_decode_kernels = {cuda_run, cuda_decode_multiply, cuda_attend};
