// Batches of polynomials on a device, in the residue number system of a chain of primes.
// Polynomials are in NTT form unless it says otherwise. Failures stick to the device.
#pragma once

#include "ckks/parameters.h"
#include "kernels/ckks.h"

typedef struct CkksContext {
    Device *device;
    CkksParameters parameters;
    Negacyclic rings[CKKS_MAX_PRIMES];
    const Modulus *moduli; // on the device
    Embedding embedding;
} CkksContext;

// Its tables last until the arena is freed, which must come before the device is closed.
const CkksContext *ckks_open(Arena *arena, Device *device, const CkksParameters *parameters);

// [count, parts, limbs, degree] words, SEAL's order. A plaintext or a secret key has one part.
typedef struct {
    uint64_t *words;
    size_t count;
    unsigned parts, limbs;
} RnsBatch;

RnsBatch rns_alloc(const CkksContext *context, size_t count, unsigned parts, unsigned limbs);
// Lasts until the arena is freed, and is wiped then.
RnsBatch rns_keep(Arena *arena, const CkksContext *context, size_t count, unsigned parts,
                  unsigned limbs);
void rns_free(const CkksContext *context, RnsBatch batch);
size_t rns_bytes(const CkksContext *context, RnsBatch batch);
RnsBatch rns_slice(const CkksContext *context, RnsBatch batch, size_t first, size_t count);
// Refuses a batch in host memory that has a word at or over its prime.
Status rns_check(const CkksParameters *parameters, RnsBatch batch);

// One limb of one part of every item.
Polys rns_polys(const CkksContext *context, RnsBatch batch, unsigned part, unsigned limb);
// The same of the first item, for every item of another batch.
Polys rns_repeated(const CkksContext *context, RnsBatch batch, unsigned part, unsigned limb);

// These work on `count` polynomials modulo the chain's prime of that index.
void rns_copy(const CkksContext *context, unsigned prime, Polys out, Polys from, size_t count);
// out += factor * from, for a factor under the prime.
void rns_add_scaled(const CkksContext *context, unsigned prime, Polys out, Polys from,
                    uint64_t factor, size_t count);
// From signed coefficients, [count, degree], to NTT form.
void rns_from_integers(const CkksContext *context, unsigned prime, Polys out,
                       const int64_t *integers, size_t count);

// Divides by the last limb's prime, rounding to nearest, into a batch with one limb fewer.
// `prime` is that prime's index. Spoils `from`.
void rns_divide(const CkksContext *context, RnsBatch out, RnsBatch from, unsigned prime);
// In place, from NTT form to the digits that `Decoding` takes.
void rns_to_digits(const CkksContext *context, RnsBatch plain);
