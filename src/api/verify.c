#include <stdio.h>
#include <string.h>

#include "files/proofs.h"
#include "tessera.h"

typedef struct {
    Arena arena;
    VerifyRequest request;
    TesseraVerdict verdict;
} Check;

static TesseraVerified identify(const Verified *verified) {
    const Claim *claim = &verified->claim;
    TesseraVerified out = {.samples = claim->samples,
                           .steps = claim->steps,
                           .security_bits = verified->security_bits,
                           .hiding = all_hide(claim, verified->hides)};
    memcpy(out.model_id, &verified->model_id, sizeof out.model_id);
    memcpy(out.new_model_id, &verified->new_model_id, sizeof out.new_model_id);
    memcpy(out.data_id, &verified->data_id, sizeof out.data_id);
    return out;
}

static void put_words(Arena *arena, const Verified *verified, TesseraVerdict *verdict) {
    const char *lines = "";
    for (const char **caveat = verdict_caveats(arena, verified); *caveat; caveat++)
        lines = arena_printf(arena, "%s%s\n", lines, *caveat);
    snprintf(verdict->caveats, sizeof verdict->caveats, "%s", lines);
    snprintf(verdict->statement, sizeof verdict->statement, "%s",
             verdict_statement(arena, &verified->claim));
}

static Status check_and_describe(void *context) {
    Check *check = context;
    Verified verified;
    TRY(verify_files(&check->arena, &check->request, &verified));
    const Claim *claim = &verified.claim;
    TesseraVerdict verdict = {
        .verified = identify(&verified),
        .hides_model =
            verified.hides[ROLE_MODEL] && (!claim->graph->base || verified.hides[ROLE_BASE]),
        .hides_new_model = verified.hides[ROLE_NEW_MODEL],
        .hides_data = verified.hides[ROLE_DATA],
        .secret_weights = nodes_elements(claim->graph->weights),
        .weights_reaching_an_output = verified.influence.reaching_weights,
        .generated_tokens = claim->generated,
        .input_rounding_error = verified.rounding.error,
    };
    if (claim->kind == CLAIM_TRAINING) {
        verdict.samples_used = claim_samples_used(claim);
        verdict.batch = claim->batch;
        verdict.trained_weights = verified.influence.trained_weights;
        verdict.learning_rate = claim->learning_rate;
        verdict.loss = LOSS_NAMES[claim->loss];
    }
    put_words(&check->arena, &verified, &verdict);
    check->verdict = verdict;
    return STATUS_OK;
}

TesseraStatus tessera_verdict(const TesseraProof *proof, TesseraVerdict *verdict) {
    if (!proof || !proof->proof || !proof->model)
        return (TesseraStatus)FAIL(STATUS_BAD_INPUT,
                                   "expected the file names of a proof and of a public model");
    if (!verdict || verdict->size < sizeof *verdict)
        return (TesseraStatus)FAIL(STATUS_BAD_INPUT, "set the verdict's `size` to its sizeof");
    Check check = {.request = {.proof = proof->proof,
                               .model = proof->model,
                               .new_model = proof->new_model,
                               .input = proof->input,
                               .data = proof->data,
                               .expect = proof->expect,
                               .min_bits = proof->min_bits ? proof->min_bits : DEFAULT_MIN_BITS}};
    const Status status = guarded(check_and_describe, &check);
    arena_free(&check.arena);
    check.verdict.size = verdict->size;
    *verdict = check.verdict;
    return (TesseraStatus)status;
}

TesseraStatus tessera_verify(const TesseraProof *proof, TesseraVerified *verified) {
    TesseraVerdict verdict = {.size = sizeof verdict};
    const TesseraStatus status = tessera_verdict(proof, &verdict);
    if (verified)
        *verified = verdict.verified;
    return status;
}
