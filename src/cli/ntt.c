#include "cli/command.h"
#include "ntt/ntt_file.h"

static Status check(const Options *options) {
    static const char *const goldilocks_only[] = {"generator", "coset", "blowup", "order"};
    const bool negacyclic = option_given(options, "negacyclic");
    if (negacyclic != option_given(options, "modulus"))
        return FAIL(STATUS_BAD_INPUT, "--negacyclic and --modulus go together");
    for (size_t i = 0; negacyclic && i < COUNT_OF(goldilocks_only); i++)
        TRY(option_refuse(options, goldilocks_only[i], "Goldilocks, not --negacyclic"));
    return STATUS_OK;
}

static Status run(Call *call) {
    const Options *given = call->options;
    const NttRequest request = {.input = option_text(given, "input"),
                                .output = option_text(given, "output"),
                                .transform = {.generator = option_number(given, "generator"),
                                              .shift = option_number(given, "coset"),
                                              .inverse = option_given(given, "inverse"),
                                              .bit_reversed = option_choice(given, "order") == 1},
                                .blowup = option_number(given, "blowup"),
                                .negacyclic = option_given(given, "negacyclic"),
                                .modulus = option_number(given, "modulus")};
    NttResult result;
    TRY(ntt_file(call->arena, call->run, &request, &result));
    summary_text(call->summary, "output", "%s", request.output);
    summary_count(call->summary, "transforms", result.transforms);
    summary_count(call->summary, "points", result.points);
    if (request.negacyclic)
        summary_count(call->summary, "root", result.root);
    return STATUS_OK;
}

static const Option options[] = {
    {"input", OPTION_INPUT, "X", "words, [n] or [batch, n]", .required = true, .positional = true},
    {"output", OPTION_OUTPUT, "FILE", "gets /values", .required = true},
    {"inverse", OPTION_FLAG, .help = "from values to coefficients"},
    {"generator", OPTION_NUMBER, "G",
     "of the multiplicative group; 0xc65c18b67785d900 for Plonky2 v1", .fallback = "7"},
    {"coset", OPTION_NUMBER, "S", "the values are at S times the roots of unity", .fallback = "1"},
    {"blowup", OPTION_NUMBER, "B", "evaluate at B times as many points as there are coefficients",
     .fallback = "1"},
    {"order", OPTION_CHOICE, "natural|bit-reversed",
     "of the values, whether they come out or go in", .fallback = "natural"},
    {"negacyclic", OPTION_FLAG, .help = "SEAL's transform, modulo X^n + 1 and --modulus"},
    {"modulus", OPTION_NUMBER, "Q", .help = "a prime of up to 60 bits that is 1 modulo 2 n"},
    {0}};

const Command ntt_command = {
    .name = "ntt",
    .purpose = "Transform polynomials between coefficients and values",
    .details = "The field is Goldilocks, and words are reduced into it. A single transform is "
               "spread over\n"
               "the ranks; a batch is dealt out to them.",
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run,
    .check = check,
};
