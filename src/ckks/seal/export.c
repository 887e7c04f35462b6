#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "ckks/seal/convert.h"
#include "ckks/seal/objects.h"
#include "output/pending.h"

// Writes the parameters if there is no object.
static Status write_object(SealWriter *writer, const CkksParameters *parameters,
                           const SealObject *object) {
    Bytes body = {0};
    if (object)
        seal_format(&body, writer->minor, parameters, object);
    else
        seal_format_parameters(&body, writer->minor, parameters);
    const Status status = seal_write(writer, &body);
    explicit_bzero(body.items, body.count);
    free(body.items);
    return status;
}

static Status export_keys(const CkksFile *file, const CkksContext *context, SealWriter *writer) {
    CkksKeys keys;
    TRY(ckks_keys_load(file->store.arena, file, context, &keys));
    TRY(device_wait(context->device));
    const SealObject objects[] = {{SEAL_SECRET_KEY, keys.secret, .scale = 1},
                                  {SEAL_PUBLIC_KEY, keys.public_key, .scale = 1},
                                  {SEAL_RELINEARISATION_KEY, keys.relinearisation, .scale = 1}};
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        if (objects[i].batch.words)
            TRY(write_object(writer, &file->parameters, &objects[i]));
    return STATUS_OK;
}

static Status export_ciphertexts(const CkksFile *file, const CkksContext *context,
                                 SealWriter *writer) {
    Ciphertexts input;
    TRY(ciphertexts_read(file, &input));
    const CkksLayout *layout = &input.layout;
    SealObject object = {.kind = SEAL_CIPHERTEXT,
                         .batch =
                             rns_keep(file->store.arena, context, 1, layout->parts, layout->limbs),
                         .scale = layout->scale,
                         .seeded = layout->has_seeds};
    TRY(device_wait(context->device));
    RnsBatch stored = object.batch;
    stored.parts -= layout->has_seeds;
    const size_t count = layout->rows * layout->columns;
    for (size_t i = 0; i < count; i++) {
        TRY(ciphertexts_read_stored(&input, i, stored, &object.seed));
        TRY(write_object(writer, &file->parameters, &object));
        log_progress("converting", i + 1, count);
    }
    return STATUS_OK;
}

static Status write_all(const CkksFile *file, const CkksContext *context, SealWriter *writer) {
    TRY(write_object(writer, &file->parameters, NULL));
    return ckks_file_is(file, CKKS_CIPHERTEXTS_FORMAT) ? export_ciphertexts(file, context, writer)
                                                       : export_keys(file, context, writer);
}

static Status fill_and_publish(const CkksFile *file, const CkksContext *context, SealWriter *writer,
                               PendingFile *pending) {
    writer->file = fopen(pending->temporary, "wb");
    Status status = writer->file ? write_all(file, context, writer) : STATUS_OK;
    if ((!writer->file || fclose(writer->file) != 0) && status == STATUS_OK)
        status = FAIL(STATUS_FAILED, "cannot write %s: %s", writer->path, strerror(errno));
    TRY(status);
    TRY(pending_flush(pending));
    return pending_publish(pending);
}

Status seal_export(Arena *arena, Device *cpu, const CkksFile *file, bool force,
                   SealWriter *writer) {
    const PendingSpec spec = {
        .path = writer->path,
        .replacing = {.keep_existing = !ckks_file_is(file, CKKS_CIPHERTEXTS_FORMAT),
                      .force = force},
        .secret = ckks_file_is(file, CKKS_SECRET_FORMAT)};
    PendingFile *pending;
    TRY(pending_name(arena, spec, NULL, &pending));
    TRY(pending_touch(pending));
    return fill_and_publish(file, ckks_open(arena, cpu, &file->parameters), writer, pending);
}
