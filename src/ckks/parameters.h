// A ring and its chain of primes, as Microsoft SEAL has them. Of two or more primes the last is the
// special prime, which only keys use; a ciphertext has a limb for each of the first few.
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "base/status.h"

enum {
    CKKS_MIN_DEGREE = 2048,
    CKKS_MAX_DEGREE = 32768,
    CKKS_MAX_PRIMES = 64, // more than any secure chain can have
};

typedef struct {
    size_t degree;
    unsigned prime_count;
    uint64_t primes[CKKS_MAX_PRIMES];
} CkksParameters;

// The primes that SEAL's CoeffModulus::Create picks for these sizes in bits. The degree is a power
// of two; the result has yet to be checked.
Status ckks_choose_primes(size_t degree, const uint64_t *bits, size_t count, CkksParameters *out);
Status ckks_check_degree(size_t degree);
// Refuses what is not a chain of distinct, suitable primes, or is longer than SEAL allows.
Status ckks_check_parameters(const CkksParameters *parameters);
bool ckks_same_parameters(const CkksParameters *a, const CkksParameters *b);
// Such as "degree 8192, primes 60,60".
const char *ckks_parameters_text(Arena *arena, const CkksParameters *parameters);

// Of the product of the first `limbs` primes.
unsigned ckks_modulus_bits(const CkksParameters *parameters, unsigned limbs);
// Against classical attacks: 128, 192 or 256, or an estimate for a chain that is just too long.
unsigned ckks_security_bits(const CkksParameters *parameters);
// Says why the chain is under 128-bit security and what to do, or is NULL.
const char *ckks_weakness(Arena *arena, const CkksParameters *parameters);

static inline size_t ckks_slots(const CkksParameters *parameters) {
    return parameters->degree / 2;
}

static inline bool ckks_has_special_prime(const CkksParameters *parameters) {
    return parameters->prime_count > 1;
}

static inline unsigned ckks_fresh_limbs(const CkksParameters *parameters) {
    return parameters->prime_count - ckks_has_special_prime(parameters);
}

// log2 of the largest scale that leaves room for scores under 2, and for no more than 40 bits of
// precision after their rescale.
unsigned ckks_default_scale_bits(const CkksParameters *parameters);
// Slots under this size cannot wrap around the modulus.
double ckks_capacity(const CkksParameters *parameters, unsigned limbs, double scale);
