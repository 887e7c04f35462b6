// The published instances, whose constants come from the Grain generator of the Poseidon paper.
#include <string.h>

#include "hash/scalar_field.h"

enum { GRAIN_BITS = 80, GRAIN_WARM_UP = 160, FULL_ROUNDS = 8 };

typedef struct {
    uint128 bits; // the oldest is bit 0
    unsigned filled;
} Grain;

static void grain_seed(Grain *grain, size_t value, unsigned bits) {
    grain->bits |= (uint128)bit_reverse(value, bits) << grain->filled;
    grain->filled += bits;
}

static uint64_t grain_step(Grain *grain) {
    const uint128 x = grain->bits, bit = (x ^ x >> 13 ^ x >> 23 ^ x >> 38 ^ x >> 51 ^ x >> 62) & 1;
    grain->bits = x >> 1 | bit << (GRAIN_BITS - 1);
    return (uint64_t)bit;
}

// ICICLE, after neptune, seeds with 1 as the S-box's code; the paper's script uses 0 for x^5.
static Grain grain_begin(const Poseidon256Spec *spec, PoseidonVariant variant) {
    Grain grain = {0};
    grain_seed(&grain, 1, 2); // a prime field
    grain_seed(&grain, variant == VARIANT_ICICLE, 4);
    grain_seed(&grain, scalar_field_bits(spec->field), 12);
    grain_seed(&grain, spec->width, 12);
    grain_seed(&grain, spec->full_rounds, 10);
    grain_seed(&grain, spec->partial_rounds, 10);
    grain_seed(&grain, SIZE_MAX, 30);
    for (int i = 0; i < GRAIN_WARM_UP; i++)
        grain_step(&grain);
    return grain;
}

// Bits come in pairs, of which the first says whether to keep the second.
static U256 grain_number(Grain *grain, unsigned bits) {
    U256 number = {{0}};
    while (bits > 0) {
        const uint64_t keep = grain_step(grain), bit = grain_step(grain);
        if (keep) {
            bits--;
            number.words[bits / 64] |= bit << bits % 64;
        }
    }
    return number;
}

// The Cauchy matrix 1 / (x_i + y_j). ICICLE counts x and y off; circomlib draws them.
static void draw_matrix(U256 *matrix, const Poseidon256Spec *spec, PoseidonVariant variant,
                        Grain *grain) {
    const Field256 field = scalar_field(spec->field);
    const size_t width = spec->width;
    U256 points[2 * POSEIDON256_MAX_WIDTH] = {0};
    for (size_t i = 0; i < 2 * width; i++) {
        const U256 plain = variant == VARIANT_ICICLE
                               ? (U256){{i}}
                               : grain_number(grain, scalar_field_bits(spec->field));
        points[i] = field256_enter(&field, plain);
    }
    for (size_t i = 0; i < width; i++)
        for (size_t j = 0; j < width; j++) {
            const U256 sum = field256_add(&field, points[i], points[width + j]);
            matrix[i * width + j] = field256_leave(&field, field256_inverse(&field, sum));
        }
}

// For the spec's field, width and rounds, as the variant does.
static void draw_constants(Arena *arena, PoseidonVariant variant, Poseidon256Spec *spec) {
    const U256 modulus = scalar_field(spec->field).modulus;
    const size_t count = (spec->full_rounds + spec->partial_rounds) * spec->width;
    U256 *elements = ARENA_ALLOC(arena, U256, count + spec->width * spec->width);
    Grain grain = grain_begin(spec, variant);
    for (size_t i = 0; i < count; i += u256_less(elements[i], modulus))
        elements[i] = grain_number(&grain, scalar_field_bits(spec->field));
    draw_matrix(elements + count, spec, variant, &grain);
    spec->constants = (const uint64_t *)elements;
    spec->matrix = (const uint64_t *)(elements + count);
}

Status poseidon256_layout(FieldName field, PoseidonVariant variant, size_t arity,
                          Poseidon256Spec *spec) {
    if (arity < 1 || arity >= POSEIDON256_MAX_WIDTH)
        return FAIL(STATUS_BAD_INPUT, "the arity is %zu; it must be from 1 to %d", arity,
                    POSEIDON256_MAX_WIDTH - 1);
    *spec = (Poseidon256Spec){.field = field, .width = arity + 1, .full_rounds = FULL_ROUNDS};
    if (variant == VARIANT_ICICLE) {
        spec->tag.words[0] = pow2((unsigned)arity) - 1;
        spec->output_lane = 1;
    }
    return STATUS_OK;
}

Status poseidon256_standard(Arena *arena, FieldName field, PoseidonVariant variant, size_t arity,
                            Poseidon256Spec *spec) {
    static const uint8_t partial_rounds[2][2][POSEIDON256_MAX_WIDTH] = {
        [VARIANT_ICICLE][FIELD_BLS12_381] = {[2] = 55, [4] = 56, [8] = 57, [11] = 57},
        [VARIANT_ICICLE][FIELD_BN254] = {[2] = 56, [4] = 56, [8] = 57, [11] = 57},
        [VARIANT_CIRCOM][FIELD_BN254] = {0, 56, 57, 56, 60, 60, 63, 64, 63, 60, 66, 60, 65, 70, 60,
                                         64, 68},
    };
    if (variant == VARIANT_CIRCOM && field != FIELD_BN254)
        return FAIL(STATUS_BAD_INPUT, "circomlib's Poseidon is defined over bn254 alone");
    if (variant == VARIANT_ICICLE &&
        (arity >= POSEIDON256_MAX_WIDTH || !partial_rounds[variant][field][arity]))
        return FAIL(STATUS_BAD_INPUT, "the arity is %zu; ICICLE's Poseidon has 2, 4, 8 and 11",
                    arity);
    TRY(poseidon256_layout(field, variant, arity, spec));
    spec->partial_rounds = partial_rounds[variant][field][arity];
    draw_constants(arena, variant, spec);
    return STATUS_OK;
}
