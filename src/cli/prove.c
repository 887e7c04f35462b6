#include "cli/proving.h"
#include "describe/requests.h"

static Status run(Call *call) {
    ProveRequest request = option_proof(call->options);
    request.private_input = option_given(call->options, "private-input");
    request.generate = option_number(call->options, "generate");
    request.requests.path = option_text(call->options, "requests");
    request.within = option_real(call->options, "within");
    ProveResult result;
    TRY(proving_prove(call->arena, call->run, &request, &result));
    summarise_proof(call->summary, &request, &result);
    if (result.claim.requests.count)
        summarise_request_counts(call->summary, result.claim.requests, result.claim.within);
    return STATUS_OK;
}

static Status check(const Options *options) {
    const bool has_requests = option_given(options, "requests");
    REQUIRE(has_requests || option_given(options, "input"),
            "--input is missing (the samples, along the first axis), or else --requests");
    REQUIRE(has_requests || !option_given(options, "within"), "--within needs --requests");
    if (option_given(options, "labels") && !option_given(options, "data"))
        return FAIL(STATUS_BAD_INPUT, "--labels is only for --data that was committed with labels");
    return STATUS_OK;
}

static const Option options[] = {
    MODEL_OPTION,
    {"input", OPTION_INPUT, "ARRAY", "the samples, along the first axis"},
    {"requests", OPTION_INPUT, "FILE",
     "or requests to a language model, as JSON lines; missing answers are generated"},
    {"within", OPTION_REAL, "D",
     "for greedy answers from another engine: prove each token's logit within D of the best"},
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
