// Provers that tell a second lie to cover the first. Each would pass if a challenge were fixed, or
// if one of the checks that it joins were missing. This is pitfall 13 of docs/spec/protocol.md.

// formats: 1
// wraps: products_end equation_post piece_blind piece_end commitment_seal
#include <omp.h>

#include "prover/prover.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"
#include "verifier/protocol/products.h"

enum { WEIGHTS }; // the first ledger
typedef enum {
    HONEST,
    SWAPPED_OPERANDS,
    OPPOSITE_SEGMENTS, // the sums on the weights
    OPPOSITE_PIECES,   // their sums, as the verifier holds them
    WRONG_BLINDER_SUM,
    COVERING_BLINDER_SUM, // for a sum that the verifier holds wrong
    OTHER_MASKS,          // than those under the root
    OTHER_BLINDER,
    OTHER_FOLDED_ROWS,
} Lie;
static Lie lie;

// 1 the first time, -1 the second, and then 0.
static Ext opposite_error(size_t turn) {
    return ext_of_signed((turn == 0) - (turn == 1));
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void __real_products_end(Protocol *protocol, Products *products, const Ext ends[2]);
void __real_equation_post(Protocol *protocol, const Ext *sums);
void __real_piece_blind(Protocol *protocol, Piece *piece, const Ext *blinder_sum);
void __real_piece_end(Protocol *protocol, Piece *piece, const Ext *sum);
void __real_commitment_seal(Commitment *commitment);

void __wrap_products_end(Protocol *protocol, Products *products, const Ext ends[2]) {
    if (ends && lie == SWAPPED_OPERANDS)
        __real_products_end(protocol, products, (Ext[]){ends[1], ends[0]});
    else
        __real_products_end(protocol, products, ends);
}

void __wrap_equation_post(Protocol *protocol, const Ext *sums) {
    if (sums && lie == OPPOSITE_SEGMENTS) {
        Ext *told = arena_copy(test_arena(), sums, protocol->mask_ledger * sizeof *sums);
        told[WEIGHTS] = ext_add(told[WEIGHTS], opposite_error((size_t)protocol->segment.number));
        sums = told;
    }
    __real_equation_post(protocol, sums);
}

void __wrap_piece_blind(Protocol *protocol, Piece *piece, const Ext *blinder_sum) {
    const bool lies =
        piece->ledger == WEIGHTS && (lie == WRONG_BLINDER_SUM || lie == COVERING_BLINDER_SUM);
    const Ext told = blinder_sum ? ext_sub(*blinder_sum, ext_of(lies)) : ext_of(0);
    if (lies && lie == COVERING_BLINDER_SUM)
        piece->sum.sent = ext_add(piece->sum.sent, ext_of(1));
    __real_piece_blind(protocol, piece, blinder_sum ? &told : NULL);
}

void __wrap_piece_end(Protocol *protocol, Piece *piece, const Ext *sum) {
    __real_piece_end(protocol, piece, sum);
    if (lie == OPPOSITE_PIECES && piece->code.lanes == 1)
        piece->sum.sent = ext_add(piece->sum.sent, opposite_error(piece->ledger));
}

void __wrap_commitment_seal(Commitment *commitment) {
    __real_commitment_seal(commitment);
    const Lie kind = !commitment->table.data   ? OTHER_BLINDER
                     : commitment->code.random ? OTHER_MASKS
                                               : OTHER_FOLDED_ROWS;
    if (commitment->code.lanes == EXT_DEGREE && lie == kind)
        commitment->root.words[0] ^= 1;
}
// NOLINTEND(bugprone-reserved-identifier)

// ---- Whole proofs ----

static const int64_t left[] = {1, -2, 3}, right[] = {2, 0, -1};
static const Shape three = {1, {3}};

// Each segment commits the product of the weights and other cells. All are in one fork.
static Circuit *products_of_weights(bool hiding, int segments) {
    Circuit *c = circuit_new(test_arena(), test_format(), 1);
    circuit_set_fork_cells(c, UINT64_MAX);
    circuit_commitment(c, (CommitmentSpec){.openings = hiding, .ranges_proved = true});
    const Tensor weights = test_digit(c, WEIGHTS, three, left, 3);
    for (int i = 0; i < segments; i++) {
        circuit_allow_cut(c);
        test_pin(c, circuit_product(c, weights, test_digit(c, ADVICE, three, right, 3)));
    }
    assert_ok(circuit_finish(c));
    assert_int_equal(c->segments.count, segments);
    return c;
}

static void assert_lie_fails(Lie told, bool hiding, int segments, const char *check) {
    Circuit *c = products_of_weights(hiding, segments);
    for (int lies = 0; lies < 2; lies++) {
        lie = lies ? told : HONEST;
        const TestProof proof = test_cheat(c, hiding, NULL, 0);
        const Status status = test_verify(&proof);
        lie = HONEST;
        assert_fails(status, lies ? STATUS_REJECTED : STATUS_OK, lies ? check : "");
    }
}

static void errors_of_two_zeros_do_not_cancel(void **state) {
    (void)state;
    Circuit *c = circuit_new(test_arena(), test_format(), UINT64_MAX);
    const Tensor source = circuit_public(c, three, (Bounds){-9, 9}, left);
    const Tensor first = test_pin(c, source), second = test_pin(c, source);
    assert_ok(circuit_finish(c));
    assert_caught(c, (Fault[]){{first, 1, 1}, {second, 1, -1}}, 2, BY_RELATIONS);
}

// Their product and their sum stay as they were.
static void a_products_operands_cannot_be_swapped(void **state) {
    (void)state;
    assert_lie_fails(SWAPPED_OPERANDS, false, 1, BY_RELATIONS);
}

static void errors_of_two_segments_do_not_cancel(void **state) {
    (void)state;
    assert_lie_fails(OPPOSITE_SEGMENTS, false, 2, BY_RELATIONS);
}

static void errors_of_two_pieces_do_not_cancel(void **state) {
    (void)state;
    assert_lie_fails(OPPOSITE_PIECES, false, 1, BY_RELATIONS);
}

static void a_blinders_sum_covers_no_error(void **state) {
    (void)state;
    assert_lie_fails(COVERING_BLINDER_SUM, true, 1, BY_RELATIONS);
}

// The prover then shows the true sum, on which all the rest of the opening holds.
static void a_blinded_sum_is_the_one_shown(void **state) {
    (void)state;
    assert_lie_fails(WRONG_BLINDER_SUM, true, 1, BY_RELATIONS);
}

// Otherwise each could be chosen after the challenges that test it.
static void masks_blinders_and_folded_rows_are_under_their_roots(void **state) {
    (void)state;
    for (Lie told = OTHER_MASKS; told <= OTHER_FOLDED_ROWS; told++)
        assert_lie_fails(told, true, 1, "not in its commitment");
}

// ---- The checks that are put off ----

static const MaskCounts COUNTS = {.pairs = 2, .singles = 2};
enum { MASKS = 11, CROSS_SUM = 0, RIGHT = 2, PRODUCT = 3, SPARE = 4, NEXT_PRODUCT = 7 };

typedef struct {
    Ext values[2];        // which the verifier requires to be zero
    Ext committed[MASKS]; // which it weighs at the end
    Ext spare_error;      // in what the prover shows of the first pair
} Settlement;

static Settlement honest_settlement(void) {
    Settlement honest = {0};
    assert_int_equal(mask_count(COUNTS), MASKS);
    for (uint64_t i = 0; i < MASKS; i++)
        honest.committed[i] = (Ext){{i + 2, i * i, 7}};
    masks_add_products(honest.committed, COUNTS);
    return honest;
}

// `challenge` gets the one on the products.
static bool settles(const Settlement *it, Ext *challenge) {
    Ext used[MASKS], weights[MASKS], gap = ext_of(0);
    memcpy(used, it->committed, sizeof used);
    used[SPARE] = ext_add(used[SPARE], it->spare_error);
    Bytes *sent = arena_bytes(test_arena());
    for (int verifies = 0; verifies < 2; verifies++) {
        Messages messages = {
            .channel = {blake2s_begin(), verifies ? NULL : sent, sent->items, sent->count},
            .masking = true,
            .capacity = COUNTS,
            .mask_values = verifies ? NULL : used};
        for (size_t i = 0; i < COUNT_OF(it->values); i++)
            require_equal(&messages, message_single(&messages, verifies ? NULL : &it->values[i]),
                          affine_of(ext_of(0)), "a value is not zero");
        Channel ahead = messages.channel;
        *challenge = channel_challenge(&ahead);
        gap = ext_neg(messages_settle(&messages, weights));
        assert_null(messages.channel.failed_check);
        messages_free(&messages);
    }
    for (size_t i = 0; i < MASKS; i++)
        gap = ext_mul_add(weights[i], it->committed[i], gap);
    return ext_is_zero(gap);
}

static void errors_of_two_checks_do_not_cancel(void **state) {
    (void)state;
    Settlement it = honest_settlement();
    Ext e;
    assert_true(settles(&it, &e));
    for (size_t i = 0; i < COUNT_OF(it.values); i++)
        it.values[i] = opposite_error(i);
    assert_false(settles(&it, &e));
}

static void nothing_covers_a_wrong_product_of_masks(void **state) {
    (void)state;
    Settlement wrong = honest_settlement();
    wrong.committed[PRODUCT] = ext_add(wrong.committed[PRODUCT], ext_of(1));
    Ext e;
    static const size_t covers[] = {CROSS_SUM, NEXT_PRODUCT};
    for (size_t i = 0; i < COUNT_OF(covers); i++) {
        Settlement it = wrong;
        it.committed[covers[i]] = ext_sub(it.committed[covers[i]], ext_of(1));
        assert_false(settles(&it, &e));
    }
    // This balances the sum. It would pass if the spare mask could still be chosen.
    const Ext error = ext_mul(e, ext_inverse(wrong.committed[RIGHT]));
    wrong.spare_error = error;
    assert_false(settles(&wrong, &e));
    wrong.spare_error = ext_of(0);
    wrong.committed[SPARE] = ext_add(wrong.committed[SPARE], error);
    assert_true(settles(&wrong, &e));
}

// ---- Queries ----

// A prover could put all its errors in columns that no query reaches.
static void queries_differ_and_reach_every_column(void **state) {
    (void)state;
    enum { DRAWS = 64 };
    size_t positions[DRAWS], in_any = 0, in_all = SIZE_MAX;
    Channel channel = {blake2s_begin()};
    assert_int_equal(channel_positions(&channel, positions, DRAWS, GL_TWO_ADICITY), DRAWS);
    for (size_t i = 0; i < DRAWS; i++) {
        in_any |= positions[i];
        in_all &= positions[i];
    }
    assert_int_equal(in_any, pow2(GL_TWO_ADICITY) - 1);
    assert_int_equal(in_all, 0);
}

int main(void) {
    omp_set_num_threads(1); // tiny proofs

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_of_two_zeros_do_not_cancel),
        cmocka_unit_test(a_products_operands_cannot_be_swapped),
        cmocka_unit_test(errors_of_two_segments_do_not_cancel),
        cmocka_unit_test(errors_of_two_pieces_do_not_cancel),
        cmocka_unit_test(a_blinders_sum_covers_no_error),
        cmocka_unit_test(a_blinded_sum_is_the_one_shown),
        cmocka_unit_test(masks_blinders_and_folded_rows_are_under_their_roots),
        cmocka_unit_test(errors_of_two_checks_do_not_cancel),
        cmocka_unit_test(nothing_covers_a_wrong_product_of_masks),
        cmocka_unit_test(queries_differ_and_reach_every_column),
    };
    return RUN_ON_HOST(tests);
}
