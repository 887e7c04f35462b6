#include "kernels/backends.h"
#include "kernels/cuda/bind.cuh"
#include "kernels/cuda/each.cuh"
#include "kernels/cuda/tally.cuh"
#include "kernels/proof_steps.h"

PROOF_EACH_KERNELS(CUDA_EACH_KERNEL)
CUDA_EACH_KERNEL(block_remainders, BlockRemaindersJob)
CUDA_EACH_KERNEL(random, RandomJob)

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
                ext_sum_add_narrow(&sum, tile[32 * k + lane], cells[k] ^ RAISE);
            own = ext_sum_reduce(sum);
        }
        __syncthreads();
    }
    // The sum of w c = the sum of w (c + 2^31) - 2^31 times the sum of w. Each thread made some of
    // the weights, and takes their excess off the tally of every part.
    const Ext excess = ext_scale(total, RAISE);
    for (unsigned part = 0; part < job.weights.parts; part++)
        block_tally(&job.tallies[blockIdx.x * job.weights.parts + part],
                    {ext_sub(part == other ? own : ext_of(0), excess)});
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

static __global__ void dot_kernel(const __grid_constant__ DotJob job) {
    ExtSum sum = {};
#pragma unroll 4
    for (size_t i = thread_index(); i < job.count; i += thread_count())
        ext_sum_add_product(&sum, job.a[i], job.b[i]);
    block_tally(job.tally, {ext_sum_reduce(sum)});
}

static void cuda_dot(Device *device, const DotJob *job) {
    LAUNCH(device, dot_kernel, striding_blocks(device, job->count), BLOCK_THREADS, 0, *job);
}

template <unsigned SUMS>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    product_pass_kernel(const __grid_constant__ ProductPassJob job) {
    ExtSum sums[3] = {};
    for (size_t i = thread_index(); i < job.pass.count; i += thread_count())
        product_step(&job, SUMS == 3, i, sums);
    Ext reduced[SUMS];
#pragma unroll
    for (unsigned at = 0; at < SUMS; at++)
        reduced[at] = ext_sum_reduce(sums[at]);
    if (job.pass.evaluate)
        block_tally(job.pass.tallies, reduced);
}

static void cuda_product_pass(Device *device, const ProductPassJob *job) {
    const auto kernel = job->at_one ? product_pass_kernel<3> : product_pass_kernel<2>;
    LAUNCH(device, kernel, striding_blocks(device, job->pass.count), BLOCK_THREADS, 0, *job);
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

const struct ProofKernels cuda_proof_kernels = {PROOF_EACH_KERNELS(CUDA_EACH_ENTRY)
                                                    cuda_block_remainders,
                                                cuda_random,
                                                cuda_cross_parts,
                                                cuda_fold_parts,
                                                cuda_bind,
                                                cuda_bind_many,
                                                cuda_dot,
                                                cuda_product_pass,

                                                cuda_grind};
