// Decrypting a file, one row of it at a time.
#include <string.h>

#include "base/log.h"
#include "ckks/ckks.h"
#include "ckks/packing.h"

enum { BATCH_BYTES = 32 << 20 }; // of ciphertexts that are decrypted together

typedef struct {
    Ciphertexts input;
    Unpacking unpacking;
    const CkksContext *context;
    Stream *stream;
    RnsBatch secret, batch;
    double *decoded; // the batch's slots, on the device
    // On the host: the slots of the row that is arriving, and room for its result.
    size_t row_slots;
    double *slots, *values;
    int64_t *indices;
    OutputArray values_out, indices_out; // either may be {0}
} Decryption;

static Status write_row(const Decryption *job, size_t row) {
    const Range range = unpacked_range(&job->unpacking, row);
    TRY(unpack_row(&job->unpacking, row, job->slots, job->values, job->indices));
    if (job->indices_out.output)
        TRY(output_write(&job->indices_out, range.first, range.count, job->indices));
    if (job->values_out.output)
        TRY(output_write(&job->values_out, range.first, range.count, job->values));
    log_progress("decrypting", row + 1, job->input.layout.rows);
    return STATUS_OK;
}

// Slots are numbered through the whole file, and come from one row at a time.
static Status take_slots(void *context, const void *slots, size_t first, size_t count) {
    const Decryption *job = context;
    memcpy(job->slots + first % job->row_slots, slots, count * sizeof *job->slots);
    return (first + count) % job->row_slots ? STATUS_OK : write_row(job, first / job->row_slots);
}

static Status decrypt_row(Decryption *job, size_t row) {
    const size_t columns = job->input.layout.columns, slots = ckks_slots(&job->context->parameters);
    const StreamSink sink = {.element_bytes = sizeof(double), .take = take_slots, .context = job};
    for (size_t column = 0; column < columns; column += job->batch.count) {
        const size_t first = row * columns + column;
        const RnsBatch batch =
            rns_slice(job->context, job->batch, 0, min_size(job->batch.count, columns - column));
        TRY(ciphertexts_load(job->stream, &job->input, job->context, first, batch));
        ckks_decrypt_on_device(job->context, job->decoded, batch, job->secret,
                               job->input.layout.scale);
        TRY(stream_deliver(job->stream, sink, (Range){first * slots, batch.count * slots},
                           job->decoded));
    }
    return STATUS_OK;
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
    job->unpacking = (Unpacking){.parameters = &job->input.file.parameters,
                                 .layout = &job->input.layout,
                                 .name = path,
                                 .key_name = store->path,
                                 .top = request->top};
    TRY(unpacking_begin(&job->unpacking));
    job->context = ckks_open(arena, run->cluster->device, &key.parameters);
    TRY(ckks_keys_load(arena, &key, job->context, &keys));
    job->secret = keys.secret;
    return STATUS_OK;
}

static void make_room(Arena *arena, Decryption *job) {
    const CkksLayout *layout = &job->input.layout;
    const size_t slots = ckks_slots(&job->context->parameters);
    Device *device = job->context->device;
    const size_t each = rns_bytes(
        job->context, (RnsBatch){.count = 1, .parts = layout->parts, .limbs = layout->limbs});
    job->batch =
        rns_keep(arena, job->context, min_size(layout->columns, div_ceil(BATCH_BYTES, each)),
                 layout->parts, layout->limbs);
    job->decoded =
        device_keep(device, arena, DEVICE_ALLOC(device, double, job->batch.count *slots));
    job->row_slots = layout->columns * slots;
    job->slots = ARENA_ALLOC(arena, double, job->row_slots);
    job->values = ARENA_ALLOC(arena, double, unpacked_range(&job->unpacking, 0).count);
    job->indices = ARENA_ALLOC(arena, int64_t, job->unpacking.top);
}

Status ckks_decrypt_file(Arena *arena, const Run *run, const CkksDecryptRequest *request,
                         CkksLayout *layout) {
    const StoreFile *key = request->key;
    Decryption job = {0};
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
    if (!request->indices_only)
        job.values_out = output_declare(output, "/values", ELEMENT_F64, 2, job.unpacking.dims);
    if (request->top)
        job.indices_out = output_declare(output, "/indices", ELEMENT_I64, 2, job.unpacking.dims);
    make_room(arena, &job);
    job.stream = stream_open(arena, run->cluster, "decrypt");
    for (size_t row = 0; row < layout->rows; row++)
        TRY(decrypt_row(&job, row));
    TRY(stream_settle(job.stream));
    return output_commit(output);
}
