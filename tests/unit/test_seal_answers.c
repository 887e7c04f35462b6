// Rebuilds every object of a run of Microsoft SEAL, byte for byte, from the random values that it
// drew. All of that run's generators were seeded with the words 1 to 8.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ckks/evaluate.h"
#include "ckks/scheme.h"
#include "ckks/seal/objects.h"
#include "ckks/seal/stream.h"
#include "kernels/ckks_steps.h"
#include "tests/support/harness.h"

enum { N = 64, PRIMES = 4, MINOR = 4, STREAM_WORDS = 256 };
#define SCALE 0x1p40

static char answers[1 << 17];
static CkksParameters parameters;
static const CkksContext *context, *host;
static uint64_t stream[STREAM_WORDS + 1];

static void begin(void) {
    FILE *file = test_open_vector("seal_ckks_toy.json");
    assert_true(fread(answers, 1, sizeof answers - 1, file) > 0);
    fclose(file);
    assert_ok(ckks_choose_primes(N, (const uint64_t[]){60, 40, 40, 60}, PRIMES, &parameters));
    context = ckks_open(test_arena(), test_device(), &parameters);
    host = ckks_open(test_arena(), test_oracle(), &parameters);
    const Blake2b keyed = blake2xb_key(&(MaskSeed){{1, 2, 3, 4, 5, 6, 7, 8}});
    for (size_t i = 0; i < STREAM_WORDS; i++)
        stream[i] = blake2xb_word(keyed, i);
}

static Bytes hexadecimal(const char *name) {
    const char *key = arena_printf(test_arena(), "\"%s\"", name), *text = strstr(answers, key);
    assert_non_null(text);
    text = strchr(text + strlen(key), '"') + 1;
    Bytes bytes = {.count = strcspn(text, "\"") / 2};
    bytes.items = ARENA_ALLOC(test_arena(), uint8_t, bytes.count);
    for (size_t i = 0; i < bytes.count; i++)
        bytes.items[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
    return bytes;
}

static Bytes body_of(const char *name) {
    const Bytes bytes = hexadecimal(name);
    const SealHeader header = seal_header(MINOR, SEAL_UNCOMPRESSED, bytes.count - sizeof header);
    assert_memory_equal(bytes.items, &header, sizeof header);
    return (Bytes){bytes.items + sizeof header, bytes.count - sizeof header};
}

static void assert_body(const char *name, Bytes made) {
    const Bytes expected = body_of(name);
    assert_int_equal(made.count, expected.count);
    assert_memory_equal(made.items, expected.items, made.count);
    free(made.items);
}

static void assert_object(const char *name, SealObject object) {
    const RnsBatch batch = object.batch;
    object.batch = rns_keep(test_arena(), host, batch.count, batch.parts, batch.limbs);
    device_download(test_device(), object.batch.words, batch.words, rns_bytes(host, batch));
    assert_ok(device_wait(test_device()));
    Bytes made = {0};
    seal_format(&made, MINOR, &parameters, &object);
    assert_body(name, made);
}

static RnsBatch batch_of(size_t count, unsigned parts, unsigned limbs) {
    return rns_keep(test_arena(), context, count, parts, limbs);
}

static RnsBatch parsed(const char *name) {
    const Bytes body = body_of(name);
    SealObject object;
    assert_ok(seal_parse(test_arena(), host, &body, &object));
    const RnsBatch batch = batch_of(object.batch.count, object.batch.parts, object.batch.limbs);
    device_copy(test_device(), batch.words, object.batch.words, rns_bytes(host, batch));
    return batch;
}

static const int64_t *on_device(const int64_t *integers, size_t count) {
    return device_alloc_copy(test_device(), integers, count * N * sizeof *integers);
}

static uint64_t stream_at(size_t byte) {
    uint64_t word;
    memcpy(&word, (const uint8_t *)stream + byte, sizeof word);
    return word;
}

static const int64_t *ternary(void) {
    int64_t integers[N];
    for (size_t i = 0; i < N; i++)
        integers[i] = ternary_from_bits(stream_at(4 * i) << 32);
    return on_device(integers, 1);
}

// The plaintext's coefficients, from its first limb, which follows 72 bytes of fields.
static void plain_coefficients(int64_t *integers) {
    uint64_t words[N];
    memcpy(words, body_of("plain").items + 72, sizeof words);
    KERNEL(test_oracle(), negacyclic, inverse, &host->rings[0], (Polys){words, N}, 1);
    for (size_t i = 0; i < N; i++)
        integers[i] = mod_centre(words[i], parameters.primes[0]);
}

// Every item draws its public seed, and then its noise, from the start of the stream.
static RnsBatch encrypt_secret(size_t count, unsigned limbs, const int64_t *message) {
    MaskSeed seeds[PRIMES];
    int64_t noisy[PRIMES * N];
    for (size_t i = 0; i < count * N; i++) {
        memcpy(&seeds[i / N], stream, sizeof *seeds);
        noisy[i] = (message ? message[i] : 0) - noise_from_bits(stream_at(64 + i % N * 6));
    }
    const RnsBatch out = batch_of(count, 2, limbs);
    ckks_encrypt_secret(context, out, parsed("secret_key"), seeds, on_device(noisy, count));
    return out;
}

static void parameters_and_keys(void **state) {
    (void)state;
    begin();
    assert_memory_equal(stream, hexadecimal("prng_first_64_bytes").items, 64);
    Bytes made = {0};
    CkksParameters read;
    seal_format_parameters(&made, MINOR, &parameters);
    assert_true(seal_is_parameters(&made));
    assert_ok(seal_parse_parameters(&made, &read));
    assert_true(ckks_same_parameters(&read, &parameters));
    assert_body("parms", made);

    const RnsBatch secret = batch_of(1, 1, PRIMES), key = encrypt_secret(PRIMES - 1, PRIMES, NULL);
    for (unsigned limb = 0; limb < PRIMES; limb++)
        rns_from_integers(context, limb, rns_polys(context, secret, 0, limb), ternary(), 1);
    ckks_add_secret_square(context, key, secret);
    assert_object("secret_key", (SealObject){SEAL_SECRET_KEY, secret, 1});
    assert_object("public_key", (SealObject){SEAL_PUBLIC_KEY, encrypt_secret(1, PRIMES, NULL), 1});
    assert_object("relin_keys", (SealObject){SEAL_RELINEARISATION_KEY, key, 1});
}

static void encryptions(void **state) {
    (void)state;
    begin();
    int64_t message[N], noise[2 * N];
    plain_coefficients(message);
    SealObject object = {SEAL_CIPHERTEXT, encrypt_secret(1, PRIMES - 1, message), SCALE}, read;
    assert_object("ct_symmetric", object);
    object.seeded = true;
    memcpy(&object.seed, stream, sizeof object.seed);
    assert_object("ct_symmetric_seeded", object);
    const Bytes body = body_of("ct_symmetric_seeded");
    assert_ok(seal_parse(test_arena(), host, &body, &read));
    assert_true(read.seeded);
    assert_memory_equal(&read.seed, stream, sizeof read.seed);

    for (size_t i = 0; i < COUNT_OF(noise); i++)
        noise[i] = noise_from_bits(stream_at(4 * N + 6 * i));
    ckks_encrypt_public(context, object.batch, parsed("public_key"), on_device(message, 1),
                        ternary(), on_device(noise, 2));
    assert_object("ct_public", (SealObject){SEAL_CIPHERTEXT, object.batch, SCALE});
}

// The run's slots were (k + 1) / 8 - i k / 16. Their real parts alone are (m(X) + m(1 / X)) / 2.
static void encoding_and_decryption(void **state) {
    (void)state;
    begin();
    double slots[N / 2], found[N / 2];
    int64_t message[N], encoded[N], *integers = DEVICE_ALLOC(test_device(), int64_t, N);
    for (size_t k = 0; k < N / 2; k++)
        slots[k] = (double)(k + 1) / 8;
    const double *values = device_alloc_copy(test_device(), slots, sizeof slots);
    ckks_encode(context, integers, (Slots){values, 0, 1, N / 2, SCALE}, 1);
    device_download(test_device(), encoded, integers, sizeof encoded);
    plain_coefficients(message);
    for (size_t j = 0; j < N; j++)
        assert_true(llabs(2 * encoded[j] - message[j] - (j ? -message[N - j] : message[0])) <= 2);

    ckks_decrypt(context, found, parsed("ct_public"), parsed("secret_key"), SCALE);
    for (size_t k = 0; k < N / 2; k++)
        assert_true(fabs(found[k] - slots[k]) < 1e-9);
    ckks_decrypt(context, found, parsed("ct_product"), parsed("secret_key"), SCALE * SCALE);
    for (size_t k = 0; k < N / 2; k++)
        assert_true(fabs(found[k] - slots[k] * slots[k] + (double)(k * k) / 256) < 1e-8);
}

// A product is the score of one query of one coordinate.
static void product_relinearisation_and_rescale(void **state) {
    (void)state;
    begin();
    const RnsBatch key = parsed("relin_keys"), none = {0};
    const RnsBatch a = parsed("ct_symmetric"), b = parsed("ct_public");
    const RnsBatch product = batch_of(1, 3, 3), linear = batch_of(1, 2, 3),
                   score = batch_of(1, 2, 2);
    ScorePlan plan = ckks_plan_scores(&parameters, 1, 3, SCALE, SCALE, &none);
    ckks_score_encrypted(context, &plan, product, a, b);
    assert_object("ct_product", (SealObject){SEAL_CIPHERTEXT, product, SCALE * SCALE});
    ckks_relinearise(context, linear, product, key);
    assert_object("ct_relinearized", (SealObject){SEAL_CIPHERTEXT, linear, SCALE * SCALE});
    plan = ckks_plan_scores(&parameters, 1, 3, SCALE, SCALE, &key);
    ckks_score_encrypted(context, &plan, score, a, b);
    assert_object("ct_rescaled", (SealObject){SEAL_CIPHERTEXT, score, plan.scale});
}

// A rotation is a permutation and a key switch below the top level. Its key is row 1 of N, and
// each of the key's digits has 113 bytes of fields before its words.
static void key_switch_of_a_rotation(void **state) {
    (void)state;
    begin();
    const RnsBatch key = batch_of(PRIMES - 1, 2, PRIMES), rotated = parsed("ct_rescaled");
    const size_t digit_bytes = rns_bytes(host, key) / key.count;
    const Bytes keys = body_of("galois_keys");
    for (size_t j = 0; j < key.count; j++)
        device_copy(test_device(), rns_slice(context, key, j, 1).words,
                    keys.items + 56 + j * (113 + digit_bytes) + 113, digit_bytes);
    uint64_t before[4 * N], after[4 * N];
    device_download(test_device(), before, rotated.words, sizeof before);
    for (size_t i = 0; i < COUNT_OF(after); i++)
        after[i] = before[i / N * N + bit_reverse((2 * bit_reverse(i, 6) + 1) * 3 / 2, 6)];
    device_copy(test_device(), rotated.words, after, sizeof after);
    const RnsBatch out = batch_of(1, 2, 2);
    ckks_switch_key(context, out, rotated, 1, key);
    for (unsigned limb = 0; limb < out.limbs; limb++)
        rns_add_scaled(context, limb, rns_polys(context, out, 0, limb),
                       rns_polys(context, rotated, 0, limb), 1, 1);
    assert_object("ct_rotated",
                  (SealObject){SEAL_CIPHERTEXT, out, SCALE * SCALE / (double)parameters.primes[2]});
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameters_and_keys),
        cmocka_unit_test(encryptions),
        cmocka_unit_test(encoding_and_decryption),
        cmocka_unit_test(product_relinearisation_and_rescale),
        cmocka_unit_test(key_switch_of_a_rotation),
    };
    return RUN_ON_BACKEND(tests);
}
