#include "cli/proving.h"
#include "cli/tuning.h"

static Status run(Call *call) {
    const Options *options = call->options;
    const PlanRequest request = {.model = option_text(options, "model"),
                                 .format = option_format(options),
                                 .times = option_text(options, "times"),
                                 .tokens = option_number(options, "tokens"),
                                 .generate = option_number(options, "generate"),
                                 .requests.path = option_text(options, "requests"),
                                 .within = option_real(options, "within"),
                                 .ranks = (int)option_number(options, "ranks"),
                                 .batch = option_number(options, "batch"),
                                 .steps = option_number(options, "steps"),
                                 .learning_rate = option_real(options, "lr"),
                                 .loss = (Loss)option_choice(options, "loss"),
                                 .tuning = option_tuning(options),
                                 .budget = option_budget(options),
                                 .fork_cells = option_number(options, "fork-cells"),
                                 .segment_cells = option_number(options, "segment-cells"),
                                 .private_input = option_given(options, "private-input")};
    Plan plan;
    TRY(proving_plan(call->arena, &request, &plan));
    Summary *summary = call->summary;
    summary_count(summary, "ranks", (uint64_t)request.ranks);
    summary_count(summary, "samples", plan.samples);
    summary_count(summary, "proof_format", plan.format);
    summary_count(summary, "weight_cells", plan.proof.weight_cells);
    summary_count(summary, "cells", plan.proof.cells);
    summary_count(summary, "forks", plan.proof.forks);
    summary_count(summary, "team_size", (uint64_t)plan.proof.team_size);
    summary_bytes(summary, "peak_bytes_a_rank", plan.proof.peak_bytes);
    summary_bytes(summary, "commit_peak_bytes_a_rank", plan.commit.peak_bytes);
    summary_bytes(summary, "bytes_sent_a_rank",
                  plan.proof.within_team.bytes_sent + plan.proof.across_teams.bytes_sent);
    summary_count(summary, "collectives",
                  plan.proof.within_team.collectives + plan.proof.across_teams.collectives);
    summary_bytes(summary, "max_proof_bytes", plan.proof.proof_bytes);
    projection_summarise(&plan.projection, &plan.proof, summary);
    summary_real(summary, "security_bits", plan.proof.security_bits);
    summary_flag(summary, "hiding", plan.hides);
    return STATUS_OK;
}

static const Option options[] = {
    MODEL_OPTION,
    {"batch", OPTION_NUMBER, "N", "samples in the proof, or in a step of training", .fallback = "1",
     .min = 1, .max = CLAIM_MAX_VALUES},
    {"ranks", OPTION_NUMBER, "N", "one for each GPU", .fallback = "1", .min = 1,
     .max = PROOF_MAX_RANKS},
    {"tokens", OPTION_NUMBER, "N",
     "the prompt's length, for a model that takes any (default: its most)", .min = 1,
     .max = CLAIM_MAX_VALUES},
    GENERATE_OPTION,
    {"requests", OPTION_INPUT, "FILE", "as for `prove`; a missing answer counts at its limit"},
    {"within", OPTION_REAL, "D", "as for `prove`"},
    {"private-input", OPTION_FLAG, .help = "as for `prove`"},
    {"steps", OPTION_NUMBER, "N", "plan training, of so many steps", .min = 1,
     .max = CLAIM_MAX_NODE_VISITS},
    {"lr", OPTION_REAL, "RATE", "its learning rate", .fallback = "0.01"},
    LOSS_OPTION,
    OPTIMIZER_OPTION,
    WEIGHT_DECAY_OPTION,
    CLIP_OPTION,
    BUDGET_OPTION,
    {"no-hiding", OPTION_FLAG, .help = "as for `commit`"},
    TIMES_OPTION,
    SEGMENT_OPTION,
    FORK_OPTION,
    FORMAT_OPTION,
    {0},
};

const Command plan_command = {
    .name = "plan",
    .purpose = "Say what a proof would take: memory per rank, cells, size, security and time",
    .options = options,
    .placement = ON_HOST,
    .run = run,
    .check = check_tuning_options,
};
