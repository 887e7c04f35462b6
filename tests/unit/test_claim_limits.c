// A verifier builds its claim from a prover's files, and the lowerings assume what these checks
// show. Each limit is tried where it still holds, and just past that.
#include <string.h>

#include "tests/support/cases.h"
#include "tests/support/harness.h"
#include "verifier/lowering/backward.h"

enum { SAME_ROWS = 2048 };

static Status read_constant(void *context, const Node *node, const int64_t **values) {
    static const int64_t decay[] = {8, 4, 2, 1}, hump[] = {4, 8, 2, 1}, odd[] = {7, 4, 2, 1};
    static const int64_t zeros[SAME_ROWS];
    (void)context;
    *values = strcmp(node->name, "decay") == 0  ? decay
              : strcmp(node->name, "hump") == 0 ? hump
              : strcmp(node->name, "odd") == 0  ? odd
                                                : zeros;
    return STATUS_OK;
}

// It must be refused for this reason, or with NULL be lowered.
static void expect(const Claim *claim, const char *reason) {
    Arena arena = {0};
    const Status status = claim_lower(&arena, claim, &(Lowered){0});
    arena_free(&arena);
    if (reason)
        assert_fails(status, STATUS_BAD_INPUT, reason);
    else
        assert_ok(status);
}

// For a claim that is too large to lower here.
static void expect_checked(const Claim *claim, const char *reason) {
    if (reason)
        assert_fails(claim_check(test_arena(), claim), STATUS_BAD_INPUT, reason);
    else
        assert_ok(claim_check(test_arena(), claim));
}

// ---- Training ----

static Claim tuning_of(const char *text) {
    Claim claim = case_about(text, read_constant, CLAIM_TRAINING)->claim;
    claim.bindings[ROLE_DATA].present = claim.bindings[ROLE_NEW_MODEL].present = true;
    claim.bindings[ROLE_NEW_STATE].present = true;
    claim.samples = claim.batch = claim.steps = 1;
    claim.learning_rate = 0.01;
    claim.tuning = tuning_default(OPTIMISER_SGD);
    return claim;
}

// `rule` makes y from z, which has 2 elements.
static Claim samples_through(const char *rule) {
    Claim claim = tuning_of(arena_printf(
        test_arena(),
        "input x shape=2 scale=2 bits=4\nweight w shape=2 scale=4 bits=16 trainable=1\n"
        "constant decay shape=4 scale=3\nconstant hump shape=4 scale=3\n"
        "constant odd shape=4 scale=3\nconstant none shape=4 scale=3\n"
        "mul p x w\nrescale z p scale=1 bits=2\n%s\noutput o y",
        rule));
    claim.labelled = true;
    return claim;
}

#define PLAIN "add y z z"

// `rule` makes y from e, which has an element for each of the 3 tokens.
static Claim lines_through(const char *rule, int max, Line line) {
    Claim claim =
        tuning_of(arena_printf(test_arena(),
                               "tokens t vocabulary=3 max=%d\nconstant decay shape=4 scale=3\n"
                               "constant odd shape=4 scale=3\n"
                               "weight rows shape=3,3 scale=4 bits=8 trainable=1\n"
                               "lookup e rows t\nreshape q e shape=1,3\n%s\noutput o y",
                               max, rule));
    claim.lines = arena_copy(test_arena(), &line, sizeof line);
    claim.loss = LOSS_CROSS_ENTROPY;
    return claim;
}

#define LOGITS "add y e e"

static void a_node_has_what_its_backward_rule_needs(void **state) {
    (void)state;
    static const struct {
        const char *rule, *reason;
    } trials[] = {
        {"div y z z scale=2 bits=8 gradient=8,20,8,20"},
        {"div y z z scale=2 bits=8 gradient=8,20", "needs four numbers"},
        {"sqrt y z scale=2 gradient=8,20,8,20"},
        {"sqrt y z scale=2", "needs four numbers"},
        {"rescale y z scale=0 bits=4 gradient=8,20"},
        {"rescale y z scale=0 bits=4 gradient=8,20,8,20", "not the end of a norm"},
        {"lookup y decay z hump first=-2"},
        {"lookup y decay z first=-2", "it has no slopes"},
        {"exponentials y z decay axis=0 shift=0 bits=2"},
        {"exponentials y z hump axis=0 shift=0 bits=2", "does not start with its greatest"},
        {"exponentials y z odd axis=0 shift=0 bits=2", "does not start with its greatest"},
        {"exponentials y z none axis=0 shift=0 bits=2", "does not start with its greatest"},
        {"constant same shape=256 scale=0\ntake y z same axis=0"},
        {"constant same shape=2048 scale=0\ntake y z same axis=0", "so many repeated rows"},
        {"less y z x", "no trainable weights"},
        {PLAIN "\noutput second z", "labels need a model with one output"},
    };
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        const Claim claim = samples_through(trials[i].rule);
        expect(&claim, trials[i].reason);
    }
}

// Its rule adds the gradient up over the samples.
static void a_layers_matrix_is_the_same_for_all_samples(void **state) {
    (void)state;
    static const char *const rules[] = {
        "reshape m z shape=1,2\nlinear y x m",
        "reshape m z shape=1,1,2\nreshape u x shape=1,2\nconv y u m strides=1 pads=0,0 dilations=1",
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        Claim claim = samples_through(rules[i]);
        expect(&claim, NULL);
        claim.batch = 2;
        expect(&claim, "differ from one sample to the next");
    }
}

static void a_cross_entropy_has_a_list_of_logits(void **state) {
    (void)state;
    static const struct {
        const char *rule, *reason;
    } trials[] = {
        {"reshape y z shape=1,2,1"},
        {"expand y z shape=2,2", "one list of 2 or more"},
        {"sum y z axes=0", "one list of 2 or more"},
        {"constant fine shape= scale=67\nadd a z fine\nrescale y a scale=68 bits=50"},
        {"constant fine shape= scale=67\nadd a z fine\nrescale y a scale=69 bits=50", "too fine"},
    };
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        Claim claim = samples_through(trials[i].rule);
        claim.loss = LOSS_CROSS_ENTROPY;
        expect(&claim, trials[i].reason);
    }
}

static void a_model_with_tokens_has_what_its_loss_needs(void **state) {
    (void)state;
    static const struct {
        const char *rule, *reason;
    } trials[] = {
        {"attention y q q q decay shift=0 bits=3 gradient=8,20,8,20"},
        {"attention y q q q decay shift=0 bits=3 gradient=8,20", "needs four numbers"},
        {"attention y q q q odd shift=0 bits=3 gradient=8,20,8,20", "start with its greatest"},
        {"slice y e starts=0 steps=1 shape=2", "a logit for each token"},
        {"add y q q", "a logit for each token"},
        {LOGITS "\noutput second e", "with one output"},
    };
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        const Claim claim = lines_through(trials[i].rule, 4, (Line){1, 1});
        expect(&claim, trials[i].reason);
    }
    Claim claim = lines_through(LOGITS, 4, (Line){1, 1});
    claim.loss = LOSS_MSE;
    expect(&claim, "trains on cross-entropy");
}

// Past the graph's maximum, an attention's count of its top scores could wrap round.
static void a_line_fits_the_model_and_a_sheet(void **state) {
    (void)state;
    static const struct {
        int max;
        Line line;
        bool fits;
    } trials[] = {
        {4, {2, 3}, true},
        {4, {3, 3}},
        {4, {0, 2}},
        {4, {2, 0}},
        {4, {UINT32_MAX, 3}},
        {2 * LINE_MAX_TOKENS, {1, LINE_MAX_TOKENS}, true},
        {2 * LINE_MAX_TOKENS, {2, LINE_MAX_TOKENS}},
    };
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        const Claim claim = lines_through(LOGITS, trials[i].max, trials[i].line);
        expect(&claim, trials[i].fits ? NULL : "needs a prompt and an answer");
    }
    enum { MOST = DATA_MAX_TOKENS / LINE_MAX_TOKENS };
    Claim claim = lines_through(LOGITS, LINE_MAX_TOKENS, (Line){0});
    Line *lines = ARENA_ALLOC(test_arena(), Line, MOST + 1);
    for (size_t i = 0; i <= MOST; i++)
        lines[i] = (Line){1, LINE_MAX_TOKENS - 1};
    claim.lines = lines;
    for (claim.samples = MOST; claim.samples <= MOST + 1; claim.samples++)
        expect_checked(&claim, claim.samples > MOST ? "takes lines of at most" : NULL);
}

// Each line fills a sheet. The nodes after the logits count, though none is lowered.
static void the_sheets_are_bounded(void **state) {
    (void)state;
    enum { NODES = 1 << 15, MOST = CLAIM_MAX_NODE_VISITS / NODES };
    Bytes *rule = arena_bytes(test_arena());
    bytes_append(rule, LOGITS, strlen(LOGITS));
    for (size_t i = lines_through(LOGITS, 1, (Line){0}).graph->nodes.count; i < NODES; i++) {
        const char *line = arena_printf(test_arena(), "\nadd d%zu e e", i);
        bytes_append(rule, line, strlen(line) + (i + 1 == NODES));
    }
    Claim claim = lines_through((const char *)rule->items, 1024, (Line){1024, 1});
    for (claim.batch = MOST; claim.batch <= MOST + 1; claim.batch++)
        expect(&claim, claim.batch > MOST ? "too often" : NULL);
}

static void lines_serve_only_to_tune_a_model_with_tokens(void **state) {
    (void)state;
    const Claim fine = lines_through(LOGITS, 4, (Line){1, 1});
    Claim claim = fine;
    claim.lines = NULL;
    expect(&claim, "is trained on lines");
    claim = fine;
    claim.kind = CLAIM_INFERENCE;
    expect(&claim, "serve only to train");
    claim = fine;
    claim.tuning = (Tuning){0};
    expect(&claim, "needs an optimizer");
    claim = samples_through(PLAIN);
    claim.lines = fine.lines;
    expect(&claim, "serve only to train");
}

static void tuning_names_its_commitments(void **state) {
    (void)state;
    static const Role roles[] = {ROLE_DATA, ROLE_NEW_MODEL, ROLE_STATE, ROLE_NEW_STATE};
    for (size_t before = 0; before < 2; before++) {
        Claim fine = samples_through(PLAIN);
        fine.tuning.steps_before = before;
        fine.bindings[ROLE_STATE].present = before > 0;
        expect(&fine, NULL);
        for (size_t i = 0; i < COUNT_OF(roles); i++) {
            Claim claim = fine;
            claim.bindings[roles[i]].present = !claim.bindings[roles[i]].present;
            expect(&claim, roles[i] == ROLE_DATA ? "needs private data" : "needs its state");
        }
        fine.format = &FORMAT_1;
        expect(&fine, "format 1 proves only plain SGD");
    }
}

static void the_samples_and_steps_are_bounded(void **state) {
    (void)state;
    static const struct {
        size_t samples, batch, steps;
        const char *reason;
    } trials[] = {
        {1, 1 << 20, 16},
        {1 << 24, 1, 1},
        {0, 1, 1, "samples of this model, not 0"},
        {1, 0, 1, "a batch of this model takes"},
        {1, 1, 0, "steps of this model, not 0"},
        {1, (1 << 20) + 1, 1, "a batch takes at most"},
        {1, 1 << 20, 17, "a batch takes at most"},
        {(1 << 24) + 1, 1, 1, "can be shuffled"},
    };
    Claim claim = samples_through(PLAIN);
    claim.tuning.shuffled = true;
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        claim.samples = trials[i].samples;
        claim.batch = trials[i].batch;
        claim.steps = trials[i].steps;
        expect_checked(&claim, trials[i].reason);
    }
}

// The verdict leaves out a setting that the optimiser does not have.
static void a_setting_is_in_range_and_the_optimisers_own(void **state) {
    (void)state;
    static const struct {
        Tuning tuning;
        const char *reason;
    } trials[] = {
        {{.optimiser = {OPTIMISER_ADAMW, 0.999999, 0.001}, .epsilon = 1}},
        {{.optimiser = {OPTIMISER_ADAMW, 1, 0.5}}, "the momentum and beta2 must"},
        {{.optimiser = {OPTIMISER_ADAMW, 0.5, 1}}, "the momentum and beta2 must"},
        {{.optimiser = {OPTIMISER_ADAMW}, .epsilon = 2}, "epsilon must"},
        {{.optimiser = {OPTIMISER_SGD, 0.5}}, "a momentum needs"},
        {{.optimiser = {OPTIMISER_MOMENTUM, 0.5, 0.5}}, "beta2 needs"},
        {{.epsilon = 0.5}, "epsilon needs"},
        {{.weight_decay = 100, .clip = 1e4, .lg_loss_scale = -MAX_LG_LOSS_SCALE}},
        {{.weight_decay = -0.5}, "the weight decay must"},
        {{.clip = -1}, "the norm to clip to must"},
        {{.lg_loss_scale = MAX_LG_LOSS_SCALE + 1}, "the loss scale must"},
        {{.start = MAX_TOTAL_STEPS}},
        {{.start = MAX_TOTAL_STEPS + 1}, "starts past"},
    };
    Claim claim = samples_through(PLAIN);
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        claim.tuning = trials[i].tuning;
        claim.tuning.present = true;
        expect(&claim, trials[i].reason);
    }
}

// ---- Inference on a graph with tokens ----

// `rule` makes y from e, which has an element for each of the 3 tokens.
static Claim inference_through(const char *rule, int scale) {
    return case_about(arena_printf(test_arena(),
                                   "tokens t vocabulary=3 max=4\n"
                                   "weight rows shape=3,3 scale=%d bits=8\nlookup e rows t\n%s\n"
                                   "output o y",
                                   scale, rule),
                      read_constant, CLAIM_INFERENCE)
        ->claim;
}

static Claim asked(Claim claim, Request request) {
    claim_set_requests(&claim, (Requests){arena_copy(test_arena(), &request, sizeof request), 1});
    return claim;
}

static const int64_t ZEROS[REQUEST_MAX_STOPS + 1];
static const Request SHORT = {
    .id = "", .prompt = {ZEROS, 1}, .answer = {ZEROS, 1}, .max_tokens = 1};

static void requests_need_logits(void **state) {
    (void)state;
    static const struct {
        const char *rule;
        int scale;
        const char *reason;
    } trials[] = {
        {LOGITS, 0},
        {LOGITS, LOGIT_MAX_SCALE},
        {LOGITS, -1, "fractional bits"},
        {LOGITS, LOGIT_MAX_SCALE + 1, "fractional bits"},
        {"slice y e starts=0 steps=1 shape=2", 0, "the place of their maximum"},
        {"expand y e shape=2,3", 0, "the place of their maximum"},
        {LOGITS "\noutput second e", 0, "the place of their maximum"},
    };
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        const Claim claim = asked(inference_through(trials[i].rule, trials[i].scale), SHORT);
        expect(&claim, trials[i].reason);
    }
    const Claim without_tokens = asked(samples_through(PLAIN), SHORT);
    expect(&without_tokens, "requests need a language model");
}

static void expect_request(Request request, const char *reason) {
    const Claim claim = asked(inference_through(LOGITS, 4), request);
    expect(&claim, reason);
}

// With a top-p over 1, the prefix could pass top-k's.
static void a_request_is_in_range(void **state) {
    (void)state;
    static const struct {
        Sampler sampling;
        const char *reason;
    } samplers[] = {
        {{MAX_TEMPERATURE, 0, MILLION - 1, "1"}},
        {{MAX_TEMPERATURE + 1, 0, 0, "1"}, "out of range"},
        {{1, 0, MILLION, "1"}, "out of range"},
        {{1}, "needs a seed"},
        {{1, 0, 0, ""}, "a seed has 1 to"},
    };
    Request request = SHORT;
    for (size_t i = 0; i < COUNT_OF(samplers); i++) {
        request.sampling = samplers[i].sampling;
        expect_request(request, samplers[i].reason);
    }
    request = SHORT;
    for (request.prompt.count = 0; request.prompt.count <= 5; request.prompt.count++)
        expect_request(request, request.prompt.count == 0   ? "the prompt is empty"
                                : request.prompt.count == 5 ? "the prompt is too long"
                                                            : NULL);
    request = SHORT;
    request.max_tokens = 0;
    expect_request(request, "max_tokens must be");
    request = SHORT;
    for (int over = 0; over < 2; over++) {
        request.id = arena_printf(test_arena(), "%0*d", REQUEST_MAX_TEXT_BYTES + over, 0);
        expect_request(request, over ? "an id has at most" : NULL);
    }
    request = SHORT;
    for (size_t over = 0; over < 2; over++) {
        request.stops = (Tokens){ZEROS, REQUEST_MAX_STOPS + over};
        expect_request(request, over ? "stop tokens" : NULL);
    }
}

static void the_requests_are_bounded(void **state) {
    (void)state;
    enum { LONG = 2 * REQUESTS_MAX_TOKENS / MAX_REQUESTS };
    Claim claim = case_about("tokens t vocabulary=3 max=512\nweight y shape=3 scale=0 bits=8\n"
                             "output o y",
                             NULL, CLAIM_INFERENCE)
                      ->claim;
    const int64_t *zeros = ARENA_ALLOC(test_arena(), int64_t, LONG);
    Request *requests = ARENA_ALLOC(test_arena(), Request, MAX_REQUESTS + 1);
    for (size_t i = 0; i <= MAX_REQUESTS; i++) {
        requests[i] = SHORT;
        requests[i].id = arena_printf(test_arena(), "%zu", i);
    }
    for (size_t over = 0; over < 2; over++) {
        claim_set_requests(&claim, (Requests){requests, MAX_REQUESTS + over});
        expect_checked(&claim, over ? "at most 65536 requests" : NULL);
    }
    for (size_t i = 0; i < MAX_REQUESTS / 2; i++)
        requests[i].prompt = (Tokens){zeros, LONG};
    for (size_t over = 0; over < 2; over++) {
        claim_set_requests(&claim, (Requests){requests, MAX_REQUESTS / 2 + over});
        expect_checked(&claim, over ? "at most 16777216 tokens" : NULL);
    }
}

static void a_claim_of_requests_holds_nothing_else(void **state) {
    (void)state;
    Claim fine = asked(inference_through(LOGITS, 4), SHORT);
    fine.within = MAX_WITHIN;
    expect(&fine, NULL);
    Claim wrong[] = {fine, fine, fine, fine, fine, fine};
    wrong[0].kind = CLAIM_TRAINING;
    wrong[1].samples = 0;
    wrong[2].batch = 2;
    wrong[3].labelled = true;
    wrong[4].generated = 1;
    wrong[5].lines = &(Line){1, 1};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        expect(&wrong[i], "not those of its requests");
    Claim claim = fine;
    claim.within++;
    expect(&claim, "--within is at most");
    claim = fine;
    claim.bindings[ROLE_DATA].present = true;
    expect(&claim, "if, and only if");
    fine.requests.at->is_private = true;
    expect(&fine, "if, and only if");
}

static void prompts_have_a_length_and_go_one_at_a_time(void **state) {
    (void)state;
    Claim claim = inference_through(LOGITS, 4);
    claim.samples = 2;
    claim.batch = 1;
    expect(&claim, "the length of its prompts");
    assert_ok(claim_set_prompt(test_arena(), &claim, 2, 0));
    expect(&claim, NULL);
    claim.batch = 2;
    expect(&claim, "one sample per batch");
}

static Status set_prompt(const char *rule, size_t generated) {
    Claim claim = inference_through(rule, 4);
    return claim_set_prompt(test_arena(), &claim, 1, generated);
}

static void the_outputs_suit_the_claim_on_prompts(void **state) {
    (void)state;
    assert_ok(set_prompt("reshape y e shape=1,1,1,1,3", 0));
    assert_fails(set_prompt("reshape y e shape=1,1,1,1,1,3", 0), STATUS_BAD_INPUT, "no room");
    assert_ok(set_prompt("expand y e shape=1,3", 1));
    assert_fails(set_prompt("expand y e shape=2,3", 1), STATUS_BAD_INPUT, "with one output");
    assert_fails(set_prompt(LOGITS "\noutput second e", 1), STATUS_BAD_INPUT, "with one output");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_has_what_its_backward_rule_needs),
        cmocka_unit_test(a_layers_matrix_is_the_same_for_all_samples),
        cmocka_unit_test(a_cross_entropy_has_a_list_of_logits),
        cmocka_unit_test(a_model_with_tokens_has_what_its_loss_needs),
        cmocka_unit_test(a_line_fits_the_model_and_a_sheet),
        cmocka_unit_test(the_sheets_are_bounded),
        cmocka_unit_test(lines_serve_only_to_tune_a_model_with_tokens),
        cmocka_unit_test(tuning_names_its_commitments),
        cmocka_unit_test(the_samples_and_steps_are_bounded),
        cmocka_unit_test(a_setting_is_in_range_and_the_optimisers_own),
        cmocka_unit_test(requests_need_logits),
        cmocka_unit_test(a_request_is_in_range),
        cmocka_unit_test(the_requests_are_bounded),
        cmocka_unit_test(a_claim_of_requests_holds_nothing_else),
        cmocka_unit_test(prompts_have_a_length_and_go_one_at_a_time),
        cmocka_unit_test(the_outputs_suit_the_claim_on_prompts),
    };
    return RUN_ON_HOST(tests);
}
