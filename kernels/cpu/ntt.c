// The transform as a tree of remainders: a block that holds f mod (x^2h - z^2) splits into
// f mod (x^h - z) and f mod (x^h + z). One twiddle z serves a whole block.
#include "kernels/ntt.h"

#include <omp.h>
#include <string.h>

#include "kernels/arith/simd.h"
#ifdef __x86_64__
#include "kernels/cpu/ntt_avx2.h"
#endif

enum {
    LG_CACHED = 11, // blocks of this size are finished level by level, inside the L1 cache
    LG_TASK = 15,   // the most words that a thread splits at a time before there are enough blocks
    BLOCKS_A_THREAD = 16, // enough to balance the threads; each doubling is a pass over memory
};

typedef struct {
    unsigned lg_n, lg_last; // the words in the whole tree, and in the blocks to stop at
    uint64_t root;
    uint64_t twiddles[1 << (LG_CACHED - 1)]; // of the first blocks, which no level changes
} Plan;

static uint64_t block_twiddle(const Plan *plan, size_t block) {
    return gl_pow(plan->root, bit_reverse(block, plan->lg_n - 1));
}

static void plan_init(Plan *plan, unsigned lg_n, unsigned lg_last, uint64_t root) {
    plan->lg_n = lg_n;
    plan->lg_last = lg_last;
    plan->root = root;
    plan->twiddles[0] = 1;
    for (size_t known = 1; 2 * known < min_size(pow2(lg_n), pow2(LG_CACHED)); known *= 2) {
        const uint64_t step = block_twiddle(plan, known);
        for (size_t i = 0; i < known; i++)
            plan->twiddles[known + i] = gl_mul(plan->twiddles[i], step);
    }
}

// Takes and gives any words.
static inline void butterfly(uint64_t *low, uint64_t *high, uint64_t twiddle) {
    const uint64_t a = *low, b = gl_mul(*high, twiddle);
    *low = gl_sub(a, GL_P - b);
    *high = gl_sub(a, b);
}

static void split(uint64_t *low, uint64_t *high, size_t count, uint64_t twiddle) {
#ifdef __x86_64__
    if (count >= 4 && __builtin_cpu_supports("avx2")) {
        split_avx2(low, high, count, twiddle);
        return;
    }
#endif
    for (size_t i = 0; i < count; i++)
        butterfly(low + i, high + i, twiddle);
}

// The block's first `done` levels are split already.
static void finish_cached(const Plan *plan, uint64_t *words, unsigned lg_size, size_t block,
                          unsigned done) {
    uint64_t first[LG_CACHED]; // the twiddle of the first block at each depth
    first[lg_size - 1] = block_twiddle(plan, block << (lg_size - 1));
    for (unsigned depth = lg_size - 1; depth > 0; depth--)
        first[depth - 1] = gl_mul(first[depth], first[depth]);
    for (unsigned depth = done; depth < lg_size - plan->lg_last; depth++) {
        const size_t half = pow2(lg_size - 1 - depth);
#ifdef __x86_64__
        if (half == 2 && depth > 0 && !plan->lg_last && __builtin_cpu_supports("avx2")) {
            split_twice_avx2(words, pow2(lg_size), first[depth + 1], plan->twiddles);
            break;
        }
#endif
        for (size_t i = 0; i < pow2(depth); i++)
            split(words + 2 * i * half, words + (2 * i + 1) * half, half,
                  gl_mul(first[depth], plan->twiddles[i]));
    }
    for (size_t i = 0; i < pow2(lg_size); i++)
        words[i] = gl_canonical(words[i]);
}

static void finish(const Plan *plan, uint64_t *words, unsigned lg_size, size_t block) {
    if (lg_size == plan->lg_last)
        return;
    if (lg_size <= LG_CACHED) {
        finish_cached(plan, words, lg_size, block, 0);
        return;
    }
    const size_t half = pow2(lg_size - 1);
    split(words, words + half, half, block_twiddle(plan, block));
    finish(plan, words, lg_size - 1, 2 * block);
    finish(plan, words + half, lg_size - 1, 2 * block + 1);
}

// Splits every block of 2^lg_size words once, with all threads sharing each.
static void split_level(const Plan *plan, NttRows rows, unsigned lg_size, size_t first_word) {
    const size_t half = pow2(lg_size - 1), task = pow2(LG_TASK - 1);
#pragma omp parallel for
    for (size_t pair = 0; pair < rows.count << (rows.lg_n - 1); pair += task) {
        uint64_t *low = rows.words + pair / half * half + pair;
        const size_t block = (first_word + 2 * pair) % pow2(plan->lg_n) >> lg_size;
        split(low, low + half, task, block_twiddle(plan, block));
    }
}

// From blocks of 2^lg_size words down. The rows' words lie from `first_word` on in the tree, and
// those past its end start another.
static void descend(const Plan *plan, NttRows rows, unsigned lg_size, size_t first_word) {
    const size_t total = rows.count << rows.lg_n;
    const size_t enough = BLOCKS_A_THREAD * (size_t)omp_get_max_threads();
    for (; lg_size > max_size(LG_TASK, plan->lg_last) && total >> lg_size < enough; lg_size--)
        split_level(plan, rows, lg_size, first_word);
#pragma omp parallel for if (total > PARALLEL_WORDS)
    for (size_t start = 0; start < total; start += pow2(lg_size))
        finish(plan, rows.words + start, lg_size,
               (first_word + start) % pow2(plan->lg_n) >> lg_size);
}

// A polynomial shorter than a block is its own remainder, so the first levels are copies.
static void repeat_rows(NttRows rows, size_t nonzero, unsigned lg_size) {
    const size_t n = pow2(rows.lg_n), size = pow2(lg_size);
#pragma omp parallel for if (rows.count * n > PARALLEL_WORDS)
    for (size_t row = 0; row < rows.count; row++) {
        uint64_t *words = rows.words + row * n;
        words[0] = nonzero ? gl_canonical(words[0]) : 0; // a constant passes through no butterfly
        memset(words + nonzero, 0, (size - nonzero) * sizeof *words);
        for (size_t start = size; start < n; start += size)
            memcpy(words + start, words, size * sizeof *words);
    }
}

static void cpu_transform(Device *device, NttRows rows, size_t nonzero, uint64_t root,
                          unsigned lg_last) {
    (void)device;
    const unsigned lg_size = lg_ceil(nonzero);
    repeat_rows(rows, nonzero, lg_size);
    if (lg_size == 0)
        return;
    Plan plan;
    plan_init(&plan, rows.lg_n, lg_last, root);
    descend(&plan, rows, lg_size, 0);
}

static void cpu_encode(Device *device, NttRows rows, NttCells cells, size_t nonzero, uint64_t root,
                       unsigned lg_last) {
    const size_t count = rows.count << cells.lg_columns;
#pragma omp parallel for if (count > PARALLEL_WORDS)
    for (size_t i = 0; i < count; i++)
        rows.words[i >> cells.lg_columns << rows.lg_n | (i & (pow2(cells.lg_columns) - 1))] =
            i < cells.length ? values_load_field(cells.values, i) : 0;
    cpu_transform(device, rows, nonzero, root, lg_last);
}

static void cpu_finish(Device *device, NttRows blocks, NttPlace place) {
    (void)device;
    const unsigned lg_own = lg_ceil(blocks.count) + blocks.lg_n;
    Plan plan;
    plan_init(&plan, lg_own + place.lg_ranks, 0, place.root);
    descend(&plan, blocks, blocks.lg_n, place.rank << lg_own);
}

static uint64_t twist_power(const NttTwist *twist, unsigned lg_n, size_t j) {
    return gl_pow(twist->base, twist->reversed ? bit_reverse(j, lg_n) : j);
}

static void cpu_twist(Device *device, NttRows rows, NttTwist twist) {
    (void)device;
    uint64_t powers[1 << 8];
    const size_t n = pow2(rows.lg_n), run = min_size(n, sizeof powers / sizeof *powers);
    for (size_t j = 0; j < run; j++)
        powers[j] = gl_mul(twist.factor, twist_power(&twist, rows.lg_n, j));
#pragma omp parallel for if (rows.count * n > PARALLEL_WORDS)
    for (size_t start = 0; start < rows.count * n; start += run) {
        const uint64_t first = twist_power(&twist, rows.lg_n, start % n);
        for (size_t j = 0; j < run; j++)
            rows.words[start + j] = gl_mul(rows.words[start + j], gl_mul(first, powers[j]));
    }
}

// Line by line, which spares each word its divisions. Lines go in stretches, so that those that
// interleave on one side share its cache lines.
static void move_lines(uint64_t *to, const uint64_t *from, NttMove move, size_t count) {
    const size_t stretch = 256;
#pragma omp parallel for collapse(3) if (count > PARALLEL_WORDS)
    for (size_t a = 0; a < move.extent[0]; a++)
        for (size_t first = 0; first < move.extent[2]; first += stretch)
            for (size_t b = 0; b < move.extent[1]; b++)
                for (size_t c = first; c < min_size(first + stretch, move.extent[2]); c++)
                    to[a * move.to[0] + b * move.to[1] + c * move.to[2]] =
                        from[a * move.from[0] + b * move.from[1] + c * move.from[2]];
}

static void cpu_move(Device *device, uint64_t *to, const uint64_t *from, NttMove move) {
    (void)device;
    const size_t count = move.extent[0] * move.extent[1] * move.extent[2];
    if (!move.reversed) {
        move_lines(to, from, move, count);
        return;
    }
    const unsigned lg_inner = lg_ceil(move.extent[2]);
#pragma omp parallel for if (count > PARALLEL_WORDS)
    for (size_t i = 0; i < count; i++)
        ntt_move_word(to, from, &move, lg_inner, i);
}

// The ranks' values at one point are the coefficients of a remainder of P words, in the whole
// transform's tree. So there is nothing to twist, and the tree is simply finished.
static void cpu_join(Device *device, NttRows rows, uint64_t *pieces, NttPlace place) {
    (void)device;
    const unsigned lg_size = (unsigned)min_size(rows.lg_n, LG_CACHED);
    const size_t total = rows.count << rows.lg_n, blocks = pow2(rows.lg_n - lg_size);
    Plan plan;
    plan_init(&plan, rows.lg_n + place.lg_ranks, 0, place.root);
#pragma omp parallel for if (total > PARALLEL_WORDS)
    for (size_t start = 0; start < total; start += pow2(lg_size)) {
        uint64_t *words = rows.words + start;
        for (size_t source = 0; source < pow2(place.lg_ranks); source++) {
            const uint64_t *piece = pieces + ((source * total + start) >> place.lg_ranks);
            for (size_t i = 0; i < pow2(lg_size - place.lg_ranks); i++)
                words[(i << place.lg_ranks) + source] = piece[i];
        }
        finish_cached(&plan, words, lg_size, place.rank * blocks + (start >> lg_size) % blocks,
                      lg_size - place.lg_ranks);
    }
}

const NttKernels cpu_ntt_kernels = {cpu_transform, cpu_encode, cpu_twist,
                                    cpu_move,      cpu_join,   cpu_finish};
