#include "base/log.h"
#include "cli/encrypted.h"
#include "tfhe/noise.h"

void summarise_tfhe_set(const TfheParams *set, Summary *summary) {
    const TfheShape *shape = &set->shape;
    const size_t bodies =
        tfhe_keyswitch_rows(shape) + (tfhe_bootstrap_rows(shape) << shape->lg_degree);
    summary_text(summary, "params", "%s", set->name);
    summary_text(summary, "published_as", "%s", set->published_name);
    summary_count(summary, "message_bits", set->bits);
    summary_count(summary, "grouping_factor", shape->group);
    summary_count(summary, "lwe_dimension", shape->lwe_dimension);
    summary_count(summary, "glwe_dimension", shape->glwe_dimension);
    summary_count(summary, "polynomial_size", pow2(shape->lg_degree));
    summary_real(summary, "log2_failure", set->log2_failure);
    summary_real(summary, "switching_noise", sqrt(tfhe_switching_variance(set)));
    summary_real(summary, "output_noise", sqrt(tfhe_output_variance(set)));
    summary_bytes(summary, "evaluation_key_bytes", bodies * sizeof(uint64_t));
}

void summarise_counts(Summary *summary, TfheCounts counts) {
    summary_count(summary, "samples", counts.samples);
    summary_count(summary, "ciphertexts", counts.ciphertexts);
    if (!counts.wrap_around)
        return;
    summarise_wrap_around(summary, counts.wrap_around);
    if (counts.has_fine_digit)
        summary_count(summary, "refined", counts.refined);
    if (counts.knows_ties)
        summary_count(summary, "near_ties", counts.near_ties);
    if (!counts.wrap_around->excluded)
        log_warning("this model does not exclude wrap-around, so an unusual input can give a wrong "
                    "output that looks right; its owner can import it with --headroom worst");
}

void summarise_wrap_around(Summary *summary, const TfheWrapAround *wrap_around) {
    summary_text(summary, "wrap_around", wrap_around->excluded ? "excluded" : "possible");
    if (wrap_around->excluded || !wrap_around->held_out)
        return;
    summary_real(summary, "wrap_rate", wrap_around->rate);
    summary_count(summary, "held_out_samples", wrap_around->held_out);
}

void summarise_stream(Summary *summary, StreamReport report) {
    summary_count(summary, "samples", report.samples);
    summary_count(summary, "samples_restored", report.restored);
    summary_real(summary, "samples_per_s",
                 (double)(report.samples - report.restored) / report.seconds);
}

static Status describe_encoding(const StoreFile *store, const char *group, const char *key,
                                Summary *summary) {
    TfheEncoding encoding;
    if (!store_has(store, group))
        return STATUS_OK;
    TRY(tfhe_encoding_read(store, group, &encoding));
    summary_text(summary, key, "%s %s", encoding.scale ? "real numbers" : "small integers",
                 dims_text(store->arena, encoding.rank, encoding.dims));
    if (encoding.model_id)
        summary_text(summary, "model_id", "%s", encoding.model_id);
    if (tfhe_is_model_output(&encoding))
        summarise_wrap_around(summary, &encoding.wrap_around);
    return STATUS_OK;
}

Status describe_tfhe(const StoreFile *store, Summary *summary) {
    TfheFile file;
    TRY(tfhe_file_read(store, &file));
    if (store_has_attribute(store, "/", "fingerprint")) {
        Fingerprint fingerprint;
        TRY(fingerprint_read(store, &fingerprint));
        summary_text(summary, "fingerprint", "%s", fingerprint.text);
    }
    summarise_tfhe_set(file.params, summary);
    TRY(describe_encoding(store, "/encoding", "sample", summary));
    TRY(describe_encoding(store, "/input", "input_sample", summary));
    return describe_encoding(store, "/output", "output_sample", summary);
}
