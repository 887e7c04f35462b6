#include "ckks/scheme.h"

#include <stdlib.h>

// ChaCha20's streams under one seed.
enum { STREAM_MASKS, STREAM_TERNARY, STREAM_NOISE, STREAM_SECOND_NOISE };
enum { ZEROS_AT_ONCE = 256 };

static int64_t *zero_integers(const CkksContext *context, size_t count) {
    const size_t words = count * context->parameters.degree;
    int64_t *integers = DEVICE_ALLOC(context->device, int64_t, words);
    device_zero(context->device, integers, words * sizeof *integers);
    return integers;
}

static void wipe_integers(const CkksContext *context, int64_t *integers, size_t count) {
    device_zero(context->device, integers, count * context->parameters.degree * sizeof *integers);
    device_free(context->device, integers);
}

static void add_samples(const CkksContext *context, int64_t *integers, const Seed *seed,
                        uint64_t stream, size_t first, size_t count) {
    const size_t n = context->parameters.degree;
    Sampling job = {.distribution = stream == STREAM_TERNARY ? SAMPLE_TERNARY : SAMPLE_NOISE,
                    .seed = *seed,
                    .stream = stream,
                    .first = first * n,
                    .count = count * n};
    job.out = integers;
    KERNEL(context->device, ckks, sample, &job);
}

MaskSeed ckks_mask_seed(const Seed *seed, size_t number) {
    const RandomBlock block = chacha_block(seed, STREAM_MASKS, number);
    MaskSeed mask;
    for (size_t i = 0; i < COUNT_OF(mask.words); i++)
        mask.words[i] = block.words[i];
    return mask;
}

void ckks_expand_masks(const CkksContext *context, RnsBatch out, const MaskSeed *seeds) {
    const MaskExpansion job = {
        .out = rns_polys(context, out, out.parts - 1, 0),
        .seeds = device_alloc_copy(context->device, seeds, out.count * sizeof *seeds),
        .moduli = context->moduli,
        .lg_n = context->embedding.lg_n,
        .limbs = out.limbs};
    KERNEL(context->device, ckks, expand, job, out.count);
    device_free(context->device, job.seeds);
}

void ckks_encrypt_secret(const CkksContext *context, RnsBatch out, RnsBatch secret,
                         const MaskSeed *seeds, const int64_t *noisy) {
    ckks_expand_masks(context, out, seeds);
    for (unsigned limb = 0; limb < out.limbs; limb++) {
        const Polys body = rns_polys(context, out, 0, limb);
        const RnsProduct mask = {.out = body,
                                 .a = rns_polys(context, out, 1, limb),
                                 .b = rns_repeated(context, secret, 0, limb),
                                 .addend = body,
                                 .negate = true};
        rns_from_integers(context, limb, body, noisy, out.count);
        KERNEL(context->device, ckks, multiply, &context->rings[limb], mask, out.count);
    }
}

void ckks_encrypt_public(const CkksContext *context, RnsBatch out, RnsBatch public_key,
                         const int64_t *message, const int64_t *u, const int64_t *noise) {
    const size_t count = out.count, n = context->parameters.degree;
    const bool divide = ckks_has_special_prime(&context->parameters);
    const RnsBatch zero = divide ? rns_alloc(context, count, 2, out.limbs + 1) : out;
    int64_t *scratch = DEVICE_ALLOC(context->device, int64_t, count * n);
    const Polys term = {.words = (uint64_t *)scratch, .stride = n};
    for (unsigned limb = 0; limb < zero.limbs; limb++) {
        rns_from_integers(context, limb, term, u, count);
        for (unsigned part = 0; part < 2; part++) {
            const Polys sum = rns_polys(context, zero, part, limb);
            const RnsProduct product = {.out = sum,
                                        .a = term,
                                        .b = rns_repeated(context, public_key, part, limb),
                                        .addend = sum};
            rns_from_integers(context, limb, sum, noise + part * count * n, count);
            KERNEL(context->device, ckks, multiply, &context->rings[limb], product, count);
        }
    }
    if (divide) {
        rns_divide(context, out, zero, out.limbs);
        rns_free(context, zero);
    }
    for (unsigned limb = 0; limb < out.limbs; limb++) {
        rns_from_integers(context, limb, term, message, count);
        rns_add_scaled(context, limb, rns_polys(context, out, 0, limb), term, 1, count);
    }
    wipe_integers(context, scratch, count);
}

// Adds the noise to `message`.
static void encrypt_with_secret_key(const CkksContext *context, RnsBatch out, RnsBatch secret,
                                    int64_t *message, const Seed *seed, size_t first) {
    MaskSeed *seeds = HOST_ALLOC(MaskSeed, out.count);
    for (size_t i = 0; i < out.count; i++)
        seeds[i] = ckks_mask_seed(seed, first + i);
    add_samples(context, message, seed, STREAM_NOISE, first, out.count);
    ckks_encrypt_secret(context, out, secret, seeds, message);
    free(seeds);
}

static void encrypt_with_public_key(const CkksContext *context, RnsBatch out, RnsBatch public_key,
                                    const int64_t *message, const Seed *seed, size_t first) {
    const size_t words = out.count * context->parameters.degree;
    int64_t *u = zero_integers(context, 3 * out.count), *noise = u + words;
    add_samples(context, u, seed, STREAM_TERNARY, first, out.count);
    add_samples(context, noise, seed, STREAM_NOISE, first, out.count);
    add_samples(context, noise + words, seed, STREAM_SECOND_NOISE, first, out.count);
    ckks_encrypt_public(context, out, public_key, message, u, noise);
    wipe_integers(context, u, 3 * out.count);
}

void ckks_encode(const CkksContext *context, int64_t *integers, Slots slots, size_t count) {
    Encoding job = {
        .scratch = DEVICE_ALLOC(context->device, Complex, count * ckks_slots(&context->parameters)),
        .values = slots.values,
        .poly_step = slots.poly_step,
        .slot_step = slots.slot_step,
        .filled = slots.filled,
        .scale = slots.scale};
    job.out = integers;
    KERNEL(context->device, ckks, encode, context->embedding, job, count);
    device_free(context->device, job.scratch);
}

void ckks_encrypt(const CkksContext *context, RnsBatch out, const CkksKeys *keys, Slots slots,
                  const Seed *seed, size_t first) {
    int64_t *message =
        DEVICE_ALLOC(context->device, int64_t, out.count * context->parameters.degree);
    ckks_encode(context, message, slots, out.count);
    if (keys->secret.words)
        encrypt_with_secret_key(context, out, keys->secret, message, seed, first);
    else
        encrypt_with_public_key(context, out, keys->public_key, message, seed, first);
    wipe_integers(context, message, out.count);
}

// An encryption of zero stays one when its last limbs are left out.
void ckks_rerandomise(const CkksContext *context, RnsBatch ciphertexts, RnsBatch public_key,
                      const Seed *seed, size_t first) {
    const size_t most = min_size(ciphertexts.count, ZEROS_AT_ONCE);
    RnsBatch zeros = rns_alloc(context, most, 2, ckks_fresh_limbs(&context->parameters));
    int64_t *message = zero_integers(context, most);
    for (size_t done = 0; done < ciphertexts.count; done += most) {
        zeros.count = min_size(most, ciphertexts.count - done);
        const RnsBatch sums = rns_slice(context, ciphertexts, done, zeros.count);
        encrypt_with_public_key(context, zeros, public_key, message, seed, first + done);
        for (unsigned part = 0; part < 2; part++)
            for (unsigned limb = 0; limb < sums.limbs; limb++)
                rns_add_scaled(context, limb, rns_polys(context, sums, part, limb),
                               rns_polys(context, zeros, part, limb), 1, sums.count);
        device_zero(context->device, zeros.words, rns_bytes(context, zeros));
    }
    device_free(context->device, message);
    rns_free(context, zeros);
}

// Item j gains P s^2 in limb j of its first part.
void ckks_add_secret_square(const CkksContext *context, RnsBatch key, RnsBatch secret) {
    const uint64_t special = context->parameters.primes[key.limbs - 1];
    int64_t *scratch = zero_integers(context, 1);
    const Polys square = {.words = (uint64_t *)scratch, .stride = 0};
    for (unsigned j = 0; j < key.count; j++) {
        const Polys s = rns_polys(context, secret, 0, j);
        const RnsProduct product = {.out = square, .a = s, .b = s};
        KERNEL(context->device, ckks, multiply, &context->rings[j], product, 1);
        rns_add_scaled(context, j, rns_polys(context, rns_slice(context, key, j, 1), 0, j), square,
                       mod_reduce(special, &context->rings[j].modulus), 1);
    }
    wipe_integers(context, scratch, 1);
}

CkksKeys ckks_generate_keys(Arena *arena, const CkksContext *context, const Seed *seed) {
    const unsigned primes = context->parameters.prime_count;
    CkksKeys keys = {.secret = rns_keep(arena, context, 1, 1, primes)};
    int64_t *secret = zero_integers(context, 1);
    add_samples(context, secret, seed, STREAM_TERNARY, 0, 1);
    for (unsigned limb = 0; limb < primes; limb++)
        rns_from_integers(context, limb, rns_polys(context, keys.secret, 0, limb), secret, 1);
    wipe_integers(context, secret, 1);

    const RnsBatch zeros = rns_keep(arena, context, primes, 2, primes);
    int64_t *noise = zero_integers(context, primes);
    encrypt_with_secret_key(context, zeros, keys.secret, noise, seed, 0);
    wipe_integers(context, noise, primes);
    keys.public_key = rns_slice(context, zeros, 0, 1);
    if (ckks_has_special_prime(&context->parameters)) {
        keys.relinearisation = rns_slice(context, zeros, 1, primes - 1);
        ckks_add_secret_square(context, keys.relinearisation, keys.secret);
    }
    return keys;
}

// c0 + s (c1 + s c2)
static void apply_secret(const CkksContext *context, RnsBatch plain, RnsBatch ciphertexts,
                         RnsBatch secret) {
    for (unsigned limb = 0; limb < plain.limbs; limb++) {
        RnsProduct step = {.out = rns_polys(context, plain, 0, limb),
                           .a = rns_polys(context, ciphertexts, ciphertexts.parts - 1, limb),
                           .b = rns_repeated(context, secret, 0, limb)};
        for (unsigned part = ciphertexts.parts - 1; part-- > 0; step.a = step.out) {
            step.addend = rns_polys(context, ciphertexts, part, limb);
            KERNEL(context->device, ckks, multiply, &context->rings[limb], step, plain.count);
        }
    }
}

void ckks_decrypt_on_device(const CkksContext *context, double *values, RnsBatch ciphertexts,
                            RnsBatch secret, double scale) {
    Device *device = context->device;
    const size_t slots = ciphertexts.count * ckks_slots(&context->parameters);
    const RnsBatch plain = rns_alloc(context, ciphertexts.count, 1, ciphertexts.limbs);
    apply_secret(context, plain, ciphertexts, secret);
    rns_to_digits(context, plain);
    Decoding job = {.scratch = DEVICE_ALLOC(device, Complex, slots),
                    .digits = plain.words,
                    .moduli = context->moduli,
                    .limbs = plain.limbs,
                    .scale = scale};
    job.out = values;
    KERNEL(device, ckks, decode, context->embedding, job, plain.count);
    device_free(device, job.scratch);
    rns_free(context, plain);
}

void ckks_decrypt(const CkksContext *context, double *values, RnsBatch ciphertexts, RnsBatch secret,
                  double scale) {
    const size_t slots = ciphertexts.count * ckks_slots(&context->parameters);
    double *decoded = DEVICE_ALLOC(context->device, double, slots);
    ckks_decrypt_on_device(context, decoded, ciphertexts, secret, scale);
    device_download(context->device, values, decoded, slots * sizeof *values);
    device_free(context->device, decoded);
}
