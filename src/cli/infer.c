#include "cli/encrypted.h"
#include "cli/proving.h"
#include "proving/answer.h"

// Whether it was given a key or --simulate, or a model that needs one of them.
static bool asks_for_tfhe(const Call *call) {
    StoreFile model;
    return option_given(call->options, "key") || option_given(call->options, "simulate") ||
           (store_open(call->arena, option_text(call->options, "model"), NULL, 0, &model) ==
                STATUS_OK &&
            tfhe_format(&model));
}

static Status infer_tfhe(Call *call) {
    TRY(option_refuse(call->options, "generate", "language models in the clear"));
    const TfheInferRequest request = {.model = option_text(call->options, "model"),
                                      .input = option_text(call->options, "input"),
                                      .key = option_text(call->options, "key"),
                                      .output = option_text(call->options, "output")};
    TfheInferResult result;
    if (option_given(call->options, "simulate")) {
        TRY(option_refuse(call->options, "key", "ciphertexts, and --simulate for clear samples"));
        TRY(tfhe_simulate_file(call->arena, call->run, &request, &result));
    } else {
        TRY(tfhe_infer_file(call->arena, call->run, &request, &result));
    }
    summary_text(call->summary, "model_id", "%s", result.model_id);
    summary_count(call->summary, "bootstraps_a_sample", result.bootstraps);
    summarise_wrap_around(call->summary, &result.wrap_around);
    summarise_stream(call->summary, result.stream);
    return STATUS_OK;
}

static Status infer_requests(Call *call) {
    const AnswerRequest request = {.model = option_text(call->options, "model"),
                                   .requests = option_text(call->options, "requests"),
                                   .output = option_text(call->options, "output")};
    size_t count;
    TRY(proving_infer_requests(call->arena, call->run, &request, &count));
    summary_text(call->summary, "output", "%s", request.output);
    summary_count(call->summary, "requests", count);
    return STATUS_OK;
}

static Status check(const Options *options) {
    const bool has_requests = option_given(options, "requests");
    REQUIRE(has_requests || option_given(options, "input"),
            "--input is missing (the samples, or else --requests)");
    static const char *const for_arrays[] = {"input", "generate", "key", "simulate"};
    for (size_t i = 0; i < COUNT_OF(for_arrays); i++)
        REQUIRE(!has_requests || !option_given(options, for_arrays[i]),
                "--%s does not go with --requests", for_arrays[i]);
    return STATUS_OK;
}

static Status run(Call *call) {
    if (option_given(call->options, "requests"))
        return infer_requests(call);
    if (asks_for_tfhe(call))
        return infer_tfhe(call);
    const InferRequest request = {.model = option_text(call->options, "model"),
                                  .input = option_text(call->options, "input"),
                                  .output = option_text(call->options, "output"),
                                  .generate = option_number(call->options, "generate")};
    size_t samples;
    TRY(proving_infer(call->arena, call->run, &request, &samples));
    summary_text(call->summary, "output", "%s", request.output);
    summary_count(call->summary, "samples", samples);
    return STATUS_OK;
}

static const Option options[] = {
    MODEL_OPTION,
    {"input", OPTION_INPUT, "ARRAY", "the samples, along the first axis"},
    {"requests", OPTION_INPUT, "FILE", "in its place, JSON lines: give the output at every token"},
    {"key", OPTION_INPUT, "FILE", .help = "the evaluation key, for a model imported for TFHE"},
    {"simulate", OPTION_FLAG,
     .help = "run a TFHE model on clear samples, with its noise and wrap-around"},
    {"output", OPTION_OUTPUT, "FILE", "the outputs", .required = true},
    GENERATE_OPTION,
    {0},
};

const Command infer_command = {
    .name = "infer",
    .purpose = "Run a model: the same integers as `prove`, with no proof",
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run,
    .check = check,
};
