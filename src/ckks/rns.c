#include "ckks/rns.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/log.h"
#include "ntt/negacyclic.h"

// Slot k is the value at exp(i pi 3^k / n). A real slot is also the value at the conjugate, and of
// the two the folded transform holds the one whose exponent is 1 modulo 4.
static Embedding open_embedding(Device *device, size_t n) {
    Embedding embedding = {.lg_n = lg_ceil(n)};
    Complex *twiddles = HOST_ALLOC(Complex, n);
    uint32_t *positions = HOST_ALLOC(uint32_t, n / 2);
    for (size_t k = 0; k < n; k++) {
        const double angle = M_PI * (double)bit_reverse(k, embedding.lg_n) / (double)n;
        twiddles[k] = (Complex){cos(angle), sin(angle)};
    }
    for (size_t k = 0, power = 1; k < n / 2; k++, power = 3 * power & (2 * n - 1))
        positions[k] = (uint32_t)bit_reverse((k % 2 ? 2 * n - power : power) / 2, embedding.lg_n);
    embedding.twiddles = device_alloc_copy(device, twiddles, n * sizeof *twiddles);
    embedding.positions = device_alloc_copy(device, positions, n / 2 * sizeof *positions);
    free(twiddles);
    free(positions);
    return embedding;
}

static void close_context(void *object) {
    const CkksContext *context = object;
    for (unsigned i = 0; i < context->parameters.prime_count; i++)
        negacyclic_close(context->device, &context->rings[i]);
    device_free(context->device, context->moduli);
    device_free(context->device, context->embedding.twiddles);
    device_free(context->device, context->embedding.positions);
}

const CkksContext *ckks_open(Arena *arena, Device *device, const CkksParameters *parameters) {
    const char *weakness = ckks_weakness(arena, parameters);
    if (weakness)
        log_warning("%s", weakness);
    CkksContext *context = ARENA_ALLOC(arena, CkksContext, 1);
    context->device = device;
    context->parameters = *parameters;
    Modulus moduli[CKKS_MAX_PRIMES];
    for (unsigned i = 0; i < parameters->prime_count; i++) {
        context->rings[i] = negacyclic_open(device, parameters->degree, parameters->primes[i]);
        moduli[i] = context->rings[i].modulus;
    }
    context->moduli = device_alloc_copy(device, moduli, parameters->prime_count * sizeof *moduli);
    context->embedding = open_embedding(device, parameters->degree);
    arena_defer(arena, close_context, context);
    return context;
}

static size_t item_words(const CkksContext *context, RnsBatch batch) {
    return context->parameters.degree * batch.parts * batch.limbs;
}

size_t rns_bytes(const CkksContext *context, RnsBatch batch) {
    return batch.count * item_words(context, batch) * sizeof *batch.words;
}

RnsBatch rns_alloc(const CkksContext *context, size_t count, unsigned parts, unsigned limbs) {
    RnsBatch batch = {.count = count, .parts = parts, .limbs = limbs};
    batch.words = DEVICE_ALLOC(context->device, uint64_t, count * item_words(context, batch));
    return batch;
}

void rns_free(const CkksContext *context, RnsBatch batch) {
    device_free(context->device, batch.words);
}

typedef struct {
    const CkksContext *context;
    RnsBatch batch;
} KeptBatch;

static void wipe_and_free(void *object) {
    const KeptBatch *kept = object;
    device_zero(kept->context->device, kept->batch.words, rns_bytes(kept->context, kept->batch));
    rns_free(kept->context, kept->batch);
}

RnsBatch rns_keep(Arena *arena, const CkksContext *context, size_t count, unsigned parts,
                  unsigned limbs) {
    const KeptBatch kept = {context, rns_alloc(context, count, parts, limbs)};
    arena_defer(arena, wipe_and_free, arena_copy(arena, &kept, sizeof kept));
    return kept.batch;
}

RnsBatch rns_slice(const CkksContext *context, RnsBatch batch, size_t first, size_t count) {
    batch.words += first * item_words(context, batch);
    batch.count = count;
    return batch;
}

Status rns_check(const CkksParameters *parameters, RnsBatch batch) {
    const size_t n = parameters->degree, polys = batch.count * batch.parts * batch.limbs;
    size_t bad = polys;
    for (size_t p = 0; p < polys; p++)
        if (first_unreduced(batch.words + p * n, n, parameters->primes[p % batch.limbs]) < n)
            bad = min_size(bad, p);
    if (bad == polys)
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "it is damaged: a residue is not under its prime, %" PRIu64,
                parameters->primes[bad % batch.limbs]);
}

Polys rns_polys(const CkksContext *context, RnsBatch batch, unsigned part, unsigned limb) {
    return (Polys){.words = batch.words + (part * batch.limbs + limb) * context->parameters.degree,
                   .stride = item_words(context, batch)};
}

Polys rns_repeated(const CkksContext *context, RnsBatch batch, unsigned part, unsigned limb) {
    return (Polys){.words = rns_polys(context, batch, part, limb).words, .stride = 0};
}

static void combine(const CkksContext *context, unsigned prime, Polys out, uint64_t x, Polys a,
                    uint64_t y, Polys b, size_t count) {
    const uint64_t q = context->parameters.primes[prime];
    const RnsCombination job = {
        .out = out, .a = a, .b = b, .x = mod_factor(x, q), .y = mod_factor(y, q)};
    KERNEL(context->device, ckks, combine, &context->rings[prime], job, count);
}

void rns_copy(const CkksContext *context, unsigned prime, Polys out, Polys from, size_t count) {
    combine(context, prime, out, 1, from, 0, from, count);
}

void rns_add_scaled(const CkksContext *context, unsigned prime, Polys out, Polys from,
                    uint64_t factor, size_t count) {
    combine(context, prime, out, 1, out, factor, from, count);
}

void rns_from_integers(const CkksContext *context, unsigned prime, Polys out,
                       const int64_t *integers, size_t count) {
    const RnsLift lift = {.out = out, .from = {(uint64_t *)integers, context->parameters.degree}};
    KERNEL(context->device, ckks, lift, &context->rings[prime], lift, count);
    KERNEL(context->device, negacyclic, forward, &context->rings[prime], out, count);
}

// out = (from - remainder) / divisor
static void divide_exactly(const CkksContext *context, unsigned prime, Polys out, Polys from,
                           Polys remainder, uint64_t divisor, size_t count) {
    const Modulus *m = &context->rings[prime].modulus;
    const uint64_t inverse = mod_inverse(mod_reduce(divisor, m), m);
    combine(context, prime, out, inverse, from, m->q - inverse, remainder, count);
}

static RnsBatch as_single_parts(RnsBatch batch) {
    return (RnsBatch){
        .words = batch.words, .count = batch.count * batch.parts, .parts = 1, .limbs = batch.limbs};
}

void rns_divide(const CkksContext *context, RnsBatch out, RnsBatch from, unsigned prime) {
    out = as_single_parts(out);
    from = as_single_parts(from);
    const uint64_t divisor = context->parameters.primes[prime];
    const Polys last = rns_polys(context, from, 0, out.limbs);
    KERNEL(context->device, negacyclic, inverse, &context->rings[prime], last, out.count);
    for (unsigned limb = 0; limb < out.limbs; limb++) {
        const Negacyclic *ring = &context->rings[limb];
        const Polys result = rns_polys(context, out, 0, limb);
        KERNEL(context->device, ckks, lift, ring,
               (RnsLift){.out = result, .from = last, .centre = divisor}, out.count);
        KERNEL(context->device, negacyclic, forward, ring, result, out.count);
        divide_exactly(context, limb, result, rns_polys(context, from, 0, limb), result, divisor,
                       out.count);
    }
}

// Garner's algorithm, with centred digits: the high digits of a small integer are zero, so it is
// put together in floating point without cancellation.
void rns_to_digits(const CkksContext *context, RnsBatch plain) {
    const RnsBatch scratch = rns_alloc(context, plain.count, 1, 1);
    const Polys digit = rns_polys(context, scratch, 0, 0);
    for (unsigned limb = 0; limb < plain.limbs; limb++) {
        const Negacyclic *ring = &context->rings[limb];
        const Polys rest = rns_polys(context, plain, 0, limb);
        KERNEL(context->device, negacyclic, inverse, ring, rest, plain.count);
        for (unsigned lower = 0; lower < limb; lower++) {
            const RnsLift lift = {.out = digit,
                                  .from = rns_polys(context, plain, 0, lower),
                                  .centre = context->parameters.primes[lower]};
            KERNEL(context->device, ckks, lift, ring, lift, plain.count);
            divide_exactly(context, limb, rest, rest, digit, lift.centre, plain.count);
        }
    }
    rns_free(context, scratch);
}
