// Reading SEAL's objects. They carry no type, so each is told by the words after its level's name.
#include <inttypes.h>
#include <openssl/evp.h>
#include <string.h>

#include "ckks/scheme.h"
#include "ckks/seal/objects.h"
#include "ckks/seal/stream.h"
#include "kernels/ckks_steps.h"

typedef struct {
    const uint8_t *next;
    size_t left;
} Cursor;

static Status damaged(const char *what) {
    return FAIL(STATUS_BAD_INPUT, "it is damaged: %s", what);
}

static Status take(Cursor *cursor, void *to, size_t bytes) {
    if (bytes > cursor->left)
        return damaged("it ends too soon");
    memcpy(to, cursor->next, bytes);
    cursor->next += bytes;
    cursor->left -= bytes;
    return STATUS_OK;
}
#define TAKE(cursor, variable) TRY(take(cursor, &(variable), sizeof(variable)))

static Status expect_word(Cursor *cursor, uint64_t expected, const char *what) {
    uint64_t word;
    TAKE(cursor, word);
    if (word != expected)
        return FAIL(STATUS_BAD_INPUT, "it is damaged: its %s is %" PRIu64 ", not %" PRIu64, what,
                    word, expected);
    return STATUS_OK;
}

static Status expect_end(const Cursor *cursor) {
    return cursor->left ? damaged("bytes follow its end") : STATUS_OK;
}

static Status take_nested(Cursor *cursor, Cursor *nested) {
    SealHeader header;
    TAKE(cursor, header);
    const SealHeader expected =
        seal_header(header.minor, SEAL_UNCOMPRESSED, header.bytes - sizeof header);
    if (memcmp(&header, &expected, sizeof header) != 0 || header.bytes < sizeof header ||
        header.bytes - sizeof header > cursor->left)
        return damaged("a header inside it is wrong");
    *nested = (Cursor){cursor->next, header.bytes - sizeof header};
    cursor->next += nested->left;
    cursor->left -= nested->left;
    return STATUS_OK;
}

bool seal_is_parameters(const Bytes *body) {
    uint64_t primes;
    if (body->count < 17 || body->count > SEAL_MAX_PARAMETERS_BYTES)
        return false;
    memcpy(&primes, body->items + 9, sizeof primes);
    return primes <= 256 && body->count == 17 + 24 * (primes + 1);
}

Status seal_parse_parameters(const Bytes *body, CkksParameters *parameters) {
    Cursor cursor = {body->items, body->count}, nested;
    uint8_t scheme;
    uint64_t degree, count;
    TAKE(&cursor, scheme);
    TAKE(&cursor, degree);
    TAKE(&cursor, count);
    if (scheme != SEAL_SCHEME_CKKS)
        return FAIL(STATUS_BAD_INPUT, "its scheme is %u (1 is BFV, 3 is BGV), not CKKS", scheme);
    if (count > CKKS_MAX_PRIMES)
        return FAIL(STATUS_BAD_INPUT, "no chain of %" PRIu64 " primes has 128-bit security", count);
    *parameters = (CkksParameters){.degree = degree, .prime_count = (unsigned)count};
    for (size_t i = 0; i < count; i++) {
        TRY(take_nested(&cursor, &nested));
        TAKE(&nested, parameters->primes[i]);
        TRY(expect_end(&nested));
    }
    TRY(take_nested(&cursor, &nested));
    TRY(expect_word(&nested, 0, "plain modulus"));
    return expect_end(&cursor);
}

size_t seal_max_bytes(const CkksParameters *parameters) {
    const size_t primes = parameters->prime_count, fields = 256;
    return max_size(3, 2 * primes) * (primes * parameters->degree * sizeof(uint64_t) + fields);
}

static Status take_level(Cursor *cursor, const CkksParameters *parameters, unsigned *limbs) {
    SealLevelId id;
    TAKE(cursor, id);
    for (*limbs = parameters->prime_count; *limbs > 0; --*limbs) {
        const SealLevelId candidate = seal_level_id(parameters, *limbs);
        if (memcmp(&id, &candidate, sizeof id) == 0)
            return STATUS_OK;
    }
    return FAIL(STATUS_BAD_INPUT,
                "it is damaged, or was made under other parameters (its parms_id is unknown)");
}

// The first `parts` parts of one item.
static Status take_array(Cursor *cursor, const CkksContext *context, RnsBatch item,
                         unsigned parts) {
    item.parts = parts;
    TRY(expect_word(cursor, rns_bytes(context, item) / sizeof *item.words, "count of words"));
    TRY(take(cursor, item.words, rns_bytes(context, item)));
    TRY(expect_end(cursor));
    return rns_check(&context->parameters, item);
}

typedef struct {
    struct {
        MaskSeed seed;
        uint64_t buffer;
    } input;
    uint64_t words[BLAKE2XB_BUFFER_WORDS];
    size_t left;
    bool failed;
} Shake;

static uint64_t shake_word(Shake *shake) {
    if (shake->left == 0) {
        EVP_MD_CTX *hash = EVP_MD_CTX_new();
        shake->failed |= !hash || !EVP_DigestInit(hash, EVP_shake256()) ||
                         !EVP_DigestUpdate(hash, &shake->input, sizeof shake->input) ||
                         !EVP_DigestFinalXOF(hash, (uint8_t *)shake->words, sizeof shake->words);
        EVP_MD_CTX_free(hash);
        shake->input.buffer++;
        shake->left = COUNT_OF(shake->words);
    }
    return shake->words[COUNT_OF(shake->words) - shake->left--];
}

// For the few builds of SEAL that use this generator.
static Status expand_shake(const CkksContext *context, RnsBatch item, MaskSeed seed) {
    Shake shake = {.input.seed = seed};
    uint64_t *mask = rns_polys(context, item, 1, 0).words;
    const size_t words = item.limbs * context->parameters.degree;
    for (size_t i = 0; i < words; i++)
        mask[i] = shake_word(&shake);
    for (size_t i = 0; i < words; i++) {
        const Modulus *m = &context->rings[i >> context->embedding.lg_n].modulus;
        while (!mask_accepts(mask[i], m) && !shake.failed)
            mask[i] = shake_word(&shake);
        mask[i] = mod_reduce(mask[i], m);
    }
    return shake.failed ? FAIL(STATUS_FAILED, "OpenSSL's SHAKE-256 failed") : STATUS_OK;
}

static Status take_seed(Cursor *cursor, const CkksContext *context, RnsBatch item,
                        SealObject *object) {
    Cursor nested;
    uint8_t generator;
    TRY(take_nested(cursor, &nested));
    TAKE(&nested, generator);
    TAKE(&nested, object->seed);
    TRY(expect_end(&nested));
    if (generator == SEAL_SEED_SHAKE256)
        return expand_shake(context, item, object->seed);
    if (generator != SEAL_SEED_BLAKE2XB)
        return damaged("its seed is for no known generator");
    object->seeded = object->kind == SEAL_CIPHERTEXT;
    if (!object->seeded)
        ckks_expand_masks(context, item, &object->seed);
    return STATUS_OK;
}

// All that follows the level's name, into an item of the expected shape.
static Status take_ciphertext(Cursor *cursor, const CkksContext *context, RnsBatch item,
                              SealObject *object) {
    uint8_t is_ntt;
    Cursor array;
    TAKE(cursor, is_ntt);
    if (is_ntt != 1)
        return damaged("it is not in NTT form");
    TRY(expect_word(cursor, item.parts, "count of polynomials"));
    TRY(expect_word(cursor, context->parameters.degree, "degree"));
    TRY(expect_word(cursor, item.limbs, "count of primes"));
    TAKE(cursor, object->scale);
    if (object->kind == SEAL_CIPHERTEXT && object->scale == 1 &&
        item.limbs == context->parameters.prime_count && item.parts == 2)
        object->kind = SEAL_PUBLIC_KEY;
    TRY(expect_word(cursor, 1, "correction factor"));
    TRY(take_nested(cursor, &array));
    const bool seeded = item.parts == 2 && cursor->left > 0;
    TRY(take_array(&array, context, item, seeded ? 1 : item.parts));
    if (seeded)
        TRY(take_seed(cursor, context, item, object));
    return expect_end(cursor);
}

static Status take_secret_key(Cursor *cursor, const CkksContext *context, SealObject *object) {
    uint64_t words;
    Cursor array;
    TAKE(cursor, words);
    TAKE(cursor, object->scale);
    if (object->scale != 1 || object->batch.limbs != context->parameters.prime_count)
        return FAIL(STATUS_BAD_INPUT, "it is a plaintext; give clear values as an array instead");
    TRY(take_nested(cursor, &array));
    TRY(take_array(&array, context, object->batch, 1));
    return expect_end(cursor);
}

static Status take_relinearisation_key(Cursor *cursor, const CkksContext *context,
                                       SealObject *object) {
    TRY(expect_word(cursor, 1, "count of keys"));
    TRY(expect_word(cursor, object->batch.count, "count of digits"));
    for (size_t digit = 0; digit < object->batch.count; digit++) {
        Cursor nested;
        unsigned limbs;
        TRY(take_nested(cursor, &nested));
        TRY(take_level(&nested, &context->parameters, &limbs));
        if (limbs != object->batch.limbs)
            return damaged("a part of the key lacks some primes");
        TRY(take_ciphertext(&nested, context, rns_slice(context, object->batch, digit, 1), object));
    }
    return expect_end(cursor);
}

// The word after the level's name is a plaintext's length, a key's count of rows, or a ciphertext's
// NTT flag with its count of polynomials above it.
static Status identify(const CkksParameters *parameters, unsigned limbs, uint64_t word,
                       SealObject *object) {
    const bool switches = limbs == parameters->prime_count && ckks_has_special_prime(parameters);
    if (word == limbs * parameters->degree)
        *object = (SealObject){.kind = SEAL_SECRET_KEY, .batch = {NULL, 1, 1, limbs}};
    else if (word == 0x201 || word == 0x301)
        *object = (SealObject){.kind = SEAL_CIPHERTEXT, .batch = {NULL, 1, word >> 8, limbs}};
    else if (word == 1 && switches)
        *object =
            (SealObject){.kind = SEAL_RELINEARISATION_KEY, .batch = {NULL, limbs - 1, 2, limbs}};
    else if (word == parameters->degree && switches)
        return FAIL(STATUS_BAD_INPUT, "it holds Galois keys, which scoring does not use; leave "
                                      "them out");
    else
        return damaged("it is no key, and no ciphertext of 2 or 3 polynomials");
    return STATUS_OK;
}

Status seal_parse(Arena *arena, const CkksContext *context, const Bytes *body, SealObject *object) {
    const CkksParameters *parameters = &context->parameters;
    Cursor cursor = {body->items, body->count};
    unsigned limbs;
    uint64_t word;
    TRY(take_level(&cursor, parameters, &limbs));
    Cursor ahead = cursor;
    TAKE(&ahead, word);
    TRY(identify(parameters, limbs, word, object));
    object->batch = rns_keep(arena, context, object->batch.count, object->batch.parts, limbs);
    TRY(device_wait(context->device));
    if (object->kind == SEAL_SECRET_KEY)
        return take_secret_key(&cursor, context, object);
    if (object->kind == SEAL_RELINEARISATION_KEY)
        TRY(take_relinearisation_key(&cursor, context, object));
    else
        TRY(take_ciphertext(&cursor, context, object->batch, object));
    if (object->kind == SEAL_CIPHERTEXT && limbs > ckks_fresh_limbs(parameters))
        return damaged("it has the special prime, which only keys have");
    return device_wait(context->device);
}
