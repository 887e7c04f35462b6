// `infer` on TFHE ciphertexts.
#include <string.h>

#include "cli/not_secret.h"
#include "cli/tfhe.h"
#include "cli/tfhe_stream.h"
#include "tfhe/network.h"

typedef struct {
    TfheFile key_file;
    TfheCiphertexts input;
    TfheNetwork network;
    Device *device;
    TfheKey key;
    void *scratch;
} Inference;

bool asks_for_tfhe(const Call *call) {
    StoreFile model;
    return option_given(call->options, "key") ||
           (store_open(call->arena, option_text(call->options, "model"), NULL, 0, &model) ==
                STATUS_OK &&
            tfhe_format(&model));
}

static Status open_inputs(const Call *call, Inference *job) {
    const char *model = option_text(call->options, "model"),
               *input = option_text(call->options, "input");
    if (!option_given(call->options, "key"))
        return FAIL(STATUS_BAD_INPUT, "%s runs on ciphertexts; give --key with the evaluation key",
                    model);
    TRY(option_refuse(call->options, "generate", "language models in the clear"));
    TRY(tfhe_network_open(call->arena, job->device, model, &job->network));
    TRY(tfhe_file_open(call->arena, option_text(call->options, "key"), TFHE_PUBLIC_FORMAT,
                       &job->key_file));
    TRY(tfhe_same_params(&job->network.file, &job->key_file));
    TRY(tfhe_ciphertexts_open(call->arena, input, &job->key_file, &job->input));
    const TfheEncoding *found = &job->input.encoding, *wanted = &job->network.input;
    if (!found->model_id || strcmp(found->model_id, wanted->model_id) != 0 ||
        found->width != wanted->width)
        return FAIL(STATUS_BAD_INPUT,
                    "%s was not encrypted for %s; give `tessera encrypt` that model's client file "
                    "as --model",
                    input, model);
    return STATUS_OK;
}

static void run_network(void *context, uint64_t *out, const uint64_t *in, Range samples) {
    const Inference *job = context;
    tfhe_network_run(job->device, &job->network, &job->key, out, in, samples.count, job->scratch);
}

Status infer_tfhe(Call *call) {
    Device *device = call->cluster->device;
    Inference job = {.device = device};
    const TfheNetwork *network = &job.network;
    TRY(cluster_agree(call->cluster, open_inputs(call, &job)));
    const TfheShape *shape = &job.key_file.params->shape;
    const size_t words = tfhe_big_words(shape);
    CiphertextStream stream = {
        .what = "inferring",
        .input = &job.input.words,
        .samples = job.input.samples,
        .chunk = ciphertext_chunk(call->cluster, job.input.samples,
                                  max_size(network->input.width, network->widest) * words,
                                  tfhe_wave(device, shape), network->widest),
        .in_words = network->input.width * words,
        .out_words = network->output.width * words,
        .context = &job,
        .work = run_network};
    Run marked = *call->run;
    inherit_not_secret(call, &job.key_file.store, &marked);
    inherit_not_secret(call, &job.input.file.store, &marked);
    TRY(tfhe_ciphertexts_create(call->arena, &marked, option_text(call->options, "output"),
                                &job.key_file, &network->output, stream.samples, &stream.output));
    cluster_phase(call->cluster, "key");
    TRY(tfhe_key_read(call->arena, call->cluster, &job.key_file, &job.key));
    const size_t scratch_bytes = tfhe_network_scratch_bytes(device, network, stream.chunk);
    job.scratch = device_keep(device, call->arena, device_alloc(device, scratch_bytes, 1));
    summary_text(call->summary, "model_id", "%s", network->input.model_id);
    summary_count(call->summary, "bootstraps_a_sample", network->bootstraps);
    return stream_ciphertexts(call, &stream);
}
