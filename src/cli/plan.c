#include "cli/proving.h"

static Status describe_claim(Call *call, const Model *model, Claim *claim) {
    const Options *options = call->options;
    const bool trains = option_given(options, "steps");
    const Binding weights = binding_for_budget(chosen_budget(call, DEFAULT_BUDGET));
    *claim = claim_about(trains ? CLAIM_TRAINING : CLAIM_INFERENCE, &model->graph, model->digest,
                         weights);
    claim->segment_cells = option_number(options, "segment-cells");
    claim->samples = claim->batch = option_number(options, "batch");
    if (trains || option_given(options, "private-input"))
        claim->bindings[ROLE_DATA] = (Binding){.present = true, .openings = 1};
    if (!trains)
        return claim_choose_batch(claim, claim->segment_cells);
    claim->bindings[ROLE_NEW_MODEL] = weights;
    claim->labelled = true;
    claim->steps = option_number(options, "steps");
    claim->samples *= claim->steps;
    claim->learning_rate = option_real(options, "lr");
    claim->loss = (Loss)option_choice(options, "loss");
    return STATUS_OK;
}

static Status run(Call *call) {
    const uint64_t ranks = option_number(call->options, "ranks");
    if (!is_pow2(ranks))
        return FAIL(STATUS_BAD_INPUT, "a proof needs a power of two of ranks, not %d", (int)ranks);
    Model model;
    Claim claim;
    Forecast forecast;
    TRY(model_open(call->arena, option_text(call->options, "model"), &model));
    TRY(describe_claim(call, &model, &claim));
    TRY(claim_forecast(&claim, (int)ranks, &forecast));

    Summary *summary = call->summary;
    summary_count(summary, "ranks", ranks);
    summary_count(summary, "samples", claim.samples);
    summary_count(summary, "weight_cells", forecast.weight_cells);
    summary_count(summary, "cells", forecast.cells);
    summary_bytes(summary, "peak_bytes_a_rank", forecast.peak_bytes);
    summary_bytes(summary, "bytes_sent_a_rank", forecast.counters.bytes_sent);
    summary_count(summary, "collectives", forecast.counters.collectives);
    summary_bytes(summary, "max_proof_bytes", forecast.proof_bytes);
    summary_real(summary, "security_bits", forecast.security_bits);
    summary_flag(summary, "hiding", claim.bindings[ROLE_MODEL].openings > 0);
    return STATUS_OK;
}

static const Option options[] = {
    MODEL_OPTION,
    {"batch", OPTION_NUMBER, "N", "samples in the proof, or in a step of training", .fallback = "1",
     .min = 1, .max = CLAIM_MAX_VALUES},
    {"ranks", OPTION_NUMBER, "N", "a power of two", .fallback = "1", .min = 1,
     .max = PROOF_MAX_RANKS},
    {"private-input", OPTION_FLAG, .help = "as for `prove`"},
    {"steps", OPTION_NUMBER, "N", "plan training, of so many steps", .min = 1,
     .max = CLAIM_MAX_NODE_VISITS},
    {"lr", OPTION_REAL, "RATE", "its learning rate", .fallback = "0.01"},
    LOSS_OPTION,
    BUDGET_OPTION,
    {"no-hiding", OPTION_FLAG, .help = "as for `commit`"},
    SEGMENT_OPTION,
    {0},
};

const Command plan_command = {
    .name = "plan",
    .purpose = "Say what a proof would take: memory a rank, cells, size and security",
    .options = options,
    .placement = ON_HOST,
    .run = run,
};
