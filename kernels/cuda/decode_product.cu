// The product of int16_t matrices with a few tokens, at the speed at which the matrices are read.
//
// It is done in bytes on the tensor cores, as limb_matmul.cu explains. But each weight is used only
// once here, so the operands are cut in registers. A block takes ROWS rows of a matrix, and its
// warps share out the columns.
#include "kernels/cuda/decode.cuh"
#include "kernels/cuda/multiply_bytes.cuh"
#include "kernels/decode_steps.h"

constexpr unsigned WARPS = BLOCK_THREADS / 32, STEP = 32, LANE_COLUMNS = 8;
constexpr unsigned PREFETCHED_COLUMNS = 2048; // of the first blocks: 17 MB on an H100
// Past these, cutting the operands once is faster, and a warp's sums could pass int32_t.
constexpr size_t MAX_TOKENS = 96, MAX_COLUMNS = WARPS << 13;

// Byte `limb` of each of four words.
static __device__ __forceinline__ uint32_t limb_of(uint4 words, int limb) {
    const unsigned pair = limb < 2 ? 0x5140 : 0x7362;
    return __byte_perm(__byte_perm(words.x, words.y, pair), __byte_perm(words.z, words.w, pair),
                       limb % 2 ? 0x7632 : 0x5410);
}

// From eight weights of row g and eight of row g + 8.
static __device__ __forceinline__ uint4 weight_fragment(uint4 upper, uint4 lower, int limb) {
    const unsigned bytes = limb ? 0x7531 : 0x6420;
    return make_uint4(__byte_perm(upper.x, upper.y, bytes), __byte_perm(lower.x, lower.y, bytes),
                      __byte_perm(upper.z, upper.w, bytes), __byte_perm(lower.z, lower.w, bytes));
}

// The memory would otherwise be idle while the steps before a product run.
template <unsigned ROWS>
static __device__ __forceinline__ void prefetch_rows(const PiecedMatrix &matrix, unsigned top,
                                                     unsigned columns) {
#if __CUDA_ARCH__ >= 900
    const unsigned row = top + threadIdx.x;
    const int16_t *start =
        (const int16_t *)matrix.pieces[0].data + (size_t)row * matrix.pieces[0].stride;
    const unsigned bytes = min(matrix.pieces[0].end, columns) * sizeof(int16_t);
    if (threadIdx.x < ROWS && row < matrix.rows && bytes)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#endif
}

// A block makes TILES x TILES results of 16 rows by 8 tokens. A warp reads AHEAD steps at once.
template <int LIMBS, int TILES, int AHEAD>
static __global__ void __launch_bounds__(BLOCK_THREADS, 3 - TILES)
    multiply_few(const __grid_constant__ Pass pass, const __grid_constant__ ProductJob job,
                 unsigned token_blocks, unsigned multiprocessors, unsigned prefetched) {
    constexpr unsigned ROWS = 16 * TILES, TOKENS = 8 * TILES;
    __shared__ int64_t parts[WARPS][TOKENS][ROWS + 2];
    const unsigned warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    const unsigned first_token = blockIdx.x % token_blocks * TOKENS;
    unsigned top = blockIdx.x / token_blocks * ROWS, m = 0;
    for (; top >= job.matrices[m].rows; m++)
        top -= (job.matrices[m].rows + ROWS - 1) / ROWS * ROWS;
    const PiecedMatrix &matrix = job.matrices[m];

    if (blockIdx.x < (3 - TILES) * multiprocessors && first_token == 0)
        prefetch_rows<ROWS>(matrix, top, prefetched);
    await_earlier_kernels();

    int sums[LIMBS + 1][TILES][TILES][4] = {};
    for (unsigned p = 0, first = 0; first < matrix.columns; first = matrix.pieces[p++].end) {
        const unsigned width = matrix.pieces[p].end - first;
        const int16_t *rows[2 * TILES];
        const int32_t *tokens[TILES];
#pragma unroll
        for (int i = 0; i < 2 * TILES; i++)
            rows[i] = (const int16_t *)matrix.pieces[p].data +
                      (size_t)min(top + 8 * i + g, matrix.rows - 1) * matrix.pieces[p].stride;
#pragma unroll
        for (int i = 0; i < TILES; i++)
            tokens[i] = first + (const int32_t *)slot_address(
                                    &pass, job.x, min_size(first_token + 8 * i + g, pass.rows - 1));
        for (unsigned start = warp * AHEAD * STEP; start < width; start += WARPS * AHEAD * STEP) {
            uint4 weights[AHEAD][2 * TILES], x[AHEAD][TILES][2];
#pragma unroll
            for (int s = 0; s < AHEAD; s++) {
                const unsigned k = start + s * STEP + t * LANE_COLUMNS;
#pragma unroll
                for (int i = 0; i < 2 * TILES; i++) {
                    weights[s][i] = k < width ? __ldcs((const uint4 *)(rows[i] + k)) : uint4{};
                    x[s][i / 2][i % 2] =
                        k < width ? ((const uint4 *)(tokens[i / 2] + k))[i % 2] : uint4{};
                }
            }
#pragma unroll
            for (int tile = 0; tile < AHEAD * TILES * TILES; tile++)
#pragma unroll
                for (int pair = 0; pair < 2 * LIMBS; pair++) {
                    const int s = tile / (TILES * TILES), r = tile / TILES % TILES,
                              c = tile % TILES;
                    const int i = pair / LIMBS, j = pair % LIMBS;
                    multiply_bytes(sums[i + j][r][c],
                                   weight_fragment(weights[s][2 * r], weights[s][2 * r + 1], i),
                                   i == 1, limb_of(x[s][c][0], j), limb_of(x[s][c][1], j),
                                   j == LIMBS - 1);
                }
        }
    }
#pragma unroll
    for (int e = 0; e < TILES * TILES * 4; e++) {
        const int r = e / 4 / TILES, c = e / 4 % TILES;
        int64_t sum = 0;
#pragma unroll
        for (int s = LIMBS; s >= 0; s--)
            sum = sum * 256 + sums[s][r][c][e % 4];
        parts[warp][8 * c + 2 * t + e % 2][16 * r + e % 4 / 2 * 8 + g] = sum;
    }
    __syncthreads();
    for (unsigned e = threadIdx.x; e < TOKENS * ROWS; e += BLOCK_THREADS) {
        const unsigned token = e / ROWS, row = e % ROWS;
        int64_t sum = 0;
        for (unsigned other = 0; other < WARPS; other++)
            sum += parts[other][token][row];
        if (first_token + token < pass.rows && top + row < matrix.rows)
            ((int64_t *)slot_address(&pass, job.outs[m], first_token + token))[top + row] = sum;
    }
}

// Neighbouring blocks take the same rows, which the L2 cache then holds.
template <int TILES> static void launch(Device *device, const Pass &pass, const ProductJob &job) {
    size_t row_blocks = 0;
    for (size_t m = 0; m < job.count; m++)
        row_blocks += div_ceil(job.matrices[m].rows, 16 * TILES);
    const unsigned token_blocks = (unsigned)div_ceil(pass.rows, 8 * TILES);
    const auto kernel = job.x_bits <= 24 ? multiply_few<3, TILES, 4> : multiply_few<4, TILES, 4>;
    launch_early(device, kernel, (unsigned)row_blocks * token_blocks, BLOCK_THREADS, 1, pass, job,
                 token_blocks, (unsigned)device->multiprocessors, PREFETCHED_COLUMNS);
}

void cuda_decode_multiply(Device *device, const Pass *pass, const ProductJob *job) {
    if (pass->rows > MAX_TOKENS || job->matrices[0].columns > MAX_COLUMNS ||
        !decode_product_is_narrow(job, LANE_COLUMNS))
        decode_multiply_plainly(device, pass, job);
    else
        (pass->rows <= 8 ? launch<1> : launch<2>)(device, *pass, *job);
}
