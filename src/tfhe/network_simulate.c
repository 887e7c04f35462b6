// Running a network on clear values. A ciphertext is stood in for by its phase, a word that wraps
// as the ciphertext's does, and gets the noise of the model in noise.h.
#include <math.h>

#include "base/log.h"
#include "tfhe/network.h"
#include "tfhe/network_input.h"
#include "tfhe/noise.h"
#include "tfhe/outputs.h"
#include "tfhe/tfhe.h"

enum { CHUNK_VALUES = 1 << 20 };

typedef struct {
    Device *device;
    TfheNetwork network;
    Array input;
    TfheBox box;
    Seed seed;
    size_t chunk;      // samples
    Range samples;     // under way
    uint64_t **tables; // each layer's, on the host
    uint64_t *phases;  // on the host
    double *values;
    uint64_t *in, *out;
    TfheEvaluator evaluator;
} Simulation;

// By Box and Muller. Noise depends on its position alone, and so not on the ranks.
static uint64_t gaussian(const RandomBlock *random, size_t draw, double deviation) {
    const double uniform = ldexp((double)(random->words[2 * draw] | 1), -64);
    const double angle = 2 * M_PI * torus_to_real(random->words[2 * draw + 1]);
    return torus_from_real(deviation * sqrt(-2 * log(uniform)) * cos(angle));
}

static void look_up(void *context, size_t number, uint64_t *sums, size_t count) {
    const Simulation *job = context;
    const TfheLayer *layer = &job->network.layers[number];
    const TfheParams *params = job->network.file.params;
    const double before = sqrt(tfhe_switching_variance(params));
    const double after = sqrt(tfhe_output_variance(params));
    TfheTables tables = layer->tables;
    tables.values = job->tables[number];
    device_download(job->device, job->phases, sums, count * sizeof *sums);
    for (size_t i = 0; i < count; i++) {
        const RandomBlock random =
            chacha_block(&job->seed, number + 1, job->samples.first * layer->width + i);
        const unsigned rotation =
            tfhe_switch_modulus(&params->shape, job->phases[i] + gaussian(&random, 0, before));
        job->phases[i] = tfhe_table_coefficient(params->shape.lg_degree, tfhe_table_of(&tables, i),
                                                tables.lg_boxes, rotation, 0) +
                         gaussian(&random, 1, after);
    }
    device_copy(job->device, sums, job->phases, count * sizeof *sums);
}

static uint64_t *keep_words(Arena *arena, Device *device, size_t count) {
    return device_keep(device, arena, DEVICE_ALLOC(device, uint64_t, count));
}

static Status open_simulation(Arena *arena, const TfheInferRequest *request, Simulation *job) {
    TfheNetwork *network = &job->network;
    TRY(tfhe_network_open(arena, job->device, request->model, network));
    TRY(tfhe_samples_open(&network->file, request->input, &job->input, &network->input, &job->box));
    const size_t widest = max_size(network->widest, network->input.width);
    job->chunk = CHUNK_VALUES / widest;
    job->phases = ARENA_ALLOC(arena, uint64_t, job->chunk * widest);
    job->values = ARENA_ALLOC(arena, double, job->chunk *widest);
    job->in = keep_words(arena, job->device, job->chunk * network->input.width);
    job->out =
        keep_words(arena, job->device, job->chunk * tfhe_sample_ciphertexts(&network->output));
    job->evaluator =
        (TfheEvaluator){.words = 1,
                        .held = keep_words(arena, job->device, job->chunk * network->held),
                        .context = job,
                        .activate = look_up};
    job->tables = ARENA_ALLOC(arena, uint64_t *, network->layer_count);
    for (size_t i = 0; i < network->layer_count; i++) {
        const TfheTables *tables = &network->layers[i].tables;
        const size_t words = tables->count << tables->lg_boxes;
        job->tables[i] = ARENA_ALLOC(arena, uint64_t, words);
        if (words)
            device_download(job->device, job->tables[i], tables->values, words * sizeof(uint64_t));
    }
    return device_wait(job->device);
}

// Leaves the outputs of `job->samples` in `job->values`.
static Status simulate_chunk(Arena *arena, Simulation *job) {
    const TfheEncoding *input = &job->network.input, *output = &job->network.output;
    const size_t first = job->samples.first * input->width, samples = job->samples.count;
    const double fresh = sqrt(tfhe_noise_variance(job->network.file.params->glwe_noise));
    if (samples == 0)
        return STATUS_OK;
    TRY(array_read(&job->input, ELEMENT_F64, first, samples * input->width, job->values));
    for (size_t i = 0; i < samples * input->width; i++) {
        TRY(tfhe_samples_encode(arena, &job->input, input, &job->box, first + i, job->values[i],
                                &job->phases[i]));
        const RandomBlock random = chacha_block(&job->seed, 0, first + i);
        job->phases[i] += gaussian(&random, 0, fresh);
    }
    device_copy(job->device, job->in, job->phases, samples * input->width * sizeof *job->in);
    tfhe_network_run(job->device, &job->network, &job->evaluator, job->out, job->in, samples);
    const size_t each = tfhe_sample_ciphertexts(output);
    device_download(job->device, job->phases, job->out, samples * each * sizeof *job->out);
    for (size_t i = 0; i < samples; i++)
        tfhe_decode_sample(output, job->phases + i * each, job->values + i * output->width);
    return device_wait(job->device);
}

Status tfhe_simulate_file(Arena *arena, const Run *run, const TfheInferRequest *request,
                          TfheInferResult *result) {
    Cluster *cluster = run->cluster;
    Simulation job = {.device = cluster->device};
    const TfheEncoding *encoding = &job.network.output;
    Output *output;
    TRY(cluster_agree(cluster, open_simulation(arena, request, &job)));
    TRY(run_seed(run, &job.seed));
    TRY(output_create(
        arena, run, (OutputSpec){request->output, "tessera-values", 1, AUDIENCE_SECRET}, &output));
    size_t dims[ARRAY_MAX_RANK] = {job.input.rows};
    for (unsigned axis = 0; axis < encoding->rank; axis++)
        dims[1 + axis] = encoding->dims[axis];
    const OutputArray values =
        output_declare(output, "/values", ELEMENT_F64, 1 + encoding->rank, dims);
    cluster_phase(cluster, "simulate");
    const double start = clock_seconds();
    const size_t chunks = cluster_chunk_count(cluster, job.input.rows, job.chunk);
    for (size_t i = 0; i < chunks; i++) {
        job.samples = cluster_chunk(cluster, job.input.rows, job.chunk, i);
        TRY(cluster_agree(cluster, simulate_chunk(arena, &job)));
        TRY(output_write(&values, job.samples.first * encoding->width,
                         job.samples.count * encoding->width, job.values));
        log_progress("simulating", i + 1, chunks);
    }
    *result = (TfheInferResult){
        .model_id = job.network.input.model_id,
        .bootstraps = job.network.bootstraps,
        .wrap_around = encoding->wrap_around,
        .stream = {.samples = job.input.rows, .seconds = clock_seconds() - start}};
    return output_commit(output);
}
