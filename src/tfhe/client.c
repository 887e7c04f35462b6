// Encrypting and decrypting files. Both run on the host, which alone sees the secret.
#include <string.h>

#include "base/log.h"
#include "base/top.h"
#include "output/stream.h"
#include "tfhe/network_input.h"
#include "tfhe/outputs.h"
#include "tfhe/tfhe.h"
#include "tfhe/values.h"

enum { CHUNK_WORDS = 1 << 21 };

typedef struct {
    TfheFile file;
    const TfheSecret *secret;
    size_t words, chunk; // of a ciphertext; ciphertexts that are held at once
    uint64_t *ciphertexts;
} Client;

static Status open_client(Arena *arena, const char *key, Client *client) {
    TRY(tfhe_file_open(arena, key, TFHE_SECRET_FORMAT, &client->file));
    client->words = tfhe_big_words(&client->file.params->shape);
    client->chunk = CHUNK_WORDS / client->words;
    client->ciphertexts = ARENA_ALLOC(arena, uint64_t, CHUNK_WORDS);
    return tfhe_secret_read(&client->file, &client->secret);
}

typedef struct {
    Client client;
    Array input;
    TfheEncoding encoding;
    TfheBox box; // of a model's input
    double *values;
    uint64_t *plaintexts;
} Encryption;

static Status open_model_input(Arena *arena, const TfheEncryptRequest *request, Encryption *job) {
    TfheFile model;
    TRY(tfhe_file_open(arena, request->model, TFHE_CLIENT_FORMAT, &model));
    TRY(tfhe_same_params(&model, &job->client.file));
    return tfhe_samples_open(&model, request->input, &job->input, &job->encoding, &job->box);
}

static Status open_messages(Arena *arena, const TfheEncryptRequest *request, Encryption *job) {
    const Array *input = &job->input;
    TRY(array_open(arena, request->input, NULL, &job->input));
    if (input->row_length == 0 || input->row_length > TFHE_MOST_WIDTH)
        return FAIL(STATUS_BAD_INPUT,
                    "%s has the shape %s, and a sample holds from 1 to %d values; flatten it",
                    input->name, dims_text(arena, input->rank, input->dims), TFHE_MOST_WIDTH);
    job->encoding = (TfheEncoding){input->rank ? input->rank - 1 : 0, .width = input->row_length};
    memcpy(job->encoding.dims, input->dims + 1, job->encoding.rank * sizeof *input->dims);
    return STATUS_OK;
}

// A refusal names the value's place and never the value, since logs are read by others.
static Status encode(Arena *arena, const Encryption *job, size_t index, double value,
                     uint64_t *plaintext) {
    const TfheEncoding *encoding = &job->encoding;
    const TfheParams *params = job->client.file.params;
    if (encoding->scale)
        return tfhe_samples_encode(arena, &job->input, encoding, &job->box, index, value,
                                   plaintext);
    if (!is_integer_below(value, pow2(params->bits)))
        return FAIL(STATUS_BAD_INPUT,
                    "%s: %s is out of range: %s holds the integers from 0 to %zu; make keys "
                    "with more bits, or give --model for a model's input",
                    job->input.name, name_value(arena, index, encoding->width), params->name,
                    pow2(params->bits) - 1);
    *plaintext = tfhe_encode(params, (uint64_t)value);
    return STATUS_OK;
}

static Status read_plaintexts(Arena *arena, const Encryption *job, Range range) {
    TRY(array_read(&job->input, ELEMENT_F64, range.first, range.count, job->values));
    for (size_t i = 0; i < range.count; i++)
        TRY(encode(arena, job, range.first + i, job->values[i], &job->plaintexts[i]));
    return STATUS_OK;
}

static Status open_encryption(Arena *arena, const Run *run, const TfheEncryptRequest *request,
                              Encryption *job) {
    TRY(open_client(arena, request->key, &job->client));
    TRY(key_set_allow_seed(run, &job->client.file.store));
    job->values = ARENA_ALLOC(arena, double, job->client.chunk);
    job->plaintexts = ARENA_ALLOC(arena, uint64_t, job->client.chunk);
    TRY(request->model ? open_model_input(arena, request, job)
                       : open_messages(arena, request, job));
    // A bad value is found before the ciphertexts, which are thousands of times larger, are begun.
    const size_t count = job->input.count, chunk = job->client.chunk;
    for (size_t i = 0; i < cluster_chunk_count(run->cluster, count, chunk); i++)
        TRY(read_plaintexts(arena, job, cluster_chunk(run->cluster, count, chunk, i)));
    return STATUS_OK;
}

Status tfhe_encrypt_file(Arena *arena, const Run *run, const TfheEncryptRequest *request,
                         TfheCounts *counts) {
    Encryption job;
    const Client *client = &job.client;
    OutputArray output;
    Seed seed;
    TRY(cluster_agree(run->cluster, open_encryption(arena, run, request, &job)));
    Run marked = *run;
    run_inherit_seeded(&client->file.store, &marked);
    TRY(tfhe_ciphertexts_create(arena, &marked, request->output, &client->file, &job.encoding,
                                job.input.rows, &output));
    TRY(run_seed(run, &seed));
    cluster_phase(run->cluster, "encrypt");
    const size_t chunks = cluster_chunk_count(run->cluster, job.input.count, client->chunk);
    for (size_t i = 0; i < chunks; i++) {
        const Range range = cluster_chunk(run->cluster, job.input.count, client->chunk, i);
        TRY(cluster_agree(run->cluster, read_plaintexts(arena, &job, range)));
        tfhe_encrypt(client->secret, &seed, client->ciphertexts, job.plaintexts, range.first,
                     range.count);
        TRY(output_write(&output, range.first * client->words, range.count * client->words,
                         client->ciphertexts));
        log_progress("encrypting", i + 1, chunks);
    }
    explicit_bzero(&seed, sizeof seed);
    *counts = (TfheCounts){
        .params = client->file.params, .samples = job.input.rows, .ciphertexts = job.input.count};
    return output_commit(output.output);
}

typedef struct {
    Client client;
    TfheCiphertexts input;
    size_t top; // 0 for all the values
    OutputArray values, indices, near_ties;
    TfheCounts counts;
} Decryption;

static Status read_phases(const Decryption *job, uint64_t *phases, size_t first, size_t count) {
    const Client *client = &job->client;
    const StreamSource source = {.array = &job->input.words, .as = ELEMENT_U64};
    for (size_t done = 0; done < count; done += client->chunk) {
        const size_t now = min_size(client->chunk, count - done);
        const Range words = {(first + done) * client->words, now * client->words};
        TRY(stream_read_to_host(&source, words, client->ciphertexts));
#pragma omp parallel for
        for (size_t i = 0; i < now; i++)
            phases[done + i] = tfhe_big_phase(client->secret, client->ciphertexts, i);
    }
    return STATUS_OK;
}

static Status write_messages(Arena *arena, const Decryption *job, uint64_t *phases, Range range) {
    const TfheParams *params = job->client.file.params;
    for (size_t i = 0; i < range.count; i++) {
        phases[i] = tfhe_decode(params, phases[i]);
        if (phases[i] >> params->bits)
            return FAIL(
                STATUS_BAD_INPUT,
                "%s: %s decrypts to no message of %u bits: it is damaged, or has overflowed",
                job->input.file.store.path,
                name_value(arena, range.first + i, job->input.encoding.width), params->bits);
    }
    return output_write(&job->values, range.first, range.count, phases);
}

static Status write_reals(Arena *arena, Decryption *job, const uint64_t *phases, Range samples) {
    const TfheEncoding *encoding = &job->input.encoding;
    const size_t width = encoding->width, top = job->top, kept = samples.count * top;
    double *values = ARENA_ALLOC(arena, double, samples.count *width),
           *best = ARENA_ALLOC(arena, double, kept);
    int64_t *indices = ARENA_ALLOC(arena, int64_t, kept);
    uint8_t *near_ties = ARENA_ALLOC(arena, uint8_t, samples.count);
    for (size_t i = 0; i < samples.count; i++) {
        const TfheReading reading = tfhe_decode_sample(
            encoding, phases + i * tfhe_sample_ciphertexts(encoding), values + i * width);
        near_ties[i] = reading.near_tie;
        job->counts.near_ties += reading.near_tie;
        job->counts.refined += reading.refined;
    }
    if (job->near_ties.output)
        TRY(output_write(&job->near_ties, samples.first, samples.count, near_ties));
    if (!top)
        return output_write(&job->values, samples.first * width, samples.count * width, values);
    for (size_t i = 0; i < kept; i++) {
        const double *sample = values + i / top * width;
        if (i % top == 0)
            top_scores(indices + i, top, sample, width);
        best[i] = sample[indices[i]];
    }
    TRY(output_write(&job->indices, samples.first * top, kept, indices));
    return job->values.output ? output_write(&job->values, samples.first * top, kept, best)
                              : STATUS_OK;
}

static Status decrypt_samples(Arena *arena, Decryption *job, Range samples) {
    const size_t each = tfhe_sample_ciphertexts(&job->input.encoding);
    const Range range = {samples.first * each, samples.count * each};
    uint64_t *phases = ARENA_ALLOC(arena, uint64_t, range.count);
    TRY(read_phases(job, phases, range.first, range.count));
    return job->input.encoding.scale ? write_reals(arena, job, phases, samples)
                                     : write_messages(arena, job, phases, range);
}

static Status create_values(Arena *arena, const Run *run, const TfheDecryptRequest *request,
                            Decryption *job) {
    const TfheEncoding *encoding = &job->input.encoding;
    if (job->top > (encoding->scale ? encoding->width : 0))
        return FAIL(STATUS_BAD_INPUT,
                    "--top %zu needs that many outputs of a model, and %s has %zu", job->top,
                    job->input.file.store.path, encoding->scale ? encoding->width : 0);
    const OutputSpec spec = {request->output, "tessera-values", 1, AUDIENCE_SECRET};
    Output *output;
    Run marked = *run;
    run_inherit_seeded(&job->client.file.store, &marked);
    run_inherit_seeded(&job->input.file.store, &marked);
    TRY(output_create(arena, &marked, spec, &output));
    size_t dims[ARRAY_MAX_RANK] = {job->input.samples, job->top};
    if (job->top)
        job->indices = output_declare(output, "/indices", ELEMENT_I64, 2, dims);
    else
        memcpy(dims + 1, encoding->dims, encoding->rank * sizeof *dims);
    // Without --top, /values stays the file's only dataset, which a bare file name then stands for.
    if (job->top && encoding->tie_margin > 0)
        job->near_ties = output_declare(output, "/near_ties", ELEMENT_U8, 1, dims);
    if (!request->indices_only)
        job->values = output_declare(output, "/values", encoding->scale ? ELEMENT_F64 : ELEMENT_I64,
                                     job->top ? 2 : 1 + encoding->rank, dims);
    return STATUS_OK;
}

Status tfhe_decrypt_file(Arena *arena, const Run *run, const TfheDecryptRequest *request,
                         TfheCounts *counts) {
    Decryption job = {.top = request->top};
    TRY(open_client(arena, request->key, &job.client));
    TRY(tfhe_ciphertexts_open(arena, request->input, &job.client.file, &job.input));
    TRY(create_values(arena, run, request, &job));
    cluster_phase(run->cluster, "decrypt");
    const TfheEncoding *encoding = &job.input.encoding;
    job.counts = (TfheCounts){
        .params = job.client.file.params,
        .samples = job.input.samples,
        .ciphertexts = job.input.words.rows,
        .wrap_around = tfhe_is_model_output(encoding)
                           ? arena_copy(arena, &encoding->wrap_around, sizeof(TfheWrapAround))
                           : NULL,
        .knows_ties = encoding->tie_margin > 0,
        .has_fine_digit = encoding->period != NULL};
    const size_t count = job.input.samples;
    const size_t step = div_ceil(job.client.chunk, tfhe_sample_ciphertexts(encoding));
    for (size_t first = 0; first < count; first += step) {
        Arena passing = {0};
        const Range samples = {first, min_size(step, count - first)};
        const Status status = decrypt_samples(&passing, &job, samples);
        arena_free(&passing);
        TRY(status);
        log_progress("decrypting", samples.first + samples.count, count);
    }
    *counts = job.counts;
    return output_commit(job.top ? job.indices.output : job.values.output);
}
