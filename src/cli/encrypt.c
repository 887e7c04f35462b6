#include "cli/encrypted.h"

static const Option options[] = {
    {"input", OPTION_INPUT, "X", "TFHE: small integers, or a model's input; CKKS: [count, dim]",
     .positional = true, .required = true},
    {"key", OPTION_INPUT, "FILE", "the secret key; for CKKS the evaluation key will also do",
     .required = true},
    {"model", OPTION_INPUT, "NET.client.h5", .help = "TFHE: encode the input for this model"},
    {"as", OPTION_CHOICE, "gallery|queries", "CKKS: what the vectors are", "gallery"},
    {"scale", OPTION_NUMBER, "BITS", "CKKS: the fractional bits (default: from the primes)",
     .min = 1, .max = 60},
    {"output", OPTION_OUTPUT, "FILE", "the ciphertexts", .required = true},
    {0}};

static Status encrypt_tfhe(Call *call) {
    TRY(option_refuse(call->options, "as", "CKKS keys"));
    TRY(option_refuse(call->options, "scale", "CKKS keys"));
    const TfheEncryptRequest request = {.input = option_text(call->options, "input"),
                                        .key = option_text(call->options, "key"),
                                        .output = option_text(call->options, "output"),
                                        .model = option_text(call->options, "model")};
    TfheCounts counts;
    TRY(tfhe_encrypt_file(call->arena, call->run, &request, &counts));
    summary_text(call->summary, "params", "%s", counts.params->name);
    summarise_counts(call->summary, counts);
    return STATUS_OK;
}

static Status encrypt_ckks(Call *call, const StoreFile *key) {
    TRY(option_refuse(call->options, "model", "TFHE keys"));
    const CkksEncryptRequest request = {.input = option_text(call->options, "input"),
                                        .output = option_text(call->options, "output"),
                                        .key = key,
                                        .content = (CkksContent)option_choice(call->options, "as"),
                                        .scale_bits =
                                            (unsigned)option_number(call->options, "scale")};
    CkksLayout layout;
    TRY(ckks_encrypt_file(call->arena, call->run, &request, &layout));
    summarise_layout(call->summary, &layout);
    return STATUS_OK;
}

static Status run(Call *call) {
    StoreFile key;
    TRY(store_open(call->arena, option_text(call->options, "key"), NULL, 1, &key));
    return tfhe_format(&key) ? encrypt_tfhe(call) : encrypt_ckks(call, &key);
}

const Command encrypt_command = {
    .name = "encrypt",
    .purpose = "Encrypt an array under a TFHE or CKKS key",
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run,
};
