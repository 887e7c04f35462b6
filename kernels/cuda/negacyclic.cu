// The negacyclic transform. A thread holds 16 words and runs up to four stages on them, a round.
// The last 9 to 12 stages are three rounds on a tile in shared memory; longer transforms first run
// one round down the columns, through global memory.
//
// Between stages a word is under 16 q going forward, and under 4 q going back.
#include "kernels/backends.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/negacyclic.h"

constexpr unsigned MIN_TILE_LG = 9, MAX_TILE_LG = 12;

static __device__ __forceinline__ Factor load_twiddle(const Factor *twiddle) {
    const ulonglong2 pair = __ldg((const ulonglong2 *)twiddle);
    return {pair.x, pair.y};
}

// A stage adds 4 q to the bound, so folding x to 8 q is needed at every other stage only.
static __device__ __forceinline__ void forward_butterfly(uint64_t &x, uint64_t &y, Factor twiddle,
                                                         uint64_t q, bool fold) {
    const uint64_t base = fold ? mod_fold(x, 8 * q) : x, product = mod_scale_lazy(y, twiddle, q);
    x = base + product;
    y = base + 4 * q - product;
}

static __device__ __forceinline__ void inverse_butterfly(uint64_t &x, uint64_t &y, Factor twiddle,
                                                         uint64_t q) {
    const uint64_t difference = x + 4 * q - y;
    x = mod_fold(x + y, 4 * q);
    y = mod_scale_lazy(difference, twiddle, q);
}

// From under 16 q to under q: each fold takes its bound off, if the word reaches it.
static __device__ __forceinline__ uint64_t forward_result(uint64_t x, uint64_t q) {
    return mod_fold(mod_fold(mod_fold(mod_fold(x, 8 * q), 4 * q), 2 * q), q);
}

// The first STAGES stages of the 16-point subtree at `group` of `stage`. LAST says that it reaches
// the leaves, whose twiddles are transposed.
template <bool INVERSE, unsigned STAGES, bool LAST>
static __device__ __forceinline__ void run_round(uint64_t (&x)[16], const Negacyclic &ntt,
                                                 unsigned stage, unsigned group) {
    const Factor *table = INVERSE ? ntt.inverse : ntt.forward;
    UNROLL
    for (unsigned step = 0; step < STAGES; step++) {
        const unsigned depth = INVERSE ? STAGES - 1 - step : step, gap = 8 >> depth;
        Factor twiddle;
        UNROLL
        for (unsigned pair = 0; pair < 8; pair++) {
            const unsigned branch = pair / gap, i = pair + branch * gap;
            if (pair % gap == 0)
                twiddle = load_twiddle(LAST ? table + ((((1u << depth) + branch) << stage) + group)
                                            : table + (((1u << stage) + group) << depth) + branch);
            if (INVERSE)
                inverse_butterfly(x[i], x[i + gap], twiddle, ntt.modulus.q);
            else
                forward_butterfly(x[i], x[i + gap], twiddle, ntt.modulus.q, depth % 2 == 0);
        }
    }
}

static __device__ __forceinline__ void load16(uint64_t (&x)[16], const uint64_t *from,
                                              unsigned step) {
    UNROLL
    for (unsigned i = 0; i < 16; i++)
        x[i] = from[i * step];
}

static __device__ __forceinline__ void store16(uint64_t *to, unsigned step,
                                               const uint64_t (&x)[16]) {
    UNROLL
    for (unsigned i = 0; i < 16; i++)
        to[i * step] = x[i];
}

static __device__ __forceinline__ void divide_by_n(uint64_t (&x)[16], const Negacyclic &ntt) {
    UNROLL
    for (unsigned i = 0; i < 16; i++)
        x[i] = mod_scale(x[i], ntt.n_inverse, ntt.modulus.q);
}

// Block (p, t) takes tile t of polynomial p: blocks that run together share their twiddles in L1.
// Shared memory has a spare word after every 16, which frees all three layouts of bank conflicts.
// The second and third rounds stay within half a warp.
template <bool INVERSE, unsigned LG>
static __global__ void __launch_bounds__(1 << (LG - 4), 768 >> (LG - 4))
    transform_tiles(const __grid_constant__ Negacyclic ntt, Polys polys) {
    constexpr unsigned THREADS = 1 << (LG - 4), OUTER_STEP = THREADS + THREADS / 16;
    __shared__ uint64_t tile[17 * THREADS];
    const unsigned t = threadIdx.x, stage = ntt.lg_n - LG, leaf = blockIdx.y * THREADS + t;
    uint64_t *words = polys.words + blockIdx.x * polys.stride + (blockIdx.y << LG);
    uint64_t *values = words + t / 16 * 256 + t % 16;
    // Word w lies at w + w / 16. A thread's 16 words are THREADS apart in the outer round, 16 apart
    // in the middle one, and adjacent in the inner one.
    uint64_t *outer = tile + t + t / 16, *middle = tile + t / 16 * 272 + t % 16;
    uint64_t *inner = tile + 17 * t, x[16];
    if (INVERSE) {
        load16(x, values, 16);
        store16(middle, 17, x);
        __syncwarp();
        load16(x, inner, 1);
        run_round<true, 4, true>(x, ntt, ntt.lg_n - 4, leaf);
        store16(inner, 1, x);
        __syncwarp();
        load16(x, middle, 17);
        run_round<true, 4, false>(x, ntt, ntt.lg_n - 8, leaf / 16);
        store16(middle, 17, x);
        __syncthreads();
        load16(x, outer, OUTER_STEP);
        run_round<true, LG - 8, false>(x, ntt, stage, blockIdx.y);
        if (stage == 0)
            divide_by_n(x, ntt);
        store16(words + t, THREADS, x);
    } else {
        load16(x, words + t, THREADS);
        run_round<false, LG - 8, false>(x, ntt, stage, blockIdx.y);
        store16(outer, OUTER_STEP, x);
        __syncthreads();
        load16(x, middle, 17);
        run_round<false, 4, false>(x, ntt, ntt.lg_n - 8, leaf / 16);
        store16(middle, 17, x);
        __syncwarp();
        load16(x, inner, 1);
        run_round<false, 4, true>(x, ntt, ntt.lg_n - 4, leaf);
        UNROLL
        for (unsigned i = 0; i < 16; i++)
            inner[i] = forward_result(x[i], ntt.modulus.q);
        __syncwarp();
        load16(x, middle, 17);
        store16(values, 16, x);
    }
}

// The first four stages. The grid is exact: a polynomial has a whole number of blocks.
template <bool INVERSE>
static __global__ void __launch_bounds__(BLOCK_THREADS, 3)
    transform_columns(const __grid_constant__ Negacyclic ntt, Polys polys) {
    const unsigned lg_columns = ntt.lg_n - 4, columns = 1u << lg_columns;
    uint64_t *words = polys.words + (thread_index() >> lg_columns) * polys.stride +
                      (thread_index() & (columns - 1));
    uint64_t x[16];
    load16(x, words, columns);
    run_round<INVERSE, 4, false>(x, ntt, 0, 0);
    if (INVERSE)
        divide_by_n(x, ntt);
    store16(words, columns, x);
}

// Polynomials too short for a tile: a block each, and a thread a butterfly.
template <bool INVERSE>
static __global__ void transform_short(const __grid_constant__ Negacyclic ntt, Polys polys) {
    const uint64_t q = ntt.modulus.q;
    uint64_t *words = polys.words + blockIdx.x * polys.stride;
    for (unsigned step = 0; step < ntt.lg_n; step++) {
        const unsigned stage = INVERSE ? ntt.lg_n - 1 - step : step, gap = blockDim.x >> stage;
        const unsigned group = threadIdx.x / gap, i = threadIdx.x + group * gap;
        const size_t slot = twiddle_slot(ntt.lg_n, stage, group);
        if (INVERSE)
            inverse_butterfly(words[i], words[i + gap], ntt.inverse[slot], q);
        else
            forward_butterfly(words[i], words[i + gap], ntt.forward[slot], q, true);
        __syncthreads();
    }
    for (unsigned i = threadIdx.x; i < 2 * blockDim.x; i += blockDim.x)
        words[i] = INVERSE ? mod_scale(words[i], ntt.n_inverse, q) : forward_result(words[i], q);
}

template <bool INVERSE>
static void transform(Device *device, const Negacyclic *ntt, Polys polys, size_t count) {
    if (count == 0)
        return;
    if (ntt->lg_n < MIN_TILE_LG) {
        LAUNCH(device, transform_short<INVERSE>, count, pow2(ntt->lg_n - 1), 0, *ntt, polys);
        return;
    }
    void (*const by_size[])(Negacyclic,
                            Polys) = {transform_tiles<INVERSE, 9>, transform_tiles<INVERSE, 10>,
                                      transform_tiles<INVERSE, 11>, transform_tiles<INVERSE, 12>};
    const bool columns = ntt->lg_n > MAX_TILE_LG;
    const unsigned lg_tile = columns ? ntt->lg_n - 4 : ntt->lg_n;
    const size_t column_count = count << (ntt->lg_n - 4);
    if (columns && !INVERSE)
        LAUNCH_EACH(device, transform_columns<INVERSE>, column_count, *ntt, polys);
    LAUNCH(device, by_size[lg_tile - MIN_TILE_LG], dim3(count, columns ? 16 : 1), pow2(lg_tile - 4),
           0, *ntt, polys);
    if (columns && INVERSE)
        LAUNCH_EACH(device, transform_columns<INVERSE>, column_count, *ntt, polys);
}

const NegacyclicKernels cuda_negacyclic_kernels = {transform<false>, transform<true>};
