#include "kernels/backends.h"
#include "kernels/cuda/each.cuh"
#include "kernels/cuda/loads.cuh"
#include "kernels/cuda/tally.cuh"
#include "kernels/leaf_steps.h"

FRACTION_EACH_KERNELS(CUDA_EACH_KERNEL)

// A thread's elements are a multiple of 2^lg_low apart, so it meets one entry of eq_low, and
// applies it last. A block has one tree.
static_assert(BLOCK_THREADS % (1 << FRACTION_MAX_LG_LOW) == 0);
static __device__ Ext own_eq_low(const FractionPassJob &job) {
    return job.eq_low[threadIdx.x & (pow2(job.lg_low) - 1)];
}

static __device__ void tally_round(const FractionPassJob &job, unsigned tree, Ext sums[2],
                                   Ext factor) {
    const Ext scaled[] = {ext_mul(sums[0], factor), ext_mul(sums[1], factor)};
    block_tally(&job.pass.tallies[2 * tree], scaled);
}

template <bool FOLD, bool MIXES>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    fraction_pass_kernel(const __grid_constant__ FractionPassJob job) {
    Ext sums[2] = {};
    for (size_t i = thread_index(); i < job.pass.count; i += thread_count())
        fraction_step(&job, {FOLD, MIXES}, blockIdx.y, i, job.eq_high[i >> job.lg_low], sums);
    if (job.pass.evaluate)
        tally_round(job, blockIdx.y, sums, own_eq_low(job));
}

static void cuda_fraction_pass(Device *device, const FractionPassJob *job) {
    const size_t blocks =
        max_size(1, striding_blocks(device, job->trees * job->pass.count) / job->trees);
    static void (*const kernels[][2])(FractionPassJob) = {
        {fraction_pass_kernel<false, false>, fraction_pass_kernel<false, true>},
        {fraction_pass_kernel<true, false>, fraction_pass_kernel<true, true>}};
    LAUNCH(device, kernels[job->pass.fold][job->mixes],
           dim3((unsigned)blocks, (unsigned)job->trees), BLOCK_THREADS, 0, *job);
}

// A warp flips BLOCK_THREADS of a slot's keys or values, from the j-th of `length` on, into `to`,
// and asks the cache for those of the next stage.
static __device__ void stage_part(uint32_t *to, Values from, unsigned j, unsigned stage,
                                  unsigned length) {
    constexpr unsigned EACH = BLOCK_THREADS / 32;
    const unsigned lane = threadIdx.x % 32, next = j + stage + 32 * lane;
    int32_t loaded[EACH];
    if (from.data) {
        load_strided(loaded, from, j + lane, 32, length);
        if (lane < EACH && next < length)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(values_from(from, next).data));
    }
#pragma unroll
    for (unsigned k = 0; k < EACH; k++)
        to[32 * k + lane] = from.data ? flip(loaded[k]) : 0;
}

static __device__ void stage_tile(LeafTile &tile, LeafKind kind, unsigned first, unsigned length) {
    const unsigned stage = stage_length(kind);
    NO_UNROLL
    for (unsigned place = threadIdx.x / 32 * BLOCK_THREADS; place < STAGED_LEAVES;
         place += BLOCK_THREADS / 32 * BLOCK_THREADS) {
        const LeafRun &run = tile.runs[place / stage];
        const unsigned j = first + place % stage;
        if (j < length)
            stage_part(tile.keys + place, run.keys, j, stage, length);
        if (j < length && run.values.data)
            stage_part(tile.values + place, run.values, j, stage, length);
    }
}

// Runs `step(spot)` on the block's stretch of a tree's `count` elements, tile by tile. Element i
// falls to thread i % BLOCK_THREADS. `job` is needed only over leaves.
template <bool IN_PAIRS, unsigned FOLDS, typename Step>
static __device__ __forceinline__ void walk_tiles(const LeafSet &leaves, const LeafPassJob *job,
                                                  size_t count, unsigned stretch, Step step) {
    static_assert(MAX_SLOTS <= 32);
    constexpr LeafKind kind = {IN_PAIRS, FOLDS};
    extern __shared__ LeafTile tiles[];
    LeafTile &tile = tiles[0];
    const unsigned end = (unsigned)min_size(count, (blockIdx.y + 1) * (size_t)stretch);
    for (unsigned first = blockIdx.y * stretch, length; first < end; first += length) {
        if (threadIdx.x < leaf_slots(kind))
            tile_open_slot(&tile, &leaves, kind, blockIdx.x, first, threadIdx.x);
        __syncthreads();
        if (threadIdx.x < tile_constants(kind))
            tile_set_constant(&tile, job, kind, threadIdx.x);
        __syncwarp();
        if (!IN_PAIRS && threadIdx.x < 2)
            tile_set_terms(&tile, threadIdx.x);
        const LeafRun &run = tile.runs[threadIdx.x % 32 % leaf_slots(kind)];
        length = __reduce_min_sync(~0U, (unsigned)min_size(run.length, end - first));
        const uint32_t keyed = __ballot_sync(~0U, run.keys.data != nullptr);
        const uint32_t valued = __ballot_sync(~0U, run.values.data != nullptr);
        const uint32_t irregular = __ballot_sync(~0U, run.block != nullptr);
        for (unsigned staged = 0; staged < length; staged += stage_length(kind)) {
            stage_tile(tile, kind, staged, length);
            __syncthreads();
            const auto walk = [&](uint32_t own_irregular) {
                NO_UNROLL
                for (unsigned j = staged + (threadIdx.x - first) % BLOCK_THREADS;
                     j < min(length, staged + stage_length(kind)); j += BLOCK_THREADS)
                    step(LeafSpot{&tile, kind, keyed, valued, own_irregular, blockIdx.x, first + j,
                                  j});
            };
            if (IN_PAIRS || irregular)
                walk(irregular);
            else // a loop of its own, without the numerators
                walk(0);
            __syncthreads();
        }
    }
}

// Long enough to pay for opening its tiles, and short enough for every multiprocessor to get many.
static unsigned stretch_of(const Device *device, size_t trees, size_t count) {
    const size_t share = trees * count / (16 * (size_t)device->multiprocessors);
    return (unsigned)min_size(pow2(lg_ceil(max_size(share, BLOCK_THREADS))), 1 << 15);
}

// The last tree has the tables, whose leaves wait for memory. So the trees' blocks are interleaved.
template <typename Job>
static void launch_on_tiles(Device *device, void (*kernel)(Job, unsigned), const Job &job,
                            size_t count) {
    const unsigned stretch = stretch_of(device, job.leaves.trees, count);
    CUDA_CHECK(device, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            sizeof(LeafTile)));
    LAUNCH(device, kernel, dim3((unsigned)job.leaves.trees, (unsigned)div_ceil(count, stretch)),
           BLOCK_THREADS, sizeof(LeafTile), job, stretch);
}

static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    add_leaves_kernel(const __grid_constant__ AddLeavesJob job, unsigned stretch) {
    walk_tiles<true, 0>(job.leaves, nullptr, pow2(job.leaves.lg_width - 3), stretch,
                        [&](const LeafSpot &at) { add_leaves_step(&job, &at); });
}

static void cuda_add_leaves(Device *device, const AddLeavesJob *job) {
    launch_on_tiles(device, add_leaves_kernel, *job, pow2(job->leaves.lg_width - 3));
}

template <bool IN_PAIRS, unsigned FOLDS>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    leaf_pass_kernel(const __grid_constant__ LeafPassJob job, unsigned stretch) {
    const FractionPassJob &round = job.round;
    Ext sums[2] = {};
    walk_tiles<IN_PAIRS, FOLDS>(
        job.leaves, &job, round.pass.count, stretch, [&](const LeafSpot &at) {
            leaf_pass_step(&job, &at, round.eq_high[at.i >> round.lg_low], sums);
        });
    tally_round(round, blockIdx.x, sums, leaf_pass_factor(&job, own_eq_low(round)));
}

static void cuda_leaf_pass(Device *device, const LeafPassJob *job) {
    static void (*const kernels[][LEAF_FOLDS + 1])(LeafPassJob, unsigned) = {
        {leaf_pass_kernel<false, 0>, leaf_pass_kernel<false, 1>, leaf_pass_kernel<false, 2>,
         leaf_pass_kernel<false, 3>},
        {leaf_pass_kernel<true, 0>, leaf_pass_kernel<true, 1>}};
    static_assert(LEAF_FOLDS == 3 && PAIR_FOLDS == 1);
    launch_on_tiles(device, kernels[job->in_pairs][job->folds], *job, job->round.pass.count);
}

const struct FractionKernels cuda_fraction_kernels = {
    FRACTION_EACH_KERNELS(CUDA_EACH_ENTRY) cuda_add_leaves, cuda_fraction_pass, cuda_leaf_pass};
