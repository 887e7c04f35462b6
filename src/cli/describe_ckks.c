#include <math.h>

#include "cli/encrypted.h"

void summarise_ckks_parameters(const CkksParameters *parameters, Summary *summary) {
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
    if (layout->error > 0)
        summary_real(summary, "expected_error", layout->error);
}

Status describe_ckks(const StoreFile *store, Summary *summary) {
    CkksFile file;
    TRY(ckks_file_read(store, &file));
    summary_text(summary, "fingerprint", "%s",
                 *file.fingerprint.text ? file.fingerprint.text : "unknown");
    summarise_ckks_parameters(&file.parameters, summary);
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
