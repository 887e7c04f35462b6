#include <cub/block/block_reduce.cuh>

#include "kernels/backends.h"
#include "kernels/cuda/each.cuh"
#include "kernels/cuda/loads.cuh"
#include "kernels/cuda/matmul.cuh"
#include "kernels/cutoff_steps.h"

TENSOR_EACH_KERNELS(CUDA_EACH_KERNEL)

// As `linear_at`, for several elements per thread, which keeps enough loads under way.
constexpr unsigned LINEAR_EACH = 4;

static __global__ void linear_kernel(const __grid_constant__ LinearJob job) {
    const size_t first = (size_t)blockIdx.x * BLOCK_THREADS * LINEAR_EACH + threadIdx.x;
    uint64_t sums[LINEAR_EACH], terms[LINEAR_EACH];
    const auto for_each = [&](auto use) {
#pragma unroll
        for (unsigned k = 0; k < LINEAR_EACH; k++)
            if (first + k * BLOCK_THREADS < job.count)
                use(k, first + k * BLOCK_THREADS);
    };
    for_each([&](unsigned k, size_t i) { sums[k] = linear_start(&job, i); });
    for (int t = 0; t < job.term_count; t++) {
        load_strided(terms, job.terms[t], first, BLOCK_THREADS, job.count);
        for_each([&](unsigned k, size_t) { sums[k] += (uint64_t)job.coefficients[t] * terms[k]; });
    }
    if (job.out.data)
        for_each([&](unsigned k, size_t i) { values_store(job.out, i, (int64_t)sums[k]); });
    for (int d = 0; d < job.digit_count; d++)
        for_each(
            [&](unsigned k, size_t i) { digit_store(&job.digits[d], &job.shard, i, sums[k]); });
}

static void cuda_linear(Device *device, const LinearJob *job) {
    if (job->count)
        LAUNCH_EACH(device, linear_kernel, div_ceil(job->count, LINEAR_EACH), *job);
}

// A warp takes `run` x 32 elements of one row.
static __global__ void view_kernel(const __grid_constant__ ViewJob job, unsigned run) {
    const size_t i = thread_index() / 32 * 32 * run + thread_index() % 32;
    if (i < job.count)
        view_run(&job, i, 32, min_size(run, div_ceil(job.count - i, 32)));
}

static void cuda_view(Device *device, const ViewJob *job) {
    const unsigned run = (unsigned)max_size(1, min_size(8, view_row_length(job) / 32));
    LAUNCH_EACH(device, view_kernel, round_up(job->count, 32 * run) / run, *job, run);
}

// Where the source is contiguous in j, a block takes a square of j and k, which gives it runs of
// neighbours on both sides.
static __device__ void restride_at(const RestrideJob *job, size_t index) {
    const unsigned lg_side = job->from_strides[1] == 1 && job->size_j % 16 == 0 ? 4 : 0;
    const size_t rest = index >> lg_side, row = rest / job->size_k, rows = job->size_j >> lg_side;
    const size_t i = row / rows, j = (row - i * rows) << lg_side | (index & (pow2(lg_side) - 1));
    restride_element(job, i, j, rest - row * job->size_k);
}
CUDA_EACH_KERNEL(restride, RestrideJob)

// `lanes` threads share an output; neighbouring threads take neighbouring outputs.
static __global__ void maximum_kernel(const __grid_constant__ MaximumJob job, unsigned lanes) {
    __shared__ Greatest parts[BLOCK_THREADS];
    const unsigned outputs = BLOCK_THREADS / lanes, lane = threadIdx.x / outputs;
    const size_t i = (size_t)blockIdx.x * outputs + threadIdx.x % outputs;
    if (i < job.count)
        parts[threadIdx.x] = maximum_part(&job, i, lane, lanes);
    __syncthreads();
    if (i >= job.count || lane > 0)
        return;
    Greatest best = parts[threadIdx.x];
    for (unsigned other = 1; other < lanes; other++)
        best = greater(best, parts[threadIdx.x + other * outputs]);
    maximum_store(&job, i, best);
}

static void cuda_maximum(Device *device, const MaximumJob *job) {
    // Enough lanes to give each multiprocessor 2,048 threads, but about 8 elements per lane or
    // more.
    const size_t wanted =
        min_size(job->length / 8, 2048 * (size_t)device->multiprocessors / job->count);
    const unsigned lanes = (unsigned)min_size(BLOCK_THREADS, pow2(lg_ceil(wanted)));
    LAUNCH_EACH(device, maximum_kernel, job->count * lanes, *job, lanes);
}

// A block takes a row. There are few rows, and long ones, so the blocks are large.
constexpr unsigned CUTOFF_THREADS = 1024;

static __global__ void __launch_bounds__(CUTOFF_THREADS)
    cutoff_kernel(const __grid_constant__ CutoffJob job) {
    using Reduce = cub::BlockReduce<int64_t, CUTOFF_THREADS>;
    __shared__ Reduce::TempStorage storage;
    __shared__ bool falls_short;
    const size_t i = blockIdx.x;
    uint128 order = 0;
    for (unsigned bit = cutoff_steps(&job, i); bit-- > 0;) {
        const uint128 tried = order | (uint128)1 << bit;
        const int64_t sum =
            Reduce(storage).Sum(cutoff_amount_under(&job, i, tried, threadIdx.x, CUTOFF_THREADS));
        if (threadIdx.x == 0)
            falls_short = sum < values_load(job.goals, i);
        __syncthreads();
        order = falls_short ? tried : order;
        __syncthreads();
    }
    if (threadIdx.x == 0)
        cutoff_store(&job, i, order);
}

static void cuda_cutoff(Device *device, const CutoffJob *job) {
    if (job->count)
        LAUNCH(device, cutoff_kernel, (unsigned)job->count, CUTOFF_THREADS, 0, *job);
}

constexpr int HISTOGRAM_THREADS = 512;

// Calls `count(row - first)` for the keys of every `step`-th of these tiles whose rows are among
// the `rows` from `first` on.
template <typename Count>
static __device__ void count_keys(const HistogramJob &job, Range tiles, size_t step, int64_t first,
                                  int64_t rows, Count count) {
    const LookupKeys *lookup = job.lookups, *last = lookup + job.lookup_count - 1;
    for (size_t tile = tiles.first; tile < min_size(tiles.first + tiles.count, job.tiles);
         tile += step) {
        while (lookup < last && lookup[1].first_tile <= tile)
            lookup++;
        const size_t start = (tile - lookup->first_tile) * KEY_TILE + threadIdx.x;
        // All of a thread's keys are loaded before any is counted, so that the loads overlap. A key
        // outside the rows, or past the end, gives a negative row.
        constexpr unsigned EACH = KEY_TILE / HISTOGRAM_THREADS;
        const size_t length = lookup->shard.count;
        int64_t keys[EACH];
        int found[EACH];
        load_strided(keys, lookup->keys, start, HISTOGRAM_THREADS, length);
#pragma unroll
        for (size_t k = 0, i = start; k < EACH; k++, i += HISTOGRAM_THREADS)
            found[k] = i < length ? (int)counted_row(lookup, i, keys[k], first, rows) : -1;
#pragma unroll
        for (const int row : found)
            if (row >= 0)
                count(row);
    }
}

// Keys crowd on a few rows, where global atomics would queue up. So a block counts one window of
// rows in shared memory, and each window has its own pass over the keys, mostly from the cache.
// 12,288 counters are the 48 KiB of shared memory that a kernel may declare.
constexpr int WINDOW_ROWS = 12288;

static __global__ void __launch_bounds__(HISTOGRAM_THREADS)
    histogram_kernel(const __grid_constant__ HistogramJob job) {
    __shared__ int window[WINDOW_ROWS];
    const int64_t first = (int64_t)blockIdx.x * WINDOW_ROWS;
    const int rows = (int)min(job.rows - first, (int64_t)WINDOW_ROWS);
    for (int i = threadIdx.x; i < rows; i += HISTOGRAM_THREADS)
        window[i] = 0;
    __syncthreads();
    count_keys(job, {blockIdx.y, job.tiles}, gridDim.y, first, rows,
               [&](int row) { atomicAdd(&window[row], 1); });
    __syncthreads();
    for (int i = threadIdx.x; i < rows; i += HISTOGRAM_THREADS)
        if (window[i])
            atomicAdd(&job.counts[first + i], window[i]);
}

// A larger table would take too many passes. Each row then maps to one slot in shared memory, which
// the first key to come claims, and others go to global memory. A key that crowds its row is likely
// to come first, and keys that are spread out do not queue.
constexpr int MAX_WINDOWS = 6, CACHE_SLOTS = 4096;

static __global__ void __launch_bounds__(HISTOGRAM_THREADS)
    cached_histogram_kernel(const __grid_constant__ HistogramJob job) {
    __shared__ int owners[CACHE_SLOTS], counts[CACHE_SLOTS];
    for (int i = threadIdx.x; i < CACHE_SLOTS; i += HISTOGRAM_THREADS) {
        owners[i] = -1;
        counts[i] = 0;
    }
    __syncthreads();
    const size_t share = div_ceil(job.tiles, gridDim.x);
    count_keys(job, {blockIdx.x * share, share}, 1, 0, job.rows, [&](int row) {
        const int slot = row % CACHE_SLOTS, owner = atomicCAS(&owners[slot], -1, row);
        if (owner == -1 || owner == row)
            atomicAdd(&counts[slot], 1);
        else
            atomicAdd(&job.counts[row], 1);
    });
    __syncthreads();
    for (int i = threadIdx.x; i < CACHE_SLOTS; i += HISTOGRAM_THREADS)
        if (counts[i])
            atomicAdd(&job.counts[owners[i]], counts[i]);
}

static void cuda_histogram(Device *device, const HistogramJob *job) {
    if (job->rows > MAX_WINDOWS * WINDOW_ROWS) {
        const size_t blocks =
            min_size(div_ceil(job->tiles, 8), 16 * (size_t)device->multiprocessors);
        LAUNCH(device, cached_histogram_kernel, (unsigned)max_size(1, blocks), HISTOGRAM_THREADS, 0,
               *job);
        return;
    }
    const size_t windows = div_ceil((size_t)job->rows, WINDOW_ROWS);
    const size_t blocks =
        min_size(job->tiles, max_size(1, 4 * (size_t)device->multiprocessors / windows));
    LAUNCH(device, histogram_kernel, dim3((unsigned)windows, (unsigned)blocks), HISTOGRAM_THREADS,
           0, *job);
}

const struct TensorKernels cuda_tensor_kernels = {TENSOR_EACH_KERNELS(CUDA_EACH_ENTRY) cuda_linear,
                                                  cuda_view,
                                                  cuda_restride,
                                                  cuda_maximum,
                                                  cuda_cutoff,
                                                  cuda_histogram,
                                                  cuda_matmul};
