// The transform in radix-16 steps, as a tree of remainders: a step multiplies the j-th sixteenth
// of block b by z_b^j, where z_b = root^bit_reverse(b, lg_n - 4), and takes 16-point transforms
// across the sixteenths. Those need only shifts, since 2^12 has order 16.
//
// A pass takes tiles of 4,096 words through shared memory for up to three steps. The last pass's
// tiles are contiguous; the others' are lines of at least 16 words, a stride apart.
#include "kernels/ntt.h"

#include <cuda_pipeline.h>

#include "kernels/cuda/goldilocks_wide.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/loads.cuh"

constexpr unsigned LG_RADIX = 4, RADIX = 1 << LG_RADIX;
constexpr unsigned LG_TILE = 12, TILE = 1 << LG_TILE;
constexpr unsigned STRIDED_BITS = 8;    // the most levels in a pass that is not the last
constexpr unsigned LG_MOST_TABLED = 16; // blocks; their twiddles then stay in the L2 cache
static_assert(TILE == RADIX * BLOCK_THREADS);

struct Step {
    unsigned window;   // a thread's 16 words differ in the four bits of the tile from here up
    unsigned levels;   // fewer than four only in a transform's first step
    unsigned lg_block; // words
    bool first, tabled;
    unsigned loads[RADIX], stores[RADIX]; // byte offsets in shared memory, one a register
};

struct Twiddles {
    uint64_t *powers; // [2^lg_tabled][16]: z_b^j
    uint64_t *coarse; // z_b at the multiples of 2^lg_tabled
    unsigned lg_tabled;
};

struct Pass {
    uint64_t *words;
    size_t total, row_mask, nonzero;
    bool partial;   // some words are zeros that must not be read, or lie past the end
    NttCells cells; // that a first pass may read
    unsigned lg_n, lg_line, lg_stride;
    size_t offsets[RADIX]; // of every BLOCK_THREADS-th word of a tile
    Twiddles twiddles;
    unsigned step_count;
    Step steps[LG_TILE / LG_RADIX];
};

// One word of padding in 16 keeps every window free of bank conflicts.
SCALAR constexpr unsigned padded_bytes(unsigned word) {
    return 8 * (word + word / RADIX);
}

// A tile is lines of 2^lg_line adjacent words, which lie 2^lg_stride words apart.
SCALAR size_t offset_in_tile(const Pass &pass, unsigned word) {
    return (size_t)(word >> pass.lg_line) << pass.lg_stride | (word & ((1u << pass.lg_line) - 1));
}

// The last `levels` levels of a 16-point transform with root 2^12, to bit-reversed order.
// Inputs are under 2^65 in size, and outputs lie between 0 and 2^71.
// 2^96 = -1 modulo p, so the twiddle of pair i among `half` is a shift by 96 i / half bits.
KERNEL_SCALAR void butterflies(Wide x[RADIX], unsigned levels) {
    UNROLL
    for (unsigned level = LG_RADIX; level > 0; level--) {
        if (level > levels)
            continue;
        const unsigned half = 1 << (level - 1);
        UNROLL
        for (unsigned i = 0; i < RADIX; i++) {
            if (i & half)
                continue;
            const Wide difference = x[i] - x[i + half];
            x[i] = x[i] + x[i + half];
            x[i + half] = i % half ? wide_shift(difference, 96 * (i % half) / half) : difference;
        }
    }
}

// These two multiply word j by z^j: from the table, or with 14 products that square where they can.
KERNEL_SCALAR void twist_tabled(Wide x[RADIX], const uint64_t words[RADIX],
                                const uint64_t *powers) {
    UNROLL
    for (unsigned j = 0; j < RADIX; j += 2) {
        const ulonglong2 pair = __ldg((const ulonglong2 *)(powers + j));
        x[j] = j ? wide_product(words[j], pair.x) : wide_from(words[0]);
        x[j + 1] = wide_product(words[j + 1], pair.y);
    }
}

KERNEL_SCALAR void twist_computed(Wide x[RADIX], const uint64_t words[RADIX], uint64_t z) {
    uint64_t powers[RADIX] = {1, z};
    x[0] = wide_from(words[0]);
    UNROLL
    for (unsigned j = 1; j < RADIX; j++) {
        if (j > 1)
            powers[j] =
                j % 2 ? gl_mul_any(powers[j - 1], z) : gl_mul_any(powers[j / 2], powers[j / 2]);
        x[j] = wide_product(words[j], powers[j]);
    }
}

KERNEL_SCALAR void run_step(const Pass &pass, const Step &step, char *tile, size_t start) {
    // The thread's first word is its own number, with four zero bits put in at the window.
    const unsigned below = threadIdx.x & ((1u << step.window) - 1);
    const unsigned own = (threadIdx.x - below) * RADIX + below;
    tile += padded_bytes(own);
    uint64_t words[RADIX];
    Wide x[RADIX];
    UNROLL
    for (unsigned i = 0; i < RADIX; i++)
        words[i] = *(const uint64_t *)(tile + step.loads[i]);

    const Twiddles &twiddles = pass.twiddles;
    const unsigned block = ((start + offset_in_tile(pass, own)) & pass.row_mask) >> step.lg_block;
    const uint64_t *powers = twiddles.powers + (block & ((1u << twiddles.lg_tabled) - 1)) * RADIX;
    if (step.first) {
        UNROLL
        for (unsigned i = 0; i < RADIX; i++)
            x[i] = wide_from(words[i]);
    } else if (step.tabled) {
        twist_tabled(x, words, powers);
    } else {
        twist_computed(x, words,
                       gl_mul_any(powers[1], twiddles.coarse[block >> twiddles.lg_tabled]));
    }

    // A transform's first input reaches each of its outputs unshifted: 64 p there keeps all
    // positive. With p = 2^64 - 2^32 + 1, these are its three 32-bit limbs, lowest first.
    const Wide bias = {64, (uint32_t)-64, 63};
    x[0] = x[0] + bias;
    if (step.levels == LG_RADIX) {
        butterflies(x, LG_RADIX);
    } else {
        UNROLL
        for (unsigned i = 2; i < RADIX; i += 2)
            if (i % (1u << step.levels) == 0)
                x[i] = x[i] + bias;
        butterflies(x, min(step.levels, LG_RADIX - 1));
    }
    UNROLL
    for (unsigned i = 0; i < RADIX; i++)
        *(uint64_t *)(tile + step.stores[i]) = wide_to_word(x[i]);
}

// Outside the steps, a thread moves every BLOCK_THREADS-th word of the tile, from `first` on.
template <bool partial> KERNEL_SCALAR void load_tile(const Pass &pass, char *tile, size_t first) {
    const uint64_t *words = pass.words + first;
    UNROLL
    for (unsigned i = 0; i < RADIX; i++) {
        const size_t at = first + pass.offsets[i];
        char *to = tile + padded_bytes(threadIdx.x) + padded_bytes(i * BLOCK_THREADS);
        if (!partial || (at < pass.total && (at & pass.row_mask) < pass.nonzero))
            __pipeline_memcpy_async(to, words + pass.offsets[i], sizeof *words);
        else
            *(uint64_t *)to = 0;
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
}

// The few words past a row's cells follow one by one.
KERNEL_SCALAR void load_tile_of_cells(const Pass &pass, char *tile, size_t first) {
    const NttCells &cells = pass.cells;
    int32_t loaded[RADIX];
    unsigned words = 0; // a bit for each of those
    with_type(cells.values, [&](auto *data) {
        UNROLL
        for (unsigned i = 0; i < RADIX; i++) {
            const size_t at = first + pass.offsets[i];
            const unsigned column = (unsigned)at & (unsigned)pass.row_mask;
            const size_t cell = at >> pass.lg_n << cells.lg_columns | column;
            const bool inside = at < pass.total && column < pass.nonzero;
            const bool is_cell = column >> cells.lg_columns == 0;
            loaded[i] = inside && is_cell && cell < cells.length ? (int32_t)__ldg(data + cell) : 0;
            words |= (unsigned)(inside && !is_cell) << i;
        }
    });
    tile += padded_bytes(threadIdx.x);
    UNROLL
    for (unsigned i = 0; i < RADIX; i++)
        *(uint64_t *)(tile + padded_bytes(i * BLOCK_THREADS)) = gl_from_signed(loaded[i]);
    for (; words; words &= words - 1) {
        const unsigned i = __ffs(words) - 1;
        *(uint64_t *)(tile + padded_bytes(i * BLOCK_THREADS)) = pass.words[first + pass.offsets[i]];
    }
}

// Only contiguous tiles can reach past the end, and only they hold final values.
template <bool last>
KERNEL_SCALAR void store_tile(const Pass &pass, const char *tile, size_t first) {
    uint64_t *words = pass.words + first;
    const unsigned inside = first < pass.total ? (unsigned)min_size(pass.total - first, TILE) : 0;
    UNROLL
    for (unsigned i = 0; i < RADIX; i++) {
        const uint64_t word =
            *(const uint64_t *)(tile + padded_bytes(threadIdx.x) + padded_bytes(i * BLOCK_THREADS));
        if (!last)
            words[pass.offsets[i]] = word;
        else if (i * BLOCK_THREADS < inside)
            words[i * BLOCK_THREADS] = gl_canonical(word);
    }
}

template <bool of_cells>
static __global__ void __launch_bounds__(BLOCK_THREADS, 3)
    run_pass(const __grid_constant__ Pass pass) {
    alignas(8) __shared__ char tile[padded_bytes(TILE)];
    const unsigned lg_across = pass.lg_stride - pass.lg_line; // tiles that lie side by side
    const size_t start = (size_t)(blockIdx.x >> lg_across) << (LG_TILE + lg_across) |
                         (size_t)(blockIdx.x & ((1u << lg_across) - 1)) << pass.lg_line;
    if (of_cells)
        load_tile_of_cells(pass, tile, start + offset_in_tile(pass, threadIdx.x));
    else if (pass.partial)
        load_tile<true>(pass, tile, start + offset_in_tile(pass, threadIdx.x));
    else
        load_tile<false>(pass, tile, start + offset_in_tile(pass, threadIdx.x));
    __syncthreads();
    NO_UNROLL
    for (unsigned i = 0; i < pass.step_count; i++) {
        run_step(pass, pass.steps[i], tile, start);
        __syncthreads();
    }
    if (pass.lg_stride == 0)
        store_tile<true>(pass, tile, start + threadIdx.x);
    else
        store_tile<false>(pass, tile, start + offset_in_tile(pass, threadIdx.x));
}

static __global__ void fill_twiddles(Twiddles twiddles, unsigned lg_blocks, uint64_t root) {
    const size_t i = thread_index(), tabled = pow2(twiddles.lg_tabled);
    if (i < tabled) {
        const uint64_t z = gl_pow(root, bit_reverse(i, lg_blocks));
        uint64_t power = 1;
        for (unsigned j = 0; j < RADIX; j++, power = gl_mul(power, z))
            twiddles.powers[i * RADIX + j] = power;
    } else if (i - tabled < pow2(lg_blocks) / tabled) {
        twiddles.coarse[i - tabled] = gl_pow(root, bit_reverse((i - tabled) * tabled, lg_blocks));
    }
}

// The table is made anew for each batch, so it is kept to a small part of the batch's size.
static Twiddles make_twiddles(Device *device, NttRows rows, uint64_t root) {
    if (rows.lg_n <= LG_RADIX)
        return {};
    const unsigned lg_blocks = rows.lg_n - LG_RADIX;
    const unsigned lg_tabled =
        min(min(lg_blocks, LG_MOST_TABLED), lg_ceil((rows.count << lg_blocks) / 16));
    const size_t tabled = pow2(lg_tabled), coarse = pow2(lg_blocks - lg_tabled);
    uint64_t *words = DEVICE_ALLOC(device, uint64_t, tabled * RADIX + coarse);
    const Twiddles twiddles = {words, words + tabled * RADIX, lg_tabled};
    LAUNCH_EACH(device, fill_twiddles, tabled + coarse, twiddles, lg_blocks, root);
    return twiddles;
}

// The step over the `levels` bits of the tile from `bit` up. Its true root is (2^12)^turn for some
// odd turn, so its output k is the butterflies' output k * turn.
static void place_registers(Step *step, unsigned bit, uint64_t step_root) {
    const unsigned size = 1 << step->levels;
    unsigned turn = 1;
    while (turn < size && gl_pow(2, 192 / size * turn) != step_root)
        turn += 2;
    step->window = max(bit + step->levels, LG_RADIX) - LG_RADIX;
    const unsigned lg_under = bit - step->window; // window bits under the step's own
    for (unsigned group = 0; group < RADIX / size; group++) {
        const unsigned under = group % (1 << lg_under);
        const unsigned base = ((group - under) * size + under) << step->window;
        for (unsigned k = 0; k < size; k++) {
            step->loads[group * size + k] = padded_bytes(base | k << bit);
            step->stores[group * size + bit_reverse(k * turn % size, step->levels)] =
                padded_bytes(base | (unsigned)bit_reverse(k, step->levels) << bit);
        }
    }
}

// Adds the steps that take blocks of 2^top words down to blocks of 2^bottom.
static void plan_steps(Pass *pass, unsigned lg_n, unsigned top, unsigned bottom, uint64_t root) {
    while (top > bottom) {
        Step *step = &pass->steps[pass->step_count++];
        step->levels = (top - bottom - 1) % LG_RADIX + 1;
        step->lg_block = top;
        step->first = top == lg_n;
        step->tabled = lg_n - top <= pass->twiddles.lg_tabled;
        top -= step->levels;
        place_registers(step, top - pass->lg_stride + pass->lg_line,
                        gl_pow(root, pow2(lg_n - step->levels)));
    }
}

static void cuda_encode(Device *device, NttRows rows, NttCells cells, size_t nonzero, uint64_t root,
                        unsigned lg_last) {
    const size_t n = pow2(rows.lg_n), total = rows.count * n;
    if (total == 0 || nonzero == 0) {
        device_zero(device, rows.words, total * sizeof *rows.words);
        return;
    }
    const Twiddles twiddles =
        make_twiddles(device, {rows.words, rows.count << lg_last, rows.lg_n - lg_last},
                      gl_pow(root, pow2(lg_last)));
    // Strided passes end here, a whole number of steps above the last blocks.
    const unsigned strided_end =
        lg_last < LG_TILE ? LG_TILE - (LG_TILE - lg_last) % LG_RADIX : lg_last;
    unsigned top = rows.lg_n;
    do {
        const bool strided = top > LG_TILE;
        const unsigned bottom =
            strided ? top - 1 - (top - 1 - strided_end) % STRIDED_BITS : lg_last;
        Pass pass = {.words = rows.words,
                     .total = total,
                     .row_mask = n - 1,
                     .nonzero = top == rows.lg_n ? nonzero : n};
        pass.partial = pass.nonzero < n || total % TILE != 0;
        pass.cells = top == rows.lg_n ? cells : NttCells{};
        pass.lg_n = rows.lg_n;
        pass.lg_line = strided ? LG_TILE - (top - bottom) : 0;
        pass.lg_stride = strided ? bottom : 0;
        for (unsigned i = 0; i < RADIX; i++)
            pass.offsets[i] = offset_in_tile(pass, i * BLOCK_THREADS);
        pass.twiddles = twiddles;
        plan_steps(&pass, rows.lg_n, top, bottom, root);
        const auto kernel = pass.cells.values.data ? run_pass<true> : run_pass<false>;
        LAUNCH(device, kernel, (unsigned)div_ceil(total, TILE), BLOCK_THREADS, 0, pass);
        top = bottom;
    } while (top > lg_last);
    device_free(device, twiddles.powers);
}

static void cuda_transform(Device *device, NttRows rows, size_t nonzero, uint64_t root,
                           unsigned lg_last) {
    cuda_encode(device, rows, {}, nonzero, root, lg_last);
}

// A thread takes 2^lg_run words whose exponents are evenly spaced, so it raises only one power.
// Layer y of the grid takes the y-th matrix from `rows` on, and the twist to the power y + 1.
static __global__ void twist_runs(NttRows rows, NttTwist twist, unsigned lg_run, uint64_t step) {
    const unsigned lg_threads = rows.lg_n - lg_run;
    const size_t row = thread_index() >> lg_threads, j = thread_index() & (pow2(lg_threads) - 1);
    if (row >= rows.count)
        return;
    uint64_t *words = rows.words + ((blockIdx.y * rows.count + row) << rows.lg_n) + j;
    uint64_t power =
        gl_mul(twist.factor, gl_pow(twist.base, twist.reversed ? bit_reverse(j, rows.lg_n) : j));
    power = gl_pow(power, blockIdx.y + 1);
    step = gl_pow(step, blockIdx.y + 1);
    for (size_t i = 0; i < pow2(lg_run); i++, power = gl_mul_any(power, step)) {
        uint64_t *word = words + ((twist.reversed ? bit_reverse(i, lg_run) : i) << lg_threads);
        *word = gl_mul(*word, power);
    }
}

static void twist_layers(Device *device, NttRows rows, NttTwist twist, size_t layers) {
    const unsigned lg_run = min(rows.lg_n / 2, 5u), lg_threads = rows.lg_n - lg_run;
    const dim3 grid((unsigned)max_size(1, div_ceil(rows.count << lg_threads, BLOCK_THREADS)),
                    (unsigned)layers);
    LAUNCH(device, twist_runs, grid, BLOCK_THREADS, 0, rows, twist, lg_run,
           twist.reversed ? twist.base : gl_pow(twist.base, pow2(lg_threads)));
}

static void cuda_twist(Device *device, NttRows rows, NttTwist twist) {
    twist_layers(device, rows, twist, 1);
}

static __global__ void move_words(uint64_t *to, const uint64_t *from, NttMove move,
                                  unsigned lg_inner, size_t count) {
    if (thread_index() < count)
        ntt_move_word(to, from, &move, lg_inner, thread_index());
}

static void cuda_move(Device *device, uint64_t *to, const uint64_t *from, NttMove move) {
    const size_t count = move.extent[0] * move.extent[1] * move.extent[2];
    LAUNCH_EACH(device, move_words, count, to, from, move, lg_ceil(move.extent[2]), count);
}

// Word j of a piece is the value at root^(P k), where k = P bit_reverse(j) + bit_reverse(rank).
// Rank r's is twisted by root^(r k), which leaves rank 0's as it is.
static void cuda_join(Device *device, NttRows rows, uint64_t *pieces, NttPlace place) {
    const size_t ranks = pow2(place.lg_ranks), block = rows.count << (rows.lg_n - place.lg_ranks);
    const NttTwist twist = {.factor = gl_pow(place.root, bit_reverse(place.rank, place.lg_ranks)),
                            .base = gl_pow(place.root, ranks),
                            .reversed = true};
    twist_layers(device, {pieces + block, rows.count, rows.lg_n - place.lg_ranks}, twist,
                 ranks - 1);
    cuda_move(device, rows.words, pieces, ntt_interleave(ranks, block));
    cuda_transform(device, {rows.words, block, place.lg_ranks}, ranks,
                   gl_pow(place.root, pow2(rows.lg_n)), 0);
}

// Multiplies word j of each block by z^j. A thread takes 2^lg_run evenly spaced words.
static __global__ void twist_blocks(NttRows blocks, NttPlace place, unsigned depth,
                                    unsigned lg_run) {
    const unsigned lg_threads = blocks.lg_n - lg_run;
    const size_t block = thread_index() >> lg_threads, j = thread_index() & (pow2(lg_threads) - 1);
    if (block >= blocks.count)
        return;
    uint64_t *words = blocks.words + (block << blocks.lg_n) + j;
    const uint64_t z = gl_pow(place.root, bit_reverse(place.rank * blocks.count + block, depth));
    const uint64_t step = gl_pow(z, pow2(lg_threads));
    uint64_t power = gl_pow(z, j);
    for (size_t i = 0; i < pow2(lg_run); i++, power = gl_mul_any(power, step))
        words[i << lg_threads] = gl_mul_any(words[i << lg_threads], power);
}

// A block's values are at z times the roots of its own size.
static void cuda_finish(Device *device, NttRows blocks, NttPlace place) {
    const unsigned depth = place.lg_ranks + lg_ceil(blocks.count),
                   lg_run = min(blocks.lg_n / 3, 6u);
    LAUNCH_EACH(device, twist_blocks, blocks.count << (blocks.lg_n - lg_run), blocks, place, depth,
                lg_run);
    cuda_transform(device, blocks, pow2(blocks.lg_n), gl_pow(place.root, pow2(depth)), 0);
}

extern "C" const NttKernels cuda_ntt_kernels = {cuda_transform, cuda_encode, cuda_twist,
                                                cuda_move,      cuda_join,   cuda_finish};
