// `keygen ckks`, and what `info` says of CKKS files.
#include <math.h>
#include <string.h>

#include "ckks/files.h"
#include "cli/ckks.h"

// Under this scale, the noise of a fresh ciphertext reaches a thousandth of a unit vector.
enum { LEAST_SCALE_BITS = 18 };

static void describe_parameters(const CkksParameters *parameters, Summary *summary) {
    summary_count(summary, "degree", parameters->degree);
    summary_begin_list(summary, "primes");
    for (unsigned i = 0; i < parameters->prime_count; i++)
        summary_count(summary, NULL, parameters->primes[i]);
    summary_end(summary);
    summary_count(summary, "modulus_bits", ckks_modulus_bits(parameters, parameters->prime_count));
    summary_count(summary, "security_bits", ckks_security_bits(parameters));
    const char *weakness = ckks_weakness(summary->arena, parameters);
    if (weakness)
        summary_text(summary, "security_warning", "%s", weakness);
    summary_count(summary, "slots", ckks_slots(parameters));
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

Status keygen_ckks(Call *call) {
    CkksParameters parameters;
    TRY(choose_parameters(call, &parameters));
    const unsigned scale_bits = ckks_default_scale_bits(&parameters);
    if (scale_bits < LEAST_SCALE_BITS)
        log_warning("these primes leave a scale of only 2^%u, so scores will be mostly noise; "
                    "ciphertexts use all primes but the last",
                    scale_bits);
    Seed seed;
    TRY(run_seed(call->run, &seed));
    seed = seed_derive(&seed, "ckks keys", "", 0);
    const CkksContext *context = ckks_open(call->arena, call->cluster->device, &parameters);
    CkksKeys keys = ckks_generate_keys(call->arena, context, &seed);
    explicit_bzero(&seed, sizeof seed);

    Fingerprint fingerprint;
    Output *outputs[2];
    TRY(ckks_identify_secret(context, keys.secret, &fingerprint));
    TRY(ckks_key_create(call->arena, call->run, option_text(call->options, "secret"), true,
                        &outputs[KEY_SECRET]));
    TRY(ckks_key_create(call->arena, call->run, option_text(call->options, "public"), false,
                        &outputs[KEY_PUBLIC]));
    ckks_keys_put(outputs[KEY_SECRET], context, fingerprint, &(CkksKeys){.secret = keys.secret});
    keys.secret.words = NULL;
    ckks_keys_put(outputs[KEY_PUBLIC], context, fingerprint, &keys);
    TRY(device_wait(context->device));
    TRY(output_commit_all(outputs, COUNT_OF(outputs)));

    summary_text(call->summary, "scheme", "ckks");
    summary_text(call->summary, "fingerprint", "%s", fingerprint.text);
    describe_parameters(&parameters, call->summary);
    summary_count(call->summary, "scale_bits", scale_bits);
    return STATUS_OK;
}

void summarise_layout(Summary *summary, const CkksLayout *layout) {
    summary_text(summary, "content", "%s", ckks_content_names[layout->content]);
    summary_count(summary, "count", layout->count);
    if (layout->content == CKKS_SCORES) {
        summary_count(summary, "queries", layout->rows);
    } else {
        summary_count(summary, "dim", layout->columns);
        summary_real(summary, "max_norm", layout->max_norm);
    }
    summary_count(summary, "ciphertexts", layout->rows * layout->columns);
    summary_count(summary, "polynomials", layout->parts);
    summary_count(summary, "limbs", layout->limbs);
    summary_flag(summary, "masks_as_seeds", layout->has_seeds);
    summary_real(summary, "scale_bits", log2(layout->scale));
}

Status describe_ckks(const StoreFile *store, Summary *summary) {
    CkksFile file;
    TRY(ckks_file_read(store, &file));
    summary_text(summary, "fingerprint", "%s",
                 *file.fingerprint.text ? file.fingerprint.text : "unknown");
    describe_parameters(&file.parameters, summary);
    if (ckks_file_is(&file, CKKS_PUBLIC_FORMAT)) {
        summary_flag(summary, "public_key", store_has(store, "/public_key"));
        summary_flag(summary, "relinearisation_key", store_has(store, "/relinearisation_key"));
    } else if (ckks_file_is(&file, CKKS_CIPHERTEXTS_FORMAT)) {
        Ciphertexts ciphertexts;
        TRY(ciphertexts_read(&file, &ciphertexts));
        summarise_layout(summary, &ciphertexts.layout);
    }
    return STATUS_OK;
}
