// Provers that cheat inside an operator. A fault changes one cell, and all that follows is computed
// from the changed value, so only the constraint on that cell can tell.
// formats: 1
// labels: slow
#include <string.h>

#include "files/proofs.h"
#include "files/samples.h"
#include "tests/support/cases.h"
#include "tests/support/harness.h"
#include "verifier/circuit/parts.h"
#include "verifier/lowering/operator.h"

enum { SAMPLES = 2, MAX_VALUES = 16 };

// Constants, weights and inputs all repeat these, which hold ties, zeros and both signs.
static const int64_t PATTERN[] = {5, 5, -3, 0, 7, -6, 2, 7, 1, -2, 4};
static const struct {
    const char *name;
    int64_t values[MAX_VALUES];
} CONSTANTS[] = {
    {"table", {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3}},
    {"decay", {64, 23, 8, 0}},
    {"mask", {1, 1, 0, 1}},
    {"nine", {9}},
    {"order", {2, 0, 2}},
};

static Status read_constant(void *context, const Node *node, const int64_t **values) {
    (void)context;
    for (size_t i = 0; i < COUNT_OF(CONSTANTS); i++)
        if (strcmp(CONSTANTS[i].name, node->name) == 0)
            *values = CONSTANTS[i].values;
    return STATUS_OK;
}

static void fill(int64_t *values, size_t count, size_t start) {
    for (size_t i = 0; i < count; i++)
        values[i] = PATTERN[(start + i) % COUNT_OF(PATTERN)];
}

static Status read_weight(const void *source, const Node *node, size_t first, size_t count,
                          int64_t *values) {
    (void)source;
    fill(values, count, node->index + first);
    return STATUS_OK;
}

static Status read_data(const void *source, const Node *node, size_t first, size_t count,
                        int64_t *values) {
    static const int64_t targets[SAMPLES * MAX_VALUES] = {4, 0, 0, 4};
    (void)source;
    if (node->op == &output_operator)
        memcpy(values, targets + first, count * sizeof *values);
    else
        fill(values, count, first);
    return STATUS_OK;
}

static Case *new_case(const char *text, ClaimKind kind, Loss loss) {
    Arena *arena = test_arena();
    Case *it = case_about(text, read_constant, kind);
    Claim *claim = &it->claim;
    claim->weights.read = read_weight;
    claim->samples = claim->batch = SAMPLES;
    ports_allocate(arena, &claim->inputs, SAMPLES);
    ports_allocate(arena, &claim->outputs, SAMPLES);
    for (size_t i = 0; i < claim->inputs.nodes.count; i++)
        fill(claim->inputs.values[i], SAMPLES * node_elements(claim->inputs.nodes.at[i]), i);
    claim->bindings[ROLE_NEW_MODEL].present = kind == CLAIM_TRAINING || kind == CLAIM_RENEWAL;
    if (kind == CLAIM_TRAINING) {
        claim->bindings[ROLE_DATA].present = claim->labelled = true;
        claim->data.read = read_data;
        claim->steps = 1;
        claim->learning_rate = 0.01;
        claim->loss = loss;
    }
    case_lower(it);
    return it;
}

static Case *inference(const char *text) {
    return new_case(text, CLAIM_INFERENCE, LOSS_MSE);
}

// Weights and data are the prover's to choose: their roots are part of the statement.
static bool is_derived_cell(const Case *it, const TensorInfo *info) {
    const CommitmentId new_model = claim_commitment(&it->claim, ROLE_NEW_MODEL);
    return info->kind == TENSOR_CELLS &&
           (info->stack >= it->circuit->named_stacks ||
            (it->claim.bindings[ROLE_NEW_MODEL].present && info->stack == new_model));
}

// The next digit of a cut whose lowest is not committed. Whichever way it moves, the remainder
// leaves its range.
static void try_wrong_quotient(Case *it, const TensorInfo *remainder) {
    for (Tensor next = remainder->as.digit.source + 1; next < remainder->inputs[0]; next++) {
        const TensorInfo *high = tensor_info(it->circuit, next);
        if (high->kind == TENSOR_CELLS && high->inputs[0] == remainder->as.digit.source) {
            expect_rejection(it, &(Fault){next, 0, 1}, 1);
            expect_rejection(it, &(Fault){next, 0, -1}, 1);
            return;
        }
    }
}

// Moves one unit from the next digit into this one: the sum still holds, and only the range fails.
static void try_wrong_limb(Case *it, Tensor digit) {
    const TensorInfo *low = tensor_info(it->circuit, digit);
    for (Tensor next = digit + 1; low->as.digit.masked && next <= digit + 2; next++) {
        const TensorInfo *high = tensor_info(it->circuit, next);
        if (high->kind == TENSOR_CELLS && high->inputs[0] == low->inputs[0]) {
            expect_rejection(it, (Fault[]){{digit, 0, low->bounds.high + 1}, {next, 0, -1}}, 2);
            return;
        }
    }
}

// Returns how many tensors were attacked, the remainders among them. A hint's digits are moved both
// ways, since a constraint on one side only would pass the other.
static size_t attack_every_cell(Case *it, bool limbs_too) {
    assert_ok(prove_and_verify(it, NULL, 0));
    size_t attacked = 0;
    for (Tensor t = 1; (size_t)t < it->circuit->tensors.count; t++) {
        const TensorInfo *info = tensor_info(it->circuit, t);
        if (!is_derived_cell(it, info) && info->kind != TENSOR_REMAINDER)
            continue;
        // A step that stays within the digit's range, so that the range check is not what objects.
        const int64_t step = honest_values(it, t)[0] < info->bounds.high ? 1 : -1;
        expect_rejection(it, &(Fault){t, 0, step}, 1);
        if (tensor_info(it->circuit, info->inputs[0])->is_hint)
            expect_rejection(it, &(Fault){t, 0, -step}, 1);
        if (info->kind == TENSOR_REMAINDER)
            try_wrong_quotient(it, info);
        else if (limbs_too)
            try_wrong_limb(it, t);
        attacked++;
    }
    return attacked;
}

#define X "input x shape=4 scale=2 bits=4\n"
#define XY X "input y shape=4 scale=2 bits=4\n"

static void operators_that_commit_leave_no_slack(void **state) {
    (void)state;
    static const struct {
        const char *text;
        size_t tensors;
    } cases[] = {
        {X "rescale r x scale=0 bits=3\noutput o r", 2},
        {X "relu r x scale=0 bits=3\noutput o r", 4},
        {X "constant nine shape= scale=0\nmul p x x\nadd d p nine\n"
           "div r x d scale=6 bits=6\noutput o r",
         3},
        {X "mul p x x\nsqrt r p scale=3\noutput o r", 3},
        {XY "less r x y\noutput o r", 2},
        {XY "maximum r x y\noutput o r", 2},
        {XY "minimum r x y\noutput o r", 2},
        {X "max r x axis=0\noutput o r", 3},
        {X "argmax r x axis=0\noutput o r", 3},
        {X "constant table shape=16 scale=0\nlookup r table x first=-8\noutput o r", 1},
        {X "weight rows shape=16,3 scale=0 bits=4\nlookup r rows x first=-8\noutput o r", 1},
        {X "constant decay shape=4 scale=6\nconstant mask shape=4 scale=0\n"
           "exponentials r x decay mask axis=0 shift=1 bits=4\noutput o r",
         8},
        {"input x shape=2,3 scale=0 bits=4\ntranspose t x axes=1,0\nreshape r t shape=6\n"
         "output o r",
         1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(attack_every_cell(inference(cases[i].text), true), cases[i].tensors);
}

// These commit nothing, so the cheat is in the virtual tensor itself, and the output follows it.
static void exact_operators_bind_their_outputs(void **state) {
    (void)state;
    static const struct {
        const char *line;
        TensorKind kind;
    } cases[] = {
        {"weight w shape=3,4 scale=0 bits=4\nlinear r x w", TENSOR_PRODUCT},
        {"weight w shape=2,2,2 scale=0 bits=4\nconv r x w strides=2 pads=1,0 dilations=1",
         TENSOR_PRODUCT},
        {"transpose t x axes=1,0\nmatmul r x t", TENSOR_PRODUCT},
        {"mul r x x", TENSOR_PRODUCT},
        {"sum r x axes=1", TENSOR_PRODUCT},
        {"transpose r x axes=1,0", TENSOR_VIEW},
        {"expand r x shape=3,2,4", TENSOR_VIEW},
        {"slice r x starts=1,3 steps=1,-2 shape=1,2", TENSOR_VIEW},
        {"pad r x pads=0,1,1,0 value=3", TENSOR_VIEW},
        {"constant order shape=3 scale=0\ntake r x order axis=1", TENSOR_VIEW},
        {"concat r x x axis=0", TENSOR_VIEW},
        {"sum s x axes=0\nadd r x s", TENSOR_VIEW},
        {"sum s x axes=0\nsub r x s", TENSOR_VIEW},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Case *it = inference(arena_printf(
            test_arena(), "input x shape=2,4 scale=0 bits=5\n%s\noutput o r", cases[i].line));
        assert_ok(prove_and_verify(it, NULL, 0));
        expect_rejection(it, &(Fault){last_of_kind(it, cases[i].kind), 0, 1}, 1);
    }
}

static void wrong_product_under_a_relu(void **state) {
    (void)state;
    Case *it = inference(X "weight w shape=3,4 scale=2 bits=4\nlinear z x w\n"
                           "relu r z scale=2 bits=8\noutput o r");
    for (Tensor t = 1; (size_t)t < it->circuit->tensors.count; t++)
        if (tensor_info(it->circuit, t)->kind == TENSOR_PRODUCT)
            expect_rejection(it, &(Fault){t, 0, 4}, 1);
}

// The second sample is 7, -6, 2, 7.
static void argmax_cannot_name_a_later_tie(void **state) {
    (void)state;
    Case *it = inference(X "argmax r x axis=0\noutput o r integer=1");
    assert_ok(prove_and_verify(it, NULL, 0));
    assert_int_equal(it->claim.outputs.values[0][1], 0);
    const Tensor before = last_of_kind(it, TENSOR_PAIR_HINT) + 1;
    expect_rejection(it, (Fault[]){{before, 4, 1}, {before, 5, 1}, {before, 6, 1}}, 3);
    assert_int_equal(it->claim.outputs.values[0][1], 3);
}

// With every bit set nothing falls, and no element need reach a maximum that is one too high.
static void maximum_must_be_attained(void **state) {
    (void)state;
    Case *it = inference(X "max r x axis=0\noutput o r");
    const Tensor before = last_of_kind(it, TENSOR_PAIR_HINT) + 1;
    Tensor top = 1;
    while (!is_derived_cell(it, tensor_info(it->circuit, top)))
        top++;
    const Fault faults[] = {
        {top, 0, 1}, {before, 0, 1}, {before, 1, 1}, {before, 2, 1}, {before, 3, 1}};
    expect_rejection(it, faults, COUNT_OF(faults));
    assert_int_equal(it->claim.outputs.values[0][0], 6);
}

// Operands are split, partial products joined by a carry, and the excess digits held to zero.
static void wrong_carry(void **state) {
    (void)state;
    Case *it = inference("input x shape=4 scale=0 bits=40\nweight w shape=1,4 scale=0 bits=40\n"
                         "linear z x w\nrescale r z scale=-2 bits=8\noutput o r");
    assert_true(attack_every_cell(it, false) >= 12);
}

static void wrong_digits_of_a_split_operand(void **state) {
    (void)state;
    Case *it = inference("input x shape=4 scale=0 bits=33\nmul z x x\n"
                         "rescale r z scale=0 bits=8\noutput o r");
    assert_true(attack_every_cell(it, false) >= 6);
}

// Element 5 is 6 rows under its maximum, and the table's last row is 3.
static void clamped_distance_must_reach_the_last_row(void **state) {
    (void)state;
    Case *it = inference(X "constant decay shape=4 scale=6\n"
                           "exponentials r x decay axis=0 shift=1 bits=4\noutput o r");
    const Tensor over = last_of_kind(it, TENSOR_PAIR_HINT) + 2; // after the hint's product
    assert_int_equal(tensor_info(it->circuit, over)->kind, TENSOR_CELLS);
    expect_rejection(it, &(Fault){over, 5, 1}, 1);
    assert_int_equal(it->claim.outputs.values[0][5], 8 << 3);
}

#define TRAINED                                                                                    \
    X "weight w shape=2,4 scale=6 bits=8 trainable=1\nweight b shape=2 scale=6 bits=8 "            \
      "trainable=1\n"                                                                              \
      "weight frozen shape=2,2 scale=2 bits=4\nlinear z x w b\nrelu a z scale=4 bits=6\n"          \
      "linear y a frozen\noutput y y gradient_scale=2 gradient_bits=8 update_shift=4"

static void wrong_gradient_or_update(void **state) {
    (void)state;
    assert_true(attack_every_cell(new_case(TRAINED, CLAIM_TRAINING, LOSS_MSE), false) >= 16);
}

static double verifier_steps(size_t samples) {
    Claim claim = new_case(TRAINED, CLAIM_TRAINING, LOSS_MSE)->claim;
    claim.samples = samples;
    claim.steps = samples / claim.batch;
    Lowered lowered;
    assert_ok(claim_lower(test_arena(), &claim, &lowered));
    return lowered.statement.circuit->cost.steps;
}

static void an_epoch_costs_the_verifier_its_samples_once(void **state) {
    (void)state;
    assert_true(verifier_steps(4000) < 10.1 * verifier_steps(400));
}

// The row that differs is never looked up, so the outputs are right and only the binding objects.
static void function_tables_are_part_of_the_model(void **state) {
    (void)state;
    const char *text = X "constant table shape=16 scale=0\nlookup r table x first=-8\noutput o r";
    Case *honest = inference(text), *cheat = inference(text);
    Node *table = (Node *)cheat->graph.constants.at[0];
    int64_t *changed = arena_copy(test_arena(), table->values, MAX_VALUES * sizeof *changed);
    changed[0]++;
    table->values = changed;
    assert_false(digest_equal(graph_digest(test_arena(), &cheat->graph),
                              graph_digest(test_arena(), &honest->graph)));
    case_lower(cheat);
    assert_ok(prove_and_verify(cheat, NULL, 0));
    cheat->claim.graph = &honest->graph;
    assert_int_equal(prove_and_verify(cheat, NULL, 0), STATUS_REJECTED);
}

static void renewal_cannot_change_a_weight(void **state) {
    (void)state;
    assert_int_equal(attack_every_cell(new_case(TRAINED, CLAIM_RENEWAL, LOSS_MSE), false), 3);
}

// In the second format, its columns lie as 256, 64 and 1.
#define ODD_MATRIX                                                                                 \
    "input x shape=321 scale=0 bits=4\nweight w shape=13,321 scale=4 bits=8 trainable=1\n"         \
    "linear y x w\noutput y y gradient_scale=2 gradient_bits=16 update_shift=4"

// Changes the last element of each piece in the role's commitment, and gives their number.
static size_t attack_pieces(Case *it, Role role, int64_t delta) {
    assert_ok(prove_and_verify(it, NULL, 0));
    size_t pieces = 0;
    for (Tensor t = 1; (size_t)t < it->circuit->tensors.count; t++) {
        const TensorInfo *info = tensor_info(it->circuit, t);
        if (info->kind == TENSOR_CELLS && info->stack == claim_commitment(&it->claim, role)) {
            expect_rejection(it, &(Fault){t, shape_elements(&info->shape) - 1, delta}, 1);
            pieces++;
        }
    }
    return pieces;
}

static void every_piece_of_a_matrix_is_checked(void **state) {
    (void)state;
    const size_t pieces = test_format()->splits_matrices ? 3 : 1;
    assert_int_equal(attack_pieces(new_case(ODD_MATRIX, CLAIM_RANGE, LOSS_MSE), ROLE_MODEL, 256),
                     pieces);
    assert_int_equal(
        attack_pieces(new_case(ODD_MATRIX, CLAIM_RENEWAL, LOSS_MSE), ROLE_NEW_MODEL, 1), pieces);
    assert_int_equal(
        attack_pieces(new_case(ODD_MATRIX, CLAIM_TRAINING, LOSS_MSE), ROLE_NEW_MODEL, 1), pieces);
}

// A joined matrix has its pieces' bounds only because each piece is zero outside its own columns.
static void a_piece_counts_in_its_own_columns_alone(void **state) {
    (void)state;
    static const size_t edges[] = {255, 256, 319, 320};
    Case *it = inference(ODD_MATRIX);
    size_t pieces = 0;
    for (Tensor t = 1; (size_t)t < it->circuit->tensors.count; t++) {
        const TensorInfo *info = tensor_info(it->circuit, t);
        if (info->kind != TENSOR_VIEW || info->is_hint || info->shape.dims[0] != 13 ||
            info->shape.dims[1] != 321)
            continue;
        for (size_t i = 0; i < COUNT_OF(edges); i++)
            expect_rejection(it, &(Fault){t, edges[i], 1}, 1);
        pieces++;
    }
    assert_int_equal(pieces, test_format()->splits_matrices ? 3 : 0);
}

static void range_proof_finds_a_weight_past_its_width(void **state) {
    (void)state;
    Case *it = new_case(TRAINED, CLAIM_RANGE, LOSS_MSE);
    assert_ok(prove_and_verify(it, NULL, 0));
    expect_rejection(it, &(Fault){last_of_kind(it, TENSOR_CELLS), 1, 16}, 1);
}

// The last segment opens every boundary at once, and their folded rows need a codeword of 2^33.
// With forks it would take more boundaries than a statement may have.
static void code_cannot_outgrow_the_roots_of_unity(void **state) {
    (void)state;
    const char *text = X "expand vast x shape=8192,8192,16,4\nsum t0 x axes=0\n";
    const int boundaries = test_format()->version == 1 ? 160 : 640;
    for (int i = 0; i < boundaries; i++)
        text = arena_printf(test_arena(),
                            "%sreshape r%d vast shape=8192,8192,64\nsum s%d r%d axes=0,1,2\n"
                            "add t%d t%d s%d\n",
                            text, i, i, i, i + 1, i, i);
    text = arena_printf(test_arena(), "%soutput o t%d", text, boundaries);
    Case *it = case_about(text, read_constant, CLAIM_INFERENCE);
    it->claim.samples = it->claim.batch = SAMPLES;
    double bits = 0;
    assert_fails(claim_verify(&it->claim, 1, NULL, 0, &bits), STATUS_REJECTED,
                 test_format()->has_forks ? "2^17 forks" : "0.0 bits of security");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operators_that_commit_leave_no_slack),
        cmocka_unit_test(exact_operators_bind_their_outputs),
        cmocka_unit_test(wrong_product_under_a_relu),
        cmocka_unit_test(argmax_cannot_name_a_later_tie),
        cmocka_unit_test(maximum_must_be_attained),
        cmocka_unit_test(wrong_carry),
        cmocka_unit_test(code_cannot_outgrow_the_roots_of_unity),
        cmocka_unit_test(wrong_digits_of_a_split_operand),
        cmocka_unit_test(clamped_distance_must_reach_the_last_row),
        cmocka_unit_test(wrong_gradient_or_update),
        cmocka_unit_test(an_epoch_costs_the_verifier_its_samples_once),
        cmocka_unit_test(function_tables_are_part_of_the_model),
        cmocka_unit_test(renewal_cannot_change_a_weight),
        cmocka_unit_test(every_piece_of_a_matrix_is_checked),
        cmocka_unit_test(a_piece_counts_in_its_own_columns_alone),
        cmocka_unit_test(range_proof_finds_a_weight_past_its_width),
    };
    return RUN_ON_BACKEND(tests);
}
