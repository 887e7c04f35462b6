// Provers that cheat in one way, are otherwise consistent, and must be rejected by the named check.
// The numbers in the tests' names are those of docs/spec/protocol.md's list of pitfalls.

// formats: 1
// wraps: message_pair masks_add_products
#include <stdlib.h>

#include "prover/commitment.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"
#include "verifier/circuit/parts.h"
#include "verifier/protocol/opening.h"

// A CPU whose kernels a test may replace with lying ones.
static TestKernels kernels;
static Cluster cluster;

static int be_honest(void **state) {
    (void)state;
    kernels = test_replace_kernels();
    cluster = cluster_alone(test_oracle());
    return 0;
}

static Circuit *new_circuit(uint64_t segment_cells) {
    return circuit_new(test_arena(), test_format(), segment_cells);
}

static const int64_t six[] = {1, -2, 3, 0, 2, -1};
static const Shape two_by_three = {2, {2, 3}};

// Outputs the square of a committed matrix plus a looked-up row, over two segments.
typedef struct {
    Circuit *circuit;
    Tensor weights, square, pinned, viewed, found, table;
    int64_t unused_input[1], outputs[4], rows[12];
} Example;

static Example *example(void) {
    Example *e = ARENA_ALLOC(test_arena(), Example, 1);
    Circuit *c = e->circuit = new_circuit(1);
    circuit_commitment(c, (CommitmentSpec){0});
    circuit_commitment(c, (CommitmentSpec){0}); // which nothing uses
    circuit_public(c, (Shape){1, {1}}, (Bounds){0, 9}, e->unused_input);
    e->weights = test_digit(c, 0, two_by_three, six, 3);
    e->square = circuit_product(c, e->weights, e->weights);
    e->pinned = test_pin(c, e->square);
    circuit_allow_cut(c);
    const View transpose = {{2, {3, 2}}, {{1, 1}, {0, 1}}};
    e->viewed = test_pin(c, circuit_view(c, e->pinned, &transpose));
    circuit_output(c, circuit_contract(c, e->weights, e->viewed, (Contraction){.summed_axes = 1}),
                   e->outputs);
    e->table = test_pin(c, circuit_view(c, e->weights, &transpose));
    static const int64_t keys[] = {0, 2, 1, 1, 0, 2};
    e->found = circuit_lookup(c, e->table, test_digit(c, ADVICE, two_by_three, keys, 3));
    circuit_output(c, e->found, e->rows);
    assert_ok(circuit_finish(c));
    return e;
}

static void p1_the_whole_statement_is_bound(void **state) {
    (void)state;
    Example *e = example();
    const TestProof proof = test_cheat(e->circuit, false, NULL, 0);
    assert_ok(test_verify(&proof));
    TestProof changed = proof;
    changed.statement.context = "another";
    assert_fails(test_verify(&changed), STATUS_REJECTED, "");
    changed = proof;
    changed.roots[1].words[0] ^= 1;
    assert_fails(test_verify(&changed), STATUS_REJECTED, "");
    e->unused_input[0] = 1;
    assert_fails(test_verify(&proof), STATUS_REJECTED, "");
}

static void p1_challenges_follow_every_message(void **state) {
    (void)state;
    Bytes sent = {0};
    Ext challenges[2][2];
    for (uint64_t message = 0; message < 2; message++) {
        Channel channel = {blake2s_begin(), &sent};
        channel_exchange_words(&channel, &message, 1);
        channel_challenges(&channel, challenges[message], 2);
    }
    free(sent.items);
    assert_memory_not_equal(&challenges[0][0], &challenges[1][0], sizeof(Ext));
    assert_memory_not_equal(&challenges[0][0], &challenges[0][1], sizeof(Ext));
}

static void p2_no_claim_dangles(void **state) {
    (void)state;
    const Example *e = example();

    assert_caught(e->circuit, &(Fault){e->pinned, 4, 1}, 1, BY_RELATIONS);
    assert_caught(e->circuit, &(Fault){e->square, 4, 1}, 1, BY_RELATIONS);
    assert_caught(e->circuit, &(Fault){e->viewed, 5, -1}, 1, BY_RELATIONS);
    assert_caught(e->circuit, &(Fault){e->table, 0, 1}, 1, BY_RELATIONS);
    assert_caught(e->circuit, &(Fault){e->found, 7, 1}, 1, BY_RANGES);
}

// The first pass finds the sum, as its polynomial at 0 plus that at 1.
static void sum_with_its_first_term_twice(Device *device, const ProductPassJob *job) {
    kernels.honest->proof->product_pass(device, job);
    if (job->at_one)
        tally_add(&job->pass.tallies[2], ext_mul(job->a[0], job->b[0]));
}

// The prover says that 1 x 1 = 2, and sends the sum of products that agrees with it.
static void p2_sumchecks_end_in_their_product(void **state) {
    (void)state;
    Circuit *c = new_circuit(UINT64_MAX);
    const Tensor x = test_digit(c, ADVICE, two_by_three, six, 3);
    const Tensor square = circuit_product(c, x, x);
    int64_t outputs[6];
    circuit_output(c, square, outputs);
    assert_ok(circuit_finish(c));
    kernels.proof->product_pass = sum_with_its_first_term_twice;
    assert_caught(c, &(Fault){square, 0, 1}, 1, "a product is wrong");
}

static void p2_a_statement_without_cells_is_checked(void **state) {
    (void)state;
    Circuit *c = new_circuit(UINT64_MAX);
    circuit_require_zero(c, circuit_public(c, two_by_three, (Bounds){-9, 9}, six));
    assert_ok(circuit_finish(c));
    assert_caught(c, NULL, 0, "the relations do not hold");
}

// value = low + 2^bits high, with a second way to write it on each side of the low digit's range.
static void p3_digits_have_their_exact_width(void **state) {
    (void)state;
    static const unsigned widths[] = {1, 7, 16};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        const int64_t size = (int64_t)pow2(widths[i]),
                      values[] = {0, size - 1, -4 * size, 4 * size - 1};
        Circuit *c = new_circuit(UINT64_MAX);
        const Tensor value = test_private(c, (Shape){1, {4}}, values);
        const Tensor low = circuit_digit(c, ADVICE, value, 0, widths[i], DIGIT_INNER);
        const Tensor high = circuit_digit(c, ADVICE, value, widths[i], 3, DIGIT_TOP_SIGNED);
        int64_t outputs[4];
        // Loose bounds on the output, or they would object before the range does.
        const Tensor sum = circuit_linear(c, (Term[]){{low, 1}, {high, size}}, 2, 0);
        circuit_output(c, circuit_implied_bounds(c, sum, (Bounds){-8 * size, 8 * size}), outputs);
        assert_ok(circuit_finish(c));
        assert_accepted(c);
        assert_memory_equal(outputs, values, sizeof values);
        assert_caught(c, (Fault[]){{low, 0, size}, {high, 0, -1}}, 2, BY_RANGES);
        assert_caught(c, (Fault[]){{low, 1, -size}, {high, 1, 1}}, 2, BY_RANGES);
        assert_caught(c, &(Fault){high, 2, -1}, 1, BY_RANGES);
        assert_caught(c, &(Fault){high, 3, 1}, 1, BY_RANGES);
    }
}

// The runs are of 4,096 rows, and the last has one.
static void p3_every_run_of_a_large_digit_is_checked(void **state) {
    (void)state;
    enum { ROWS = 4 * 4096 + 1 };
    static const int64_t zeros[ROWS][3];
    Circuit *c = new_circuit(40000);
    const CommitmentId named = circuit_commitment(c, (CommitmentSpec){0});
    const Tensor digit = test_digit(c, named, (Shape){2, {ROWS, 3}}, *zeros, 3);
    assert_ok(circuit_finish(c));
    assert_int_equal(c->segments.count, 2);
    assert_accepted(c);
    static const size_t places[] = {0, 3 * 4096 - 1, 3 * 4096, 3 * ROWS - 1};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const TestProof proof = test_cheat(c, false, &(Fault){digit, places[i], 4}, 1);
        assert_fails(test_verify(&proof), STATUS_REJECTED, BY_RANGES);
    }
}

static Status finish_square(int64_t bound, int64_t terms) {
    Circuit *c = new_circuit(UINT64_MAX);
    const Tensor x = circuit_public(c, (Shape){1, {terms}}, (Bounds){-bound, bound}, six);
    circuit_require_zero(c, circuit_contract(c, x, x, (Contraction){.summed_axes = 1}));
    return circuit_finish(c);
}

static void p4_no_sum_wraps(void **state) {
    (void)state;
    assert_ok(finish_square((1LL << 31) - 1, 2));
    assert_fails(finish_square(1LL << 31, 2), STATUS_BAD_INPUT, "wrap");
    assert_fails(finish_square(1LL << 62, 6), STATUS_BAD_INPUT, "wrap");

    // Bounds are only as good as the checks on the values under them: here x^2 = p + 2^32 - 1.
    Circuit *c = new_circuit(UINT64_MAX);
    int64_t x = 1LL << 32;
    const Tensor input = circuit_public(c, (Shape){1, {1}}, (Bounds){0, 1 << 20}, &x);
    circuit_require_zero(c,
                         circuit_linear(c, &(Term){circuit_product(c, input, input), 1}, 1, 1 - x));
    assert_ok(circuit_finish(c));
    Bounds *bounds = &c->tensors.items[input].bounds;
    bounds->high = x;
    const TestProof proof = test_cheat(c, false, NULL, 0);
    bounds->high = 1 << 20;
    assert_fails(test_verify(&proof), STATUS_REJECTED, "past its width");
}

static void hints_enter_no_relation(void **state) {
    (void)state;
    Circuit *c = new_circuit(UINT64_MAX);
    circuit_require_zero(c,
                         circuit_linear(c, &(Term){test_private(c, two_by_three, six), 2}, 1, 0));
    assert_fails(circuit_finish(c), STATUS_BAD_INPUT, "hint");
}

static void digits_with_ones_for_padding(Device *device, const LinearJob *job) {
    kernels.honest->tensor->linear(device, job);
    for (int digit = 0; digit < job->digit_count; digit++)
        for (size_t i = 0; i < job->count; i++)
            if (!shard_contains(&job->shard, i))
                values_store(job->digits[digit].out, i, 1);
}

static void p5_padding_never_counts(void **state) {
    (void)state;
    Circuit *c = new_circuit(UINT64_MAX);
    const Tensor x = test_digit(c, ADVICE, two_by_three, six, 4);
    int64_t sum;
    circuit_output(c, circuit_contract(c, x, x, (Contraction){.summed_axes = 2}), &sum);
    assert_ok(circuit_finish(c));
    assert_accepted(c);
    assert_int_equal(sum, 19);
    kernels.tensor->linear = digits_with_ones_for_padding;
    assert_caught(c, NULL, 0, BY_RELATIONS);
    assert_int_equal(sum, 21);
}

// One digit of 3 bits, which the fault makes 8, and one of 4 bits.
typedef struct {
    Circuit *circuit;
    Fault too_wide;
    Tensor wide_counts;
} Ranges;

static Ranges two_ranges(void) {
    Circuit *c = new_circuit(UINT64_MAX);
    static const int64_t zero[1];
    const Tensor source = test_private(c, (Shape){1, {1}}, zero);
    const Tensor narrow = circuit_digit(c, ADVICE, source, 0, 3, DIGIT_INNER);
    circuit_digit(c, ADVICE, source, 0, 4, DIGIT_INNER);
    assert_ok(circuit_finish(c));
    assert_accepted(c);
    return (Ranges){c, {narrow, 0, 8}, c->segments.items[0].tables.items[1].counts};
}

static void p6_tables_are_told_apart(void **state) {
    (void)state;
    const Ranges r = two_ranges();
    assert_caught(r.circuit, (Fault[]){r.too_wide, {r.wide_counts, 8, 1}}, 2, BY_RANGES);
}

// It empties that digit's block, in the list that the later passes read too.
static void leaves_without_the_wide_digit(Device *device, const AddLeavesJob *job) {
    LeafBlock *blocks = (LeafBlock *)job->leaves.blocks;
    for (size_t i = 0; i < job->leaves.block_count; i++)
        if (blocks[i].keys.data && values_load(blocks[i].keys, 0) == 8)
            blocks[i].shard.count = 0;
    kernels.honest->fraction->add_leaves(device, job);
}

// The sum of the leaves is then zero, but they are not what was committed.
static void p6_leaves_are_the_committed_ones(void **state) {
    (void)state;
    const Ranges r = two_ranges();
    kernels.fraction->add_leaves = leaves_without_the_wide_digit;
    assert_caught(r.circuit, &r.too_wide, 1, BY_RELATIONS);
}

static bool zero_denominators;
static void add_fractions_to_zero(Device *device, const AddFractionsJob *job) {
    kernels.honest->fraction->add_fractions(device, job);
    if (job->lg_width == 0)
        memset(job->parents, 0, (1 + zero_denominators) * job->count * sizeof(Ext));
}

static void p6_roots_are_the_sums_of_their_leaves(void **state) {
    (void)state;
    const Ranges r = two_ranges();
    kernels.fraction->add_fractions = add_fractions_to_zero;
    zero_denominators = false;
    assert_caught(r.circuit, &r.too_wide, 1, "a level of the lookup sum is wrong");
    zero_denominators = true;
    assert_caught(r.circuit, &r.too_wide, 1, "denominator is zero");
}

static bool next_pair_is_ones, cross_sum_is_wrong;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
Pair __real_message_pair(Messages *messages, const Ext values[2]);
void __real_masks_add_products(Ext *masks, MaskCounts counts);

Pair __wrap_message_pair(Messages *messages, const Ext values[2]) {
    const Ext ones[2] = {ext_of(1), ext_of(1)};
    const bool lies = next_pair_is_ones;
    next_pair_is_ones = false;
    return __real_message_pair(messages, lies ? ones : values);
}

void __wrap_masks_add_products(Ext *masks, MaskCounts counts) {
    __real_masks_add_products(masks, counts);
    masks[0] = ext_add(masks[0], ext_of(cross_sum_is_wrong));
}
// NOLINTEND(bugprone-reserved-identifier)

// The prover shows the inverse of 1 in place of that of its denominator.
static void p6_the_inverted_denominator_is_the_roots(void **state) {
    (void)state;
    const Ranges r = two_ranges();
    next_pair_is_ones = true;
    const TestProof proof = test_cheat(r.circuit, false, NULL, 0);
    assert_fails(test_verify(&proof), STATUS_REJECTED, "denominators differ");
}

// The cross sum enters no check but that of the masks' products.
static void p2_products_of_masks_are_checked(void **state) {
    (void)state;
    const Ranges r = two_ranges();
    cross_sum_is_wrong = true;
    const TestProof proof = test_cheat(r.circuit, true, NULL, 0);
    cross_sum_is_wrong = false;
    assert_fails(test_verify(&proof), STATUS_REJECTED, BY_RELATIONS);
}

// The masked sum of the fold is false, and the prover shows the true one, on which all the rest of
// the opening holds.
static void p2_a_sum_shown_in_the_clear_is_the_masked_one(void **state) {
    (void)state;
    Circuit *c = new_circuit(UINT64_MAX);
    const Tensor copy = test_pin(c, circuit_public(c, two_by_three, (Bounds){-9, 9}, six));
    assert_ok(circuit_finish(c));
    const TestProof proof = test_cheat(c, true, &(Fault){copy, 0, 1}, 1);
    assert_fails(test_verify(&proof), STATUS_REJECTED, BY_RELATIONS);
}

// A claim on some rows of a tensor must fall on those, wherever they lie in the commitment.
static void p2_a_slice_is_of_its_own_rows(void **state) {
    (void)state;
    static int64_t data[700][3], outputs[2][3];
    Circuit *c = new_circuit(UINT64_MAX);
    const Tensor cells = test_digit(c, ADVICE, (Shape){2, {700, 3}}, *data, 4);
    const View slice = {{2, {2, 3}}, {{0, 1}, {1, 1}}, {{.offset = 255}}};
    const Tensor rows = circuit_view(c, cells, &slice);
    circuit_output(c, rows, *outputs);
    assert_ok(circuit_finish(c));
    data[254][0] = data[257][2] = 1;
    assert_accepted(c);
    assert_caught(c, &(Fault){rows, 0, 1}, 1, BY_RELATIONS);
    assert_caught(c, &(Fault){rows, 5, 1}, 1, BY_RELATIONS);
}

static void grind_without_work(Device *device, const GrindJob *job) {
    kernels.honest->proof->grind(device, job);
    while (grind_succeeds(&job->state, *job->nonce, job->bits))
        ++*job->nonce;
}

static void p8_the_verifier_sets_the_security(void **state) {
    (void)state;
    const Ranges r = two_ranges();
    const TestProof proof = test_cheat(r.circuit, false, NULL, 0);
    Arena arena = {0};
    assert_fails(
        proof_verify(&arena, &proof.statement, NULL, 129, proof.proof.items, proof.proof.count),
        STATUS_REJECTED, "bits of security");
    arena_free(&arena);
    kernels.proof->grind = grind_without_work;
    assert_caught(r.circuit, NULL, 0, "proof of work");
}

// The prover opens, consistently, a table other than the one under the statement's root.
static void p8_columns_come_from_the_commitment(void **state) {
    (void)state;
    const Example *e = example();
    TestProof proof = {{e->circuit}};
    assert_ok(commitment_create(&cluster, e->circuit, 0, &(Seed){{0}}, proof.inputs.commitments));
    proof.inputs.commitments[0]->root.words[0] ^= 1;
    assert_ok(test_prove(&cluster, &proof));
    commitment_free(proof.inputs.commitments[0]);
    assert_fails(test_verify(&proof), STATUS_REJECTED, "not in its commitment");
}

static void p9_encodings_are_canonical(void **state) {
    (void)state;
    const Ranges r = two_ranges();
    TestProof proof = test_cheat(r.circuit, false, NULL, 0);
    const size_t length = proof.proof.count;
    uint8_t *bytes = ARENA_ALLOC(test_arena(), uint8_t, length + 1);
    proof.proof.items = memcpy(bytes, proof.proof.items, length);
    proof.proof.count = length + 1;
    assert_fails(test_verify(&proof), STATUS_REJECTED, "trail");
    proof.proof.count = length - 1;
    assert_fails(test_verify(&proof), STATUS_REJECTED, "ends early");
    proof.proof.count = length;
    const size_t fork_length = test_format()->has_forks ? sizeof(uint64_t) : 0;
    memset(bytes + fork_length + sizeof(Digest), 0xff, sizeof(uint64_t));
    assert_fails(test_verify(&proof), STATUS_REJECTED, "not canonical");
}

// Half of this codeword is one table's and half another's, so it is near neither.
static void p11_a_root_binds_one_table(void **state) {
    (void)state;
    const Example *e = example();
    TestProof proof = {{e->circuit}};
    assert_ok(commitment_create(&cluster, e->circuit, 0, &(Seed){{0}}, proof.inputs.commitments));
    Commitment *mixed = proof.inputs.commitments[0];
    const Leaves leaves = commitment_leaves(mixed);
    for (size_t i = 0; i < leaves.count; i += 2)
        mixed->codeword[i] = gl_add(mixed->codeword[i], 1);
    merkle_free(&cluster, &mixed->tree);
    mixed->tree = merkle_build(&cluster, HASH_BLAKE2S, leaves);
    mixed->root = mixed->tree.root;
    assert_ok(test_prove(&cluster, &proof));
    commitment_free(mixed);
    assert_fails(test_verify(&proof), STATUS_REJECTED, BY_RELATIONS);
}

// The prover does the work on many transcripts, and hopes that each first query falls on the one
// column that it has made to pass. In the first format it always does.
static void p12_the_work_steers_no_query(void **state) {
    (void)state;
    enum { TRIES = 8 };
    size_t hits = 0;
    for (uint64_t i = 0; i < TRIES; i++) {
        Protocol protocol = {
            .messages.channel = {.transcript = blake2s_begin(), .sent = arena_bytes(test_arena())},
            .segment.scratch = test_arena()};
        Piece piece = {.code = {.lg_codeword = 16, .queries = 1}};
        uint64_t nonce = 0;
        channel_absorb(protocol_channel(&protocol), &i, sizeof i);
        const GrindJob work = {channel_squeeze(protocol_channel(&protocol)),
                               test_format()->grinding_bits, &nonce};
        KERNEL(test_oracle(), proof, grind, &work);
        level_draw_positions(&protocol,
                             &(Level){.format = test_format(), .pieces = &piece, .count = 1},
                             &work.state, &nonce);
        hits += piece.positions[0] == 0;
    }
    assert_int_equal(hits, test_format() == &FORMAT_1 ? TRIES : 0);
}

static void every_part_of_a_proof_is_checked(void **state) {
    (void)state;
    for (int hiding = 0; hiding < 2; hiding++) {
        const TestProof proof = test_cheat(example()->circuit, hiding, NULL, 0);
        assert_ok(test_verify(&proof));
        for (size_t at = 0; at < proof.proof.count; at += 1 + at / 8) {
            uint8_t *byte = &proof.proof.items[at % 2 ? at : proof.proof.count - 1 - at];
            *byte ^= 1;
            assert_fails(test_verify(&proof), STATUS_REJECTED, "");
            *byte ^= 1;
        }
    }
}

#define TEST(name) cmocka_unit_test_setup(name, be_honest)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(p1_the_whole_statement_is_bound),
        TEST(p1_challenges_follow_every_message),
        TEST(p2_no_claim_dangles),
        TEST(p2_sumchecks_end_in_their_product),
        TEST(p2_a_statement_without_cells_is_checked),
        TEST(p3_digits_have_their_exact_width),
        TEST(p3_every_run_of_a_large_digit_is_checked),
        TEST(p4_no_sum_wraps),
        TEST(hints_enter_no_relation),
        TEST(p5_padding_never_counts),
        TEST(p6_tables_are_told_apart),
        TEST(p6_leaves_are_the_committed_ones),
        TEST(p6_roots_are_the_sums_of_their_leaves),
        TEST(p6_the_inverted_denominator_is_the_roots),
        TEST(p2_products_of_masks_are_checked),
        TEST(p2_a_sum_shown_in_the_clear_is_the_masked_one),
        TEST(p2_a_slice_is_of_its_own_rows),
        TEST(p8_the_verifier_sets_the_security),
        TEST(p8_columns_come_from_the_commitment),
        TEST(p9_encodings_are_canonical),
        TEST(p11_a_root_binds_one_table),
        TEST(p12_the_work_steers_no_query),
        TEST(every_part_of_a_proof_is_checked),
    };
    return RUN_ON_HOST(tests);
}
