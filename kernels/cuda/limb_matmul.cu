// Large exact products on the 8-bit tensor cores, which do some fifteen times the multiplications
// of the FP64 ones.
//
// An operand is cut into bytes, the top one signed: a = sum of a_i 256^i. Then a b is the sum over
// s of 256^s (the sum of a_i b_j with i + j = s), and each inner sum has an int32 accumulator. It
// gets at most two products per step of k, each under 2^16, so a block takes at most 2^14 of k.
//
// A first kernel cuts the operands, and writes them in the very order of the instruction's
// fragments. The product then loads them straight from the cache, 16 bytes per lane.
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/loads.cuh"
#include "kernels/cuda/matmul.cuh"
#include "kernels/cuda/multiply_bytes.cuh"
#include "kernels/tensor_steps.h"

// A fragment is LINES rows of a, or columns of b, by STEP of the summed axis, for one limb. A warp
// makes 2 x 2 fragments of the result, and a block 4 x 2 warps.
constexpr int LINES = 16, STEP = 32, BLOCK_ROWS = 128, BLOCK_COLUMNS = 64;
constexpr size_t MAX_STEPS = (1 << 14) / STEP;
constexpr size_t MAX_SCRATCH_BYTES = 1 << 27; // for the limbs of a run of a's rows

struct Operand {
    Values values;
    size_t lines, line_stride, depth, depth_stride;
};

// Places `first` on of a line, with zeros outside the operand. Weights mostly take a single load.
static __device__ __forceinline__ void load_eight(uint32_t (&to)[8], Operand from, size_t line,
                                                  size_t first) {
    const Values start =
        values_from(from.values, line * from.line_stride + first * from.depth_stride);
    const size_t inside = line < from.lines && first < from.depth ? from.depth - first : 0;
    if (start.type == VALUES_INT16 && from.depth_stride == 1 && inside >= 8 &&
        (uintptr_t)start.data % sizeof(uint4) == 0) {
        const uint4 loaded = __ldg((const uint4 *)start.data);
        const uint32_t pairs[] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
        for (int k = 0; k < 8; k++)
            to[k] = (uint32_t)(int16_t)(pairs[k / 2] >> 16 * (k % 2));
        return;
    }
    with_type(start, [&](auto *data) {
#pragma unroll
        for (size_t k = 0; k < 8; k++)
            to[k] = k < inside ? (uint32_t)data[k * from.depth_stride] : 0;
    });
}

// Fragments lie as [line / LINES][step][limb][lane]. Lane 4g + t has lines g and g + 8, in words
// (x, z) and (y, w). Which eight places of the step it has does not matter, so long as a and b
// agree, and so they are consecutive.
template <int LIMBS>
static __global__ void cut_into_limbs(uint4 *fragments, Operand from, size_t steps, size_t count) {
    const size_t fragment = thread_index() / 32, lane = thread_index() % 32;
    if (fragment >= count)
        return;
    const size_t line = (size_t)((unsigned)fragment / (unsigned)steps) * LINES + lane / 4,
                 first = (size_t)((unsigned)fragment % (unsigned)steps) * STEP + lane % 4 * 8;
    uint32_t values[2][8], words[LIMBS][4] = {};
    load_eight(values[0], from, line, first);
    load_eight(values[1], from, line + 8, first);
#pragma unroll
    for (int i = 0; i < 16; i++)
#pragma unroll
        for (int limb = 0; limb < LIMBS; limb++)
            words[limb][i / 4] |= (values[i / 4 % 2][i / 8 * 4 + i % 4] >> 8 * limb & 0xff)
                                  << 8 * (i % 4);
#pragma unroll
    for (int limb = 0; limb < LIMBS; limb++)
        fragments[(fragment * LIMBS + limb) * 32 + lane] =
            make_uint4(words[limb][0], words[limb][1], words[limb][2], words[limb][3]);
}

// A warp's two fragments of one operand, at one step.
template <int LIMBS> struct Fragments {
    uint4 of[2][LIMBS];

    __device__ Fragments(const uint4 *first, size_t steps, size_t step) {
#pragma unroll
        for (int i = 0; i < 2 * LIMBS; i++)
            of[i / LIMBS][i % LIMBS] =
                __ldg(first + ((i / LIMBS * steps + step) * LIMBS + i % LIMBS) * 32);
    }
};

constexpr int A_LIMBS = 2;

// Neighbouring blocks share their rows of a, and all share b, which the L2 cache then holds.
template <int B_LIMBS>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    limb_matmul(Matrix out, size_t m, size_t n, const uint4 *a, const uint4 *b, size_t steps) {
    const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const size_t row = (size_t)blockIdx.y * BLOCK_ROWS + warp / 2 * 32;
    const size_t column = (size_t)blockIdx.x * BLOCK_COLUMNS + warp % 2 * 32;
    a += row / LINES * steps * A_LIMBS * 32 + lane;
    b += column / LINES * steps * B_LIMBS * 32 + lane;
    const size_t first = blockIdx.z * MAX_STEPS, end = min_size(steps, first + MAX_STEPS);

    int sums[A_LIMBS + B_LIMBS - 1][2][4][4] = {};
    Fragments<A_LIMBS> left(a, steps, first);
    Fragments<B_LIMBS> right(b, steps, first);
#pragma unroll 2
    for (size_t step = first; step < end; step++) {
        const size_t next = min_size(step + 1, end - 1);
        const Fragments<A_LIMBS> next_left(a, steps, next);
        const Fragments<B_LIMBS> next_right(b, steps, next);
#pragma unroll
        for (int pair = 0; pair < A_LIMBS * B_LIMBS; pair++)
#pragma unroll
            for (int tile = 0; tile < 8; tile++) {
                const int i = pair / B_LIMBS, j = pair % B_LIMBS;
                const uint4 columns = right.of[tile % 4 / 2][j];
                multiply_bytes(sums[i + j][tile / 4][tile % 4], left.of[tile / 4][i],
                               i == A_LIMBS - 1, tile % 2 ? columns.y : columns.x,
                               tile % 2 ? columns.w : columns.z, j == B_LIMBS - 1);
            }
        left = next_left;
        right = next_right;
    }
#pragma unroll
    for (int e = 0; e < 32; e++) {
        const size_t own_row = row + e / 16 * 16 + e % 4 / 2 * 8 + lane / 4;
        const size_t own_column = column + e / 4 % 4 * 8 + lane % 4 * 2 + e % 2;
        int64_t sum = 0;
#pragma unroll
        for (int s = A_LIMBS + B_LIMBS - 1; s-- > 0;)
            sum = sum * 256 + sums[s][e / 16][e / 4 % 4][e % 4];
        if (own_row < m && own_column < n)
            matmul_add_to(matrix_from(&out, 0, own_row, own_column), (uint64_t)sum);
    }
}

// Scratch comes from the stream's pool, as device_alloc's does.
template <int LIMBS>
static uint4 *cut_operand(Device *device, Operand operand, size_t padded_lines, size_t steps) {
    const size_t count = padded_lines / LINES * steps;
    uint4 *fragments = nullptr;
    CUDA_CHECK(device,
               cudaMallocAsync(&fragments, count * LIMBS * 32 * sizeof(uint4), stream_of(device)));
    LAUNCH_EACH(device, cut_into_limbs<LIMBS>, count * 32, fragments, operand, steps, count);
    return fragments;
}

template <int B_LIMBS> static void multiply(Device *device, const MatmulJob &job) {
    const size_t steps = div_ceil(job.k, STEP), columns = round_up(job.n, BLOCK_COLUMNS);
    uint4 *b = cut_operand<B_LIMBS>(
        device, {job.b.values, job.n, job.b.column_stride, job.k, job.b.row_stride}, columns,
        steps);
    const size_t run = round_up(div_ceil(MAX_SCRATCH_BYTES, steps * STEP * A_LIMBS), BLOCK_ROWS);
    for (size_t first = 0; first < job.m; first += run) {
        const size_t m = min_size(run, job.m - first), rows = round_up(m, BLOCK_ROWS);
        uint4 *a = cut_operand<A_LIMBS>(
            device,
            {matrix_from(&job.a, 0, first, 0), m, job.a.row_stride, job.k, job.a.column_stride},
            rows, steps);
        Matrix out = job.out;
        out.values = matrix_from(&job.out, 0, first, 0);
        const dim3 grid((unsigned)(columns / BLOCK_COLUMNS), (unsigned)(rows / BLOCK_ROWS),
                        (unsigned)div_ceil(steps, MAX_STEPS));
        LAUNCH(device, limb_matmul<B_LIMBS>, grid, BLOCK_THREADS, 0, out, m, job.n, a, b, steps);
        CUDA_CHECK(device, cudaFreeAsync(a, stream_of(device)));
    }
    CUDA_CHECK(device, cudaFreeAsync(b, stream_of(device)));
}

bool cuda_limb_matmul(Device *device, const MatmulJob *job) {
    // With fewer tiles than this the device is not filled, and cutting the operands does not pay.
    const size_t tiles = job->m / BLOCK_ROWS * (job->n / BLOCK_COLUMNS);
    if (job->batches != 1 || job->k < 256 || tiles < (size_t)device->multiprocessors / 4 ||
        !matmul_is_narrow(job) || !job->a_bits || job->a_bits > 8 * A_LIMBS || !job->b_bits ||
        job->b_bits > 32)
        return false;
    (job->b_bits <= 16 ? multiply<2> : job->b_bits <= 24 ? multiply<3> : multiply<4>)(device, *job);
    return true;
}
