// ranks: 2 4
#include <stdlib.h>

#include "hash/merkle.h"
#include "kernels/merkle.h"
#include "tests/support/harness.h"
#include "tests/support/words.h"
#include "verifier/protocol/merkle_check.h"

static const HashKind hashes[] = {HASH_BLAKE2S, HASH_POSEIDON};

// The permutation as it is defined, on whole field elements.
static void plain_permute(uint64_t *state) {
    const uint64_t circulant[12] = {17, 15, 41, 16, 2, 28, 13, 13, 39, 18, 34, 20};
    for (int round = 0; round < POSEIDON_ROUNDS; round++) {
        uint64_t x[12];
        for (int i = 0; i < 12; i++) {
            const uint32_t *c = poseidon_constants[12 * round + i];
            x[i] = gl_add(gl_canonical(state[i]),
                          c[0] + ((uint64_t)c[1] << 22) + ((uint64_t)c[2] << 43));
            if (i == 0 || round < 4 || round >= 26)
                x[i] = gl_pow(x[i], 7);
        }
        for (int r = 0; r < 12; r++) {
            state[r] = r == 0 ? gl_mul(8, x[0]) : 0;
            for (int i = 0; i < 12; i++)
                state[r] = gl_add(state[r], gl_mul(circulant[i], x[(i + r) % 12]));
        }
    }
}

static void poseidon_matches_plonky2(void **state) {
    (void)state;
    uint64_t zeros[12] = {0}, counting[12] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    poseidon_permute(zeros);
    poseidon_permute(counting);
    assert_int_equal(zeros[0], 0x3c18a9786cb0b359); // from Plonky2's own tests
    assert_int_equal(zeros[11], 0x1792b1c4342109d7);
    assert_int_equal(counting[0], 0xd64e1e3efc5b8e9e);

    enum { CASES = 300 };
    uint64_t *fast = test_field_words(12 * (size_t)CASES), plain[12];
    memset(fast, 0xff, sizeof plain);
    for (size_t i = 0; i < CASES; i++) {
        memcpy(plain, fast + 12 * i, sizeof plain);
        plain_permute(plain);
        poseidon_permute(fast + 12 * i);
        assert_memory_equal(fast + 12 * i, plain, sizeof plain);
    }
    free(fast);
}

// Node `number` of the tree over the rows of `words`, by recursion.
static Digest plain_node(HashKind hash, const Leaves *leaves, size_t number) {
    if (number >= leaves->count) {
        const size_t j = number - leaves->count;
        return hash == HASH_BLAKE2S ? blake2s(leaves->words + j * leaves->width, 8 * leaves->width)
                                    : hash_leaf(hash, leaves, j);
    }
    const Digest children[2] = {plain_node(hash, leaves, 2 * number),
                                plain_node(hash, leaves, 2 * number + 1)};
    return hash == HASH_BLAKE2S ? blake2s(children, sizeof children) : hash_node(hash, children);
}

// This rank's share of the rows, as columns on the device.
static Leaves upload_columns(const Leaves *all) {
    const size_t count = all->count / (size_t)test_cluster()->size, width = all->width;
    const uint64_t *own = all->words + (size_t)test_cluster()->rank * count * width;
    uint64_t *columns = HOST_ALLOC(uint64_t, count * width);
    for (size_t i = 0; i < count * width; i++)
        columns[i % width * count + i / width] = own[i];
    const uint64_t *words = device_alloc_copy(test_device(), columns, 8 * count * width);
    free(columns);
    return leaves_in_columns(words, width, count);
}

static void check_root(HashKind hash, unsigned lg_leaves, size_t width) {
    uint64_t *words = test_field_words(width << lg_leaves);
    const Leaves all = leaves_in_rows(words, pow2(lg_leaves), width), own = upload_columns(&all);
    MerkleTree tree = merkle_build(test_cluster(), hash, own);
    assert_ok(device_wait(test_device()));
    const Digest root = plain_node(hash, &all, 1);
    assert_memory_equal(&tree.root, &root, sizeof root);
    merkle_free(test_cluster(), &tree);
    device_free(test_device(), own.words);
    free(words);
}

static void roots_match_plain_recursion(void **state) {
    (void)state;
    const size_t widths[] = {1, 4, 5, 7, 8, 9, 16, 135, 200};
    for (size_t h = 0; h < COUNT_OF(hashes); h++) {
        for (size_t w = 0; w < COUNT_OF(widths); w++)
            check_root(hashes[h], 6, widths[w]);
        for (unsigned lg_leaves = test_cluster()->lg_size; lg_leaves <= 11; lg_leaves++)
            check_root(hashes[h], lg_leaves, 3);
    }
    if (test_device()->backend == BACKEND_CUDA) // wide levels are launched differently
        check_root(HASH_BLAKE2S, 21, 2);
}

static void assert_every_change_is_rejected(const MerkleQuery *query, const Digest *root,
                                            uint64_t *words, Digest *proof, size_t digests) {
    for (size_t i = 0; i < query->count * query->width; i += 5) {
        words[i] ^= 1;
        assert_false(merkle_check(query, root, words, proof));
        words[i] ^= 1;
    }
    for (size_t i = 0; i < digests; i++) {
        proof[i].words[i % 8] ^= 1;
        assert_false(merkle_check(query, root, words, proof));
        proof[i].words[i % 8] ^= 1;
    }
}

static void check_opening(HashKind hash, const size_t *indices, size_t count, size_t digests) {
    enum { LG_LEAVES = 5, WIDTH = 6, MOST = 1 << LG_LEAVES };
    uint64_t *words = test_field_words((size_t)WIDTH * MOST), opened[MOST * WIDTH];
    const Leaves all = leaves_in_rows(words, MOST, WIDTH), own = upload_columns(&all);
    MerkleTree tree = merkle_build(test_cluster(), hash, own);
    Digest proof[MOST];
    size_t nodes[MOST];
    merkle_open(test_cluster(), &tree, own, indices, count, opened, proof);
    assert_int_equal(merkle_proof_nodes(LG_LEAVES, indices, count, nodes), digests);
    for (size_t i = 0; i < digests; i++) {
        const Digest expected = plain_node(hash, &all, nodes[i]);
        assert_memory_equal(&proof[i], &expected, sizeof expected);
    }
    for (size_t i = 0; i < count; i++)
        assert_memory_equal(opened + i * WIDTH, words + indices[i] * WIDTH, WIDTH * sizeof *words);
    const MerkleQuery query = {hash, LG_LEAVES, WIDTH, indices, count};
    assert_true(merkle_check(&query, &tree.root, opened, proof));
    assert_every_change_is_rejected(&query, &tree.root, opened, proof, digests);
    merkle_free(test_cluster(), &tree);
    device_free(test_device(), own.words);
    free(words);
}

static void openings_are_minimal_and_binding(void **state) {
    (void)state;
    size_t all[32];
    for (size_t i = 0; i < COUNT_OF(all); i++)
        all[i] = i;
    for (size_t h = 0; h < COUNT_OF(hashes); h++) {
        check_opening(hashes[h], (size_t[]){21}, 1, 5);
        check_opening(hashes[h], (size_t[]){0, 31}, 2, 8);
        check_opening(hashes[h], (size_t[]){2, 3, 4, 17, 18}, 5, 8);
        check_opening(hashes[h], all, 32, 0);
    }
}

static void malformed_openings_are_rejected(void **state) {
    (void)state;
    const uint64_t words[2] = {7, 7};
    const Leaves leaves = leaves_in_rows(words, 2, 1);
    const Digest root = plain_node(HASH_POSEIDON, &leaves, 1);
    const Digest sibling = {{7}}, plus_p = {{8, UINT32_MAX}}, proof[2] = {sibling, sibling};
    MerkleQuery query = {HASH_POSEIDON, 1, 1, (size_t[]){0}, 1};
    assert_true(merkle_check(&query, &root, words, proof));
    assert_false(merkle_check(&query, &root, words, &plus_p));
    query.indices = (size_t[]){2};
    assert_false(merkle_check(&query, &root, words, proof));
    query.indices = (size_t[]){0, 0};
    query.count = 2;
    assert_false(merkle_check(&query, &root, words, proof));
    query.count = 0;
    assert_false(merkle_check(&query, &root, words, proof));
}

static void a_dry_run_counts_memory(void **state) {
    (void)state;
    Device device;
    device_open_dry(&device);
    Cluster cluster = cluster_dry(&device, 64);
    const Leaves leaves = leaves_in_columns(device_alloc(&device, 0, 0), 1, pow2(24));
    MerkleTree tree = merkle_build(&cluster, HASH_BLAKE2S, leaves);
    uint64_t word;
    Digest proof[30];
    merkle_open(&cluster, &tree, leaves, (size_t[]){pow2(29)}, 1, &word, proof);
    assert_in_range(device.peak_bytes, pow2(30), pow2(30) + pow2(16));
    merkle_free(&cluster, &tree);
    device_close(&device);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(poseidon_matches_plonky2),
        cmocka_unit_test(roots_match_plain_recursion),
        cmocka_unit_test(openings_are_minimal_and_binding),
        cmocka_unit_test(malformed_openings_are_rejected),
        cmocka_unit_test(a_dry_run_counts_memory),
    };
    return RUN_ON_BACKEND(tests);
}
