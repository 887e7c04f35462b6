#include <inttypes.h>

#include "cli/command.h"
#include "hash/merkle_file.h"
#include "kernels/merkle.h"

static void summarise_tree(Summary *summary, TreeShape shape, size_t width) {
    summary_count(summary, "leaves", pow2(shape.lg_leaves));
    summary_count(summary, "width", width);
    summary_count(summary, "cap_height", shape.cap_height);
}

static Status check_paths(Call *call) {
    MerkleResult result;
    TRY(merkle_check_file(call->arena, option_text(call->options, "input"), &result));
    summarise_tree(call->summary, result.shape, result.width);
    summary_count(call->summary, "paths_checked", result.paths);
    return STATUS_OK;
}

static Status run(Call *call) {
    if (option_given(call->options, "check"))
        return call->cluster->rank == 0 ? check_paths(call) : STATUS_OK;
    MerkleRequest request = {.input = option_text(call->options, "input"),
                             .output = option_text(call->options, "output"),
                             .has_cap_height = option_given(call->options, "cap-height"),
                             .cap_height = option_number(call->options, "cap-height"),
                             .digests = option_given(call->options, "digests")};
    request.open_count = option_numbers(call->options, "open", &request.open);
    MerkleResult result;
    TRY(merkle_file(call->arena, call->run, &request, &result));
    summary_text(call->summary, "output", "%s", request.output);
    summarise_tree(call->summary, result.shape, result.width);
    const Digest *root = &result.root;
    summary_text(
        call->summary, "root", "0x%016" PRIx64 " 0x%016" PRIx64 " 0x%016" PRIx64 " 0x%016" PRIx64,
        digest_word(root, 0), digest_word(root, 1), digest_word(root, 2), digest_word(root, 3));
    return STATUS_OK;
}

static Status check(const Options *options) {
    if (!option_given(options, "check"))
        return option_given(options, "output") ? STATUS_OK
                                               : FAIL(STATUS_BAD_INPUT, "-o FILE is required");
    const char *const building[] = {"output", "cap-height", "digests", "open"};
    for (size_t i = 0; i < COUNT_OF(building); i++)
        if (option_given(options, building[i]))
            return FAIL(STATUS_BAD_INPUT, "--check builds no tree; leave out --%s", building[i]);
    return STATUS_OK;
}

static const Option options[] = {
    {"input", OPTION_INPUT, "X", "Goldilocks words, [leaves, width]", .required = true,
     .positional = true},
    {"output", OPTION_OUTPUT, "FILE", "gets /cap"},
    {"cap-height", OPTION_NUMBER, "H", "the cap has 2^H entries (default: one per rank)"},
    {"digests", OPTION_FLAG, .help = "also write /digests, in Plonky2's order"},
    {"open", OPTION_NUMBERS, "I,J", "also write these /leaves, their /indices and their /paths"},
    {"check", OPTION_FLAG, .help = "X is a result of --open: check its paths against its cap"},
    {0}};

const Command merkle_command = {
    .name = "merkle",
    .purpose = "Build Plonky2's Poseidon Merkle tree",
    .details = "The leaves are a power of two, and may be more than the devices hold.",
    .options = options,
    .placement = ON_POWER_OF_TWO_RANKS,
    .run = run,
    .check = check,
};
