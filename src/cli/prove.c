#include "cli/proving.h"

static Status run(Call *call) {
    ProveRequest request = option_proof(call->options);
    request.private_input = option_given(call->options, "private-input");
    request.generate = option_number(call->options, "generate");
    ProveResult result;
    TRY(proving_prove(call->arena, call->run, &request, &result));
    summarise_proof(call->summary, &request, &result);
    return STATUS_OK;
}

static Status check(const Options *options) {
    if (option_given(options, "labels") && !option_given(options, "data"))
        return FAIL(STATUS_BAD_INPUT, "--labels is only for --data that was committed with labels");
    return STATUS_OK;
}

static const Option options[] = {
    MODEL_OPTION,
    INPUT_OPTION,
    {"output", OPTION_OUTPUT, "FILE", "the proof, with its outputs", .required = true},
    {"private-input", OPTION_FLAG, .help = "leave the samples out of the proof, and hide them"},
    GENERATE_OPTION,
    DATA_OPTION,
    {"labels", OPTION_INPUT, "ARRAY", "the labels, if --data commits to any"},
    KEY_OPTION,
    SEGMENT_OPTION,
    FORK_OPTION,
    FORMAT_OPTION,
    CHECKPOINT_OPTION,
    {0},
};

const Command prove_command = {
    .name = "prove",
    .purpose = "Run a committed model, and prove its outputs",
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run,
    .check = check,
};
