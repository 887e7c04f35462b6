#include "cli/command.h"
#include "hash/hash_file.h"
#include "hash/scalar_field.h"

static Status run(Call *call) {
    const HashRequest request = {.input = option_text(call->options, "input"),
                                 .output = option_text(call->options, "output"),
                                 .field = (FieldName)option_choice(call->options, "field"),
                                 .variant =
                                     (PoseidonVariant)option_choice(call->options, "variant"),
                                 .tree = option_given(call->options, "tree"),
                                 .tag = option_text(call->options, "tag"),
                                 .constants = option_text(call->options, "constants"),
                                 .full_rounds = option_number(call->options, "full-rounds")};
    HashResult result;
    TRY(hash_file(call->arena, call->run, &request, &result));
    summary_text(call->summary, "output", "%s", request.output);
    summary_count(call->summary, "digests", result.digests);
    summary_count(call->summary, "arity", result.arity);
    if (request.tree)
        summary_text(call->summary, "root", "%s", u256_text(result.root).text);
    return STATUS_OK;
}

static Status check(const Options *options) {
    if (option_given(options, "full-rounds") && !option_given(options, "constants"))
        return FAIL(STATUS_BAD_INPUT, "--full-rounds describes --constants; give both, or neither");
    return STATUS_OK;
}

// The choices are in the order of FieldName and PoseidonVariant.
static const Option options[] = {
    {"input", OPTION_INPUT, "X", "elements as little-endian words, [n, arity, 4]", .required = true,
     .positional = true},
    {"output", OPTION_OUTPUT, "FILE", "gets /digests, and /root", .required = true},
    {"field", OPTION_CHOICE, "bls12-381|bn254", "the curve whose scalar field it is",
     .required = true},
    {"variant", OPTION_CHOICE, "icicle|circom", "whose constants, tag and output lane",
     .fallback = "icicle"},
    {"tree", OPTION_FLAG, .help = "go on hashing the digests, up to one root"},
    {"tag", OPTION_TEXT, "T", "your own domain tag"},
    {"constants", OPTION_INPUT, "FILE",
     "your own /round_constants [rounds, t, 4] and /mds [t, t, 4]"},
    {"full-rounds", OPTION_NUMBER, "N", "how many of those rounds are full", .fallback = "8"},
    {0}};

const Command hash_command = {
    .name = "hash",
    .purpose = "Hash batches and trees with Poseidon over BLS12-381 or BN254",
    .details = "icicle is the hash of ICICLE v2 and neptune, at arity 2, 4, 8 or 11. circom is "
               "circomlib's,\n"
               "on bn254, at arity 1 to 16.",
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run,
    .check = check,
};
