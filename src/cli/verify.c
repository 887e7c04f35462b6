#include "cli/command.h"
#include "describe/verdict.h"
#include "files/proofs.h"
#include "output/port_writer.h"

// From the integers that were checked, so that nothing of the prover's file is in it.
static Status extract(Call *call, const Verified *verified) {
    const OutputSpec spec = {.path = option_text(call->options, "extract"),
                             .format = OUTPUTS_FORMAT,
                             .version = OUTPUTS_VERSION,
                             .audience = AUDIENCE_OTHERS};
    Output *output;
    TRY(output_create(call->arena, call->run, spec, &output));
    write_public_ports(output, &verified->claim);
    return output_commit(output);
}

static Status run(Call *call) {
    const Options *options = call->options;
    const char **lineage;
    const size_t lineage_count = option_texts(options, "lineage", &lineage);
    const VerifyRequest request = {
        .model = option_text(options, "model"),
        .new_model = option_text(options, "new-model"),
        .input = option_text(options, "input"),
        .outputs = option_text(options, "outputs"),
        .data = option_text(options, "data"),
        .expect = option_text(options, "expect"),
        .expect_new = option_text(options, "expect-new"),
        .min_bits = (double)option_number(options, "min-bits"),
        .lineage = lineage,
        .lineage_count = lineage_count,
        .requests.path = option_text(options, "requests"),
        .within = option_real(options, "within"),
    };
    const double start = clock_seconds();
    const char **proofs;
    const size_t count = option_texts(options, "proof", &proofs);
    REQUIRE(count == 1 || !option_given(options, "extract"),
            "--extract is for one proof at a time");
    Verified *verified = ARENA_ALLOC(call->arena, Verified, count);
    TRY(verify_several(call->arena, &request, proofs, count, verified));
    if (option_given(options, "extract"))
        TRY(extract(call, verified));
    const bool shows = option_given(options, "show");
    if (shows && !verified->claim.graph->lexicon.tokenizer_bytes)
        log_note("the model has no tokenizer, so there is no text to show");
    TRY(summarise_verdicts(call->summary, proofs, verified, count, shows));
    summary_real(call->summary, "verify_seconds", clock_seconds() - start);
    return STATUS_OK;
}

static const Option options[] = {
    {"proof", OPTION_INPUT, "FILE", "what `prove` or `train` wrote; several may follow",
     .required = true, .positional = true, .repeats = true},
    {"model", OPTION_INPUT, "FILE", "the public model", .required = true},
    {"new-model", OPTION_INPUT, "FILE", "the trained public model, for a proof of training"},
    {"input", OPTION_INPUT, "ARRAY", "require that these are the samples"},
    {"outputs", OPTION_INPUT, "ARRAY", "require that these are the outputs"},
    {"requests", OPTION_INPUT, "FILE", "require that each of these JSON lines is in a proof"},
    {"within", OPTION_REAL, "D", "accept greedy tokens whose logits are up to D under the best"},
    {"show", OPTION_FLAG, .help = "print each request and its answer as text; needs Python"},
    {"data", OPTION_INPUT, "FILE", "require that the private samples are those of this commitment"},
    {"expect", OPTION_TEXT, "ID",
     "require this model id, or a renewal of it; with --lineage, of the base"},
    {"expect-new", OPTION_TEXT, "ID", "require this id of the trained model, or a renewal of it"},
    {"lineage", OPTION_INPUT, "FILE...",
     "proofs of training and public models that must lead to the model", .repeats = true},
    {"extract", OPTION_OUTPUT, "FILE", "write the inputs and outputs that were proved"},
    {"min-bits", OPTION_NUMBER, "N", "the least security to accept", .fallback = "128", .min = 1,
     .max = 1024},
    {0},
};

const Command verify_command = {
    .name = "verify",
    .purpose = "Check a proof; the exit status is 0 if it holds, and 1 if not",
    .options = options,
    .placement = ON_HOST,
    .gives_verdict = true,
    .run = run,
};
