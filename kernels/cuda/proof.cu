#include "kernels/backends.h"
#include "kernels/cuda/each.cuh"
#include "kernels/proof_steps.h"

PROOF_EACH_KERNELS(CUDA_EACH_KERNEL)
CUDA_EACH_KERNEL(random, RandomJob)

// Adds every thread's value to the tally, with one atomic a word and block. The whole block calls.
static __device__ void block_tally(Tally *tally, Ext value) {
    constexpr unsigned HALVES = 2 * EXT_DEGREE, WARPS = BLOCK_THREADS / 32;
    __shared__ uint64_t of_warps[WARPS][HALVES];
#pragma unroll
    for (unsigned i = 0; i < HALVES; i++) {
        // A tally keeps the 32-bit halves of each word in 64-bit sums, so that no carry is lost.
        // `__reduce_add_sync` wraps at 2^32, so a half is summed as two 16-bit quarters: 32 of
        // those stay under 2^21.
        const uint32_t half = (uint32_t)(value.c[i / 2] >> 32 * (i % 2));
        const uint64_t sum = __reduce_add_sync(~0U, half & 0xffff) +
                             ((uint64_t)__reduce_add_sync(~0U, half >> 16) << 16);
        if (threadIdx.x % 32 == 0)
            of_warps[threadIdx.x / 32][i] = sum;
    }
    __syncthreads();
    if (threadIdx.x < HALVES) {
        unsigned long long sum = 0;
        for (unsigned warp = 0; warp < WARPS; warp++)
            sum += of_warps[warp][threadIdx.x];
        atomicAdd((unsigned long long *)&tally->halves[threadIdx.x], sum);
    }
    __syncthreads();
}

// A warp takes CLAIM_RUN x 32 elements in a row.
constexpr unsigned BLOCK_RUN = CLAIM_RUN * BLOCK_THREADS;
static_assert(CLAIM_TILE % BLOCK_RUN == 0 && MAX_PARTS == BLOCK_THREADS / 32);
// Lane l takes elements l, l + 32, ... of them, so that each step of the warp is contiguous.
static __device__ unsigned first_of_run() {
    return threadIdx.x / 32 * 32 * CLAIM_RUN + threadIdx.x % 32;
}

// A block makes tiles of one part's weights, and each warp multiplies them with one part's cells.
// Cells are raised by 2^31, so that a product takes half a multiplication; the excess comes off at
// the end. The parts' blocks run side by side, so that all but one find the cells in the cache.
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    cross_parts_kernel(const __grid_constant__ CrossPartsJob job) {
    constexpr uint32_t RAISE = 1U << 31;
    __shared__ Ext tile[CLAIM_TILE];
    const size_t length = job.weights.part_length;
    const unsigned other = threadIdx.x / 32, lane = threadIdx.x % 32;
    Ext own = {}, total = {};
    for (size_t first = blockIdx.y * (size_t)CLAIM_TILE; first < length;
         first += gridDim.y * (size_t)CLAIM_TILE) {
        const size_t index = blockIdx.x * length + first, start = other * length + first;
        const ClaimSpan span = span_at(&job.weights, index);
        if (span.first_term == span.end_term)
            continue;
        NO_UNROLL
        for (unsigned i = first_of_run(); i < CLAIM_TILE; i += BLOCK_RUN) {
            Ext run[CLAIM_RUN];
            weights_of_run(&job.weights, span, index + i, 32, run);
#pragma unroll
            for (unsigned k = 0; k < CLAIM_RUN; k++) {
                tile[i + 32 * k] = run[k] = first + i + 32 * k < length ? run[k] : ext_of(0);
                total = ext_add(total, run[k]);
            }
        }
        const unsigned filled = start < job.length ? min_size(job.length - start, CLAIM_TILE) : 0;
        uint32_t cells[CLAIM_TILE / 32];
#pragma unroll
        for (unsigned k = 0; k < COUNT_OF(cells); k++)
            cells[k] = 32 * k + lane < filled ? job.cells[start + 32 * k + lane] : 0;
        __syncthreads();
        if (other < job.weights.parts) {
            ExtSum sum = ext_sum_of(own);
#pragma unroll
            for (unsigned k = 0; k < COUNT_OF(cells); k++)
                // Flipping the sign bit of an int32 c gives the uint32 c + 2^31.
                ext_sum_add_scaled(&sum, tile[32 * k + lane], cells[k] ^ RAISE);
            own = ext_sum_reduce(sum);
        }
        __syncthreads();
    }
    // The sum of w c = the sum of w (c + 2^31) - 2^31 times the sum of w. Each thread made some of
    // the weights, and takes their excess off the tally of every part.
    const Ext excess = ext_scale(total, RAISE);
    for (unsigned part = 0; part < job.weights.parts; part++)
        block_tally(&job.tallies[blockIdx.x * job.weights.parts + part],
                    ext_sub(part == other ? own : ext_of(0), excess));
}

static void cuda_cross_parts(Device *device, const CrossPartsJob *job) {
    const size_t parts = job->weights.parts;
    const size_t blocks = min_size(div_ceil(job->weights.part_length, CLAIM_TILE),
                                   16 * (size_t)device->multiprocessors / parts);
    LAUNCH(device, cross_parts_kernel, dim3((unsigned)parts, (unsigned)blocks), BLOCK_THREADS, 0,
           *job);
}

static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    fold_parts_kernel(const __grid_constant__ FoldPartsJob job) {
    const size_t i = blockIdx.x * (size_t)BLOCK_RUN + first_of_run();
    if (i < job.weights.part_length)
        fold_parts_run(&job, i, 32);
}

static void cuda_fold_parts(Device *device, const FoldPartsJob *job) {
    LAUNCH(device, fold_parts_kernel, (unsigned)div_ceil(job->weights.part_length, BLOCK_RUN),
           BLOCK_THREADS, 0, *job);
}

// 2^lg_lanes threads share an output. Neighbouring threads read neighbouring memory.
static __global__ void bind_kernel(const __grid_constant__ BindJob job, unsigned lg_lanes) {
    __shared__ Ext parts[BLOCK_THREADS];
    const unsigned lanes = 1U << lg_lanes, outputs = BLOCK_THREADS >> lg_lanes;
    // Threads that are neighbours run along whichever axis is contiguous: the summed or the kept.
    const bool lanes_first = job.free_stride == 1;
    const unsigned lane = lanes_first ? threadIdx.x % lanes : threadIdx.x / outputs;
    const size_t index =
        (size_t)blockIdx.x * outputs + (lanes_first ? threadIdx.x / lanes : threadIdx.x % outputs);
    const bool live = index < job.batches * job.kept;
    Ext sum = live ? bind_part(&job, index, lane, lanes) : ext_of(0);
    // A tree sum, in which the upper half of the lanes hands its sums to the lower half.
    for (unsigned half = lanes / 2; half > 0; half /= 2) {
        if (lane >= half && lane < 2 * half)
            parts[threadIdx.x] = sum;
        __syncthreads();
        if (lane < half)
            sum = ext_add(sum, parts[threadIdx.x + half * (lanes_first ? 1 : outputs)]);
    }
    if (live && lane == 0)
        bind_store(&job, index, sum);
}

// The commonest binding: many rows of small integers, whose columns are kept. A block takes
// BIND_COLUMNS columns, four per lane, and a share of the rows, which its warps split. Integers are
// raised by 2^31, so that a product takes half a multiplication; the excess comes off at the end.
constexpr unsigned BIND_EACH = 4, BIND_COLUMNS = 32 * BIND_EACH, BIND_WARPS = BLOCK_THREADS / 32;

template <typename Element>
static __global__ void __launch_bounds__(BLOCK_THREADS, 1)
    bind_rows_kernel(const __grid_constant__ BindJob job, Ext *shares) {
    constexpr uint32_t RAISE = 1U << 31;
    __shared__ Ext of_warps[BIND_WARPS][BIND_COLUMNS];
    const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const size_t across = div_ceil(job.kept, BIND_COLUMNS), batch = blockIdx.x / across;
    const size_t first = blockIdx.x % across * BIND_COLUMNS;
    const Element *source =
        (const Element *)job.source.data + batch * job.batch_stride + first + lane;
    const unsigned live = (unsigned)min_size(job.kept - first, BIND_COLUMNS);
    ExtSum sums[BIND_EACH] = {};
    Ext total = {};
#pragma unroll 4
    for (size_t f = blockIdx.y * BIND_WARPS + warp; f < job.free; f += gridDim.y * BIND_WARPS) {
        const Ext weight = job.weights[f];
        total = ext_add(total, weight);
#pragma unroll
        for (unsigned k = 0; k < BIND_EACH; k++) {
            const int32_t cell = 32 * k + lane < live ? source[f * job.free_stride + 32 * k] : 0;
            ext_sum_add_scaled(&sums[k], weight, (uint32_t)cell ^ RAISE);
        }
    }
    const Ext excess = ext_scale(total, RAISE);
#pragma unroll
    for (unsigned k = 0; k < BIND_EACH; k++)
        of_warps[warp][32 * k + lane] = ext_sub(ext_sum_reduce(sums[k]), excess);
    __syncthreads();
    if (threadIdx.x >= live)
        return;
    Ext sum = of_warps[0][threadIdx.x];
    for (unsigned other = 1; other < BIND_WARPS; other++)
        sum = ext_add(sum, of_warps[other][threadIdx.x]);
    const size_t index = batch * job.kept + first + threadIdx.x;
    if (shares)
        shares[blockIdx.y * job.batches * job.kept + index] = sum;
    else
        bind_store(&job, index, sum);
}

static __global__ void add_shares_kernel(const __grid_constant__ BindJob job, const Ext *shares,
                                         unsigned share_count) {
    const size_t count = job.batches * job.kept;
    if (thread_index() >= count)
        return;
    Ext sum = {};
#pragma unroll 8
    for (unsigned share = 0; share < share_count; share++)
        sum = ext_add(sum, shares[share * count + thread_index()]);
    bind_store(&job, thread_index(), sum);
}

static void bind_rows(Device *device, const BindJob *job) {
    const size_t count = job->batches * job->kept;
    const size_t blocks = job->batches * div_ceil(job->kept, BIND_COLUMNS);
    const unsigned share_count =
        (unsigned)min_size(div_ceil(4 * (size_t)device->multiprocessors, blocks),
                           div_ceil(job->free, 32 * BIND_WARPS));
    Ext *shares = nullptr;
    if (share_count > 1)
        CUDA_CHECK(device,
                   cudaMallocAsync(&shares, share_count * count * sizeof(Ext), stream_of(device)));
    const auto kernel =
        job->source.type == VALUES_INT16 ? bind_rows_kernel<int16_t> : bind_rows_kernel<int32_t>;
    LAUNCH(device, kernel, dim3((unsigned)blocks, share_count), BLOCK_THREADS, 0, *job, shares);
    if (!shares)
        return;
    LAUNCH_EACH(device, add_shares_kernel, count, *job, shares, share_count);
    CUDA_CHECK(device, cudaFreeAsync(shares, stream_of(device)));
}

static void cuda_bind(Device *device, const BindJob *job) {
    if (job->kept_stride == 1 && job->kept >= BIND_COLUMNS / 2 && job->free >= 32 * BIND_WARPS &&
        job->batches && value_bytes(job->source.type) <= sizeof(int32_t))
        return bind_rows(device, job);
    const size_t count = job->batches * job->kept;
    const size_t enough = 2048 * (size_t)device->multiprocessors;
    const size_t wanted = job->free_stride == 1 ? BLOCK_THREADS : div_ceil(enough, count + 1);
    const unsigned most = job->free_stride == 1 ? 8 : 5;
    const unsigned lg_lanes = (unsigned)min_size(most, lg_ceil(min_size(wanted, job->free / 16)));
    LAUNCH(device, bind_kernel, (unsigned)max_size(1, div_ceil(count << lg_lanes, BLOCK_THREADS)),
           BLOCK_THREADS, 0, *job, lg_lanes);
}

static __global__ void dot_kernel(const __grid_constant__ DotJob job) {
    ExtSum sum = {};
#pragma unroll 4
    for (size_t i = thread_index(); i < job.count; i += thread_count())
        ext_sum_add_product(&sum, job.a[i], job.b[i]);
    block_tally(job.tally, ext_sum_reduce(sum));
}

static void cuda_dot(Device *device, const DotJob *job) {
    LAUNCH(device, dot_kernel, striding_blocks(device, job->count), BLOCK_THREADS, 0, *job);
}

static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    product_pass_kernel(const __grid_constant__ ProductPassJob job) {
    ExtSum sums[2] = {};
    for (size_t i = thread_index(); i < job.pass.count; i += thread_count())
        product_step(&job, i, sums);
    if (job.pass.evaluate) {
        block_tally(&job.pass.tallies[0], ext_sum_reduce(sums[0]));
        block_tally(&job.pass.tallies[1], ext_sum_reduce(sums[1]));
    }
}

static void cuda_product_pass(Device *device, const ProductPassJob *job) {
    LAUNCH(device, product_pass_kernel, striding_blocks(device, job->pass.count), BLOCK_THREADS, 0,
           *job);
}

// The stride is a multiple of 2^lg_low, so a thread meets one entry of eq_low, and applies it last.
static_assert(BLOCK_THREADS % (1 << FRACTION_MAX_LG_LOW) == 0);
template <bool FROM_LEAVES, bool FOLD, bool MIXES>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    fraction_pass_kernel(const __grid_constant__ FractionPassJob job) {
    Ext sums[2] = {};
    for (size_t i = thread_index(); i < job.pass.count; i += thread_count())
        fraction_step(&job, {FROM_LEAVES, FOLD, MIXES}, blockIdx.y, i, job.eq_high[i >> job.lg_low],
                      sums);
    if (job.pass.evaluate) {
        const Ext low = job.eq_low[threadIdx.x & (pow2(job.lg_low) - 1)];
        block_tally(&job.pass.tallies[2 * blockIdx.y], ext_mul(sums[0], low));
        block_tally(&job.pass.tallies[2 * blockIdx.y + 1], ext_mul(sums[1], low));
    }
}

static void cuda_fraction_pass(Device *device, const FractionPassJob *job) {
    const size_t blocks =
        div_ceil(striding_blocks(device, job->trees * job->pass.count), job->trees);
    // By whether it folds. A pass over leaves always mixes.
    static void (*const kernels[][2])(FractionPassJob) = {
        {fraction_pass_kernel<false, false, false>, fraction_pass_kernel<false, true, false>},
        {fraction_pass_kernel<false, false, true>, fraction_pass_kernel<false, true, true>},
        {fraction_pass_kernel<true, false, true>, fraction_pass_kernel<true, true, true>}};
    const FractionKind kind = fraction_kind(job);
    // So the row is 0 for neither, 1 for mixing, and 2 for mixing from leaves.
    const auto kernel = kernels[kind.mixes + kind.from_leaves][kind.fold];
    LAUNCH(device, kernel, dim3((unsigned)blocks, (unsigned)job->trees), BLOCK_THREADS, 0, *job);
}

static __global__ void grind_kernel(const __grid_constant__ GrindJob job, uint64_t first,
                                    unsigned long long *least) {
    if (grind_succeeds(&job.state, first + thread_index(), job.bits))
        atomicMin(least, first + thread_index());
}

static void cuda_grind(Device *device, const GrindJob *job) {
    const size_t tries = max_size(BLOCK_THREADS, pow2(job->bits + 2));
    *job->nonce = UINT64_MAX;
    auto *least = (unsigned long long *)device_alloc_copy(device, job->nonce, sizeof *job->nonce);
    for (uint64_t first = 0; *job->nonce == UINT64_MAX; first += tries) {
        LAUNCH_EACH(device, grind_kernel, tries, *job, first, least);
        device_download(device, job->nonce, least, sizeof *job->nonce);
    }
    device_free(device, least);
}

const struct ProofKernels cuda_proof_kernels = {PROOF_EACH_KERNELS(CUDA_EACH_ENTRY) cuda_random,
                                                cuda_cross_parts,
                                                cuda_fold_parts,
                                                cuda_bind,
                                                cuda_dot,
                                                cuda_product_pass,
                                                cuda_fraction_pass,
                                                cuda_grind};
