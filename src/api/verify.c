#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/binding.h"
#include "api/calls.h"
#include "base/log.h"
#include "describe/verdict.h"
#include "files/proofs.h"
#include "files/samples.h"

typedef struct {
    TesseraClaim claim; // first, so that `tessera_claim_free` finds the rest
    Arena arena;
    TesseraVerdict verdict;
    const TesseraCheck *given;
    bool shows_text;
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

// A number that was cut short must not pass for a smaller one.
static void put_text(char *field, size_t room, const char *text) {
    static const char CUT[] = "...";
    if ((size_t)snprintf(field, room, "%s", text) >= room)
        memcpy(field + room - sizeof CUT, CUT, sizeof CUT);
}

static void put_words(Arena *arena, const Verified *verified, TesseraVerdict *verdict) {
    const char *lines = "";
    for (const char **caveat = verdict_caveats(arena, verified); *caveat; caveat++)
        lines = arena_printf(arena, "%s%s\n", lines, *caveat);
    put_text(verdict->caveats, sizeof verdict->caveats, lines);
    put_text(verdict->statement, sizeof verdict->statement,
             verdict_statement(arena, &verified->claim));
}

static TesseraVerdict verdict_of(Arena *arena, const Verified *verified) {
    const Claim *claim = &verified->claim;
    TesseraVerdict verdict = {
        .size = sizeof verdict,
        .verified = identify(verified),
        .hides_model =
            verified->hides[ROLE_MODEL] && (!claim->graph->base || verified->hides[ROLE_BASE]),
        .hides_new_model = verified->hides[ROLE_NEW_MODEL],
        .hides_data = verified->hides[ROLE_DATA],
        .secret_weights = nodes_elements(claim->graph->weights),
        .weights_reaching_an_output = verified->influence.reaching_weights,
        .generated_tokens = claim->generated,
        .input_rounding_error = verified->rounding.error,
    };
    if (claim->kind == CLAIM_TRAINING) {
        verdict.samples_used = claim_samples_used(claim);
        verdict.batch = claim->batch;
        verdict.trained_weights = verified->influence.trained_weights;
        verdict.learning_rate = claim->learning_rate;
        verdict.loss = LOSS_NAMES[claim->loss];
    }
    put_words(arena, verified, &verdict);
    return verdict;
}

// Turns the ports' integers into their values, in place.
static const TesseraArray *arrays_of(Arena *arena, const Ports *ports, size_t samples) {
    TesseraArray *arrays = ARENA_ALLOC(arena, TesseraArray, ports->nodes.count);
    for (size_t i = 0; i < ports->nodes.count; i++) {
        const Node *port = ports->nodes.at[i];
        port_dequantise(port, ports->values[i], samples * node_elements(port));
        arrays[i] = (TesseraArray){port->name, ports->values[i], port->attributes.integer != 0};
        arrays[i].rank = port_dims(port, samples, arrays[i].shape);
    }
    return arrays;
}

static const TesseraRequest *const *requests_of(Arena *arena, Requests requests) {
    const TesseraRequest **all = ARENA_ALLOC(arena, const TesseraRequest *, requests.count);
    for (size_t i = 0; i < requests.count; i++) {
        const Request *own = &requests.at[i];
        const TesseraRequest request = {own->id, own->prompt.at, own->answer.at, own->prompt.count,
                                        own->answer.count};
        all[i] = arena_copy(arena, &request, sizeof request);
    }
    return all;
}

static Status put_json(Check *check, const Verified *verified, double seconds) {
    Summary summary = {.arena = &check->arena};
    TRY(summarise_verdicts(&summary, NULL, verified, 1, check->shows_text));
    summary_real(&summary, "verify_seconds", seconds);
    char *text = NULL;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    if (stream)
        summary_print(&summary, true, stream);
    const bool is_written = stream && !(ferror(stream) | fclose(stream));
    arena_defer(&check->arena, free, text);
    check->claim.json = text;
    return is_written ? STATUS_OK : FAIL(STATUS_FAILED, "out of memory");
}

static Status take_request(const TesseraCheck *given, VerifyRequest *request) {
    TesseraCheck own;
    TRY(take_struct("TesseraCheck", given, &own, sizeof own));
    const TesseraProof files = own.files;
    REQUIRE(files.proof && files.model, "expected the file names of a proof and of a public model");
    for (size_t i = 0; i < own.lineage_count; i++)
        REQUIRE(own.lineage && own.lineage[i], "expected %zu file names in lineage",
                own.lineage_count);
    *request = (VerifyRequest){
        .proof = files.proof,
        .model = files.model,
        .new_model = files.new_model,
        .input = files.input,
        .outputs = own.outputs,
        .data = files.data,
        .expect = files.expect,
        .expect_new = own.expect_new,
        .min_bits = files.min_bits ? files.min_bits : DEFAULT_MIN_BITS,
        .requests = {.text = own.requests, .bytes = own.requests ? strlen(own.requests) : 0},
        .within = own.within,
        .lineage = own.lineage,
        .lineage_count = own.lineage_count};
    return STATUS_OK;
}

static Status check_and_describe(void *context) {
    Check *check = context;
    Arena *arena = &check->arena;
    VerifyRequest request;
    Verified verified;
    const Claim *claim = &verified.claim;
    TRY(take_request(check->given, &request));
    const double start = clock_seconds();
    TRY(verify_files(arena, &request, &verified));
    TRY(put_json(check, &verified, clock_seconds() - start));
    check->verdict = verdict_of(arena, &verified);
    const Ports *inputs = claim->bindings[ROLE_DATA].present ? &(Ports){0} : &claim->inputs;
    check->claim = (TesseraClaim){.verdict = &check->verdict,
                                  .json = check->claim.json,
                                  .inputs = arrays_of(arena, inputs, claim->samples),
                                  .outputs = arrays_of(arena, &claim->outputs, claim->samples),
                                  .input_count = inputs->nodes.count,
                                  .output_count = claim->outputs.nodes.count,
                                  .requests = requests_of(arena, claim->requests),
                                  .request_count = claim->requests.count};
    return STATUS_OK;
}

void tessera_claim_free(TesseraClaim *claim) {
    if (claim)
        arena_free(&((Check *)claim)->arena);
    free(claim);
}

static Status find_claim(const TesseraCheck *given, bool shows_text, TesseraClaim **claim) {
    REQUIRE(claim, "claim is NULL; expected a pointer to fill");
    *claim = NULL;
    Check *check = calloc(1, sizeof *check);
    // The caller's locale might put decimal commas into the JSON.
    const locale_t plain = check ? newlocale(LC_ALL_MASK, "C", NULL) : NULL;
    if (!plain) {
        free(check);
        return FAIL(STATUS_FAILED, "out of memory");
    }
    *check = (Check){.given = given, .shows_text = shows_text};
    const locale_t callers = uselocale(plain);
    const Status status = guarded(check_and_describe, check);
    uselocale(callers);
    freelocale(plain);
    if (status == STATUS_OK)
        *claim = &check->claim;
    else
        tessera_claim_free(&check->claim);
    return status;
}

TesseraStatus tessera_claim(const TesseraCheck *check, TesseraClaim **claim) {
    return (TesseraStatus)find_claim(check, false, claim);
}

TesseraStatus tessera_binding_shown_claim(const TesseraCheck *check, TesseraClaim **claim) {
    return (TesseraStatus)find_claim(check, true, claim);
}

TesseraStatus tessera_verdict(const TesseraProof *proof, TesseraVerdict *verdict) {
    if (!verdict || verdict->size < offsetof(TesseraVerdict, hides_model))
        return (TesseraStatus)FAIL(STATUS_BAD_INPUT, "set the verdict's `size` to its sizeof");
    const TesseraCheck check = {sizeof check, proof ? *proof : (TesseraProof){0}};
    TesseraClaim *claim;
    const Status status = find_claim(&check, false, &claim);
    TesseraVerdict found = claim ? *claim->verdict : (TesseraVerdict){0};
    found.size = verdict->size;
    memcpy(verdict, &found, min_size(found.size, sizeof found));
    tessera_claim_free(claim);
    return (TesseraStatus)status;
}

TesseraStatus tessera_verify(const TesseraProof *proof, TesseraVerified *verified) {
    TesseraVerdict verdict = {.size = sizeof verdict};
    const TesseraStatus status = tessera_verdict(proof, &verdict);
    if (verified)
        *verified = verdict.verified;
    return status;
}
