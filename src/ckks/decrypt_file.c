// Decrypting a file, a row of the file at a time.
#include <math.h>

#include "base/log.h"
#include "base/top.h"
#include "ckks/ckks.h"

enum { BATCH_BYTES = 32 << 20 }; // of ciphertexts that are decrypted together

typedef struct {
    Ciphertexts input;
    const char *key_path;
    const CkksContext *context;
    RnsBatch secret, batch;
    double *slots; // [columns, slots] of the row in hand
    size_t top;    // 0 for all the values
    size_t width;  // of a row of the result
    // Room for the result of one row, where that is not `slots` itself.
    double *values;
    int64_t *indices;
    OutputArray values_out, indices_out;
} Decryption;

// Under a wrong key, or after damage to any word, the coefficients are uniform, and slots come out
// some sqrt(degree / 6) times larger than any that was encrypted can be.
static Status check_plausible(const Decryption *job, const double *slots, size_t count,
                              size_t first) {
    const CkksLayout *layout = &job->input.layout;
    const CkksParameters *parameters = &job->context->parameters;
    const double limit = 2 * ckks_capacity(parameters, layout->limbs, layout->scale);
    for (size_t i = 0; i < count; i++)
        if (!(fabs(slots[i]) < limit))
            return FAIL(STATUS_BAD_INPUT,
                        "%s: ciphertext %zu decrypts to noise under %s: a wrong key was used, the "
                        "file is damaged, or its values overflowed the modulus",
                        job->input.file.store.path, first + i / ckks_slots(parameters),
                        job->key_path);
    return STATUS_OK;
}

static Status decrypt_row(const Decryption *job, size_t row) {
    const size_t columns = job->input.layout.columns, slots = ckks_slots(&job->context->parameters);
    for (size_t column = 0; column < columns; column += job->batch.count) {
        const RnsBatch batch =
            rns_slice(job->context, job->batch, 0, min_size(job->batch.count, columns - column));
        double *values = job->slots + column * slots;
        TRY(ciphertexts_load(&job->input, job->context, row * columns + column, batch));
        ckks_decrypt(job->context, values, batch, job->secret, job->input.layout.scale);
        TRY(device_wait(job->context->device));
        TRY(check_plausible(job, values, batch.count * slots, row * columns + column));
    }
    return STATUS_OK;
}

static Status write_scores(const Decryption *job, size_t query) {
    if (job->top) {
        top_scores(job->indices, job->top, job->slots, job->input.layout.count);
        for (size_t i = 0; i < job->top; i++)
            job->values[i] = job->slots[job->indices[i]];
        TRY(output_write(&job->indices_out, query * job->top, job->top, job->indices));
    }
    return output_write(&job->values_out, query * job->width, job->width,
                        job->top ? job->values : job->slots);
}

// A row of a gallery is a vector a slot; one of queries is the same vector in every slot.
static Status write_vectors(const Decryption *job, size_t row) {
    const CkksLayout *layout = &job->input.layout;
    const size_t slots = ckks_slots(&job->context->parameters), dim = layout->columns;
    const size_t height = layout->content == CKKS_GALLERY ? slots : 1;
    const size_t count = min_size(height, layout->count - row * height);
    for (size_t i = 0; i < count; i++)
        for (size_t d = 0; d < dim; d++)
            job->values[i * dim + d] = job->slots[d * slots + i];
    return output_write(&job->values_out, row * height * dim, count * dim, job->values);
}

static Status open_inputs(Arena *arena, const Run *run, const CkksDecryptRequest *request,
                          Decryption *job) {
    const StoreFile *store = request->key;
    CkksFile key;
    CkksKeys keys;
    const char *path = request->input;
    TRY(ckks_file_read(store, &key));
    if (!ckks_file_is(&key, CKKS_SECRET_FORMAT))
        return FAIL(STATUS_BAD_INPUT, "%s is not a secret key, which decryption needs",
                    store->path);
    TRY(ciphertexts_open(arena, path, &job->input));
    TRY(ckks_file_match(&job->input.file, &key));
    const CkksLayout *layout = &job->input.layout;
    if (job->top && layout->content != CKKS_SCORES)
        return FAIL(STATUS_BAD_INPUT, "--top is for scores, and %s holds encrypted vectors", path);
    if (job->top > layout->count)
        return FAIL(STATUS_BAD_INPUT,
                    "--top %zu is more than the %zu vectors that %s has scores of", job->top,
                    layout->count, path);
    job->context = ckks_open(arena, run->cluster->device, &key.parameters);
    TRY(ckks_keys_load(&key, job->context, &keys));
    job->secret = keys.secret;
    return STATUS_OK;
}

static void prepare(Arena *arena, Output *output, Decryption *job) {
    const CkksLayout *layout = &job->input.layout;
    const bool scores = layout->content == CKKS_SCORES;
    const size_t row_slots = layout->columns * ckks_slots(&job->context->parameters);
    const size_t each = rns_bytes(
        job->context, (RnsBatch){.count = 1, .parts = layout->parts, .limbs = layout->limbs});
    job->batch =
        rns_keep(arena, job->context, min_size(layout->columns, div_ceil(BATCH_BYTES, each)),
                 layout->parts, layout->limbs);
    job->slots = ARENA_ALLOC(arena, double, row_slots);
    job->values = ARENA_ALLOC(arena, double, scores ? job->top : row_slots);
    job->indices = ARENA_ALLOC(arena, int64_t, job->top);
    job->width = !scores ? layout->columns : job->top ? job->top : layout->count;
    const size_t dims[] = {scores ? layout->rows : layout->count, job->width};
    job->values_out = output_declare(output, "/values", ELEMENT_F64, 2, dims);
    if (job->top)
        job->indices_out = output_declare(output, "/indices", ELEMENT_I64, 2, dims);
}

Status ckks_decrypt_file(Arena *arena, const Run *run, const CkksDecryptRequest *request,
                         CkksLayout *layout) {
    const StoreFile *key = request->key;
    Decryption job = {.key_path = key->path, .top = request->top};
    TRY(open_inputs(arena, run, request, &job));
    *layout = job.input.layout;
    // Whoever has these values and their ciphertexts can work out the key.
    const OutputSpec spec = {.path = request->output,
                             .format = "tessera-values",
                             .version = 1,
                             .audience = AUDIENCE_SECRET};
    Output *output;
    Run marked = *run;
    run_inherit_seeded(key, &marked);
    run_inherit_seeded(&job.input.file.store, &marked);
    TRY(output_create(arena, &marked, spec, &output));
    prepare(arena, output, &job);
    cluster_phase(run->cluster, "decrypt");
    for (size_t row = 0; row < layout->rows; row++) {
        TRY(decrypt_row(&job, row));
        TRY(layout->content == CKKS_SCORES ? write_scores(&job, row) : write_vectors(&job, row));
        log_progress("decrypting", row + 1, layout->rows);
    }
    return output_commit(output);
}
