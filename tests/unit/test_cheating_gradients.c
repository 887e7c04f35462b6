// Provers that cheat in a backward pass. A fault changes one tensor, and all that follows is
// computed from the changed value, so only the relation on that tensor can tell.
// labels: slow
#include <string.h>

#include "files/examples.h"
#include "tests/support/cases.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"
#include "verifier/lowering/operator.h"
#include "verifier/published.h"

enum { VOCABULARY = 5 };

static Status read_constant(void *context, const Node *node, const int64_t **values) {
    static const struct {
        const char *name;
        int64_t values[16];
    } constants[] = {
        {"decay", {64, 40, 23, 14, 8, 5, 3, 2, 1}},
        {"order", {2, 0, 2}},
        {"curve", {0, 0, 0, 1, 1, 2, 3, 5, 8, 11, 13, 14, 15, 15, 16, 16}},
        {"slopes", {1, 1, 1, 1, 1, 2, 3, 5, 6, 5, 3, 2, 1, 1, 1, 1}},
        {"one", {1}},
        {"three", {3}},
    };
    (void)context;
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (strcmp(constants[i].name, node->name) == 0)
            *values = constants[i].values;
    return STATUS_OK;
}

static Status read_weight(const void *source, const Node *node, size_t first, size_t count,
                          int64_t *values) {
    (void)source;
    uint64_t random = (node->index << 32) + first;
    for (size_t i = 0; i < count; i++)
        values[i] = test_draw(&random, 31) - 15;
    return STATUS_OK;
}

// `targets` are those of one sample, whose input is 1, -2, 3.
static Status read_sample(const void *targets, const Node *node, size_t first, size_t count,
                          int64_t *values) {
    static const int64_t input[] = {1, -2, 3};
    const int64_t *source = node->op == &output_operator ? targets : input;
    memcpy(values, source + first, count * sizeof *values);
    return STATUS_OK;
}

static Case *one_step(const char *text, size_t samples) {
    Case *it = case_about(text, read_constant, CLAIM_TRAINING);
    Claim *claim = &it->claim;
    claim->weights.read = read_weight;
    claim->bindings[ROLE_DATA].present = claim->bindings[ROLE_NEW_MODEL].present = true;
    claim->bindings[ROLE_NEW_STATE].present = true;
    claim->samples = claim->batch = samples;
    claim->steps = 1;
    claim->learning_rate = 0.01;
    claim->tuning = tuning_default(OPTIMISER_SGD);
    return it;
}

#define ROUNDED " gradient=10,22"
#define WEIGHT " scale=4 bits=16 trainable=2" ROUNDED "\n"

// `rule` makes y, of 3 elements, from z.
static Case *plain_case(const char *rule, Loss loss, const int64_t *targets) {
    Case *it = one_step(arena_printf(test_arena(),
                                     "input x shape=3 scale=2 bits=4\nweight w shape=3" WEIGHT
                                     "mul p x w\nrescale z p scale=3 bits=4" ROUNDED "\n%s\n"
                                     "output o y gradient_scale=12 gradient_bits=16",
                                     rule),
                        1);
    it->claim.labelled = true;
    it->claim.loss = loss;
    it->claim.data = (Secrets){read_sample, targets};
    case_lower(it);
    return it;
}

// Two lines, of which the first has a prompt of two tokens.
static const int64_t TOKENS[] = {3, 1, 4, 2, 0, 2, 1};
static const Line LINES[] = {{2, 2}, {1, 2}};

// The last one's logits have the scale of the loss's keys, so no bits are dropped from them.
typedef enum { HEAD_FROZEN, HEAD_TRAINS, HEAD_FROZEN_COARSE } Head;

// Two heads share one head of keys. The embedding has rows for the tokens -1 and 5 too.
static Case *token_case(Head head, const int64_t *tokens) {
    static const char *const heads[] = {" scale=6 bits=8\n", WEIGHT, " scale=4 bits=8\n"};
    Case *it =
        one_step(arena_printf(test_arena(),
                              "tokens t vocabulary=%d max=8\nconstant decay shape=9 scale=6\n"
                              "weight rows shape=7,4" WEIGHT "lookup e rows t first=-1" ROUNDED "\n"
                              "weight places shape=8,1,2" WEIGHT "place v places" ROUNDED "\n"
                              "reshape q e shape=2,2" ROUNDED "\n"
                              "slice k q starts=1,0 steps=1,1 shape=1,2" ROUNDED "\n"
                              "attention a q k v decay shift=6 bits=7" ROUNDED ",10,22\n"
                              "weight head shape=5,4%slinear y a head\noutput o y",
                              VOCABULARY, heads[head]),
                 COUNT_OF(LINES));
    examples_set(test_arena(), COUNT_OF(LINES), LINES[0], tokens, &it->claim);
    it->claim.lines = LINES;
    case_lower(it);
    return it;
}

static const TensorInfo *info_of(const Case *it, Tensor tensor) {
    return tensor_info(it->circuit, tensor);
}

// A step that stays within a digit's range, so that more than its range must object.
static Fault nudge(const Case *it, Tensor tensor) {
    const size_t last = shape_elements(&info_of(it, tensor)->shape) - 1;
    return (Fault){tensor, last,
                   honest_values(it, tensor)[last] < info_of(it, tensor)->bounds.high ? 1 : -1};
}

// Changes each tensor of cells whose label has that text, and returns their count.
static size_t attack_cells(Case *it, const char *label) {
    size_t attacked = 0;
    for (Tensor t = 1; (size_t)t < it->circuit->tensors.count; t++)
        if (info_of(it, t)->kind == TENSOR_CELLS && strstr(label_of(it, t), label)) {
            const Fault fault = nudge(it, t);
            expect_rejection(it, &fault, 1);
            attacked++;
        }
    return attacked;
}

// Adds 1 to the share that a node's rule gives, as its last sum, view or product holds it. The
// prover then rounds that honestly, and so only the tie to the rule's operands is false.
static void attack_share(Case *it, const char *node) {
    const char *label = arena_printf(test_arena(), "the gradient at node \"%s\"", node);
    Tensor share = NO_TENSOR;
    for (Tensor t = 1; (size_t)t < it->circuit->tensors.count; t++)
        if (tensor_is_virtual(info_of(it, t)) && info_of(it, t)->input_count &&
            strcmp(label_of(it, t), label) == 0)
            share = t;
    assert_true(share);
    assert_true(info_of(it, share)->kind != TENSOR_REMAINDER);
    expect_rejection(it, &(Fault){share, 0, (int64_t)1 << 14}, 1);
}

static void a_wrong_gradient_in_each_rule(void **state) {
    (void)state;
    static const int64_t targets[] = {4096, -2000, 300};
    static const struct {
        const char *node, *rule; // the node whose rule is attacked
        size_t cells;            // the least count of tensors that the rule commits
    } rules[] = {
        {"y", "constant order shape=3 scale=0\ntake y z order axis=0"},
        {"y", "slice a z starts=0 steps=1 shape=1\nslice b z starts=1 steps=1 shape=2\n"
              "concat y b a axis=0"},
        {"y", "slice a z starts=0 steps=1 shape=1\nexpand y a shape=3"},
        {"y", "sum a z axes=0\nmul y z a"},
        {"m", "reshape a z shape=1,3\nreshape b z shape=3,1\nmatmul m b a\nsum s m axes=0\n"
              "reshape y s shape=3"},
        {"y",
         "constant three shape= scale=0\nadd b z three\ndiv y z b scale=6 bits=10" ROUNDED ",8,12",
         2},
        {"y", "constant three shape= scale=0\nadd b z three\nsqrt y b scale=6" ROUNDED ",8,12", 2},
        {"m", "max m z axis=0\nadd y z m"},
        {"y", "constant decay shape=8 scale=6\nexponentials y z decay axis=0 shift=1 bits=4"},
        {"y",
         "constant curve shape=16 scale=4\nconstant slopes shape=16 scale=2\n"
         "lookup y curve z slopes first=-8",
         1},
        {"y",
         "constant three shape= scale=0\nconstant one shape= scale=6\nsum b z axes=0\n"
         "div d b three scale=3 bits=6\nsub c z d\nmul q c c\nsum t q axes=0\nadd u t one\n"
         "sqrt l u scale=8\ndiv v three l scale=8 bits=16\nmul n c v\n"
         "rescale y n scale=6 bits=10" ROUNDED ",6,14",
         5},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        Case *it = plain_case(rules[i].rule, LOSS_MSE, targets);
        assert_ok(prove_and_verify(it, NULL, 0));
        attack_share(it, rules[i].node);
        const char *label = arena_printf(test_arena(), "gradient at node \"%s\"", rules[i].node);
        assert_true(attack_cells(it, label) >= rules[i].cells);
    }
}

static void a_wrong_gradient_of_tokens(void **state) {
    (void)state;
    Case *it = token_case(HEAD_FROZEN, TOKENS);
    assert_ok(prove_and_verify(it, NULL, 0));
    assert_true(attack_cells(it, "gradient at node \"a\"") >= 2 * 6); // a tile for each line
    assert_true(attack_cells(it, "gradient at node \"e\"") >= 1);     // the one-hot vectors
    assert_true(attack_cells(it, "gradient of weight") >= 2);
    attack_share(it, "a");
    attack_share(it, "e");
    attack_share(it, "v");
}

// The cells of the loss, in order: the greatest logit, the keys, their exponentials, and the place
// of the greatest.
static Tensor loss_cells(const Case *it, int number) {
    for (Tensor t = 1; (size_t)t < it->circuit->tensors.count; t++)
        if (info_of(it, t)->kind == TENSOR_CELLS && strstr(label_of(it, t), "the loss at") &&
            number-- == 0)
            return t;
    fail();
    return NO_TENSOR;
}

// A ceiling that is too high would let the prover lower the softmax's precision at will.
static void a_wrong_loss(void **state) {
    (void)state;
    for (Head head = HEAD_FROZEN; head <= HEAD_FROZEN_COARSE; head++) {
        Case *it = token_case(head, TOKENS);
        assert_ok(prove_and_verify(it, NULL, 0));
        assert_true(head == HEAD_FROZEN_COARSE || attack_cells(it, "the loss at") >= 7);
        const Tensor top = loss_cells(it, head == HEAD_TRAINS); // after the one-hot vectors
        assert_int_equal(info_of(it, info_of(it, top)->inputs[0])->kind, TENSOR_RESHAPE_HINT);
        expect_rejection(it, &(Fault){top, 0, 1}, 1);
        expect_rejection(it, &(Fault){top, 0, -1}, 1);
    }
}

// The vectors lie as [classes, answers]. The first answer, 4, is learnt as 0.
static void a_one_hot_vector_marks_its_class(void **state) {
    (void)state;
    Case *it = token_case(HEAD_TRAINS, TOKENS);
    const Tensor bits = loss_cells(it, 0);
    const size_t hot = 4 * (size_t)info_of(it, bits)->shape.dims[1];
    assert_int_equal(honest_values(it, bits)[hot], 1);
    expect_rejection(it, (Fault[]){{bits, hot, -1}, {bits, 0, 1}}, 2);
}

// A prover with any fault refuses no value.
static void expect_rejection_of_data(Case *it) {
    assert_int_equal(prove_and_verify(it, &(Fault){0}, 1), STATUS_REJECTED);
}

// A line's last token is never given to the model, so only the loss can hold it to the vocabulary.
// Its first enters no loss.
static void a_token_is_in_the_vocabulary(void **state) {
    (void)state;
    static const int64_t outside[] = {-1, VOCABULARY};
    static const struct {
        Head head;
        size_t place;
    } trials[] = {
        {HEAD_FROZEN, COUNT_OF(TOKENS) - 1}, {HEAD_TRAINS, COUNT_OF(TOKENS) - 1}, {HEAD_FROZEN, 0}};
    for (size_t i = 0; i < 2 * COUNT_OF(trials); i++) {
        int64_t *tokens = arena_copy(test_arena(), TOKENS, sizeof TOKENS);
        tokens[trials[i / 2].place] = outside[i % 2];
        expect_rejection_of_data(token_case(trials[i / 2].head, tokens));
    }
}

static Case *plain_sgd_case(const int64_t *targets) {
    Case *it = one_step("input x shape=3 scale=2 bits=4\n"
                        "weight w shape=3,3 scale=4 bits=16 trainable=1\nlinear y x w\n"
                        "output o y gradient_scale=12 gradient_bits=16",
                        1);
    it->claim.tuning = (Tuning){0};
    it->claim.bindings[ROLE_NEW_STATE].present = false;
    it->claim.labelled = true;
    it->claim.loss = LOSS_CROSS_ENTROPY;
    it->claim.data = (Secrets){read_sample, targets};
    case_lower(it);
    return it;
}

// At scale 12 their sum may be 16 under 1, or 15 over.
static void targets_are_a_distribution(void **state) {
    (void)state;
    static const int64_t fine[][3] = {{4096, 0, 0}, {1000, 3000, 80}, {1000, 3000, 111}};
    static const int64_t wrong[][3] = {
        {4097, -1, 0}, {28672, -12288, -12288}, {1000, 3000, 79}, {1000, 3000, 112}, {0}};
    static const char rule[] = "rescale y z scale=3 bits=4";
    for (size_t i = 0; i < COUNT_OF(fine); i++) {
        assert_ok(prove_and_verify(plain_case(rule, LOSS_CROSS_ENTROPY, fine[i]), NULL, 0));
        assert_ok(prove_and_verify(plain_sgd_case(fine[i]), NULL, 0));
    }
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        expect_rejection_of_data(plain_case(rule, LOSS_CROSS_ENTROPY, wrong[i]));
        expect_rejection_of_data(plain_sgd_case(wrong[i]));
    }
}

// Proves `done` under the context of the case's own claim.
static Status prove_as(Case *it, const Claim *done) {
    const void *told = it->lowered.statement.context;
    assert_ok(claim_lower(test_arena(), done, &it->lowered));
    it->lowered.statement.context = told;
    return prove_and_verify(it, NULL, 0);
}

// Nothing checks the slopes against the table, but they are the published graph's.
static void the_slopes_are_those_that_are_told(void **state) {
    (void)state;
    static const int64_t targets[] = {4096, -2000, 300};
    static const char rule[] = "constant curve shape=16 scale=4\nconstant slopes shape=16 scale=2\n"
                               "lookup y curve z slopes first=-8";
    Case *told = plain_case(rule, LOSS_MSE, targets), *done = plain_case(rule, LOSS_MSE, targets);
    assert_ok(prove_as(told, &done->claim));
    Node *slopes = done->graph.constants.at[1];
    int64_t *values = arena_copy(test_arena(), slopes->values, 16 * sizeof *values);
    values[7]--;
    slopes->values = values;
    assert_false(digest_equal(graph_digest(test_arena(), &done->graph), told->claim.subject));
    assert_int_equal(prove_as(told, &done->claim), STATUS_REJECTED);
}

// Otherwise a data commitment whose id says that it has no targets could supply some.
static void the_data_says_whether_it_has_targets(void **state) {
    (void)state;
    static const int64_t targets[] = {4096, 0, 0};
    Case *cases[] = {plain_case("rescale y z scale=3 bits=4", LOSS_MSE, targets),
                     token_case(HEAD_FROZEN, TOKENS)};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cases[i]->claim.labelled = !cases[i]->claim.labelled;
        assert_fails(claim_check(test_arena(), &cases[i]->claim), STATUS_BAD_INPUT, "with labels");
    }
}

// The same tokens, but with a longer prompt, so that one of the answer's enters no loss.
static void the_loss_covers_the_answers_that_are_told(void **state) {
    (void)state;
    static const Line shorter[] = {{3, 1}, {1, 2}};
    Case *it = token_case(HEAD_FROZEN, TOKENS);
    Claim done = it->claim;
    done.lines = shorter;
    assert_false(digest_equal(claim_digest(&done), claim_digest(&it->claim)));
    assert_int_equal(prove_as(it, &done), STATUS_REJECTED);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_gradient_in_each_rule),
        cmocka_unit_test(a_wrong_gradient_of_tokens),
        cmocka_unit_test(a_wrong_loss),
        cmocka_unit_test(a_one_hot_vector_marks_its_class),
        cmocka_unit_test(a_token_is_in_the_vocabulary),
        cmocka_unit_test(targets_are_a_distribution),
        cmocka_unit_test(the_slopes_are_those_that_are_told),
        cmocka_unit_test(the_data_says_whether_it_has_targets),
        cmocka_unit_test(the_loss_covers_the_answers_that_are_told),
    };
    return RUN_ON_BACKEND(tests);
}
