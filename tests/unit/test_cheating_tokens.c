// Provers that cheat on a graph with tokens.
// labels: slow
#include <string.h>

#include "files/samples.h"
#include "tests/support/cases.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"

enum { VOCABULARY = 5, MAX_TOKENS = 800, SMALL_SEGMENTS = 2000, LAST_KEY = (1 << 7) - 1 };

// `choices` has a row of logits for each token. After token 0, tokens 1 and 3 are tied as the best;
// after token 4, the best is outside the vocabulary.
static Status read_constant(void *context, const Node *node, const int64_t **values) {
    static const int64_t decay[] = {64, 40, 23, 14, 8, 5, 3, 2, 1};
    static const int64_t choices[VOCABULARY][6] = {
        {0, 5, 4, 5}, {0, 0, 3}, {3}, {0, 0, 0, 0, 3}, {0, 0, 0, 0, 0, 3}};
    (void)context;
    *values = strcmp(node->name, "decay") == 0 ? decay : (const int64_t *)choices;
    return STATUS_OK;
}

static Status read_weight(const void *source, const Node *node, size_t first, size_t count,
                          int64_t *values) {
    (void)source;
    const int64_t half = (int64_t)1 << (node->attributes.bits - 1);
    uint64_t random = (node->index << 32) + first;
    for (size_t i = 0; i < count; i++)
        values[i] = test_draw(&random, 2 * half) - half;
    return STATUS_OK;
}

static Status read_prompt(const void *prompt, const Node *node, size_t first, size_t count,
                          int64_t *values) {
    (void)node;
    memcpy(values, (const int64_t *)prompt + first, count * sizeof *values);
    return STATUS_OK;
}

typedef struct {
    size_t prompt, generated;
    uint64_t segment_cells;
    bool is_private;
} Sizes;

// The prompt is 0, 1, 2, ..., over and over.
static Case *token_case(const char *lines, Sizes request) {
    Arena *arena = test_arena();
    Case *it = case_about(
        arena_printf(arena, "tokens t vocabulary=%d max=%d\n%s", VOCABULARY, MAX_TOKENS, lines),
        read_constant, CLAIM_INFERENCE);
    Claim *claim = &it->claim;
    claim->weights.read = read_weight;
    claim->samples = claim->batch = 1;
    claim->segment_cells = request.segment_cells ? request.segment_cells : DEFAULT_SEGMENT_CELLS;
    assert_ok(claim_set_prompt(arena, claim, request.prompt, request.generated));
    ports_allocate(arena, &claim->inputs, 1);
    ports_allocate(arena, &claim->outputs, 1);
    for (size_t i = 0; i < request.prompt; i++)
        claim->inputs.values[0][i] = (int64_t)(i % VOCABULARY);
    claim->continuation = claim->outputs.values[0];
    claim->bindings[ROLE_DATA].present = request.is_private;
    claim->data = (Secrets){read_prompt, claim->inputs.values[0]};
    case_lower(it);
    return it;
}

// Two heads share one head of keys. The output is [tokens, 2 heads x 2 channels].
#define ATTENTION                                                                                  \
    "constant decay shape=9 scale=6\nweight rows shape=5,4 scale=0 bits=3\n"                       \
    "weight places shape=800,1,2 scale=0 bits=12\nlookup e rows t\nreshape q e shape=2,2\n"        \
    "slice k q starts=1,0 steps=1,1 shape=1,2\nplace v places\n"                                   \
    "attention a q k v decay shift=2 bits=7\noutput o a"
enum { OUTPUTS = 4 };

static const TensorInfo *info_of(const Case *it, Tensor tensor) {
    return tensor_info(it->circuit, tensor);
}

static size_t elements_of(const Case *it, Tensor tensor) {
    return shape_elements(&info_of(it, tensor)->shape);
}

static bool is_in_node(const Case *it, Tensor tensor, const char *name) {
    return strstr(label_of(it, tensor), arena_printf(test_arena(), "node \"%s\"", name));
}

// The next tensor of this kind in a node, or NO_TENSOR.
static Tensor next_in(const Case *it, const char *node, TensorKind kind, Tensor after) {
    for (Tensor t = after + 1; (size_t)t < it->circuit->tensors.count; t++)
        if (info_of(it, t)->kind == kind && is_in_node(it, t, node))
            return t;
    return NO_TENSOR;
}

// The cells of one block of scores, which lie as [heads, keys, queries].
typedef struct {
    Tensor distance, remainder, numerators;
} Scores;

static Scores next_scores(const Case *it, Tensor after) {
    const Tensor found = next_in(it, "a", TENSOR_TABLE_HINT, after);
    if (!found)
        return (Scores){0};
    const Tensor distance = info_of(it, found)->inputs[1];
    return (Scores){distance, next_in(it, "a", TENSOR_REMAINDER, distance), found + 1};
}

static Tensor mean_of(const Case *it) {
    return next_in(it, "a", TENSOR_CELLS, last_of_kind(it, TENSOR_PAIR_HINT));
}

static void assert_rejected_by(Case *it, const Fault *faults, size_t count, const char *check) {
    assert_fails(prove_and_verify(it, faults, count), STATUS_REJECTED, check);
}

// Too high, no distance is zero, and the prover could lower the precision at will. Too low, a
// distance is -1; or it is called 0, and its remainder is negative. The first query has one key.
static void the_ceiling_is_the_top_scores(void **state) {
    (void)state;
    Case *it = token_case(ATTENTION, (Sizes){.prompt = 3});
    assert_ok(prove_and_verify(it, NULL, 0));
    const Tensor ceiling = next_in(it, "a", TENSOR_CELLS, NO_TENSOR);
    const Scores scores = next_scores(it, NO_TENSOR);
    assert_rejected_by(it, &(Fault){ceiling, 0, 1}, 1, BY_RANGES);
    assert_rejected_by(it, &(Fault){ceiling, 0, -1}, 1, BY_RANGES);
    assert_rejected_by(it, (Fault[]){{ceiling, 0, -1}, {scores.distance, 0, 1}}, 2, BY_RANGES);
    assert_rejected_by(it, (Fault[]){{ceiling, 0, 1}, {scores.numerators, 0, 1}}, 2, BY_RANGES);
}

// Key 1 is made to count for query 0, in each way that there is, and the first output moves.
static void a_masked_score_cannot_count(void **state) {
    (void)state;
    enum { TOKENS = 3, SCORE = 1 * TOKENS + 0, ROW_1 = 40 << 10 };
    Case *it = token_case(ATTENTION, (Sizes){.prompt = TOKENS});
    assert_ok(prove_and_verify(it, NULL, 0));
    const int64_t honest = it->claim.outputs.values[0][0];
    const Scores scores = next_scores(it, NO_TENSOR);
    assert_int_equal(honest_values(it, scores.distance)[SCORE], LAST_KEY);
    assert_int_equal(honest_values(it, scores.numerators)[SCORE], 0);
    const Tensor mask = next_in(it, "a", TENSOR_PUBLIC, NO_TENSOR); // of 4 x 4
    const Fault cheats[][2] = {
        {{scores.numerators, SCORE, ROW_1}},
        {{scores.distance, SCORE, 1 - LAST_KEY}},
        {{scores.distance, SCORE, 1 - LAST_KEY}, {scores.remainder, SCORE, 4 * (1 - LAST_KEY)}},
        {{mask, 1 * 4 + 0, 1}},
    };
    for (size_t i = 0; i < COUNT_OF(cheats); i++) {
        expect_rejection(it, cheats[i], cheats[i][1].tensor ? 2 : 1);
        assert_int_not_equal(it->claim.outputs.values[0][0], honest);
    }
}

static void the_mean_is_rounded_one_way(void **state) {
    (void)state;
    Case *it = token_case(ATTENTION, (Sizes){.prompt = 3});
    assert_ok(prove_and_verify(it, NULL, 0));
    const size_t last = 3 * OUTPUTS - 1;
    const int64_t honest = it->claim.outputs.values[0][last];
    for (int64_t step = -1; step <= 1; step += 2) {
        assert_rejected_by(it, &(Fault){mean_of(it), last, step}, 1, BY_RANGES);
        assert_int_equal(it->claim.outputs.values[0][last], honest + step);
    }
}

// Three sheets, of which the last has one token, meet in six blocks.
static void nothing_in_any_sheet_is_free(void **state) {
    (void)state;
    static const struct {
        TensorKind kind;
        size_t least;
    } kinds[] = {
        {TENSOR_CELLS, 2 * 6 + 4 * 3}, {TENSOR_REMAINDER, 6 + 2 * 3}, {TENSOR_PRODUCT, 18}};
    Case *it = token_case(ATTENTION, (Sizes){.prompt = 33, .segment_cells = SMALL_SEGMENTS});
    assert_true(it->circuit->segments.count > 1);
    assert_ok(prove_and_verify(it, NULL, 0));
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t attacked = 0;
        for (Tensor t = NO_TENSOR; (t = next_in(it, "a", kinds[i].kind, t));) {
            // The product in a masked block's top is only for the hint.
            if (info_of(it, t + 1)->kind == TENSOR_LINEAR &&
                info_of(it, t + 2)->kind == TENSOR_MAXIMUM_HINT)
                continue;
            // A step that stays within a digit's range, so that more than its range must object.
            const size_t at = elements_of(it, t) - 1;
            const int64_t step = honest_values(it, t)[at] < info_of(it, t)->bounds.high ? 1 : -1;
            expect_rejection(it, &(Fault){t, at, step}, 1);
            attacked++;
        }
        assert_true(attacked >= kinds[i].least);
    }
}

// One sheet of two tiles: the second meets the first, and then itself.
static void every_block_of_a_tile_is_checked(void **state) {
    (void)state;
    Case *it = token_case(ATTENTION, (Sizes){.prompt = 490});
    assert_ok(prove_and_verify(it, NULL, 0));
    size_t blocks = 0;
    for (Scores block = {0}; (block = next_scores(it, block.numerators)).distance; blocks++)
        expect_rejection(it, &(Fault){block.distance, elements_of(it, block.distance) - 1, 1}, 1);
    assert_int_equal(blocks, 3);
}

// On each side of the edges between tiles and between sheets.
static void no_token_reaches_an_earlier_one(void **state) {
    (void)state;
    static const size_t places[] = {1, 15, 16, 255, 256, 511, 512, 529};
    static const uint64_t segments[] = {SMALL_SEGMENTS, DEFAULT_SEGMENT_CELLS};
    const size_t length = 530, bytes = OUTPUTS * sizeof(int64_t);
    const int64_t *first = NULL;
    for (size_t s = 0; s < COUNT_OF(segments); s++) {
        Case *it = token_case(ATTENTION, (Sizes){length, .segment_cells = segments[s]});
        int64_t *tokens = it->claim.inputs.values[0], *outputs = it->claim.outputs.values[0];
        assert_ok(circuit_run(test_cluster(), it->circuit, NULL));
        first = first ? first : arena_copy(test_arena(), outputs, length * bytes);
        assert_memory_equal(outputs, first, length * bytes);
        for (size_t i = 0; i < COUNT_OF(places); i++) {
            const size_t place = places[i];
            tokens[place] = (int64_t)((place + 1) % VOCABULARY);
            assert_ok(circuit_run(test_cluster(), it->circuit, NULL));
            assert_memory_equal(outputs, first, place * bytes);
            assert_memory_not_equal(outputs + place * OUTPUTS, first + place * OUTPUTS, bytes);
            tokens[place] = (int64_t)(place % VOCABULARY);
        }
    }
}

// In each of three sheets, the prover gives the first token the row of place 0, or of place 1.
static void a_token_has_the_row_of_its_place(void **state) {
    (void)state;
    Case *it = token_case("weight places shape=800 scale=0 bits=12\nplace p places\noutput o p",
                          (Sizes){.prompt = 40, .segment_cells = 1});
    int64_t rows[40];
    assert_ok(read_weight(NULL, it->graph.weights.at[0], 0, COUNT_OF(rows), rows));
    assert_ok(prove_and_verify(it, NULL, 0));
    assert_memory_equal(it->claim.outputs.values[0], rows, sizeof rows);
    size_t place = 0;
    for (Tensor t = NO_TENSOR; (t = next_in(it, "p", TENSOR_VIEW, t)); place += 16) {
        const int64_t other = rows[place == 0];
        assert_rejected_by(it, &(Fault){t, 0, other - rows[place]}, 1, BY_RELATIONS);
        assert_int_equal(it->claim.outputs.values[0][place], other);
    }
    assert_int_equal(place, 48);
}

// The table has rows for the tokens -1 to 7, so the lookup has no objection.
#define ROOMY_TABLE "weight rows shape=9 scale=0 bits=4\nlookup e rows t first=-1\noutput o e"

// So that the prover's own check of the public values lets the tokens pass.
static void widen_public_bounds(Case *it) {
    for (size_t t = 1; t < it->circuit->tensors.count; t++) {
        TensorInfo *info = &it->circuit->tensors.items[t];
        if (info->kind == TENSOR_PUBLIC && info->bounds.high == VOCABULARY - 1)
            info->bounds = (Bounds){-1, 7};
    }
}

static void a_prompt_stays_in_the_vocabulary(void **state) {
    (void)state;
    static const int64_t tokens[] = {-1, VOCABULARY, 7};
    for (int is_private = 0; is_private < 2; is_private++) {
        Case *it = token_case(ROOMY_TABLE, (Sizes){VOCABULARY, .is_private = is_private});
        assert_ok(prove_and_verify(it, NULL, 0));
        widen_public_bounds(it);
        for (size_t i = 0; i < COUNT_OF(tokens); i++) {
            it->claim.inputs.values[0][2] = tokens[i];
            // A prover with any fault refuses no value.
            assert_rejected_by(it, &(Fault){0}, 1, is_private ? BY_RANGES : "past its width");
        }
    }
}

#define CHOICES "constant choices shape=5,6 scale=0\nlookup logits choices t\noutput o logits"

// The prover is given `tokens` as the continuation, and overwrites them with what it finds.
static Case *generating(size_t prompt, const int64_t *tokens, size_t count) {
    Case *it = token_case(CHOICES, (Sizes){prompt, count});
    memcpy(it->claim.outputs.values[0], tokens, count * sizeof *tokens);
    return it;
}

static void a_generated_token_stays_in_the_vocabulary(void **state) {
    (void)state;
    Case *it = generating(4, (int64_t[]){4}, 1);
    assert_ok(prove_and_verify(it, NULL, 0));
    it = generating(4, (int64_t[]){4, 5}, 2);
    widen_public_bounds(it);
    assert_rejected_by(it, NULL, 0, "past its width");
    assert_int_equal(it->claim.outputs.values[0][1], 5);
}

// The bits before the choice are set to name token 3, which is as good, or 2 or 0, which are worse.
static void a_generated_token_is_the_first_best(void **state) {
    (void)state;
    assert_ok(prove_and_verify(generating(1, (int64_t[]){1}, 1), NULL, 0));
    for (int64_t token = 0; token <= 3; token += token ? 1 : 2) {
        Case *it = generating(1, &token, 1);
        const Tensor before = last_of_kind(it, TENSOR_PAIR_HINT) + 1;
        const Tensor top = last_of_kind(it, TENSOR_MAXIMUM_HINT) - 2;
        assert_int_equal(honest_values(it, top)[0], 5);
        const int64_t logits[] = {0, 5, 4, 5};
        const Fault faults[] = {{before, 0, token > 0 ? 0 : -1},
                                {before, 1, token > 1},
                                {before, 2, token > 2},
                                {top, 0, logits[token] - 5}};
        for (size_t count = 3; count <= 4; count++) {
            expect_rejection(it, faults, count);
            assert_int_equal(it->claim.outputs.values[0][0], token);
        }
    }
}

// The prover says 1 and then 4, which is the choice after 3, and gives the model 3.
static void the_model_is_given_the_tokens_that_it_gives(void **state) {
    (void)state;
    assert_ok(prove_and_verify(generating(1, (int64_t[]){1, 2}, 2), NULL, 0));
    Case *it = generating(1, (int64_t[]){1, 4}, 2);
    Tensor given = NO_TENSOR;
    while (info_of(it, ++given)->kind != TENSOR_PUBLIC ||
           info_of(it, given)->as.values != it->claim.continuation)
        ;
    expect_rejection(it, &(Fault){given, 0, 2}, 1);
    assert_memory_equal(it->claim.outputs.values[0], ((int64_t[]){1, 4}), 2 * sizeof(int64_t));
}

static void lengths_cannot_wrap_round(void **state) {
    (void)state;
    Case *it = token_case(CHOICES, (Sizes){.prompt = 1});
    assert_ok(claim_set_prompt(test_arena(), &it->claim, MAX_TOKENS, 1));
    assert_fails(claim_set_prompt(test_arena(), &it->claim, MAX_TOKENS, 2), STATUS_BAD_INPUT,
                 "1 to 800 tokens");
    assert_fails(claim_set_prompt(test_arena(), &it->claim, 3, SIZE_MAX), STATUS_BAD_INPUT,
                 "1 to 800 tokens");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ceiling_is_the_top_scores),
        cmocka_unit_test(a_masked_score_cannot_count),
        cmocka_unit_test(the_mean_is_rounded_one_way),
        cmocka_unit_test(nothing_in_any_sheet_is_free),
        cmocka_unit_test(every_block_of_a_tile_is_checked),
        cmocka_unit_test(no_token_reaches_an_earlier_one),
        cmocka_unit_test(a_token_has_the_row_of_its_place),
        cmocka_unit_test(a_prompt_stays_in_the_vocabulary),
        cmocka_unit_test(a_generated_token_stays_in_the_vocabulary),
        cmocka_unit_test(a_generated_token_is_the_first_best),
        cmocka_unit_test(the_model_is_given_the_tokens_that_it_gives),
        cmocka_unit_test(lengths_cannot_wrap_round),
    };
    return RUN_ON_BACKEND(tests);
}
