#include "ntt/transform.h"

#include <inttypes.h>

#include "base/memory.h"
#include "kernels/ntt.h"

static bool generates_the_field(uint64_t element) {
    const uint64_t primes[] = {2, 3, 5, 17, 257, 65537}; // of p - 1
    for (size_t i = 0; i < COUNT_OF(primes); i++)
        if (gl_pow(element, (GL_P - 1) / primes[i]) <= 1)
            return false;
    return true;
}

Status transform_check(Transform *transform, size_t n, size_t blowup) {
    if (!is_pow2(n))
        return FAIL(STATUS_BAD_INPUT, "the length %zu is not a power of two; pad it to %zu", n,
                    pow2(lg_ceil(n) % 64));
    if (!is_pow2(blowup))
        return FAIL(STATUS_BAD_INPUT, "the blowup %zu is not a power of two", blowup);
    if (transform->inverse && blowup > 1)
        return FAIL(STATUS_BAD_INPUT,
                    "the blowup is %zu, but an inverse transform takes 1; extend the coefficients "
                    "in a forward transform afterwards",
                    blowup);
    transform->lg_n = lg_ceil(n);
    transform->lg_blowup = lg_ceil(blowup);
    if (transform->lg_n + transform->lg_blowup > GL_TWO_ADICITY)
        return FAIL(
            STATUS_BAD_INPUT,
            "%zu points with a blowup of %zu pass 2^32, the largest order of a root in Goldilocks",
            n, blowup);
    if (!generates_the_field(transform->generator))
        return FAIL(STATUS_BAD_INPUT,
                    "%" PRIu64 " (0x%" PRIx64
                    ") does not generate the multiplicative group; Plonky2's generators are 7 and, "
                    "from v1.0.0 on, 0xc65c18b67785d900",
                    transform->generator, transform->generator);
    if (gl_canonical(transform->shift) == 0)
        return FAIL(STATUS_BAD_INPUT,
                    "the coset shift %" PRIu64 " is zero in the field; use 1 for no coset",
                    transform->shift);
    return STATUS_OK;
}

bool transform_can_spread(const Cluster *cluster, const Transform *transform) {
    return is_pow2((size_t)cluster->size) && transform->lg_n >= 2 * cluster->lg_size;
}

// Block q of a bit-reversed row, reversed in turn, is the words bit_reverse(q) mod P of the row.
size_t transform_input_block(const Cluster *cluster, const Transform *transform) {
    const size_t rank = (size_t)cluster->rank;
    return transform->inverse && transform->bit_reversed ? bit_reverse(rank, cluster->lg_size)
                                                         : rank;
}

// Rearranges the words through a copy of them.
static void move_in_place(Device *device, uint64_t *words, NttMove move) {
    const size_t count = move.extent[0] * move.extent[1] * move.extent[2];
    const uint64_t *copy = device_alloc_copy(device, words, count * sizeof *words);
    KERNEL(device, ntt, move, words, copy, move);
    device_free(device, copy);
}

static NttMove reversal(NttRows rows) {
    const size_t n = pow2(rows.lg_n);
    return (NttMove){
        .extent = {1, rows.count, n}, .to = {0, n, 1}, .from = {0, n, 1}, .reversed = true};
}

// From blocks of coefficients to blocks of values in bit-reversed order.
static void extend(Cluster *cluster, NttRows rows, unsigned lg_blowup, uint64_t root) {
    if (cluster->size > 1) {
        ntt_from_blocks(cluster, rows.words, rows.lg_n + cluster->lg_size, lg_blowup, root);
        return;
    }
    const size_t n = pow2(rows.lg_n);
    if (lg_blowup && rows.count > 1)
        move_in_place(cluster->device, rows.words,
                      (NttMove){.extent = {1, rows.count, n},
                                .to = {0, n << lg_blowup, 1},
                                .from = {0, n, 1}});
    ntt_with_root(cluster, rows.words, rows.count, rows.lg_n + lg_blowup, n, root);
}

// From blocks in bit-reversed order to blocks in natural order.
static void straighten(Cluster *cluster, NttRows rows) {
    move_in_place(cluster->device, rows.words, reversal(rows));
    if (cluster->size == 1)
        return;
    const size_t ranks = (size_t)cluster->size, piece = pow2(rows.lg_n) / ranks;
    uint64_t *received = DEVICE_ALLOC(cluster->device, uint64_t, ranks * piece);
    cluster_all_to_all(cluster, received, rows.words, piece * sizeof *received);
    const NttMove interleave = {
        .extent = {1, piece, ranks}, .to = {0, ranks, 1}, .from = {0, 1, piece}, .reversed = true};
    KERNEL(cluster->device, ntt, move, rows.words, received, interleave);
    device_free(cluster->device, received);
}

static void evaluate(Cluster *cluster, const Transform *transform, NttRows rows) {
    const uint64_t shift = transform->shift;
    if (shift != 1) {
        const NttTwist coset = {.factor = gl_pow(shift, (uint64_t)cluster->rank << rows.lg_n),
                                .base = shift};
        KERNEL(cluster->device, ntt, twist, rows, coset);
    }
    extend(cluster, rows, transform->lg_blowup,
           gl_root_of_unity(transform->generator, transform->lg_n + transform->lg_blowup));
    rows.lg_n += transform->lg_blowup;
    if (!transform->bit_reversed)
        straighten(cluster, rows);
}

// The forward transform with the inverse root gives n times the coset's coefficients.
static void interpolate(Cluster *cluster, const Transform *transform, NttRows rows) {
    const size_t n = pow2(transform->lg_n);
    const uint64_t root = gl_inverse(gl_root_of_unity(transform->generator, transform->lg_n));
    if (transform->bit_reversed) {
        move_in_place(cluster->device, rows.words, reversal(rows));
        ntt_with_root(cluster, rows.words, rows.count, transform->lg_n, n, root);
    } else {
        extend(cluster, rows, 0, root);
    }
    const uint64_t unshift = gl_inverse(transform->shift);
    const uint64_t first = gl_pow(unshift, bit_reverse((uint64_t)cluster->rank, cluster->lg_size));
    const NttTwist scale = {.factor = gl_mul(first, gl_inverse(n)),
                            .base = gl_pow(unshift, (uint64_t)cluster->size),
                            .reversed = true};
    KERNEL(cluster->device, ntt, twist, rows, scale);
    straighten(cluster, rows);
}

void transform_run(Cluster *cluster, const Transform *transform, uint64_t *words, size_t rows) {
    const NttRows own = {.words = words, .count = rows, .lg_n = transform->lg_n - cluster->lg_size};
    if (transform->inverse)
        interpolate(cluster, transform, own);
    else
        evaluate(cluster, transform, own);
}
