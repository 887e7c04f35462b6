#include "ckks/parameters.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ntt/negacyclic.h"

// The most bits in the product of all primes at 128, 192 and 256 bits of security, for degrees
// 2,048 and up and a ternary secret. The bounds are those of the Security Guidelines for
// Implementing Homomorphic Encryption, for classical attacks. SEAL still takes the 128-bit bounds
// of 2018, and keys exist under them, so those are the most that is accepted.
typedef struct {
    unsigned most_bits[3], most_accepted;
} SecurityRow;

static const SecurityRow *security_row(size_t degree) {
    static const SecurityRow rows[] = {{{53, 36, 27}, 54},
                                       {{106, 73, 56}, 109},
                                       {{214, 147, 114}, 218},
                                       {{430, 297, 230}, 438},
                                       {{868, 597, 462}, 881}};
    return &rows[lg_ceil(degree / CKKS_MIN_DEGREE)];
}

Status ckks_check_degree(size_t degree) {
    if (!is_pow2(degree) || degree < CKKS_MIN_DEGREE || degree > CKKS_MAX_DEGREE)
        return FAIL(STATUS_BAD_INPUT,
                    "degree %zu is not a power of two from %d to %d, the degrees supported at "
                    "128-bit security",
                    degree, CKKS_MIN_DEGREE, CKKS_MAX_DEGREE);
    return STATUS_OK;
}

static Status check_prime_count(size_t count) {
    if (count == 0 || count > CKKS_MAX_PRIMES)
        return FAIL(STATUS_BAD_INPUT, "a chain has 1 to %d primes, not %zu", CKKS_MAX_PRIMES,
                    count);
    return STATUS_OK;
}

// Of primes of one size, the largest goes last.
Status ckks_choose_primes(size_t degree, const uint64_t *bits, size_t count, CkksParameters *out) {
    TRY(check_prime_count(count));
    *out = (CkksParameters){.degree = degree, .prime_count = (unsigned)count};
    for (size_t i = count; i-- > 0;) {
        if (bits[i] < 2 || bits[i] > MODULUS_MAX_BITS)
            return FAIL(STATUS_BAD_INPUT, "a prime has 2 to %d bits, not %" PRIu64,
                        MODULUS_MAX_BITS, bits[i]);
        const int64_t least = (int64_t)1 << (bits[i] - 1), step = 2 * (int64_t)degree;
        int64_t candidate = 2 * least + 1;
        for (size_t later = count - 1; later > i; later--)
            if (bits[later] == bits[i])
                candidate = (int64_t)out->primes[later];
        do
            candidate -= step;
        while (candidate > least && !is_prime((uint64_t)candidate));
        if (candidate <= least)
            return FAIL(STATUS_BAD_INPUT,
                        "too few primes of %" PRIu64 " bits suit degree %zu; ask for larger ones",
                        bits[i], degree);
        out->primes[i] = (uint64_t)candidate;
    }
    return STATUS_OK;
}

unsigned ckks_modulus_bits(const CkksParameters *parameters, unsigned limbs) {
    uint64_t product[CKKS_MAX_PRIMES + 1] = {1};
    unsigned top = 0;
    for (unsigned i = 0; i < limbs; i++) {
        uint128 carry = 0;
        for (unsigned word = 0; word <= top; word++, carry >>= 64) {
            carry += (uint128)product[word] * parameters->primes[i];
            product[word] = (uint64_t)carry;
        }
        if (carry)
            product[++top] = (uint64_t)carry;
    }
    return 64 * (top + 1) - (unsigned)__builtin_clzll(product[top]);
}

unsigned ckks_security_bits(const CkksParameters *parameters) {
    const unsigned bits = ckks_modulus_bits(parameters, parameters->prime_count);
    const unsigned *most = security_row(parameters->degree)->most_bits;
    for (unsigned level = 3; level-- > 0;)
        if (bits <= most[level])
            return 128 + 64 * level;
    // Security is close to linear in 1 / bits, so the line through two levels is carried on.
    return (unsigned)(128 - 64 * (1.0 / most[0] - 1.0 / bits) / (1.0 / most[1] - 1.0 / most[0]));
}

const char *ckks_weakness(Arena *arena, const CkksParameters *parameters) {
    const unsigned bits = ckks_modulus_bits(parameters, parameters->prime_count);
    const unsigned most = security_row(parameters->degree)->most_bits[0];
    if (bits <= most)
        return NULL;
    return arena_printf(arena,
                        "primes of %u bits in all are under 128-bit security at degree %zu, which "
                        "allows %u; use a larger degree, or fewer or smaller primes",
                        bits, parameters->degree, most);
}

Status ckks_check_parameters(const CkksParameters *parameters) {
    TRY(ckks_check_degree(parameters->degree));
    TRY(check_prime_count(parameters->prime_count));
    for (unsigned i = 0; i < parameters->prime_count; i++) {
        TRY(negacyclic_check(parameters->degree, parameters->primes[i]));
        for (unsigned j = 0; j < i; j++)
            if (parameters->primes[j] == parameters->primes[i])
                return FAIL(STATUS_BAD_INPUT, "prime %" PRIu64 " is in the chain twice",
                            parameters->primes[i]);
    }
    if (ckks_modulus_bits(parameters, parameters->prime_count) <=
        security_row(parameters->degree)->most_accepted)
        return STATUS_OK;
    Arena arena = {0};
    const Status status = FAIL(STATUS_BAD_INPUT, "%s", ckks_weakness(&arena, parameters));
    arena_free(&arena);
    return status;
}

bool ckks_same_parameters(const CkksParameters *a, const CkksParameters *b) {
    return a->degree == b->degree && a->prime_count == b->prime_count &&
           memcmp(a->primes, b->primes, a->prime_count * sizeof *a->primes) == 0;
}

const char *ckks_parameters_text(Arena *arena, const CkksParameters *parameters) {
    const char *text = arena_printf(arena, "degree %zu, primes ", parameters->degree);
    for (unsigned i = 0; i < parameters->prime_count; i++)
        text = arena_printf(arena, "%s%s%u", text, i ? "," : "", lg_ceil(parameters->primes[i]));
    return text;
}

static double modulus_size(const CkksParameters *parameters, unsigned limbs) {
    double product = 1;
    for (unsigned i = 0; i < limbs; i++)
        product *= (double)parameters->primes[i];
    return product;
}

unsigned ckks_default_scale_bits(const CkksParameters *parameters) {
    const unsigned limbs = ckks_fresh_limbs(parameters);
    // Primes lie just under a power of two, so a tenth of a bit is forgiven.
    const size_t room = (size_t)(log2(modulus_size(parameters, limbs)) - 1.9) / 2;
    return (unsigned)min_size(room, (lg_ceil(parameters->primes[limbs - 1]) + 40) / 2);
}

// No coefficient is larger than the largest slot. The last thousandth is left to the noise.
double ckks_capacity(const CkksParameters *parameters, unsigned limbs, double scale) {
    return 0.999 * modulus_size(parameters, limbs) / 2 / scale;
}
