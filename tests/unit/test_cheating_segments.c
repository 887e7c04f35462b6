// Provers that cheat in the steps that the second format's protocol adds: outputs that come with
// their fork, boundaries between forks, and the reduction of a commitment's claims to one point.

// wraps: protocol_begin_segment channel_challenge channel_challenges
// wraps: piece_begin sumcheck_round piece_reduce
#include <omp.h>

#include "tests/support/circuits.h"
#include "tests/support/harness.h"
#include "verifier/protocol/opening.h"

enum { SEGMENTS = 4, LENGTH = 4097 }; // an output is hashed in two chunks

// Each segment's first challenge, or zero if it was not reached.
static Ext first_challenges[SEGMENTS], *awaited;

// How the prover lies in the reduction of the first commitment.
static struct Lie {
    bool in_round;
    unsigned round, coefficient;
    enum { TRUE_VALUE, VALUE_PLUS_ONE, VALUE_THAT_FITS } value;
} lie;
static bool in_first_commitment;
static unsigned rounds_sent;
// What the verifier last needed at the point, and whether it got it.
static Ext value_that_fits;
static bool reduction_passed;

static void note_challenge(Ext challenge) {
    if (awaited)
        *awaited = challenge;
    awaited = NULL;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void __real_protocol_begin_segment(Protocol *protocol, int segment);
Ext __real_channel_challenge(Channel *channel);
void __real_channel_challenges(Channel *channel, Ext *challenges, size_t count);
void __real_piece_begin(Protocol *protocol, const Level *level, Piece *piece, const Digest *root);
Ext __real_sumcheck_round(Messages *messages, Affine *claim, const Ext polynomial[2]);
void __real_piece_reduce(Protocol *protocol, Piece *piece, const Ext *point, Ext form,
                         const Ext *table);

void __wrap_protocol_begin_segment(Protocol *protocol, int segment) {
    __real_protocol_begin_segment(protocol, segment);
    awaited = &first_challenges[segment];
    *awaited = ext_of(0);
}

Ext __wrap_channel_challenge(Channel *channel) {
    const Ext challenge = __real_channel_challenge(channel);
    note_challenge(challenge);
    return challenge;
}

void __wrap_channel_challenges(Channel *channel, Ext *challenges, size_t count) {
    __real_channel_challenges(channel, challenges, count);
    note_challenge(challenges[0]);
}

void __wrap_piece_begin(Protocol *protocol, const Level *level, Piece *piece, const Digest *root) {
    __real_piece_begin(protocol, level, piece, root);
    in_first_commitment = piece->reduced && piece->ledger == 0;
    if (in_first_commitment && !channel_is_reading(protocol_channel(protocol)))
        rounds_sent = 0;
}

Ext __wrap_sumcheck_round(Messages *messages, Affine *claim, const Ext polynomial[2]) {
    if (!in_first_commitment || !polynomial || rounds_sent++ != lie.round || !lie.in_round)
        return __real_sumcheck_round(messages, claim, polynomial);
    Ext sent[2] = {polynomial[0], polynomial[1]};
    sent[lie.coefficient] = ext_add(sent[lie.coefficient], ext_of(1));
    return __real_sumcheck_round(messages, claim, sent);
}

void __wrap_piece_reduce(Protocol *protocol, Piece *piece, const Ext *point, Ext form,
                         const Ext *table) {
    Ext sent;
    if (in_first_commitment && table && lie.value != TRUE_VALUE) {
        sent = lie.value == VALUE_PLUS_ONE ? ext_add(*table, ext_of(1)) : value_that_fits;
        table = &sent;
    }
    if (in_first_commitment && !table)
        value_that_fits = ext_mul(piece->sum.sent, ext_inverse(form));
    __real_piece_reduce(protocol, piece, point, form, table);
    if (in_first_commitment && !table)
        reduction_passed = !protocol_channel(protocol)->failed_check;
    in_first_commitment = false;
}
// NOLINTEND(bugprone-reserved-identifier)

static Circuit *with_small_forks(void) {
    Circuit *circuit = circuit_new(test_arena(), &FORMAT_2, 1);
    circuit_set_fork_cells(circuit, 1);
    return circuit;
}

// Each segment is a fork, which commits a digit and outputs it. The first also commits `near`,
// which the second copies, and `far`, which the last copies.
typedef struct {
    Circuit *circuit;
    Tensor near, near_as_seen, far, far_as_seen, shown[SEGMENTS];
    int64_t outputs[SEGMENTS][LENGTH];
} Chain;

static Chain *chain(void) {
    static const int64_t values[LENGTH] = {1, -2, 3};
    const Shape line = {1, {LENGTH}}, few = {1, {3}};
    const View all = {line, {{0, 1}}}, reversed = {few, {{0, -1}}, {{.offset = 2}}};
    Chain *it = ARENA_ALLOC(test_arena(), Chain, 1);
    Circuit *c = it->circuit = with_small_forks();
    it->near = test_digit(c, ADVICE, few, values, 3);
    it->far = test_digit(c, ADVICE, few, values, 3);
    for (int segment = 0; segment < SEGMENTS; segment++) {
        it->shown[segment] = circuit_view(c, test_digit(c, ADVICE, line, values, 3), &all);
        circuit_output(c, it->shown[segment], it->outputs[segment]);
        if (segment == 1)
            test_pin(c, it->near_as_seen = circuit_view(c, it->near, &reversed));
        if (segment == SEGMENTS - 1)
            test_pin(c, it->far_as_seen = circuit_view(c, it->far, &reversed));
        circuit_allow_fork(c, EDGE_NARROW);
    }
    assert_ok(circuit_finish(c));
    assert_int_equal(c->forks.count, SEGMENTS);
    return it;
}

// A prover who knew a challenge first could choose a false output with the true one's weighted sum.
static void an_output_comes_before_its_forks_challenges(void **state) {
    (void)state;
    Chain *it = chain();
    const TestProof proof = test_cheat(it->circuit, false, NULL, 0);
    assert_ok(test_verify(&proof));
    Ext honest[SEGMENTS];
    memcpy(honest, first_challenges, sizeof honest);
    for (int segment = 0; segment < SEGMENTS; segment++)
        for (size_t at = 0; at < LENGTH; at += LENGTH - 1) {
            it->outputs[segment][at]++;
            assert_fails(test_verify(&proof), STATUS_REJECTED, "");
            assert_false(ext_is_zero(first_challenges[segment]));
            assert_memory_not_equal(&first_challenges[segment], &honest[segment], sizeof(Ext));
            it->outputs[segment][at]--;
        }
}

static void a_false_output_fails_in_any_fork(void **state) {
    (void)state;
    const Chain *it = chain();
    for (int segment = 0; segment < SEGMENTS; segment++) {
        assert_caught(it->circuit, &(Fault){it->shown[segment], LENGTH - 1, 1}, 1, BY_RELATIONS);
        assert_int_equal(it->outputs[segment][LENGTH - 1], 1);
    }
}

static const Stack *stack_of(const Circuit *circuit, Tensor cells) {
    return &circuit->stacks.items[tensor_info(circuit, cells)->stack];
}

static void a_boundary_is_checked_by_every_fork_that_has_it(void **state) {
    (void)state;
    const Chain *it = chain();
    Circuit *c = it->circuit;
    assert_int_equal(stack_of(c, it->far)->last_segment, SEGMENTS - 1);
    assert_caught(c, &(Fault){it->far, 0, 3}, 1, BY_RANGES);
    assert_caught(c, &(Fault){it->near_as_seen, 0, -1}, 1, BY_RELATIONS);
    assert_caught(c, &(Fault){it->far_as_seen, 0, -1}, 1, BY_RELATIONS);
}

// A copy has no range check, so the first fork makes one claim on it, which is all that holds
// it.
static void a_boundary_keeps_its_first_claim(void **state) {
    (void)state;
    static const int64_t zeros[3];
    const Shape few = {1, {3}};
    Circuit *c = with_small_forks();
    const Tensor far = test_pin(c, circuit_public(c, few, (Bounds){-9, 9}, zeros));
    for (int segment = 1; segment < SEGMENTS; segment++) {
        circuit_allow_fork(c, EDGE_NARROW);
        test_digit(c, ADVICE, few, zeros, 3);
    }
    test_pin(c, far);
    assert_ok(circuit_finish(c));
    assert_accepted(c);
    assert_caught(c, &(Fault){far, 1, 1}, 1, BY_RELATIONS);
}

// A copy of a matrix, whose rows are long enough for the reduction to start with low variables.
enum { ROWS = 24, COLUMNS = 256, VARIABLES = 13, LOW_VARIABLES = 3 };

static Circuit *copied_matrix(Tensor *copy) {
    static int64_t values[ROWS * COLUMNS];
    uint64_t random = 0;
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = test_draw(&random, 8);
    Circuit *c = circuit_new(test_arena(), &FORMAT_2, UINT64_MAX);
    *copy = test_pin(c, circuit_public(c, (Shape){2, {ROWS, COLUMNS}}, (Bounds){0, 9}, values));
    assert_ok(circuit_finish(c));
    assert_int_equal(c->stacks.items[0].low_variables, LOW_VARIABLES);
    assert_accepted(c);
    return c;
}

// With the true value at the point, the sumcheck's own check objects. The prover then tries the
// value that passes that check, and the opening must object.
static void assert_lie_caught(Circuit *circuit, struct Lie told, const Fault *fault) {
    lie = told;
    assert_caught(circuit, fault, fault != NULL, BY_RELATIONS);
    for (int fits = 0; fits < 2; fits++) {
        lie.value = fits ? VALUE_THAT_FITS : TRUE_VALUE;
        const TestProof proof = test_cheat(circuit, false, fault, fault != NULL);
        assert_fails(test_verify(&proof), STATUS_REJECTED, BY_RELATIONS);
        assert_int_equal(reduction_passed, fits);
    }
    lie = (struct Lie){0};
}

static void a_wrong_round_is_caught(void **state) {
    (void)state;
    static const unsigned rounds[] = {0, LOW_VARIABLES - 1, LOW_VARIABLES, VARIABLES - 1};
    Tensor copy;
    Circuit *c = copied_matrix(&copy);
    assert_int_equal(rounds_sent, VARIABLES);
    for (unsigned i = 0; i < 2 * COUNT_OF(rounds); i++)
        assert_lie_caught(c, (struct Lie){true, rounds[i / 2], i % 2}, NULL);
}

static void the_value_at_the_point_is_the_tables(void **state) {
    (void)state;
    Tensor copy;
    Circuit *c = copied_matrix(&copy);
    lie.value = VALUE_PLUS_ONE;
    assert_caught(c, NULL, 0, BY_RELATIONS);
    lie.value = TRUE_VALUE;
}

static void a_false_claim_survives_no_reduction(void **state) {
    (void)state;
    Tensor copy;
    Circuit *c = copied_matrix(&copy);
    for (size_t at = 0; at < ROWS * COLUMNS; at += ROWS * COLUMNS - 1)
        assert_lie_caught(c, (struct Lie){0}, &(Fault){copy, at, 1});
}

int main(void) {
    omp_set_num_threads(1); // the wrappers take the forks one at a time

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_output_comes_before_its_forks_challenges),
        cmocka_unit_test(a_false_output_fails_in_any_fork),
        cmocka_unit_test(a_boundary_is_checked_by_every_fork_that_has_it),
        cmocka_unit_test(a_boundary_keeps_its_first_claim),
        cmocka_unit_test(a_wrong_round_is_caught),
        cmocka_unit_test(the_value_at_the_point_is_the_tables),
        cmocka_unit_test(a_false_claim_survives_no_reduction),
    };
    return RUN_ON_HOST(tests);
}
