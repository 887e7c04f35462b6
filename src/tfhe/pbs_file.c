// Applying look-up tables to a file of ciphertexts.
#include "tfhe/stream.h"
#include "tfhe/values.h"

enum { MOST_TABLE_ENTRIES = 1 << 26 };

typedef struct {
    TfheFile key_file;
    TfheCiphertexts input;
    TfheTables tables;
    Blake2s digest; // of all that the result depends on, bar the ciphertexts
    Device *device;
    TfheKey key;
    void *scratch;
} Job;

static const void *upload(Arena *arena, Job *job, const void *data, size_t bytes) {
    if (bytes)
        blake2s_update(&job->digest, data, bytes);
    return device_keep(job->device, arena, device_alloc_copy(job->device, data, bytes));
}

static Status read_tables(Arena *arena, const PbsRequest *request, Job *job) {
    const TfheParams *params = job->key_file.params;
    const size_t messages = pow2(params->bits);
    Array array;
    const double *entries;
    TRY(array_open(arena, request->tables, "tables", &array));
    if (array.count == 0 || array.rank < 1 || array.rank > 2 ||
        array.dims[array.rank - 1] != messages)
        return FAIL(STATUS_BAD_INPUT, "%s has the shape %s, and tables for %s are [tables, %zu]",
                    array.name, dims_text(arena, array.rank, array.dims), params->name, messages);
    TRY(array_load(arena, &array, ELEMENT_F64, MOST_TABLE_ENTRIES, &entries));
    uint64_t *values = ARENA_ALLOC(arena, uint64_t, array.count);
    for (size_t i = 0; i < array.count; i++) {
        if (!is_integer_below(entries[i], messages))
            return FAIL(
                STATUS_BAD_INPUT,
                "%s: table %zu, entry %zu is %.17g, and %s holds the integers from 0 to %zu",
                array.name, i / messages, i % messages, entries[i], params->name, messages - 1);
        values[i] = tfhe_encode(params, (uint64_t)entries[i]);
    }
    job->tables = (TfheTables){.values = upload(arena, job, values, array.count * sizeof *values),
                               .count = array.count / messages,
                               .lg_boxes = params->bits};
    return STATUS_OK;
}

// An index is given for each sample, or for each of its values.
static Status read_index(Arena *arena, const PbsRequest *request, Job *job) {
    const size_t count = job->input.words.rows, width = job->input.encoding.width;
    Array array;
    const double *given;
    TRY(array_open(arena, request->table_index, "index", &array));
    if (array.count != count && array.count != job->input.samples)
        return FAIL(STATUS_BAD_INPUT, "%s has %zu indices, and %s has %zu samples", array.name,
                    array.count, job->input.file.store.path, job->input.samples);
    TRY(array_load(arena, &array, ELEMENT_F64, count, &given));
    const size_t repeats = array.count == count ? 1 : width;
    uint32_t *index = ARENA_ALLOC(arena, uint32_t, count);
    for (size_t i = 0; i < count; i++) {
        if (!is_integer_below(given[i / repeats], job->tables.count))
            return FAIL(STATUS_BAD_INPUT, "%s: %s picks table %.17g, and the tables are 0 to %zu",
                        array.name, name_value(arena, i / repeats, width / repeats),
                        given[i / repeats], job->tables.count - 1);
        index[i] = (uint32_t)given[i / repeats];
    }
    job->tables.index = upload(arena, job, index, count * sizeof *index);
    return STATUS_OK;
}

static Status open_inputs(Arena *arena, const PbsRequest *request, Job *job) {
    const char *path = request->input;
    Fingerprint fingerprint;
    TRY(tfhe_file_open(arena, request->key, TFHE_PUBLIC_FORMAT, &job->key_file));
    TRY(tfhe_ciphertexts_open(arena, path, &job->key_file, &job->input));
    if (job->input.encoding.scale)
        return FAIL(STATUS_BAD_INPUT,
                    "%s holds a model's real numbers, and tables take small integers; use `tessera "
                    "infer`, or encrypt without --model",
                    path);
    TRY(fingerprint_read(&job->key_file.store, &fingerprint));
    blake2s_update(&job->digest, &fingerprint, sizeof fingerprint);
    blake2s_update(&job->digest, &job->input.words.rows, sizeof job->input.words.rows);
    TRY(read_tables(arena, request, job));
    if (request->table_index)
        return read_index(arena, request, job);
    if (job->tables.count > 1)
        return FAIL(STATUS_BAD_INPUT,
                    "%s holds %zu tables; give --table-index to pick one per sample",
                    request->tables, job->tables.count);
    return STATUS_OK;
}

static void bootstrap(void *context, uint64_t *out, const uint64_t *in, Range samples) {
    Job *job = context;
    job->tables.first_sample = samples.first;
    tfhe_bootstrap(job->device, &job->key, out, in, &job->tables, samples.count, job->scratch);
}

Status tfhe_pbs_file(Arena *arena, const Run *run, const PbsRequest *request, PbsResult *result) {
    Device *device = run->cluster->device;
    Job job = {.device = device, .digest = blake2s_begin()};
    TRY(cluster_agree(run->cluster, open_inputs(arena, request, &job)));
    const TfheShape *shape = &job.key_file.params->shape;
    const size_t words = tfhe_big_words(shape), count = job.input.words.rows;
    CiphertextStream stream = {
        .what = "bootstrapping",
        .input = &job.input.words,
        .samples = count,
        .chunk = ciphertext_chunk(run->cluster, count, words, tfhe_wave(device, shape), 1),
        .in_words = words,
        .out_words = words,
        .context = &job,
        .work = bootstrap};
    Run marked = *run;
    run_inherit_seeded(&job.key_file.store, &marked);
    run_inherit_seeded(&job.input.file.store, &marked);
    TRY(tfhe_ciphertexts_create(arena, &marked, request->output, &job.key_file, &job.input.encoding,
                                job.input.samples, &stream.output));
    TRY(checkpoint_open(run, request->checkpoint, blake2s_end(&job.digest), false,
                        &stream.checkpoint));
    cluster_phase(run->cluster, "key");
    TRY(tfhe_key_read(arena, run->cluster, &job.key_file, &job.key));
    job.scratch = device_keep(
        device, arena, device_alloc(device, tfhe_scratch_bytes(device, shape, stream.chunk), 1));
    result->params = job.key_file.params;
    result->tables = job.tables.count;
    return stream_ciphertexts(arena, run->cluster, &stream, &result->stream);
}
