// Running a network on a file of ciphertexts.
#include <string.h>

#include "tfhe/network.h"
#include "tfhe/stream.h"

typedef struct {
    TfheFile key_file;
    TfheCiphertexts input;
    TfheNetwork network;
    Device *device;
    TfheKey key;
    void *scratch; // for the bootstraps
    TfheEvaluator evaluator;
} Inference;

static Status open_inputs(Arena *arena, const TfheInferRequest *request, Inference *job) {
    const char *model = request->model, *input = request->input;
    if (!request->key)
        return FAIL(STATUS_BAD_INPUT,
                    "%s runs on ciphertexts; give --key with the evaluation key, or --simulate",
                    model);
    TRY(tfhe_network_open(arena, job->device, model, &job->network));
    TRY(tfhe_file_open(arena, request->key, TFHE_PUBLIC_FORMAT, &job->key_file));
    TRY(tfhe_same_params(&job->network.file, &job->key_file));
    TRY(tfhe_ciphertexts_open(arena, input, &job->key_file, &job->input));
    const TfheEncoding *found = &job->input.encoding, *wanted = &job->network.input;
    if (!found->model_id || strcmp(found->model_id, wanted->model_id) != 0 ||
        tfhe_sample_ciphertexts(found) != wanted->width)
        return FAIL(STATUS_BAD_INPUT,
                    "%s was not encrypted for %s; give `tessera encrypt` that model's client file "
                    "as --model",
                    input, model);
    return STATUS_OK;
}

static void bootstrap_layer(void *context, size_t layer, uint64_t *sums, size_t count) {
    const Inference *job = context;
    tfhe_bootstrap(job->device, &job->key, sums, sums, &job->network.layers[layer].tables, count,
                   job->scratch);
}

static void reserve_memory(Arena *arena, Inference *job, size_t samples) {
    Device *device = job->device;
    const size_t words = tfhe_big_words(&job->key.shape);
    const size_t bytes = tfhe_scratch_bytes(device, &job->key.shape, samples * job->network.widest);
    uint64_t *held = DEVICE_ALLOC(device, uint64_t, samples * job->network.held * words);
    job->evaluator = (TfheEvaluator){.words = words,
                                     .held = device_keep(device, arena, held),
                                     .context = job,
                                     .activate = bootstrap_layer};
    job->scratch = device_keep(device, arena, device_alloc(device, bytes, 1));
}

static void run_network(void *context, uint64_t *out, const uint64_t *in, Range samples) {
    const Inference *job = context;
    tfhe_network_run(job->device, &job->network, &job->evaluator, out, in, samples.count);
}

Status tfhe_infer_file(Arena *arena, const Run *run, const TfheInferRequest *request,
                       TfheInferResult *result) {
    Device *device = run->cluster->device;
    Inference job = {.device = device};
    const TfheNetwork *network = &job.network;
    TRY(cluster_agree(run->cluster, open_inputs(arena, request, &job)));
    const TfheShape *shape = &job.key_file.params->shape;
    const size_t words = tfhe_big_words(shape);
    CiphertextStream stream = {
        .what = "inferring",
        .input = &job.input.words,
        .samples = job.input.samples,
        .chunk = ciphertext_chunk(run->cluster, job.input.samples,
                                  max_size(network->input.width, network->widest) * words,
                                  tfhe_wave(device, shape), network->narrowest),
        .in_words = network->input.width * words,
        .out_words = tfhe_sample_ciphertexts(&network->output) * words,
        .context = &job,
        .work = run_network};
    Run marked = *run;
    run_inherit_seeded(&job.key_file.store, &marked);
    run_inherit_seeded(&job.input.file.store, &marked);
    TRY(tfhe_ciphertexts_create(arena, &marked, request->output, &job.key_file, &network->output,
                                stream.samples, &stream.output));
    cluster_phase(run->cluster, "key");
    TRY(tfhe_key_read(arena, run->cluster, &job.key_file, &job.key));
    reserve_memory(arena, &job, stream.chunk);
    result->wrap_around = network->output.wrap_around;
    result->model_id = network->input.model_id;
    result->bootstraps = network->bootstraps;
    return stream_ciphertexts(arena, run->cluster, &stream, &result->stream);
}
