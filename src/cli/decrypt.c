#include "base/log.h"
#include "cli/encrypted.h"

static const Option options[] = {
    {"input", OPTION_INPUT, "FILE", "the ciphertexts", .positional = true, .required = true},
    {"key", OPTION_INPUT, "FILE", "the secret key", .required = true},
    {"top", OPTION_NUMBER, "K", "keep the K best scores or outputs, and their /indices", .min = 1},
    {"indices-only", OPTION_FLAG,
     .help = "leave out /values, which can give away a CKKS key; K is 1 by default"},
    {"output", OPTION_OUTPUT, "FILE", "the /values", .required = true},
    {0}};

static size_t top_of(const Call *call) {
    return max_size(option_number(call->options, "top"),
                    option_given(call->options, "indices-only"));
}

static Status decrypt_tfhe(Call *call) {
    const TfheDecryptRequest request = {.input = option_text(call->options, "input"),
                                        .key = option_text(call->options, "key"),
                                        .output = option_text(call->options, "output"),
                                        .top = top_of(call),
                                        .indices_only =
                                            option_given(call->options, "indices-only")};
    TfheCounts counts;
    TRY(tfhe_decrypt_file(call->arena, call->run, &request, &counts));
    summarise_counts(call->summary, counts);
    if (request.top && counts.near_ties) // otherwise the outputs need not be scores
        log_warning("noise may have decided the class of %zu of the %zu samples; /near_ties marks "
                    "them",
                    counts.near_ties, counts.samples);
    return STATUS_OK;
}

static Status decrypt_ckks(Call *call, const StoreFile *key) {
    const CkksDecryptRequest request = {.input = option_text(call->options, "input"),
                                        .output = option_text(call->options, "output"),
                                        .key = key,
                                        .top = top_of(call),
                                        .indices_only =
                                            option_given(call->options, "indices-only")};
    CkksLayout layout;
    TRY(ckks_decrypt_file(call->arena, call->run, &request, &layout));
    summarise_layout(call->summary, &layout);
    return STATUS_OK;
}

static Status run(Call *call) {
    StoreFile key;
    TRY(store_open(call->arena, option_text(call->options, "key"), NULL, 1, &key));
    return tfhe_format(&key) ? decrypt_tfhe(call) : decrypt_ckks(call, &key);
}

const Command decrypt_command = {
    .name = "decrypt",
    .purpose = "Decrypt TFHE or CKKS ciphertexts",
    .options = options,
    .placement = ON_ONE_DEVICE,
    .run = run,
};
