// Writing SEAL's objects. Every nested object has a header of its own, and is not compressed.
#include <string.h>

#include "ckks/seal/objects.h"
#include "ckks/seal/stream.h"

// BLAKE2b-256 of the scheme, the degree, the primes and a plain modulus of zero.
SealLevelId seal_level_id(const CkksParameters *parameters, unsigned limbs) {
    uint64_t words[CKKS_MAX_PRIMES + 16] = {SEAL_SCHEME_CKKS, parameters->degree};
    memcpy(words + 2, parameters->primes, limbs * sizeof *words);
    const size_t count = limbs + 3;
    Blake2b state = blake2b_begin(0x01010020, 0, 0);
    for (size_t first = 0; first < count; first += 16)
        blake2b_compress(&state, words + first, 8 * min_size(first + 16, count),
                         first + 16 >= count);
    SealLevelId id;
    memcpy(&id, &state, sizeof id);
    return id;
}

typedef struct {
    Bytes *body;
    unsigned minor;
    const CkksParameters *parameters;
} Formatter;

static void put_byte(const Formatter *f, uint8_t value) {
    bytes_append(f->body, &value, sizeof value);
}

static void put_word(const Formatter *f, uint64_t value) {
    bytes_append(f->body, &value, sizeof value);
}

static void put_level(const Formatter *f, unsigned limbs) {
    const SealLevelId id = seal_level_id(f->parameters, limbs);
    bytes_append(f->body, &id, sizeof id);
}

// Leaves room for a header, which `end_nested` fills in.
static size_t begin_nested(const Formatter *f) {
    bytes_append(f->body, &(SealHeader){0}, sizeof(SealHeader));
    return f->body->count;
}

static void end_nested(const Formatter *f, size_t start) {
    const SealHeader header = seal_header(f->minor, SEAL_UNCOMPRESSED, f->body->count - start);
    memcpy(f->body->items + start - sizeof header, &header, sizeof header);
}

static void put_array(const Formatter *f, const uint64_t *words, size_t count) {
    const size_t start = begin_nested(f);
    put_word(f, count);
    bytes_append(f->body, words, count * sizeof *words);
    end_nested(f, start);
}

void seal_format_parameters(Bytes *body, unsigned minor, const CkksParameters *parameters) {
    const Formatter f = {body, minor, parameters};
    put_byte(&f, SEAL_SCHEME_CKKS);
    put_word(&f, parameters->degree);
    put_word(&f, parameters->prime_count);
    for (unsigned i = 0; i <= parameters->prime_count; i++) {
        const size_t start = begin_nested(&f);
        put_word(&f, i < parameters->prime_count ? parameters->primes[i] : 0);
        end_nested(&f, start);
    }
}

static void put_plaintext(const Formatter *f, const SealObject *object) {
    const size_t words = object->batch.limbs * f->parameters->degree;
    put_level(f, object->batch.limbs);
    put_word(f, words);
    bytes_append(f->body, &object->scale, sizeof object->scale);
    put_array(f, object->batch.words, words);
}

static void put_ciphertext(const Formatter *f, const SealObject *object, size_t item) {
    const RnsBatch batch = object->batch;
    const size_t words = f->parameters->degree * batch.limbs * (object->seeded ? 1 : batch.parts);
    put_level(f, batch.limbs);
    put_byte(f, true); // in NTT form
    put_word(f, batch.parts);
    put_word(f, f->parameters->degree);
    put_word(f, batch.limbs);
    bytes_append(f->body, &object->scale, sizeof object->scale);
    put_word(f, 1); // BGV's correction factor
    put_array(f, batch.words + item * words, words);
    if (object->seeded) {
        const size_t start = begin_nested(f);
        put_byte(f, SEAL_SEED_BLAKE2XB);
        bytes_append(f->body, &object->seed, sizeof object->seed);
        end_nested(f, start);
    }
}

static void put_relinearisation_key(const Formatter *f, const SealObject *object) {
    put_level(f, object->batch.limbs);
    put_word(f, 1); // one row, for s^2
    put_word(f, object->batch.count);
    for (size_t item = 0; item < object->batch.count; item++) {
        const size_t start = begin_nested(f);
        put_ciphertext(f, object, item);
        end_nested(f, start);
    }
}

void seal_format(Bytes *body, unsigned minor, const CkksParameters *parameters,
                 const SealObject *object) {
    const Formatter f = {body, minor, parameters};
    if (object->kind == SEAL_SECRET_KEY)
        put_plaintext(&f, object);
    else if (object->kind == SEAL_RELINEARISATION_KEY)
        put_relinearisation_key(&f, object);
    else
        put_ciphertext(&f, object, 0);
}
