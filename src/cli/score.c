#include "cli/encrypted.h"

static Status run_score(Call *call) {
    const ScoreRequest request = {.gallery = option_text(call->options, "input"),
                                  .queries = option_text(call->options, "queries"),
                                  .output = option_text(call->options, "output"),
                                  .key = option_text(call->options, "key"),
                                  .hide_queries = option_given(call->options, "hide-queries"),
                                  .memory = option_number(call->options, "memory") << 20};
    ScoreResult result;
    TRY(ckks_score_file(call->arena, call->run, &request, &result));
    summarise_layout(call->summary, &result.layout);
    summary_count(call->summary, "gallery_batches", result.gallery_batches);
    summary_count(call->summary, "query_batches", result.query_batches);
    return STATUS_OK;
}

static const Option options[] = {
    {"input", OPTION_INPUT, "GALLERY", "the encrypted gallery", .required = true,
     .positional = true},
    {"queries", OPTION_INPUT, "FILE", "clear vectors [queries, dim], or encrypted queries",
     .required = true},
    {"key", OPTION_INPUT, "FILE", .help = "the public key file, which encrypted queries need"},
    {"hide-queries", OPTION_FLAG,
     .help = "add fresh randomness, so that the files do not give clear queries away; needs --key"},
    {"memory", OPTION_NUMBER, "MIB",
     "device memory per rank for batches (default: a quarter of a GPU's, or 1024)", .min = 1,
     .max = 1 << 30},
    {"output", OPTION_OUTPUT, "FILE", "the encrypted scores", .required = true},
    {0},
};

const Command score_command = {
    .name = "score",
    .purpose = "Take inner products of queries with an encrypted gallery (CKKS)",
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run_score,
};
