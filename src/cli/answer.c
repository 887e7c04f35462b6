#include "proving/answer.h"

#include "cli/proving.h"

static Status run(Call *call) {
    const AnswerRequest request = {.model = option_text(call->options, "model"),
                                   .requests = option_text(call->options, "requests"),
                                   .output = option_text(call->options, "output")};
    AnswerResult result;
    TRY(proving_answer(call->arena, call->run, &request, &result));
    summary_text(call->summary, "output", "%s", request.output);
    summary_count(call->summary, "requests", result.requests);
    summary_count(call->summary, "answered", result.answered);
    summary_count(call->summary, "prompt_tokens", result.prompt_tokens);
    summary_count(call->summary, "answer_tokens", result.answer_tokens);
    summary_real(call->summary, "answer_seconds", result.seconds);
    return STATUS_OK;
}

static const Option options[] = {
    MODEL_OPTION,
    {"requests", OPTION_INPUT, "FILE", "the requests, as JSON lines", .required = true},
    {"output", OPTION_OUTPUT, "FILE", "the same lines, with their answers", .required = true},
    {0},
};

const Command answer_command = {
    .name = "answer",
    .purpose = "Answer requests with a language model: the same tokens as `prove`, with no proof",
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run,
};
