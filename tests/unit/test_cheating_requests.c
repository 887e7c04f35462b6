// Provers that cheat on the answers to requests. The model's logits are a row of a table, chosen by
// the last token, so every test can say what the true answer is.
// labels: slow
#include "tests/support/cases.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"
#include "verifier/private_prompt.h"
#include "verifier/statement.h"

enum { VOCABULARY = 5, SCALE = 2, MAX_TOKENS = 6, LAST_ROW = (1 << LG_WEIGHT_ROWS) - 1 };

// After token 0, the order is 1, 3, 2, 0, 4, with the first two tied. After token 4, the last
// logit is far under the others, and all are under 0, which is what lies past the vocabulary.
static const int64_t LOGITS[VOCABULARY][VOCABULARY] = {
    {0, 5, 4, 5, -2}, {0, 0, 3}, {3}, {0, 0, 0, 0, 3}, {-9, -8, -7, -6, -300000}};

static Status read_constant(void *context, const Node *node, const int64_t **values) {
    static const int64_t level[] = {1};
    (void)context;
    *values = strcmp(node->name, "level") == 0 ? level : (const int64_t *)LOGITS;
    return STATUS_OK;
}

#define BY_TABLE "lookup logits rows t\n"
// The mean of the rows of all tokens so far.
#define BY_ATTENTION                                                                               \
    "constant level shape=1 scale=0\nlookup e rows t\nreshape v e shape=1,5\n"                     \
    "reshape one level shape=1,1\nattention logits one one v level shift=0 bits=2\n"

static Tokens tokens_of(const char *digits) {
    int64_t *tokens = ARENA_ALLOC(test_arena(), int64_t, strlen(digits) + 1);
    for (size_t i = 0; digits[i]; i++)
        tokens[i] = digits[i] - '0';
    return (Tokens){tokens, strlen(digits)};
}

static Request request_of(const char *prompt, const char *answer) {
    return (Request){.id = prompt,
                     .prompt = tokens_of(prompt),
                     .answer = tokens_of(answer),
                     .max_tokens = strlen(answer)};
}

static Case *case_of(const char *lines, const Request *requests, size_t count) {
    Arena *arena = test_arena();
    Case *it = case_about(arena_printf(arena,
                                       "tokens t vocabulary=%d max=%d\n"
                                       "constant rows shape=5,5 scale=%d\n%soutput o logits",
                                       VOCABULARY, MAX_TOKENS, SCALE, lines),
                          read_constant, CLAIM_INFERENCE);
    claim_set_requests(&it->claim,
                       (Requests){arena_copy(arena, requests, count * sizeof *requests), count});
    it->claim.bindings[ROLE_DATA].present = requests_count_private(it->claim.requests) > 0;
    return it;
}

static Case *lowered(Request request) {
    Case *it = case_of(BY_TABLE, &request, 1);
    case_lower(it);
    return it;
}

// A fault that changes nothing makes the prover go on where an honest one would refuse.
static Status press_on(Case *it) {
    case_lower(it);
    return prove_and_verify(it, &(Fault){last_of_kind(it, TENSOR_CELLS), 0, 0}, 1);
}

static Tensor nth_of_kind(const Case *it, TensorKind kind, int number) {
    for (Tensor t = 1; (size_t)t < it->circuit->tensors.count; t++)
        if (tensor_info(it->circuit, t)->kind == kind && strstr(label_of(it, t), "output") &&
            number-- == 0)
            return t;
    fail_msg("the circuit has too few tensors of kind %d", kind);
    return NO_TENSOR;
}

static Tensor top_of(const Case *it) {
    return nth_of_kind(it, TENSOR_CELLS, 0);
}

// ---- Greedy ----

static void only_the_first_best_token_has_a_proof(void **state) {
    (void)state;
    for (int token = '0'; token < '0' + VOCABULARY; token++) {
        Case *it = lowered(request_of("0", (char[]){(char)token, 0}));
        // The committed top may be anything, such as the logit of the false token.
        for (int64_t delta = -1; delta <= 1; delta++)
            assert_int_equal(prove_and_verify(it, &(Fault){top_of(it), 0, delta}, 1),
                             token == '1' && delta == 0 ? STATUS_OK : STATUS_REJECTED);
    }
}

// The logit of token 2 is a quarter under the best, and that of token 3 is tied with it.
static void slack_admits_exactly_the_tokens_within_it(void **state) {
    (void)state;
    const struct {
        const char *answer;
        uint64_t within;
        Status status;
    } trials[] = {{"3", 1, STATUS_OK},
                  {"2", 249999, STATUS_REJECTED},
                  {"2", 250000, STATUS_OK},
                  {"0", 1249999, STATUS_REJECTED}};
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        const Request request = request_of("0", trials[i].answer);
        Case *it = case_of(BY_TABLE, &request, 1);
        it->claim.within = trials[i].within;
        assert_int_equal(press_on(it), trials[i].status);
        if (trials[i].status != STATUS_OK)
            expect_rejection(it, &(Fault){top_of(it), 0, -1}, 1);
    }
}

// The prover's circuit is that of a true claim, and then the claim is changed.
static void a_proof_serves_only_its_own_requests(void **state) {
    (void)state;
    for (int change = 0; change <= 8; change++) {
        Request request = request_of("0", "12");
        request.stops = tokens_of("2");
        Case *it = lowered(request);
        Request *shown = it->claim.requests.at;
        shown->id = change == 1 ? "other" : shown->id;
        shown->max_tokens += change == 2;
        shown->stops = tokens_of(change == 3 ? "24" : "2");
        shown->sampling.seed = change == 4 ? "1" : NULL;
        shown->sampling.top_k = change == 5;
        shown->sampling.top_p = change == 6;
        it->claim.within = change == 7;
        it->claim.nonce.words[0] = change == 8;
        assert_int_equal(prove_and_verify(it, NULL, 0), change ? STATUS_REJECTED : STATUS_OK);
    }
}

static void assert_never_verified(Case *it, const char *reason) {
    assert_fails(claim_verify(&it->claim, DEFAULT_MIN_BITS, (const uint8_t *)"", 0, &(double){0}),
                 STATUS_REJECTED, reason);
}

// The true tokens after 0 are 1, 2, 0, 1, 2, 0.
static void an_answer_ends_exactly_where_it_must(void **state) {
    (void)state;
    const struct {
        const char *answer, *stops;
        size_t max_tokens;
        const char *reason;
    } trials[] = {{"12", "2", 9},
                  {"120", "4", 3},
                  {"120120", "", 9},
                  {"1", "2", 9, "not with a stop token"},
                  {"12", "4", 3, "not with a stop token"},
                  {"12012", "", 9, "not with a stop token"},
                  {"", "2", 9, "has no answer"},
                  {"12012", "2", 9, "goes on after the stop token"},
                  {"120", "0", 2, "max_tokens is 2"},
                  {"1201201", "1", 9, "the model takes 6"},
                  {"15", "", 2, "outside the vocabulary"},
                  {"1/", "", 2, "outside the vocabulary"}};
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        Request request = request_of("0", trials[i].answer);
        request.stops = tokens_of(trials[i].stops);
        request.max_tokens = trials[i].max_tokens;
        Case *it = case_of(BY_TABLE, &request, 1);
        if (trials[i].reason)
            assert_never_verified(it, trials[i].reason);
        else
            assert_ok(press_on(it));
    }
    const Request twins[] = {request_of("0", "1"), request_of("0", "1")};
    assert_never_verified(case_of(BY_TABLE, twins, 2), "two requests have the id");
    const Request unknown = request_of("5", "0");
    assert_never_verified(case_of(BY_TABLE, &unknown, 1), "outside the vocabulary");
}

// Alone, the prompt 2 gives 0. After the tokens 0 0 it gives 1, as the first request shows. The two
// share a sheet, in either order.
static void one_request_cannot_reach_another(void **state) {
    (void)state;
    const Request joined = request_of("002", "1");
    assert_ok(press_on(case_of(BY_ATTENTION, &joined, 1)));
    for (size_t later = 0; later < 2; later++) {
        Request pair[2];
        pair[1 - later] = request_of("00", "1");
        pair[later] = request_of("2", "0");
        assert_ok(press_on(case_of(BY_ATTENTION, pair, 2)));
        pair[later] = request_of("2", "1");
        assert_int_equal(press_on(case_of(BY_ATTENTION, pair, 2)), STATUS_REJECTED);
    }
}

// In sheets of 16, the fourth request lies in the second, and the last goes on from there into the
// third. The first sheet ends with four tokens 0, which would turn either's answer to 1.
static void no_request_reaches_another_in_an_earlier_sheet(void **state) {
    (void)state;
    static const char *const prompts[] = {"000000", "000000", "000000", "2",
                                          "000000", "00000",  "222222"};
    static const size_t cheats[] = {3, 6, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(cheats); i++) {
        Request requests[COUNT_OF(prompts)];
        for (size_t r = 0; r < COUNT_OF(prompts); r++) {
            requests[r] = request_of(prompts[r], *prompts[r] == '0' || r == cheats[i] ? "1" : "0");
            requests[r].id = arena_printf(test_arena(), "%zu", r);
        }
        Case *it = case_of(BY_ATTENTION, requests, COUNT_OF(requests));
        it->claim.segment_cells = 2000;
        it->claim.fork_cells = 1 << 20;
        assert_int_equal(press_on(it), cheats[i] == SIZE_MAX ? STATUS_OK : STATUS_REJECTED);
    }
}

// ---- Sampling ----

static int64_t true_token(const Request *request) {
    const TokenWeights weights = token_weights(test_arena(), request->sampling.temperature, SCALE);
    return choose_token(&request->sampling, &weights, 0, LOGITS[request->prompt.at[0]], VOCABULARY);
}

// A request whose seed draws `token`.
static Request drawing(const char *prompt, Sampler sampling, int64_t token) {
    Request request = request_of(prompt, (char[]){(char)('0' + token), 0});
    request.sampling = sampling;
    for (int seed = 0; seed < 1000; seed++) {
        request.sampling.seed = arena_printf(test_arena(), "%d", seed);
        if (true_token(&request) == token)
            return request;
    }
    fail_msg("no seed draws token %d", (int)token);
    return request;
}

static void only_the_drawn_token_has_a_proof(void **state) {
    (void)state;
    const Sampler settings[] = {{MILLION}, {MILLION, 4, 800000}};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        Request request = drawing("0", settings[i], 2);
        for (int token = '0'; token < '0' + VOCABULARY; token++) {
            request.answer = tokens_of((char[]){(char)token, 0});
            assert_int_equal(press_on(case_of(BY_TABLE, &request, 1)),
                             token == '2' ? STATUS_OK : STATUS_REJECTED);
        }
    }
}

static void a_proof_with_one_seed_is_none_for_another(void **state) {
    (void)state;
    Case *it = lowered(drawing("0", (Sampler){MILLION}, 2));
    it->claim.requests.at->sampling.seed = drawing("0", (Sampler){MILLION}, 3).sampling.seed;
    assert_int_equal(prove_and_verify(it, NULL, 0), STATUS_REJECTED);
    assert_int_equal(press_on(it), STATUS_REJECTED);
}

// Both lie in one sheet. The second's settings leave it only token 1, and the first's would draw 2.
static void each_request_has_its_own_settings(void **state) {
    (void)state;
    const Sampler settings[] = {{0}, {MILLION, 1}, {MILLION, 0, 1}};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        const Request first = drawing("0", (Sampler){MILLION}, 2);
        Request pair[] = {first, first};
        pair[1].id = "second";
        pair[1].sampling = settings[i];
        pair[1].sampling.seed = first.sampling.seed;
        assert_int_equal(press_on(case_of(BY_TABLE, pair, 2)), STATUS_REJECTED);
        pair[1].answer = tokens_of("1");
        assert_ok(press_on(case_of(BY_TABLE, pair, 2)));
    }
}

// The prover cuts the order at each other token, and at the place past the vocabulary, with all
// cells computed from that. It claims what that prefix would draw, or else the true token.
static void assert_prefix_is_forced(Sampler sampling, int64_t true_last) {
    static const uint32_t PREFIX_ENDING_AT[] = {4, 1, 3, 2, 5, 5};
    Request request = drawing("0", sampling, 3);
    for (int64_t last = 0; last <= VOCABULARY; last++) {
        Request other = request;
        other.sampling = (Sampler){MILLION, PREFIX_ENDING_AT[last], 0, request.sampling.seed};
        request.answer = tokens_of((char[]){(char)('0' + true_token(&other)), 0});
        Case *it = lowered(request);
        const Fault fault = {last_of_kind(it, TENSOR_CUTOFF_HINT), 0, last - true_last};
        assert_int_equal(prove_and_verify(it, &fault, 1),
                         last == true_last ? STATUS_OK : STATUS_REJECTED);
    }
}

// The shares in order are 0.309, 0.309, 0.240, 0.088 and 0.054.
static void top_k_and_top_p_keep_one_prefix(void **state) {
    (void)state;
    assert_prefix_is_forced((Sampler){MILLION, 3}, 2);
    assert_prefix_is_forced((Sampler){MILLION, 0, 700000}, 2);
    assert_prefix_is_forced((Sampler){MILLION, 3, 700000}, 3);
}

// Top-k keeps one of two tied tokens, the lower. With exactly half the weight, so does top-p.
static void a_tie_at_the_edge_goes_to_the_lower_token(void **state) {
    (void)state;
    const Sampler settings[] = {{MILLION, 1}, {MILLION, 2, 500000}};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        Request request = drawing("0", (Sampler){MILLION, 2}, 3);
        const char *seed = request.sampling.seed;
        request.sampling = settings[i];
        request.sampling.seed = seed;
        Case *it = lowered(request);
        const Tensor cutoff = last_of_kind(it, TENSOR_CUTOFF_HINT);
        expect_rejection(it, &(Fault){cutoff, 0, 0}, 1);
        expect_rejection(it, &(Fault){cutoff, 0, 3 - 1}, 1);
        request.answer = tokens_of("1");
        assert_ok(press_on(case_of(BY_TABLE, &request, 1)));
    }
}

// A higher ceiling would coarsen every weight. Past the vocabulary the rows read as 0, so a one-hot
// vector that points there would seem to attain it.
static void the_ceiling_is_attained_inside_the_vocabulary(void **state) {
    (void)state;
    Case *it = lowered(drawing("4", (Sampler){MILLION}, 2));
    const Tensor best = nth_of_kind(it, TENSOR_MAXIMUM_HINT, 1);
    assert_ok(prove_and_verify(it, NULL, 0));
    expect_rejection(it, &(Fault){top_of(it), 0, 1}, 1);
    expect_rejection(it, &(Fault){top_of(it), 0, -1}, 1);
    assert_fails(prove_and_verify(it, (Fault[]){{top_of(it), 0, 1}, {best, 0, VOCABULARY - 3}}, 2),
                 STATUS_REJECTED, BY_RANGES);
    // So would a vector that is 0 everywhere. The best token, 3, has the high part 1.
    Tensor high_bits = best;
    while (tensor_info(it->circuit, high_bits)->kind != TENSOR_CELLS)
        high_bits++;
    assert_int_equal(honest_values(it, high_bits)[1], 1);
    assert_fails(prove_and_verify(it, (Fault[]){{top_of(it), 0, 1}, {high_bits, 1, -1}}, 2),
                 STATUS_REJECTED, BY_RELATIONS);
}

// `over` could move any token to another row, or out of the draw, if it were free.
static void only_the_last_row_has_anything_over(void **state) {
    (void)state;
    Case *it = lowered(drawing("4", (Sampler){MILLION}, 2));
    const Tensor over = nth_of_kind(it, TENSOR_PAIR_HINT, 0);
    expect_rejection(it, &(Fault){over, 0, 1}, 1);
    expect_rejection(it, &(Fault){over, 0, 3 - LAST_ROW}, 1);
    expect_rejection(it, &(Fault){over, 4, 1}, 1);
    expect_rejection(it, &(Fault){over, 4, -1}, 1);
}

// ---- Private prompts ----

// The data commitment holds the prompt `used`, and the seal and the pads are those of `sealed`.
// Gives the claim with the tags of `tagged`.
static Case *private_case(Request used, const Request *sealed, const Request *tagged) {
    used.is_private = true;
    Case *it = case_of(BY_TABLE, &used, 1);
    Claim *claim = &it->claim;
    claim->requests.at->seal = prompt_seal(claim, 0, sealed);
    Openers *openers = openers_new(test_arena());
    assert_ok(claim_commit(test_cluster(), claim, ROLE_DATA, openers));
    prompt_tags(claim, prompts_challenge(claim), 0, tagged, claim->requests.at->tags);
    return it;
}

static bool opens(const Case *it, const Request *held) {
    return prompt_opens(&it->claim, prompts_challenge(&it->claim), 0, held);
}

// The model is given another prompt than its holder's. Tags that the holder accepts fail in the
// circuit, and those that pass in the circuit fail with the holder.
static void a_private_prompt_is_its_holders(void **state) {
    (void)state;
    const Request held = request_of("30", "1"), other = request_of("20", "1");
    Case *honest = private_case(held, &held, &held);
    assert_ok(press_on(honest));
    assert_true(opens(honest, &held));
    Request salted = held;
    salted.salt[0] = 1;
    const Request longer = request_of("300", "1");
    assert_false(opens(honest, &other) || opens(honest, &salted) || opens(honest, &longer));

    Case *it = private_case(other, &held, &held);
    assert_true(opens(it, &held));
    assert_int_equal(press_on(it), STATUS_REJECTED);
    it = private_case(other, &held, &other);
    assert_ok(press_on(it));
    assert_false(opens(it, &held));
    it = private_case(held, &other, &held);
    assert_ok(press_on(it));
    assert_false(opens(it, &held));
}

static void each_tag_is_checked(void **state) {
    (void)state;
    const Request held = request_of("30", "1");
    for (size_t k = 0; k < PROMPT_TAGS; k++) {
        Case *it = private_case(held, &held, &held);
        it->claim.requests.at->tags[k] ^= (int64_t)1 << (k ? prompt_tag_bits(&it->graph) - k : 0);
        assert_int_equal(press_on(it), STATUS_REJECTED);
        assert_false(opens(it, &held));
    }
}

// Whatever the prover could choose after the challenge, to fit it, changes the challenge.
static void the_challenge_follows_all_that_it_tests(void **state) {
    (void)state;
    Request pair[] = {request_of("30", "1"), request_of("0", "1")};
    pair[0].is_private = pair[1].is_private = true;
    const Digest first = prompts_challenge(&case_of(BY_TABLE, pair, 2)->claim);
    for (int change = 0; change <= 6; change++) {
        Claim *claim = &case_of(BY_TABLE, pair, 2)->claim;
        claim->bindings[ROLE_DATA].root.words[7] = change == 1;
        claim->bindings[ROLE_DATA].openings = change == 2;
        claim->requests.at[1].seal.words[7] = change == 3;
        claim->requests.at[0].prompt.count += change == 4;
        claim->nonce.words[7] = change == 5;
        claim->subject.words[7] += change == 6;
        const Digest found = prompts_challenge(claim);
        assert_int_equal(memcmp(&found, &first, sizeof first) != 0, change > 0);
    }
}

// The logits are the same after any token, and the tags are right for the token that is committed,
// so only the vocabulary's check can stop 5 or -1.
static void a_private_token_stays_in_the_vocabulary(void **state) {
    (void)state;
    const int64_t tokens[] = {3, VOCABULARY, -1};
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        Request request = request_of("0", "1");
        request.is_private = true;
        Case *it = case_of("slice logits rows starts=0,0 steps=1,1 shape=1,5\n", &request, 1);
        case_lower(it);
        Fault fault = {1, 0, tokens[i]};
        while (tensor_info(it->circuit, fault.tensor)->kind != TENSOR_CELLS)
            fault.tensor++;
        expect_rejection(it, &fault, 1); // which gives the claim its root
        const Digest challenge = prompts_challenge(&it->claim);
        const int64_t *rows = prompt_coefficients(test_arena(), &it->claim, challenge, 0);
        int64_t *tags = it->claim.requests.at->tags;
        prompt_tags(&it->claim, challenge, 0, &request, tags);
        for (size_t k = 0; k < PROMPT_TAGS; k++)
            tags[k] =
                (tags[k] + rows[k] * tokens[i]) & (((int64_t)1 << prompt_tag_bits(&it->graph)) - 1);
        case_lower(it);
        assert_int_equal(prove_and_verify(it, &fault, 1), i ? STATUS_REJECTED : STATUS_OK);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_first_best_token_has_a_proof),
        cmocka_unit_test(slack_admits_exactly_the_tokens_within_it),
        cmocka_unit_test(a_proof_serves_only_its_own_requests),
        cmocka_unit_test(an_answer_ends_exactly_where_it_must),
        cmocka_unit_test(one_request_cannot_reach_another),
        cmocka_unit_test(no_request_reaches_another_in_an_earlier_sheet),
        cmocka_unit_test(only_the_drawn_token_has_a_proof),
        cmocka_unit_test(a_proof_with_one_seed_is_none_for_another),
        cmocka_unit_test(each_request_has_its_own_settings),
        cmocka_unit_test(top_k_and_top_p_keep_one_prefix),
        cmocka_unit_test(a_tie_at_the_edge_goes_to_the_lower_token),
        cmocka_unit_test(the_ceiling_is_attained_inside_the_vocabulary),
        cmocka_unit_test(only_the_last_row_has_anything_over),
        cmocka_unit_test(a_private_prompt_is_its_holders),
        cmocka_unit_test(each_tag_is_checked),
        cmocka_unit_test(the_challenge_follows_all_that_it_tests),
        cmocka_unit_test(a_private_token_stays_in_the_vocabulary),
    };
    return RUN_ON_BACKEND(tests);
}
