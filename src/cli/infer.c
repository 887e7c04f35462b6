#include "cli/proving.h"
#include "cli/tfhe.h"

static Status run(Call *call) {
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
    INPUT_OPTION,
    {"key", OPTION_INPUT, "FILE", .help = "the evaluation key, for a model imported for TFHE"},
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
};
