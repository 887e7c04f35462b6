#include "ntt/negacyclic.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"

static bool is_strong_probable_prime(const Modulus *m, uint64_t base) {
    const int twos = __builtin_ctzll(m->q - 1);
    uint64_t x = mod_pow(base, (m->q - 1) >> twos, m);
    if (x == 1)
        return true;
    for (int i = 0; i < twos; i++, x = mod_mul(x, x, m))
        if (x == m->q - 1)
            return true;
    return false;
}

bool is_prime(uint64_t q) {
    // No composite under 2^64 passes Miller and Rabin's test to all of these bases.
    static const uint64_t bases[] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37};
    if (q < 2)
        return false;
    const Modulus m = modulus_of(q);
    for (size_t i = 0; i < COUNT_OF(bases); i++) {
        if (q % bases[i] == 0)
            return q == bases[i];
        if (!is_strong_probable_prime(&m, bases[i]))
            return false;
    }
    return true;
}

Status negacyclic_check(size_t n, uint64_t q) {
    if (!is_pow2(n) || n < 2 || n > pow2(NEGACYCLIC_MAX_LG))
        return FAIL(STATUS_BAD_INPUT, "length %zu is not a power of two from 2 to %zu", n,
                    pow2(NEGACYCLIC_MAX_LG));
    if (q >> MODULUS_MAX_BITS)
        return FAIL(STATUS_BAD_INPUT, "modulus %" PRIu64 " has more than %d bits", q,
                    MODULUS_MAX_BITS);
    if (!is_prime(q))
        return FAIL(STATUS_BAD_INPUT,
                    "modulus %" PRIu64
                    " is not prime; length %zu needs a prime that is 1 modulo %zu",
                    q, n, 2 * n);
    if (q % (2 * n) != 1)
        return FAIL(STATUS_BAD_INPUT,
                    "modulus %" PRIu64 " has no root of unity of order %zu; length %zu needs a "
                    "prime that is 1 modulo %zu",
                    q, 2 * n, n, 2 * n);
    return STATUS_OK;
}

uint64_t negacyclic_root(size_t n, uint64_t q) {
    const Modulus m = modulus_of(q);
    uint64_t non_square = 2;
    while (mod_pow(non_square, q / 2, &m) == 1)
        non_square++;
    uint64_t root = mod_pow(non_square, q / 2 / n, &m), least = root;
    const Factor square = mod_factor(mod_mul(root, root, &m), q);
    for (size_t i = 1; i < n; i++) { // the roots of order 2 n are the odd powers of any one
        root = mod_scale(root, square, q);
        least = root < least ? root : least;
    }
    return least;
}

// Node k of the butterfly tree, counted from 1 at the top, has root^bit_reverse(k).
static const Factor *upload_twiddles(Device *device, unsigned lg_n, uint64_t root, uint64_t q) {
    Factor *table = HOST_ALLOC(Factor, pow2(lg_n));
    const Factor step = mod_factor(root, q);
    uint64_t power = root;
    for (size_t exponent = 1; exponent < pow2(lg_n); exponent++) {
        const size_t node = bit_reverse(exponent, lg_n);
        const unsigned stage = lg_n - 1 - (unsigned)__builtin_ctzll(exponent);
        table[twiddle_slot(lg_n, stage, node - pow2(stage))] = mod_factor(power, q);
        power = mod_scale(power, step, q);
    }
    const Factor *twiddles = device_alloc_copy(device, table, pow2(lg_n) * sizeof *table);
    free(table);
    return twiddles;
}

Negacyclic negacyclic_open(Device *device, size_t n, uint64_t q) {
    Negacyclic ntt = {.lg_n = lg_ceil(n), .modulus = modulus_of(q)};
    const uint64_t root = negacyclic_root(n, q);
    ntt.n_inverse = mod_factor(mod_inverse(n, &ntt.modulus), q);
    ntt.forward = upload_twiddles(device, ntt.lg_n, root, q);
    ntt.inverse = upload_twiddles(device, ntt.lg_n, mod_inverse(root, &ntt.modulus), q);
    return ntt;
}

void negacyclic_close(Device *device, const Negacyclic *ntt) {
    device_free(device, ntt->forward);
    device_free(device, ntt->inverse);
}

void negacyclic_run(Device *device, const Negacyclic *ntt, uint64_t *words, size_t count,
                    bool inverse) {
    if (inverse)
        KERNEL(device, negacyclic, inverse, ntt, (Polys){.words = words, .stride = pow2(ntt->lg_n)},
               count);
    else
        KERNEL(device, negacyclic, forward, ntt, (Polys){.words = words, .stride = pow2(ntt->lg_n)},
               count);
}

size_t first_unreduced(const uint64_t *words, size_t count, uint64_t q) {
    size_t i = 0;
    while (i < count && words[i] < q)
        i++;
    return i;
}
