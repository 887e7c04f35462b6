// ranks: 2 4
#include <stdlib.h>
#include <string.h>

#include "kernels/ntt.h"
#include "ntt/ntt.h"
#include "tests/support/harness.h"
#include "tests/support/words.h"

#define PLONKY2_GENERATOR 0xc65c18b67785d900

// This rank's block of the transform of `whole`, which is [rows][n].
static uint64_t *transform(Cluster *cluster, const uint64_t *whole, size_t rows, unsigned lg_n,
                           size_t nonzero, uint64_t root) {
    const size_t ranks = (size_t)cluster->size, count = (rows << lg_n) / ranks;
    uint64_t *own = HOST_ALLOC(uint64_t, count);
    for (size_t i = 0; i < count; i++)
        own[i] = whole[i * ranks + (size_t)cluster->rank];
    uint64_t *words = device_alloc_copy(cluster->device, own, count * sizeof *own);
    ntt_with_root(cluster, words, rows, lg_n, nonzero, root);
    device_download(cluster->device, own, words, count * sizeof *own);
    device_free(cluster->device, words);
    assert_ok(device_wait(cluster->device));
    return own;
}

static uint64_t evaluate(const uint64_t *coefficients, size_t count, uint64_t point) {
    uint64_t value = 0;
    while (count-- > 0)
        value = gl_add(gl_mul(value, point), coefficients[count]);
    return value;
}

// Samples against the definition, and every word against one CPU rank.
static void check(size_t rows, unsigned lg_n, size_t nonzero, uint64_t generator) {
    Cluster *cluster = test_cluster(), alone = cluster_alone(test_oracle());
    const size_t n = pow2(lg_n), m = n / (size_t)cluster->size, first = m * (size_t)cluster->rank;
    const uint64_t root = gl_root_of_unity(generator, lg_n);
    uint64_t *whole = test_field_words(rows * n);
    uint64_t *got = transform(cluster, whole, rows, lg_n, nonzero, root);
    uint64_t *expected = transform(&alone, whole, rows, lg_n, nonzero, root);
    for (size_t row = 0; row < rows; row++)
        assert_memory_equal(got + row * m, expected + row * n + first, m * sizeof *got);
    for (size_t sample = 0; sample < (lg_n < 12 ? 64 : 6); sample++) {
        const size_t at = (size_t)((uint128)splitmix64(sample) * (rows * n) >> 64);
        assert_int_equal(expected[at], evaluate(whole + at / n * n, nonzero,
                                                gl_pow(root, bit_reverse(at % n, lg_n))));
    }
    free(expected);
    free(got);
    free(whole);
}

static void every_size_matches_the_definition(void **state) {
    (void)state;
    const unsigned most = test_device()->backend == BACKEND_CUDA ? 22 : 17;
    for (unsigned lg_n = test_cluster()->lg_size; lg_n <= most; lg_n++) {
        check(1, lg_n, pow2(lg_n), GL_GENERATOR);
        check(lg_n < 12 ? 37 : 3, lg_n, pow2(lg_n), PLONKY2_GENERATOR);
    }
}

static void words_past_the_degree_are_ignored(void **state) {
    (void)state;
    for (unsigned lg_n = 3; lg_n <= 17; lg_n += 7) {
        const size_t n = pow2(lg_n), counts[] = {1, 3, n / 4 + 1, n / 2, n - 1};
        for (size_t i = 0; i < COUNT_OF(counts); i++)
            check(2, lg_n, counts[i], GL_GENERATOR);
    }
}

static void all_rows_share_one_exchange(void **state) {
    (void)state;
    const uint64_t before = test_cluster()->counters.all_to_alls;
    check(5, 10, 512, GL_GENERATOR);
    assert_int_equal(test_cluster()->counters.all_to_alls - before, test_cluster()->size > 1);
}

static void a_large_batch_is_exchanged_in_bounded_groups(void **state) {
    (void)state;
    Device device;
    device_open_dry(&device);
    Cluster cluster = cluster_dry(&device, 2);
    ntt_forward(&cluster, device_alloc(&device, 0, 0), 9, 25, pow2(24));
    assert_int_equal(cluster.counters.all_to_alls, 3);
    assert_in_range(device.peak_bytes, pow2(29), pow2(29) + 1);
    device_close(&device);
}

static void check_from_blocks(unsigned lg_n, unsigned lg_blowup) {
    Cluster *cluster = test_cluster(), alone = cluster_alone(test_oracle());
    const size_t rank = (size_t)cluster->rank, given = pow2(lg_n - cluster->lg_size);
    const size_t m = given << lg_blowup;
    const uint64_t root = gl_root_of_unity(PLONKY2_GENERATOR, lg_n + lg_blowup);
    uint64_t *whole = test_field_words(pow2(lg_n + lg_blowup)), *got = HOST_ALLOC(uint64_t, m);
    whole[0] = whole[pow2(lg_n) - 1] = UINT64_MAX;
    uint64_t *words = DEVICE_ALLOC(cluster->device, uint64_t, m);
    device_copy(cluster->device, words, whole + rank * given, given * sizeof *words);
    ntt_from_blocks(cluster, words, lg_n, lg_blowup, root);
    device_download(cluster->device, got, words, m * sizeof *got);
    device_free(cluster->device, words);
    uint64_t *expected = transform(&alone, whole, 1, lg_n + lg_blowup, pow2(lg_n), root);
    assert_memory_equal(got, expected + rank * m, m * sizeof *got);
    free(expected);
    free(got);
    free(whole);
}

static void contiguous_blocks_give_the_values_of_one_rank(void **state) {
    (void)state;
    const unsigned most = test_device()->backend == BACKEND_CUDA ? 22 : 19;
    for (unsigned lg_n = 2 * test_cluster()->lg_size; lg_n <= most; lg_n++)
        for (unsigned lg_blowup = 0; lg_n + lg_blowup <= most; lg_blowup = 3 * lg_blowup + 1)
            check_from_blocks(lg_n, lg_blowup);
}

// Cuts at any depth, as more ranks than a test can start would.
static void a_transform_can_be_stopped_and_finished_in_parts(void **state) {
    (void)state;
    Device *device = test_device();
    Cluster alone = cluster_alone(test_oracle());
    for (unsigned lg_n = 2; lg_n <= 17; lg_n += 3) {
        const size_t n = pow2(lg_n), bytes = n * sizeof(uint64_t);
        const uint64_t root = gl_root_of_unity(GL_GENERATOR, lg_n);
        uint64_t *whole = test_field_words(n), *got = HOST_ALLOC(uint64_t, n);
        uint64_t *expected = transform(&alone, whole, 1, lg_n, n, root);
        for (unsigned lg_last = 1; lg_last < lg_n; lg_last++) {
            const unsigned lg_ranks = (unsigned)min_size(lg_n - lg_last, 3);
            const size_t m = n >> lg_ranks;
            uint64_t *words = device_alloc_copy(device, whole, bytes);
            KERNEL(device, ntt, transform, (NttRows){words, 1, lg_n}, n, root, lg_last);
            for (size_t rank = 0; rank < pow2(lg_ranks); rank++)
                KERNEL(device, ntt, finish, (NttRows){words + rank * m, m >> lg_last, lg_last},
                       (NttPlace){lg_ranks, rank, root});
            device_download(device, got, words, bytes);
            device_free(device, words);
            assert_memory_equal(got, expected, bytes);
        }
        free(expected);
        free(got);
        free(whole);
    }
}

static void twist_takes_any_words(void **state) {
    (void)state;
    enum { ROWS = 3, LG_N = 11, COUNT = ROWS << LG_N };
    Device *device = test_device();
    uint64_t *words = test_field_words(COUNT), *got = HOST_ALLOC(uint64_t, COUNT);
    words[0] = words[COUNT - 1] = UINT64_MAX;
    for (int reversed = 0; reversed < 2; reversed++) {
        const NttRows rows = {device_alloc_copy(device, words, COUNT * sizeof *words), ROWS, LG_N};
        KERNEL(device, ntt, twist, rows, (NttTwist){5, GL_P - 3, reversed});
        device_download(device, got, rows.words, COUNT * sizeof *words);
        device_free(device, rows.words);
        for (size_t i = 0; i < COUNT; i++) {
            const size_t exponent = reversed ? bit_reverse(i, LG_N) : i % pow2(LG_N);
            assert_int_equal(got[i], gl_mul(gl_mul(words[i], 5), gl_pow(GL_P - 3, exponent)));
        }
    }
    free(got);
    free(words);
}

static void join_is_a_twisted_transform_across_the_pieces(void **state) {
    (void)state;
    enum { ROWS = 3, LG_RANKS = 3, RANK = 6 };
    Device *device = test_device();
    for (unsigned lg_m = LG_RANKS; lg_m <= 12; lg_m += 3) {
        const size_t count = (size_t)ROWS << lg_m, bytes = count * sizeof(uint64_t);
        const uint64_t root = gl_root_of_unity(GL_GENERATOR, lg_m + LG_RANKS);
        uint64_t *words = test_field_words(count), *got = HOST_ALLOC(uint64_t, count);
        uint64_t *pieces = device_alloc_copy(device, words, bytes);
        const NttRows rows = {DEVICE_ALLOC(device, uint64_t, count), ROWS, lg_m};
        KERNEL(device, ntt, join, rows, pieces, (NttPlace){LG_RANKS, RANK, root});
        device_download(device, got, rows.words, bytes);
        for (size_t i = 0; i < count; i++) {
            const size_t position = ((size_t)RANK << lg_m) + i % pow2(lg_m);
            const uint64_t point = gl_pow(root, bit_reverse(position, lg_m + LG_RANKS));
            uint64_t value = 0;
            for (size_t source = pow2(LG_RANKS); source-- > 0;)
                value = gl_add(gl_mul(value, point),
                               gl_canonical(words[(source * count + i) >> LG_RANKS]));
            assert_int_equal(got[i], value);
        }
        device_free(device, rows.words);
        device_free(device, pieces);
        free(got);
        free(words);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_matches_the_definition),
        cmocka_unit_test(words_past_the_degree_are_ignored),
        cmocka_unit_test(all_rows_share_one_exchange),
        cmocka_unit_test(a_large_batch_is_exchanged_in_bounded_groups),
        ON_SEVERAL_RANKS(contiguous_blocks_give_the_values_of_one_rank),
        cmocka_unit_test(a_transform_can_be_stopped_and_finished_in_parts),
        cmocka_unit_test(twist_takes_any_words),
        cmocka_unit_test(join_is_a_twisted_transform_across_the_pieces),
    };
    return RUN_ON_BACKEND(tests);
}
