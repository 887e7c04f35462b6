#include "base/text.h"
#include "cli/encrypted.h"

enum { SCHEME_TFHE, SCHEME_CKKS };

static const Option options[] = {
    {"input", OPTION_CHOICE, "tfhe|ckks", "the encryption scheme", .positional = true},
    {"secret", OPTION_OUTPUT, "FILE", .help = "the secret key, which stays with the client"},
    {"public", OPTION_OUTPUT, "FILE", .help = "the evaluation key, for the cluster"},
    {"params", OPTION_TEXT, "NAME",
     .help =
         "TFHE: a set from --list (default: " TFHE_DEFAULT_SET "); CKKS: a file to copy them from"},
    {"degree", OPTION_NUMBER, "N", "CKKS: the polynomial degree", "8192"},
    {"primes", OPTION_NUMBERS, "BITS,BITS", "CKKS: the sizes of the primes", "60,60"},
    {"list", OPTION_FLAG, .help = "show TFHE's parameter sets"},
    {0}};

static Status check(const Options *given) {
    if (option_given(given, "list"))
        return STATUS_OK;
    if (!option_given(given, "input") || !option_given(given, "secret") ||
        !option_given(given, "public"))
        return FAIL(STATUS_BAD_INPUT, "keygen needs tfhe or ckks, --secret FILE and --public FILE");
    if (option_choice(given, "input") == SCHEME_CKKS)
        return STATUS_OK;
    TRY(option_refuse(given, "degree", "CKKS; TFHE takes --params"));
    return option_refuse(given, "primes", "CKKS; TFHE takes --params");
}

static void list_tfhe_sets(Summary *summary) {
    summary_text(summary, "default", TFHE_DEFAULT_SET);
    summary_begin_list(summary, "sets");
    for (size_t i = 0; i < tfhe_set_count; i++) {
        summary_begin_object(summary, NULL);
        summarise_tfhe_set(&tfhe_sets[i], summary);
        summary_end(summary);
    }
    summary_end(summary);
}

static Status choose_set(const Options *given, const TfheParams **set) {
    Nearest nearest = {option_given(given, "params") ? option_text(given, "params")
                                                     : TFHE_DEFAULT_SET};
    *set = tfhe_params_named(nearest.word);
    if (*set)
        return STATUS_OK;
    for (size_t i = 0; i < tfhe_set_count; i++)
        nearest_offer(&nearest, tfhe_sets[i].name);
    return FAIL(STATUS_BAD_INPUT,
                "unknown parameter set '%s'; the nearest is '%s', and `tessera keygen --list` "
                "shows all",
                nearest.word, nearest.best);
}

static Status keygen_tfhe(Call *call) {
    TfheKeygenRequest request = {.secret = option_text(call->options, "secret"),
                                 .public_file = option_text(call->options, "public")};
    Fingerprint fingerprint;
    TRY(choose_set(call->options, &request.params));
    TRY(tfhe_keygen_files(call->arena, call->run, &request, &fingerprint));
    summary_text(call->summary, "scheme", "tfhe");
    summary_text(call->summary, "fingerprint", "%s", fingerprint.text);
    summarise_tfhe_set(request.params, call->summary);
    return STATUS_OK;
}

static Status choose_parameters(const Call *call, CkksParameters *parameters) {
    if (option_given(call->options, "params")) {
        if (option_given(call->options, "degree") || option_given(call->options, "primes"))
            return FAIL(STATUS_BAD_INPUT, "give --params, or --degree and --primes, not both");
        CkksFile file;
        TRY(ckks_file_open(call->arena, option_text(call->options, "params"), &file));
        *parameters = file.parameters;
        return STATUS_OK;
    }
    const uint64_t *bits;
    const size_t count = option_numbers(call->options, "primes", &bits);
    const size_t degree = option_number(call->options, "degree");
    TRY(ckks_check_degree(degree));
    TRY(ckks_choose_primes(degree, bits, count, parameters));
    return ckks_check_parameters(parameters);
}

static Status keygen_ckks(Call *call) {
    CkksKeygenRequest request = {.secret = option_text(call->options, "secret"),
                                 .public_file = option_text(call->options, "public")};
    Fingerprint fingerprint;
    TRY(choose_parameters(call, &request.parameters));
    TRY(ckks_keygen_files(call->arena, call->run, &request, &fingerprint));
    summary_text(call->summary, "scheme", "ckks");
    summary_text(call->summary, "fingerprint", "%s", fingerprint.text);
    summarise_ckks_parameters(&request.parameters, call->summary);
    summary_count(call->summary, "scale_bits", ckks_default_scale_bits(&request.parameters));
    return STATUS_OK;
}

static Status run(Call *call) {
    if (option_given(call->options, "list")) {
        list_tfhe_sets(call->summary);
        return STATUS_OK;
    }
    return option_choice(call->options, "input") == SCHEME_TFHE ? keygen_tfhe(call)
                                                                : keygen_ckks(call);
}

const Command keygen_command = {
    .name = "keygen",
    .purpose = "Make a secret key, and the evaluation key that goes with it",
    .details = "Neither file may exist yet: a secret key is never overwritten.",
    .options = options,
    .placement = ON_ONE_DEVICE,
    .run = run,
    .check = check,
};
