#include "cli/command.h"
#include "cli/describe_model.h"
#include "cli/describe_requests.h"
#include "cli/describe_tuning.h"
#include "files/proofs.h"
#include "output/port_writer.h"

static void summarise_training(Summary *summary, const Verified *verified) {
    const Claim *claim = &verified->claim;
    summary_count(summary, "samples_used", claim_samples_used(claim));
    summary_count(summary, "steps", claim->steps);
    summary_count(summary, "batch", claim->batch);
    summary_real(summary, "learning_rate", claim->learning_rate);
    summary_text(summary, "loss", "%s", LOSS_NAMES[claim->loss]);
    summary_count(summary, "trained_weights", verified->influence.trained_weights);
    summary_hex(summary, "new_model_id", &verified->new_model_id, sizeof(Digest));
    summarise_training_verdict(summary, verified);
}

static void summarise_verdict(Summary *summary, const Verified *verified) {
    const Claim *claim = &verified->claim;
    summary_flag(summary, "verified", true);
    summary_text(summary, "kind", claim->kind == CLAIM_TRAINING ? "training" : "inference");
    summary_text(summary, "proved", "%s", verdict_statement(summary->arena, claim));
    const char **caveat = verdict_caveats(summary->arena, verified);
    summary_begin_list(summary, "caveats");
    while (*caveat)
        summary_text(summary, NULL, "%s", *caveat++);
    summary_end(summary);
    summary_count(summary, "samples", claim->samples);
    if (claim->requests.count)
        summarise_request_counts(summary, claim->requests, claim->within);
    summary_hex(summary, "model_id", &verified->model_id, sizeof(Digest));
    summary_count(summary, "secret_weights", nodes_elements(claim->graph->weights));
    summary_count(summary, "weights_reaching_an_output", verified->influence.reaching_weights);
    if (claim->kind == CLAIM_TRAINING)
        summarise_training(summary, verified);
    if (claim->bindings[ROLE_DATA].present)
        summary_hex(summary, "data_id", &verified->data_id, sizeof(Digest));
    if (verified->compared_inputs)
        summary_real(summary, "input_rounding_error", verified->rounding.error);
    if (verified->lineage)
        summarise_lineage(summary, verified->lineage);
    summary_real(summary, "security_bits", verified->security_bits);
    summarise_hiding(summary, claim, verified->hides);
    summary_bytes(summary, "proof_bytes", verified->proof_bytes);
}

static void summarise_several(Summary *summary, const char *const *paths, const Verified *verified,
                              size_t count) {
    summary_flag(summary, "verified", true);
    summary_begin_list(summary, "proofs");
    for (size_t i = 0; i < count; i++) {
        summary_begin_object(summary, NULL);
        summary_text(summary, "file", "%s", paths[i]);
        summarise_verdict(summary, &verified[i]);
        summary_end(summary);
    }
    summary_end(summary);
}

// Of all the proofs, in their order.
static void list_requests(Summary *summary, const Verified *verified, size_t count) {
    bool has_any = false;
    for (size_t i = 0; i < count; i++)
        has_any |= verified[i].claim.requests.count > 0;
    if (!has_any)
        return;
    summary_begin_list(summary, "requests");
    for (size_t i = 0; i < count; i++)
        summarise_requests(summary, verified[i].claim.requests);
    summary_end(summary);
}

// From the integers that were checked, so that nothing of the prover's file is in it.
static Status extract(Call *call, const Verified *verified) {
    const OutputSpec spec = {.path = option_text(call->options, "extract"),
                             .format = OUTPUTS_FORMAT,
                             .version = OUTPUTS_VERSION,
                             .audience = AUDIENCE_OTHERS};
    Output *output;
    TRY(output_create(call->arena, call->run, spec, &output));
    write_public_ports(output, &verified->claim);
    return output_commit(output);
}

static Status run(Call *call) {
    const Options *options = call->options;
    const char **lineage;
    const size_t lineage_count = option_texts(options, "lineage", &lineage);
    const VerifyRequest request = {
        .model = option_text(options, "model"),
        .new_model = option_text(options, "new-model"),
        .input = option_text(options, "input"),
        .outputs = option_text(options, "outputs"),
        .data = option_text(options, "data"),
        .expect = option_text(options, "expect"),
        .expect_new = option_text(options, "expect-new"),
        .min_bits = (double)option_number(options, "min-bits"),
        .lineage = lineage,
        .lineage_count = lineage_count,
        .requests.path = option_text(options, "requests"),
        .within = option_real(options, "within"),
    };
    const double start = clock_seconds();
    const char **proofs;
    const size_t count = option_texts(options, "proof", &proofs);
    REQUIRE(count == 1 || !option_given(options, "extract"),
            "--extract is for one proof at a time");
    Verified *verified = ARENA_ALLOC(call->arena, Verified, count);
    TRY(verify_several(call->arena, &request, proofs, count, verified));
    if (option_given(options, "extract"))
        TRY(extract(call, verified));
    if (count == 1)
        summarise_verdict(call->summary, verified);
    else
        summarise_several(call->summary, proofs, verified, count);
    list_requests(call->summary, verified, count);
    summary_real(call->summary, "verify_seconds", clock_seconds() - start);
    return STATUS_OK;
}

static const Option options[] = {
    {"proof", OPTION_INPUT, "FILE", "what `prove` or `train` wrote; several may follow",
     .required = true, .positional = true, .repeats = true},
    {"model", OPTION_INPUT, "FILE", "the public model", .required = true},
    {"new-model", OPTION_INPUT, "FILE", "the trained public model, for a proof of training"},
    {"input", OPTION_INPUT, "ARRAY", "require that these are the samples"},
    {"outputs", OPTION_INPUT, "ARRAY", "require that these are the outputs"},
    {"requests", OPTION_INPUT, "FILE", "require that each of these JSON lines is in a proof"},
    {"within", OPTION_REAL, "D", "accept greedy tokens whose logits are up to D under the best"},
    {"data", OPTION_INPUT, "FILE", "require that the private samples are those of this commitment"},
    {"expect", OPTION_TEXT, "ID",
     "require this model id, or a renewal of it; with --lineage, of the base"},
    {"expect-new", OPTION_TEXT, "ID", "require this id of the trained model, or a renewal of it"},
    {"lineage", OPTION_INPUT, "FILE...",
     "proofs of training and public models that must lead to the model", .repeats = true},
    {"extract", OPTION_OUTPUT, "FILE", "write the inputs and outputs that were proved"},
    {"min-bits", OPTION_NUMBER, "N", "the least security to accept", .fallback = "128", .min = 1,
     .max = 1024},
    {0},
};

const Command verify_command = {
    .name = "verify",
    .purpose = "Check a proof; the exit status is 0 if it holds, and 1 if not",
    .options = options,
    .placement = ON_HOST,
    .gives_verdict = true,
    .run = run,
};
