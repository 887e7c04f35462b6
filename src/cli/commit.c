#include "cli/describe_model.h"
#include "cli/proving.h"

static Status run(Call *call) {
    const Options *options = call->options;
    const CommitRequest request = {.model = option_text(options, "model"),
                                   .public_file = option_text(options, "output"),
                                   .key = option_text(options, "key"),
                                   .data = option_text(options, "data"),
                                   .labels = option_text(options, "labels"),
                                   .format = option_format(options),
                                   .budget = option_budget(options),
                                   .segment_cells = option_number(options, "segment-cells"),
                                   .generate = option_number(options, "generate"),
                                   .renew = option_given(options, "renew"),
                                   .force = option_given(options, "force")};
    CommitResult result;
    TRY(proving_commit(call->arena, call->run, &request, &result));
    summary_text(call->summary, "public_file", "%s", result.public_file);
    summary_text(call->summary, "key_file", "%s", result.key_file);
    summary_flag(call->summary, "hiding", result.hides);
    if (result.budget)
        summary_count(call->summary, "budget", result.budget);
    if (request.data)
        summarise_data_commitment(call->summary, &result.data);
    else
        summarise_public_model(call->summary, &result.model);
    return STATUS_OK;
}

static Status check(const Options *options) {
    const bool is_data = option_given(options, "data");
    if (is_data && !option_given(options, "output"))
        return FAIL(STATUS_BAD_INPUT, "--data needs -o, such as -o data.pub.h5");
    if (is_data && (option_given(options, "renew") || option_given(options, "key")))
        return FAIL(STATUS_BAD_INPUT, "--renew and --key are for models, not for --data");
    if (!is_data && option_given(options, "labels"))
        return FAIL(STATUS_BAD_INPUT, "--labels needs --data");
    if (!is_data && option_given(options, "generate"))
        return FAIL(STATUS_BAD_INPUT, "--generate needs --data");
    return check_budget_options(options);
}

static const Option options[] = {
    MODEL_OPTION,
    {"output", OPTION_OUTPUT, "FILE", "the public file (default: MODEL.pub.h5)"},
    {"key", OPTION_OUTPUT, "FILE", "the secret key (default: MODEL.key.h5)"},
    BUDGET_OPTION,
    {"no-hiding", OPTION_FLAG, .help = "for public weights: no secret, and no budget"},
    {"renew", OPTION_FLAG,
     .help = "start a fresh budget, with a proof that the weights are the same"},
    {"force", OPTION_FLAG, .help = "replace an existing key, or renew one that is not the newest"},
    {"data", OPTION_INPUT, "ARRAY", "commit to these samples, and not to the weights"},
    {"labels", OPTION_INPUT, "ARRAY", "their class numbers or target vectors"},
    {"generate", OPTION_NUMBER, "N", "the samples are prompts, with room for N tokens more",
     .min = 1, .max = CLAIM_MAX_VALUES},
    SEGMENT_OPTION,
    FORMAT_OPTION,
    {0},
};

const Command commit_command = {
    .name = "commit",
    .purpose = "Commit to a model's weights, or to private data",
    .details =
        "Publish the public file, and keep the key secret. A key that was copied or restored\n"
        "from a backup has lost count of its proofs: renew it.",
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run,
    .check = check,
};
