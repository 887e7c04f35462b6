#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/top.h"
#include "ckks/evaluate.h"
#include "ckks/scheme.h"
#include "ckks/seal/objects.h"
#include "ntt/negacyclic.h"
#include "tests/support/harness.h"
#include "tests/support/words.h"

static const CkksContext *open_chain(Device *device, size_t degree, const uint64_t *bits,
                                     size_t count) {
    CkksParameters parameters;
    assert_ok(ckks_choose_primes(degree, bits, count, &parameters));
    return ckks_open(test_arena(), device, &parameters);
}

static uint64_t *download(const CkksContext *context, RnsBatch batch) {
    uint64_t *words = arena_alloc(test_arena(), rns_bytes(context, batch), 1);
    device_download(context->device, words, batch.words, rns_bytes(context, batch));
    assert_ok(device_wait(context->device));
    return words;
}

// `extreme` makes every byte as large as a residue's can be.
static RnsBatch residues(const CkksContext *context, size_t count, unsigned limbs, bool extreme) {
    const RnsBatch batch = rns_keep(test_arena(), context, count, 2, limbs);
    const size_t n = context->parameters.degree, total = count * 2 * limbs * n;
    uint64_t *words = HOST_ALLOC(uint64_t, total);
    for (size_t i = 0; i < total; i++) {
        const uint64_t q = context->parameters.primes[i / n % limbs];
        words[i] = extreme ? q - 2 : splitmix64(total + i) % q;
    }
    device_copy(context->device, batch.words, words, total * sizeof *words);
    free(words);
    return batch;
}

// Weights reach 2^lg_weight. An extreme one has all its signed bytes at their least.
static void check_clear_scores(size_t queries, size_t blocks, size_t dim, int lg_weight,
                               bool extreme) {
    enum { N = 32, LIMBS = 2, ITEM = 2 * LIMBS * N };
    const CkksContext *context = open_chain(test_device(), N, (const uint64_t[]){60, 25}, LIMBS);
    const RnsBatch gallery = residues(context, blocks * dim, LIMBS, extreme);
    const RnsBatch scores = residues(context, queries * blocks, LIMBS, false);
    double *weights = ARENA_ALLOC(test_arena(), double, queries *dim);
    for (size_t i = 0; i < queries * dim; i++)
        weights[i] =
            extreme ? -0x3f808080 : trunc(ldexp((double)(int64_t)splitmix64(i), lg_weight - 63));
    ckks_score_clear(context, &(ScorePlan){.dim = dim, .query_scale = 1}, scores, gallery, weights);
    const uint64_t *found = download(context, scores), *words = download(context, gallery);
    for (size_t i = 0; i < queries * blocks * ITEM; i++) {
        const size_t query = i / ITEM / blocks, block = i / ITEM % blocks;
        const int128 q = context->parameters.primes[i / N % LIMBS];
        int128 sum = 0;
        for (size_t d = 0; d < dim; d++)
            sum = (sum + (int128)words[(block * dim + d) * ITEM + i % ITEM] *
                             (int64_t)weights[query * dim + d]) %
                  q;
        assert_int_equal(found[i], (sum + q) % q);
    }
}

static void clear_scores_are_exact(void **state) {
    (void)state;
    const size_t shapes[][3] = {{1, 1, 1},  {1, 3, 33}, {8, 2, 32},
                                {9, 1, 95}, {17, 3, 7}, {70, 2, 200}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        check_clear_scores(shapes[i][0], shapes[i][1], shapes[i][2], 30, false);
        check_clear_scores(shapes[i][0], shapes[i][1], shapes[i][2], 60, false);
    }
    check_clear_scores(1, 1, CKKS_MAX_DIM, 30, true);
}

static void encrypted_scores_are_exact(void **state) {
    (void)state;
    enum { N = 32, DIM = 300, QUERIES = 2, BLOCKS = 3 };
    const CkksContext *context = open_chain(test_device(), N, (const uint64_t[]){60}, 1);
    const uint64_t q = context->parameters.primes[0];
    for (int extreme = 0; extreme < 2; extreme++) {
        const RnsBatch gallery = residues(context, BLOCKS * DIM, 1, extreme);
        const RnsBatch queries = residues(context, QUERIES * DIM, 1, extreme);
        const RnsBatch scores = rns_keep(test_arena(), context, QUERIES * BLOCKS, 3, 1);
        ckks_score_encrypted(context, &(ScorePlan){.dim = DIM, .parts = 3}, scores, gallery,
                             queries);
        const uint64_t *g = download(context, gallery), *x = download(context, queries);
        uint64_t expected[QUERIES * BLOCKS][3][N] = {0};
        for (size_t i = 0; i < QUERIES * BLOCKS * DIM * 4 * N; i++) {
            const size_t j = i % N, a = i / N % 2, b = i / N / 2 % 2, d = i / N / 4 % DIM;
            const size_t pair = i / N / 4 / DIM;
            uint64_t *sum = &expected[pair][a + b][j];
            *sum = (*sum + (uint128)g[((pair % BLOCKS * DIM + d) * 2 + a) * N + j] *
                               x[((pair / BLOCKS * DIM + d) * 2 + b) * N + j]) %
                   q;
        }
        assert_memory_equal(download(context, scores), expected, sizeof expected);
    }
}

// Primes near 2^64 / 16.5 reject one word in 33.
static void masks_redraw_rejected_words_in_order(void **state) {
    (void)state;
    enum { N = 8192, LIMBS = 3, WORDS = N * LIMBS };
    CkksParameters parameters = {.degree = N};
    for (uint64_t q = (UINT64_MAX / 33 / N) * 2 * N + 1; parameters.prime_count < LIMBS; q += 2 * N)
        if (is_prime(q))
            parameters.primes[parameters.prime_count++] = q;
    const CkksContext *context = ckks_open(test_arena(), test_device(), &parameters);
    const RnsBatch masks = rns_keep(test_arena(), context, 2, 1, LIMBS);
    const MaskSeed seeds[] = {{{1}}, {{2}}};
    ckks_expand_masks(context, masks, seeds);
    const uint64_t *found = download(context, masks) + WORDS;
    const Blake2b keyed = blake2xb_key(&seeds[1]);
    size_t next = WORDS;
    for (size_t i = 0; i < WORDS; i++) {
        const uint64_t q = parameters.primes[i / N];
        uint64_t word = blake2xb_word(keyed, i);
        while (word >= UINT64_MAX - UINT64_MAX % q - 1)
            word = blake2xb_word(keyed, next++);
        assert_int_equal(found[i], word % q);
    }
    assert_in_range(next - WORDS, WORDS / 40, WORDS / 26);
}

static void check_distribution(Distribution distribution, int64_t largest, double variance) {
    enum { COUNT = 1 << 18 };
    Sampling job = {DEVICE_ALLOC(test_device(), int64_t, COUNT), distribution, seed_from_number(1),
                    .count = COUNT};
    int64_t *values = ARENA_ALLOC(test_arena(), int64_t, COUNT);
    device_zero(test_device(), job.out, COUNT * sizeof *values);
    KERNEL(test_device(), ckks, sample, &job);
    device_download(test_device(), values, job.out, COUNT * sizeof *values);
    double sum = 0, squares = 0, neighbours = 0;
    for (size_t i = 0; i < COUNT; i++) {
        assert_true(llabs(values[i]) <= largest);
        sum += (double)values[i];
        squares += (double)(values[i] * values[i]);
        neighbours += (double)(values[i] * values[(i + 1) % COUNT]);
    }
    assert_true(fabs(sum / COUNT) < 0.01 * sqrt(variance));
    assert_true(fabs(squares / COUNT - variance) < 0.015 * variance);
    assert_true(fabs(neighbours / COUNT) < 0.01 * variance);
}

static void secrets_have_their_distributions(void **state) {
    (void)state;
    check_distribution(SAMPLE_NOISE, 21, 10.5);
    check_distribution(SAMPLE_TERNARY, 1, 2.0 / 3);
}

enum { VECTORS = 3 };

// Under the public key, and then under the secret one.
static RnsBatch encrypt_both_ways(const CkksContext *context, const double *values,
                                  CkksKeys *keys) {
    const Seed key_seed = seed_from_number(2), seed = seed_from_number(3);
    const size_t slots = ckks_slots(&context->parameters);
    *keys = ckks_generate_keys(test_arena(), context, &key_seed);
    const RnsBatch out =
        rns_keep(test_arena(), context, 2 * VECTORS, 2, ckks_fresh_limbs(&context->parameters));
    const Slots source = {device_alloc_copy(context->device, values, slots * sizeof *values), 0, 1,
                          slots, 0x1p40};
    ckks_encrypt(context, rns_slice(context, out, 0, VECTORS),
                 &(CkksKeys){.public_key = keys->public_key}, source, &seed, 0);
    ckks_encrypt(context, rns_slice(context, out, VECTORS, VECTORS), keys, source, &seed, VECTORS);
    return out;
}

static double rms_difference(const double *a, const double *b, size_t count) {
    double squares = 0;
    for (size_t k = 0; k < count; k++)
        squares += (a[k] - b[k]) * (a[k] - b[k]);
    return sqrt(squares / (double)count);
}

// A slot's noise is sqrt(n / 2) times a coefficient's. Too little of it would be a broken scheme.
static void check_encryption(size_t n, const uint64_t *bits, size_t primes) {
    double *values = ARENA_ALLOC(test_arena(), double, n / 2);
    double *found = ARENA_ALLOC(test_arena(), double, VECTORS *n);
    for (size_t k = 0; k < n / 2; k++)
        values[k] = ldexp((double)(int64_t)splitmix64(k), -58);
    CkksKeys keys, oracle_keys;
    const CkksContext *context = open_chain(test_device(), n, bits, primes);
    const CkksContext *oracle = open_chain(test_oracle(), n, bits, primes);
    const RnsBatch out = encrypt_both_ways(context, values, &keys);
    assert_memory_equal(download(context, out),
                        encrypt_both_ways(oracle, values, &oracle_keys).words,
                        rns_bytes(context, out));
    ckks_decrypt(context, found, out, keys.secret, 0x1p40);
    const double public_variance = primes > 1 ? (double)n / 18 : 14.0 * (double)n;
    for (size_t i = 0; i < out.count; i++) {
        const double noise = sqrt((i < VECTORS ? public_variance : 10.5) * (double)n / 2) / 0x1p40;
        const double *slots = found + i * n / 2;
        assert_true(fabs(rms_difference(slots, values, n / 2) / noise - 1) < 0.2);
        assert_true(i % VECTORS == 0 || rms_difference(slots, slots - n / 2, n / 2) > noise);
    }
}

static void encryption_has_fresh_noise_of_the_right_size(void **state) {
    (void)state;
    check_encryption(2048, (const uint64_t[]){54}, 1);
    check_encryption(4096, (const uint64_t[]){25, 25, 25, 34}, 4);
    check_encryption(32768, (const uint64_t[]){60, 60}, 2);
}

static void the_security_table_is_applied_at_its_edge(void **state) {
    (void)state;
    CkksParameters chain;
    assert_ok(ckks_choose_primes(8192, (const uint64_t[]){60, 49, 49, 60}, 4, &chain));
    assert_ok(ckks_check_parameters(&chain));
    chain.primes[1] = chain.primes[2];
    assert_fails(ckks_check_parameters(&chain), STATUS_BAD_INPUT, "twice");
    assert_ok(ckks_choose_primes(8192, (const uint64_t[]){60, 50, 49, 60}, 4, &chain));
    assert_fails(ckks_check_parameters(&chain), STATUS_BAD_INPUT, "219 bits");
    assert_fails(ckks_choose_primes(8192, (const uint64_t[]){15}, 1, &chain), STATUS_BAD_INPUT,
                 "too few primes");
}

static Status parse(const CkksContext *context, const Bytes *body) {
    Arena arena = {0};
    SealObject object;
    const Status status = seal_parse(&arena, context, body, &object);
    arena_free(&arena);
    return status;
}

// Only a scale, a seed, a version or the low bytes of a residue can change unnoticed.
static void damaged_seal_objects_are_refused(void **state) {
    (void)state;
    enum { N = 16 };
    const CkksContext *context = open_chain(test_oracle(), N, (const uint64_t[]){30, 30, 30}, 3);
    SealObject objects[] = {
        {SEAL_SECRET_KEY, rns_keep(test_arena(), context, 1, 1, 3), 1},
        {SEAL_RELINEARISATION_KEY, rns_keep(test_arena(), context, 2, 2, 3), 1},
        {SEAL_CIPHERTEXT, rns_keep(test_arena(), context, 1, 2, 2), 0x1p20, true}};
    const size_t unguarded[] = {1, 2 * (8 + 2), 8 + 2 + 64};
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        const size_t bytes = rns_bytes(context, objects[i].batch) >> objects[i].seeded;
        memset(objects[i].batch.words, 0, bytes);
        Bytes body = {0};
        seal_format(&body, 1, &context->parameters, &objects[i]);
        assert_ok(parse(context, &body));
        size_t accepted = 0;
        for (size_t at = 0; at < body.count; at++) {
            assert_int_equal(parse(context, &(Bytes){body.items, at}), STATUS_BAD_INPUT);
            body.items[at] ^= 0x80;
            accepted += parse(context, &body) == STATUS_OK;
            body.items[at] ^= 0x80;
        }
        assert_int_equal(accepted, unguarded[i] + 3 * bytes / 8);
        bytes_append(&body, "", 1);
        assert_int_equal(parse(context, &body), STATUS_BAD_INPUT);
        free(body.items);
    }
}

static void top_scores_are_sorted_with_ties_in_order(void **state) {
    (void)state;
    const double scores[] = {2, 7, -1, 7, 0, 9, 2, 7};
    const int64_t order[] = {5, 1, 3, 7, 0, 6, 4, 2};
    int64_t found[COUNT_OF(scores)];
    for (size_t k = 1; k <= COUNT_OF(scores); k++) {
        top_scores(found, k, scores, COUNT_OF(scores));
        assert_memory_equal(found, order, k * sizeof *found);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clear_scores_are_exact),
        cmocka_unit_test(encrypted_scores_are_exact),
        cmocka_unit_test(masks_redraw_rejected_words_in_order),
        cmocka_unit_test(secrets_have_their_distributions),
        cmocka_unit_test(encryption_has_fresh_noise_of_the_right_size),
        cmocka_unit_test(the_security_table_is_applied_at_its_edge),
        cmocka_unit_test(damaged_seal_objects_are_refused),
        cmocka_unit_test(top_scores_are_sorted_with_ties_in_order),
    };
    return RUN_ON_BACKEND(tests);
}
