#include "kernels/backends.h"
#include "kernels/cuda/each.cuh"
#include "kernels/cuda/tally.cuh"
#include "kernels/leaf_steps.h"

FRACTION_EACH_KERNELS(CUDA_EACH_KERNEL)

// A thread's elements are a multiple of 2^lg_low apart, so it meets one entry of eq_low, and
// applies it last. A block has one tree.
static_assert(BLOCK_THREADS % (1 << FRACTION_MAX_LG_LOW) == 0);
static __device__ Ext own_eq_low(const FractionPassJob &job) {
    return job.eq_low[threadIdx.x & (pow2(job.lg_low) - 1)];
}

static __device__ void tally_round(const FractionPassJob &job, Ext sums[2], Ext factor) {
    const Ext scaled[] = {ext_mul(sums[0], factor), ext_mul(sums[1], factor)};
    block_tally(&job.pass.tallies[2 * blockIdx.y], scaled);
}

template <bool FOLD, bool MIXES>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    fraction_pass_kernel(const __grid_constant__ FractionPassJob job) {
    Ext sums[2] = {};
    for (size_t i = thread_index(); i < job.pass.count; i += thread_count())
        fraction_step(&job, {FOLD, MIXES}, blockIdx.y, i, job.eq_high[i >> job.lg_low], sums);
    if (job.pass.evaluate)
        tally_round(job, sums, own_eq_low(job));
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

// Asks the cache for a warp's keys and values from element j on. Each lane takes one slot.
static __device__ void prefetch_leaves(const LeafTile &tile, LeafKind kind, size_t j) {
    const LeafRun &run = tile.runs[threadIdx.x % leaf_slots(kind)];
    if (run.keys.data)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(values_from(run.keys, j).data));
    if (run.values.data)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(values_from(run.values, j).data));
}

// Runs `step(tile, irregular, i, j)` on the block's stretch of a tree's `count` elements, tile by
// tile. Element i falls to thread i % BLOCK_THREADS. `job` is needed only over leaves.
template <bool IN_PAIRS, unsigned FOLDS, typename Step>
static __device__ __forceinline__ void walk_tiles(const LeafSet &leaves, const LeafPassJob *job,
                                                  size_t count, unsigned stretch, Step step) {
    static_assert(MAX_SLOTS <= 32);
    constexpr LeafKind kind = {IN_PAIRS, FOLDS};
    __shared__ LeafTile tile;
    const unsigned end = (unsigned)min_size(count, (blockIdx.x + 1) * (size_t)stretch);
    for (unsigned first = blockIdx.x * stretch, length; first < end; first += length) {
        __syncthreads();
        if (threadIdx.x < leaf_slots(kind))
            tile_open_slot(&tile, &leaves, kind, blockIdx.y, first, threadIdx.x);
        __syncwarp();
        if (threadIdx.x < tile_constants(kind))
            tile_set_constant(&tile, job, kind, threadIdx.x);
        __syncwarp();
        if (!IN_PAIRS && threadIdx.x < 2)
            tile_set_terms(&tile, threadIdx.x);
        __syncthreads();
        const LeafRun &run = tile.runs[threadIdx.x % leaf_slots(kind)];
        length = __reduce_min_sync(~0U, (unsigned)min_size(run.length, end - first));
        const bool irregular = __any_sync(~0U, run.block != nullptr);
        for (unsigned j = (threadIdx.x - first) % BLOCK_THREADS; j < length; j += BLOCK_THREADS) {
            if (j + BLOCK_THREADS < length)
                prefetch_leaves(tile, kind, j + BLOCK_THREADS);
            step(tile, irregular, first + j, j);
        }
    }
}

// Long enough to pay for opening its tiles, and short enough for every multiprocessor to get many.
static unsigned stretch_of(const Device *device, size_t trees, size_t count) {
    const size_t share = trees * count / (16 * (size_t)device->multiprocessors);
    return (unsigned)min_size(pow2(lg_ceil(max_size(share, BLOCK_THREADS))), 1 << 15);
}

static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    add_leaves_kernel(const __grid_constant__ AddLeavesJob job, unsigned stretch) {
    walk_tiles<true, 0>(job.leaves, nullptr, pow2(job.leaves.lg_width - 3), stretch,
                        [&](const LeafTile &tile, bool, unsigned i, unsigned j) {
                            add_leaves_step(&job, &tile, blockIdx.y, i, j);
                        });
}

static void cuda_add_leaves(Device *device, const AddLeavesJob *job) {
    const size_t count = pow2(job->leaves.lg_width - 3), trees = job->leaves.trees;
    const unsigned stretch = stretch_of(device, trees, count);
    LAUNCH(device, add_leaves_kernel, dim3((unsigned)div_ceil(count, stretch), (unsigned)trees),
           BLOCK_THREADS, 0, *job, stretch);
}

template <bool IN_PAIRS, unsigned FOLDS>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    leaf_pass_kernel(const __grid_constant__ LeafPassJob job, unsigned stretch) {
    const FractionPassJob &round = job.round;
    Ext sums[2] = {};
    walk_tiles<IN_PAIRS, FOLDS>(job.leaves, &job, round.pass.count, stretch,
                                [&](const LeafTile &tile, bool irregular, unsigned i, unsigned j) {
                                    leaf_pass_step(&job, &tile, {IN_PAIRS, FOLDS}, irregular,
                                                   blockIdx.y, i, j,
                                                   round.eq_high[i >> round.lg_low], sums);
                                });
    tally_round(round, sums, leaf_pass_factor(&job, own_eq_low(round)));
}

static void cuda_leaf_pass(Device *device, const LeafPassJob *job) {
    static void (*const kernels[][LEAF_FOLDS + 1])(LeafPassJob, unsigned) = {
        {leaf_pass_kernel<false, 0>, leaf_pass_kernel<false, 1>, leaf_pass_kernel<false, 2>,
         leaf_pass_kernel<false, 3>},
        {leaf_pass_kernel<true, 0>, leaf_pass_kernel<true, 1>}};
    static_assert(LEAF_FOLDS == 3 && PAIR_FOLDS == 1);
    const size_t count = job->round.pass.count, trees = job->round.trees;
    const unsigned stretch = stretch_of(device, trees, count);
    LAUNCH(device, kernels[job->in_pairs][job->folds],
           dim3((unsigned)div_ceil(count, stretch), (unsigned)trees), BLOCK_THREADS, 0, *job,
           stretch);
}

const struct FractionKernels cuda_fraction_kernels = {
    FRACTION_EACH_KERNELS(CUDA_EACH_ENTRY) cuda_add_leaves, cuda_fraction_pass, cuda_leaf_pass};
