// A commitment that keeps no codeword gives the root and the proof of one that does. If its cells
// or its top have changed it gives none, since other columns under the same random coefficients
// would give away the difference.

// ranks: 2 4
// wraps: commitment_seal_cells
#include "base/random.h"
#include "prover/commitment.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"
#include "verifier/published.h"

enum { COLUMNS = 1024, MAX_ROWS = 21 };

static bool streams;
static size_t streamed;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void __real_commitment_seal_cells(Commitment *commitment, size_t max_bytes);

void __wrap_commitment_seal_cells(Commitment *commitment, size_t max_bytes) {
    __real_commitment_seal_cells(commitment, streams && max_bytes != NEVER_WAITS ? 0 : max_bytes);
    streamed += !commitment->codeword;
}
// NOLINTEND(bugprone-reserved-identifier)

// Named weights, and a copy of them that waits from the first segment to the third.
typedef struct {
    int64_t weights[MAX_ROWS * COLUMNS], output;
    TestProof proof;
} Example;

static Example *example(int64_t rows, uint32_t openings, const Format *format) {
    Example *e = ARENA_ALLOC(test_arena(), Example, 1);
    uint64_t random = 0;
    for (size_t i = 0; i < COUNT_OF(e->weights); i++)
        e->weights[i] = test_draw(&random, 14) - 7;
    Circuit *c = circuit_new(test_arena(), &FORMAT_2, 1);
    circuit_commitment(c, (CommitmentSpec){.openings = openings, .format = format});
    const Tensor weights = test_digit(c, 0, (Shape){2, {rows, COLUMNS}}, e->weights, 4);
    const Tensor copy = test_pin(c, weights);
    for (int segment = 1; segment < 3; segment++) {
        circuit_allow_cut(c);
        test_digit(c, ADVICE, (Shape){1, {1}}, e->weights, 4);
    }
    circuit_output(c, circuit_contract(c, copy, weights, (Contraction){.summed_axes = 2}),
                   &e->output);
    assert_ok(circuit_finish(c));
    e->proof =
        (TestProof){{c, "streamed", 8, openings > 0}, {.commitment_seeds = {seed_from_number(1)}}};
    return e;
}

static void assert_same_proof(const TestProof *a, const TestProof *b) {
    assert_memory_equal(a->roots, b->roots, sizeof *a->roots);
    assert_int_equal(a->proof.count, b->proof.count);
    assert_memory_equal(a->proof.items, b->proof.items, a->proof.count);
}

// What a key holds. `e->proof` is then the proof of one CPU rank that keeps its codewords.
static CommitmentTop prove_plainly(Example *e) {
    Cluster alone = cluster_alone(test_oracle());
    streams = false;
    streamed = 0;
    assert_ok(test_prove(&alone, &e->proof));
    assert_ok(test_verify(&e->proof));
    Commitment *made;
    assert_ok(commitment_create(&alone, e->proof.statement.circuit, 0,
                                e->proof.inputs.commitment_seeds, &made));
    const CommitmentTop top = commitment_top(test_arena(), made);
    commitment_free(made);
    assert_int_equal(streamed, 0);
    streams = true;
    return top;
}

static Commitment *restore(const Example *e, const CommitmentTop *top) {
    Commitment *made;
    assert_ok(commitment_restore((Holders){test_cluster()}, e->proof.statement.circuit, 0,
                                 e->proof.inputs.commitment_seeds, top, &made));
    return made;
}

// Frees the commitment.
static Status prove_with(const Example *e, Commitment *commitment, TestProof *proof) {
    *proof = e->proof;
    proof->inputs.commitments[0] = commitment;
    const Status status = test_prove(test_cluster(), proof);
    commitment_free(commitment);
    return status;
}

// Rows are hashed eight at a time, and the salts follow the last.
static void streaming_changes_no_byte(void **state) {
    (void)state;
    static const struct {
        int64_t rows;
        uint32_t openings;
        const Format *format;
    } cases[] = {{MAX_ROWS, 0, &FORMAT_2}, {16, 1, &FORMAT_2}, {13, 2, &FORMAT_1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Example *e = example(cases[i].rows, cases[i].openings, cases[i].format);
        const CommitmentTop top = prove_plainly(e);
        TestProof proof;
        assert_ok(prove_with(e, NULL, &proof));
        assert_int_equal(streamed, 2);
        assert_same_proof(&proof, &e->proof);

        Commitment *restored = restore(e, &top);
        assert_int_equal(streamed, 2); // it was not sealed again
        assert_ok(prove_with(e, restored, &proof));
        assert_same_proof(&proof, &e->proof);
    }
}

static bool has_published_root(const Example *e, const Commitment *commitment) {
    return digest_equal(commitment_root(commitment), e->proof.roots[0]);
}

static void assert_no_proof(const Example *e, Commitment *commitment) {
    assert_true(has_published_root(e, commitment));
    TestProof proof;
    assert_fails(prove_with(e, commitment, &proof), STATUS_BAD_INPUT,
                 "no longer give their commitment");
}

// The caller compares roots, and so refuses before it proves.
static void assert_other_root(const Example *e, Commitment *commitment) {
    assert_false(has_published_root(e, commitment));
    commitment_free(commitment);
}

static void a_damaged_top_gives_no_proof(void **state) {
    (void)state;
    Example *e = example(13, 1, &FORMAT_2);
    const CommitmentTop top = prove_plainly(e);
    CommitmentTop damaged = top;
    Digest *blocks = arena_copy(test_arena(), top.blocks, top.count * sizeof *blocks);
    blocks[top.count - 1].words[0] ^= 1;
    damaged.blocks = blocks;
    assert_other_root(e, restore(e, &damaged));

    Commitment *restored = restore(e, &top);
    for (size_t block = 0; block < top.count; block++)
        restored->top[top.count + block].words[0] ^= 1;
    assert_no_proof(e, restored);
}

static void changed_weights_give_no_proof(void **state) {
    (void)state;
    Example *e = example(13, 1, &FORMAT_2);
    CommitmentTop top = prove_plainly(e);
    e->weights[13 * COLUMNS - 1]++;
    Commitment *changed = restore(e, &top);
    top.fingerprint = commitment_top(test_arena(), changed).fingerprint;
    assert_other_root(e, changed);
    // As if they had changed after their fingerprint was compared.
    assert_no_proof(e, restore(e, &top));
}

static void another_seed_gives_no_proof(void **state) {
    (void)state;
    Example *e = example(13, 1, &FORMAT_2);
    const CommitmentTop top = prove_plainly(e);
    e->proof.inputs.commitment_seeds[0] = seed_from_number(2);
    assert_other_root(e, restore(e, &top));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streaming_changes_no_byte),
        cmocka_unit_test(a_damaged_top_gives_no_proof),
        cmocka_unit_test(changed_weights_give_no_proof),
        cmocka_unit_test(another_seed_gives_no_proof),
    };
    return RUN_ON_BACKEND(tests);
}
