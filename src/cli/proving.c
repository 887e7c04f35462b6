#include "cli/proving.h"

#include "describe/verdict.h"

const Format *option_format(const Options *options) {
    return format_of((unsigned)(option_choice(options, "format") + 1));
}

BudgetChoice option_budget(const Options *options) {
    return (BudgetChoice){.proofs = option_number(options, "budget"),
                          .no_hiding = option_given(options, "no-hiding")};
}

Status check_budget_options(const Options *options) {
    REQUIRE(!option_given(options, "no-hiding") || !option_given(options, "budget"),
            "a commitment with --no-hiding has no --budget");
    return STATUS_OK;
}

ProveRequest option_proof(const Options *options) {
    return (ProveRequest){.model = option_text(options, "model"),
                          .input = option_text(options, "input"),
                          .output = option_text(options, "output"),
                          .key = option_text(options, "key"),
                          .data = option_text(options, "data"),
                          .labels = option_text(options, "labels"),
                          .checkpoint = option_text(options, "checkpoint"),
                          .format = option_format(options),
                          .fork_cells = option_number(options, "fork-cells"),
                          .segment_cells = option_number(options, "segment-cells")};
}

void summarise_proof(Summary *summary, const ProveRequest *request, const ProveResult *result) {
    summary_text(summary, "output", "%s", request->output);
    summary_hex(summary, "model_id", &result->claim.subject, sizeof(Digest));
    summary_count(summary, "samples", result->claim.samples);
    summarise_hiding(summary, &result->claim, result->hides);
    summary_count(summary, "proof_format", result->claim.format->version);
    summary_bytes(summary, "proof_bytes", result->proof_bytes);
    summary_real(summary, "prove_seconds", result->seconds);
    if (result->budget)
        summary_count(summary, "proofs_left", result->proofs_left);
}
