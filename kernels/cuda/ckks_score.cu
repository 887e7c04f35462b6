// Scoring a gallery. With clear queries this is an integer matrix product, run exactly on the int8
// tensor cores: a residue is 8 unsigned bytes, a weight is 4 signed ones, and the 32 products of
// bytes fall on 11 diagonals of equal significance, each summed in 32 bits.
//
// A warp takes 16 adjacent words of a polynomial, through all coordinates in steps of 32, for one
// or two tiles of 8 queries. Lane 4 g + t takes words 2 g and 2 g + 1 of coordinates 8 t to 8 t +
// 7, and ends with those words' sums for queries 2 t and 2 t + 1 of each tile.
#include <cuda_pipeline_primitives.h>

#include "kernels/backends.h"
#include "kernels/ckks_steps.h"
#include "kernels/cuda/launch.cuh"

constexpr unsigned STEP = 32, TILE = 8, STRIP = 16, DIAGONALS = 11, SCORE_THREADS = 128;

// Byte j of out[i] is byte i of the j-th argument. Each hexadecimal digit of a selector, from the
// lowest, picks a byte: 0 to 3 from the first word, and 4 to 7 from the second.
static __device__ __forceinline__ void transpose_bytes(uint32_t *out, uint32_t a, uint32_t b,
                                                       uint32_t c, uint32_t d) {
    const uint32_t ab_low = __byte_perm(a, b, 0x5140), ab_high = __byte_perm(a, b, 0x7362);
    const uint32_t cd_low = __byte_perm(c, d, 0x5140), cd_high = __byte_perm(c, d, 0x7362);
    out[0] = __byte_perm(ab_low, cd_low, 0x5410);
    out[1] = __byte_perm(ab_low, cd_low, 0x7632);
    out[2] = __byte_perm(ab_high, cd_high, 0x5410);
    out[3] = __byte_perm(ab_high, cd_high, 0x7632);
}

// Lays the weights out as the matrix unit wants them: [tile, step, half, lane], where an entry
// holds the four signed bytes of four coordinates. Padding is zero.
static __global__ void pack_weights(uint4 *packed, const int32_t *weights, size_t queries,
                                    size_t dim, size_t entries) {
    const size_t i = thread_index(), steps = div_ceil(dim, STEP);
    if (i >= entries)
        return;
    const size_t query = i / 64 / steps * TILE + i % 32 / 4;
    const size_t first = i / 64 % steps * STEP + i % 4 * 8 + i / 32 % 2 * 4;
    uint32_t balanced[4], bytes[4];
    UNROLL
    for (unsigned k = 0; k < 4; k++) {
        const uint32_t weight =
            query < queries && first + k < dim ? weights[query * dim + first + k] : 0;
        // Adding 128 to every byte, with carries, and taking it off each again, without them,
        // gives four digits in [-128, 127] whose sum with powers of 256 is the weight.
        balanced[k] = (weight + 0x80808080) ^ 0x80808080;
    }
    transpose_bytes(bytes, balanced[0], balanced[1], balanced[2], balanced[3]);
    packed[i] = {bytes[0], bytes[1], bytes[2], bytes[3]};
}

// One step of a strip in shared memory: [k][t][g], for coordinate 8 t + k. The xor keeps both the
// copies, which run along g, and the reads, which run along t, free of bank conflicts.
typedef uint4 Stage[8][32];

static __device__ __forceinline__ unsigned stage_slot(unsigned g, unsigned t) {
    return 8 * t + (g ^ 2 * t);
}

// Starts this warp's share of a step's copy. Coordinates past the end repeat the last one, and meet
// zero weights.
template <unsigned SHARERS>
static __device__ __forceinline__ void fetch_step(Stage &stage, const uint64_t *strip,
                                                  unsigned step, const Scoring &job) {
    const unsigned g = threadIdx.x % 8, t = threadIdx.x / 8 % 4, last = job.dim - 1;
    const unsigned row_bytes = 16 * job.stride;
    UNROLL
    for (unsigned i = 0; i < 8 / SHARERS && step * STEP <= last; i++) {
        const unsigned k = i * SHARERS + threadIdx.x / 32 % SHARERS;
        const size_t row = min(step * STEP + 8 * t + k, last);
        __pipeline_memcpy_async(&stage[k][stage_slot(g, t)],
                                (const char *)(strip + 2 * g) + row * row_bytes, sizeof(uint4));
    }
    __pipeline_commit();
}

// bytes[2 half + word][b] holds byte b of that word, for four coordinates.
static __device__ __forceinline__ void split_rows(uint32_t (&bytes)[4][8], const Stage &stage) {
    const unsigned slot = stage_slot(threadIdx.x % 32 / 4, threadIdx.x % 4);
    UNROLL
    for (unsigned half = 0; half < 2; half++) {
        const uint4 r[4] = {stage[4 * half][slot], stage[4 * half + 1][slot],
                            stage[4 * half + 2][slot], stage[4 * half + 3][slot]};
        transpose_bytes(bytes[2 * half], r[0].x, r[1].x, r[2].x, r[3].x);
        transpose_bytes(bytes[2 * half] + 4, r[0].y, r[1].y, r[2].y, r[3].y);
        transpose_bytes(bytes[2 * half + 1], r[0].z, r[1].z, r[2].z, r[3].z);
        transpose_bytes(bytes[2 * half + 1] + 4, r[0].w, r[1].w, r[2].w, r[3].w);
    }
}

// Byte b of a residue times digit d of a weight counts 2^(8 (b + d)), and goes to diagonal b + d.
static __device__ __forceinline__ void multiply_bytes(int32_t (&sums)[DIAGONALS][4],
                                                      const uint32_t (&bytes)[4][8], uint4 low,
                                                      uint4 high) {
    const uint32_t digits[4][2] = {
        {low.x, high.x}, {low.y, high.y}, {low.z, high.z}, {low.w, high.w}};
    UNROLL
    for (unsigned i = 0; i < 32; i++) {
        const unsigned digit = i / 8, b = i % 8;
        int32_t *sum = sums[b + digit];
        asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
            "{%8, %9}, {%0, %1, %2, %3};"
            : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
            : "r"(bytes[0][b]), "r"(bytes[1][b]), "r"(bytes[2][b]), "r"(bytes[3][b]),
              "r"(digits[digit][0]), "r"(digits[digit][1]));
    }
}

// The sum of diagonal k times 2^(8 k). Four diagonals at a time fit in 64 bits.
static __device__ __forceinline__ int128 join_diagonals(const int32_t (&sums)[DIAGONALS][4],
                                                        unsigned entry) {
    int64_t groups[3] = {0, 0, 0};
    UNROLL
    for (unsigned k = 0; k < DIAGONALS; k++)
        groups[k / 4] += (int64_t)sums[k][entry] * (1 << 8 * (k % 4));
    return groups[0] + ((int128)groups[1] << 32) + ((int128)groups[2] << 64);
}

// SHARERS warps of a block share a strip. Other blocks that need it are adjacent, and find it in
// L2.
template <unsigned TILES, unsigned SHARERS>
static __global__ void __launch_bounds__(SCORE_THREADS, 4 - TILES)
    score_strips(const __grid_constant__ Scoring job, const uint4 *packed, unsigned passes,
                 bool carry) {
    constexpr unsigned STRIPS = SCORE_THREADS / 32 / SHARERS, DEPTH = SHARERS == 1 ? 3 : 4 * TILES;
    __shared__ Stage stages[STRIPS][DEPTH];
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32,
                   steps = div_ceil(job.dim, STEP);
    const size_t word = ((size_t)(blockIdx.x / passes) * STRIPS + warp / SHARERS) * STRIP;
    const size_t group = blockIdx.x % passes * SHARERS + warp % SHARERS, poly = word >> job.lg_n;
    const size_t start = word & (pow2(job.lg_n) - 1), j = start + lane / 4 * 2;
    const uint64_t *strip = job.gallery + (poly / 2 * job.dim * 2 + poly % 2) * job.stride + start;
    Stage *ring = stages[warp / SHARERS];
    packed += group * TILES * steps * 64 + lane;

    int32_t sums[TILES][DIAGONALS][4] = {};
    for (unsigned step = 0; step < DEPTH - 1; step++)
        fetch_step<SHARERS>(ring[step], strip, step, job);
    for (unsigned step = 0; step < steps; step++, packed += 64) {
        __pipeline_wait_prior(DEPTH - 2);
        __syncthreads();
        fetch_step<SHARERS>(ring[(step + DEPTH - 1) % DEPTH], strip, step + DEPTH - 1, job);
        uint32_t bytes[4][8];
        split_rows(bytes, ring[step % DEPTH]);
        UNROLL
        for (unsigned tile = 0; tile < TILES; tile++)
            multiply_bytes(sums[tile], bytes, __ldg(packed + tile * steps * 64),
                           __ldg(packed + tile * steps * 64 + 32));
    }
    UNROLL
    for (unsigned i = 0; i < 4 * TILES; i++) {
        const size_t query = (group * TILES + i / 4) * TILE + lane % 4 * 2 + i % 2;
        if (query < job.queries)
            store_weighted_sum(job.out + (query * job.blocks * 2 + poly) * job.stride + j +
                                   i % 4 / 2,
                               join_diagonals(sums[i / 4], i % 4), carry, &job.modulus);
    }
}

template <unsigned TILES, unsigned SHARERS>
static void score_in_passes(Device *device, const Scoring *job, const int32_t *weights,
                            bool carry) {
    const size_t passes = div_ceil(job->queries, SHARERS * TILES * TILE);
    const size_t entries = passes * SHARERS * TILES * div_ceil(job->dim, STEP) * 64;
    const size_t warps = (2 * job->blocks << job->lg_n) / STRIP * passes * SHARERS;
    uint4 *packed = DEVICE_ALLOC(device, uint4, entries);
    LAUNCH_EACH(device, pack_weights, entries, packed, weights, job->queries, job->dim, entries);
    LAUNCH(device, (score_strips<TILES, SHARERS>), warps * 32 / SCORE_THREADS, SCORE_THREADS, 0,
           *job, packed, passes, carry);
    device_free(device, packed);
}

static void score_clear(Device *device, const Scoring *job, const int32_t *weights, bool carry) {
    if (job->queries <= TILE)
        score_in_passes<1, 1>(device, job, weights, carry);
    else if (job->queries <= 4 * TILE)
        score_in_passes<1, 4>(device, job, weights, carry);
    else
        score_in_passes<2, 4>(device, job, weights, carry);
}

// Blocks that run together work on the same words of different pairs, and share them in L2.
static __global__ void score_pairs(const __grid_constant__ Scoring job, const uint64_t *queries) {
    tensor_step(&job, queries, blockIdx.x % job.queries, blockIdx.x / job.queries,
                blockIdx.y * blockDim.x + threadIdx.x);
}

static void score_encrypted(Device *device, const Scoring *job, const uint64_t *queries) {
    const size_t n = pow2(job->lg_n), threads = min_size(n, SCORE_THREADS);
    LAUNCH(device, score_pairs, dim3(job->queries * job->blocks, n / threads), threads, 0, *job,
           queries);
}

const ScoreKernels cuda_score_kernels = {score_clear, score_encrypted};
