// A prover who could choose any part of a claim after the challenges could fit the claim to its
// proof. So the context, which is in the header, must follow every value that builds the circuit.
#include "tests/support/cases.h"
#include "tests/support/harness.h"
#include "verifier/published.h"

static void assert_context_follows(const Claim *claim, void *const *values, size_t count) {
    const Digest before = claim_digest(claim);
    for (size_t i = 0; i < count; i++) {
        *(uint8_t *)values[i] ^= 1;
        if (digest_equal(before, claim_digest(claim)))
            fail_msg("value %zu is not in the context", i);
        *(uint8_t *)values[i] ^= 1;
    }
}

static Claim *training(void) {
    Claim *claim = &case_about("input x shape=2 scale=2 bits=4\n"
                               "weight w shape=2,2 scale=8 bits=16 trainable=1\n"
                               "linear y x w\noutput y y",
                               NULL, CLAIM_TRAINING)
                        ->claim;
    for (int role = 0; role < ROLES; role++)
        claim->bindings[role].present = true;
    claim->samples = 2;
    claim->tuning = tuning_default(OPTIMISER_ADAMW);
    return claim;
}

static void every_setting_of_training_is_in_the_context(void **state) {
    (void)state;
    Claim *claim = training();
    Tuning *tuning = &claim->tuning;
    Line lines[3] = {{0}};
    claim->lines = lines;
    void *const values[] = {&claim->kind,
                            &claim->subject,
                            &claim->segment_cells,
                            &claim->fork_cells,
                            &claim->samples,
                            &claim->batch,
                            &claim->labelled,
                            &claim->steps,
                            &claim->learning_rate,
                            &claim->loss,
                            &claim->generated,
                            &lines[1].prompt,
                            &lines[1].answer,
                            &tuning->present,
                            &tuning->optimiser.kind,
                            &tuning->optimiser.momentum,
                            &tuning->optimiser.beta2,
                            &tuning->epsilon,
                            &tuning->weight_decay,
                            &tuning->clip,
                            &tuning->lg_loss_scale,
                            &tuning->shuffled,
                            &tuning->shuffle_seed,
                            &tuning->start,
                            &tuning->steps_before,
                            &tuning->lg_loss_scale_before};
    assert_context_follows(claim, values, COUNT_OF(values));
}

// One root could decode to another table under another code.
static void every_commitments_code_is_in_the_context(void **state) {
    (void)state;
    Claim *claim = training();
    Format format = *claim->format;
    for (Binding *binding = claim->bindings; binding < claim->bindings + ROLES; binding++) {
        binding->format = &format;
        void *const values[] = {&binding->present, &binding->openings, &format.version};
        assert_context_follows(claim, values, COUNT_OF(values));
        binding->format = NULL;
    }
}

static void whole_requests_are_in_the_context(void **state) {
    (void)state;
    Claim *claim = &case_about("tokens t vocabulary=5 max=6\n"
                               "weight rows shape=5,5 scale=2 bits=8\n"
                               "lookup logits rows t\noutput o logits",
                               NULL, CLAIM_INFERENCE)
                        ->claim;
    char id[] = "id", seed[] = "seed";
    int64_t prompt[3] = {0}, answer[3] = {0}, stops[3] = {0};
    Request requests[2] = {{.id = "secret", .is_private = true},
                           {id, {prompt, 2}, {answer, 2}, {stops, 2}, .sampling.seed = seed}};
    Request *secret = &requests[0], *open = &requests[1];
    claim_set_requests(claim, (Requests){requests, COUNT_OF(requests)});
    void *const values[] = {&claim->subject,
                            &claim->within,
                            &claim->nonce,
                            &id[1],
                            &seed[3],
                            &prompt[1],
                            &answer[1],
                            &stops[1],
                            &open->prompt.count,
                            &open->answer.count,
                            &open->stops.count,
                            &open->max_tokens,
                            &open->sampling.temperature,
                            &open->sampling.top_k,
                            &open->sampling.top_p,
                            &open->is_private,
                            &secret->prompt.count,
                            &secret->seal,
                            &secret->tags[PROMPT_TAGS - 1]};
    assert_context_follows(claim, values, COUNT_OF(values));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_setting_of_training_is_in_the_context),
        cmocka_unit_test(every_commitments_code_is_in_the_context),
        cmocka_unit_test(whole_requests_are_in_the_context),
    };
    return RUN_ON_HOST(tests);
}
