#include "cli/encrypted.h"

static Status run(Call *call) {
    const PbsRequest request = {.input = option_text(call->options, "input"),
                                .key = option_text(call->options, "key"),
                                .tables = option_text(call->options, "tables"),
                                .table_index = option_text(call->options, "table-index"),
                                .output = option_text(call->options, "output"),
                                .checkpoint = option_text(call->options, "checkpoint")};
    PbsResult result;
    TRY(tfhe_pbs_file(call->arena, call->run, &request, &result));
    summary_text(call->summary, "params", "%s", result.params->name);
    summary_count(call->summary, "tables", result.tables);
    summarise_stream(call->summary, result.stream);
    return STATUS_OK;
}

static const Option options[] = {
    {"input", OPTION_INPUT, "FILE", "the ciphertexts", .positional = true, .required = true},
    {"key", OPTION_INPUT, "FILE", "the evaluation key", .required = true},
    {"tables", OPTION_INPUT, "T", "small integers, [tables, 2^bits]", .required = true},
    {"table-index", OPTION_INPUT, "I",
     .help = "the table of each sample, or of each of its values"},
    {"checkpoint", OPTION_PATH, "DIR", .help = "where to save progress, and resume from"},
    {"output", OPTION_OUTPUT, "FILE", "the resulting ciphertexts", .required = true},
    {0}};

const Command pbs_command = {
    .name = "pbs",
    .purpose = "Apply look-up tables to TFHE ciphertexts, by programmable bootstrapping",
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run,
};
