// `keygen tfhe`, `keygen --list`, and what `info` says of TFHE's files.
#include <string.h>

#include "base/text.h"
#include "cli/tfhe.h"
#include "tfhe/noise.h"

static void describe_set(const TfheParams *set, Summary *summary) {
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

void list_tfhe_sets(Summary *summary) {
    summary_text(summary, "default", TFHE_DEFAULT_SET);
    summary_begin_list(summary, "sets");
    for (size_t i = 0; i < tfhe_set_count; i++) {
        summary_begin_object(summary, NULL);
        describe_set(&tfhe_sets[i], summary);
        summary_end(summary);
    }
    summary_end(summary);
}

static Status choose_set(const Options *options, const TfheParams **set) {
    Nearest nearest = {option_given(options, "params") ? option_text(options, "params")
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

Status keygen_tfhe(Call *call) {
    const TfheParams *set;
    Seed seed;
    TRY(choose_set(call->options, &set));
    TRY(run_seed(call->run, &seed));
    seed = seed_derive(&seed, "tfhe keys", set->name, strlen(set->name));
    const Fingerprint fingerprint = fingerprint_of_seed(&seed);
    const char *paths[] = {option_text(call->options, "secret"),
                           option_text(call->options, "public")};
    Output *outputs[2];
    TRY(tfhe_keys_create(call->arena, call->run, paths, &fingerprint, outputs));

    cluster_phase(call->cluster, "generate");
    const TfheSecret *secret = tfhe_secret_generate(call->arena, set, &seed);
    const TfheSeededKey seeded = tfhe_seeded_key_generate(call->arena, secret, &seed);
    explicit_bzero(&seed, sizeof seed);
    cluster_phase(call->cluster, "write");
    tfhe_keys_put(outputs, secret, &seeded);
    summary_text(call->summary, "scheme", "tfhe");
    summary_text(call->summary, "fingerprint", "%s", fingerprint.text);
    describe_set(set, call->summary);
    return output_commit_all(outputs, COUNT_OF(outputs));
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
    describe_set(file.params, summary);
    TRY(describe_encoding(store, "/encoding", "sample", summary));
    TRY(describe_encoding(store, "/input", "input_sample", summary));
    return describe_encoding(store, "/output", "output_sample", summary);
}
