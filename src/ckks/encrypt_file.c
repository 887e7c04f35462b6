// Encrypting vectors. Rows of the file, a block or a query each, are dealt out to the ranks.
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "ckks/ckks.h"
#include "ckks/packing.h"
#include "ckks/plan.h"

enum { BATCH_BYTES = 64 << 20 }; // of ciphertexts that are made together

typedef struct {
    Cluster *cluster;
    Stream *stream;
    const CkksContext *context;
    CkksKeys keys;
    Seed seed;
    Vectors vectors;
    CkksLayout layout;
    CiphertextsOutput out;
} Encryption;

static Status plan_layout(const CkksEncryptRequest *request, Encryption *job) {
    ClearVectors clear = {
        .name = job->vectors.array.name, .count = job->vectors.count, .dim = job->vectors.dim};
    TRY(vectors_measure(job->cluster, &job->vectors, &clear.norms));
    return ckks_plan_encryption(&job->context->parameters, &job->keys, &clear, request->content,
                                request->scale_bits, &job->layout);
}

// Collective; `row` is empty on a rank that has run out of them.
static Status encrypt_row(const Encryption *job, Range row, Slots slots, RnsBatch batch) {
    const size_t dim = job->layout.columns;
    MaskSeed *seeds = HOST_ALLOC(MaskSeed, batch.count);
    Status status = STATUS_OK;
    for (size_t column = 0; column < dim && status == STATUS_OK; column += batch.count) {
        const size_t first = row.first * dim + column;
        const RnsBatch made =
            rns_slice(job->context, batch, 0, row.count * min_size(batch.count, dim - column));
        ckks_encrypt(job->context, made, &job->keys, slots, &job->seed, first);
        slots.values += made.count;
        for (size_t i = 0; i < made.count; i++)
            seeds[i] = ckks_mask_seed(&job->seed, first + i);
        status = ciphertexts_write(job->stream, &job->out, job->context, first, made, seeds);
    }
    free(seeds);
    return status;
}

static Status encrypt_rows(Arena *arena, const Encryption *job, double *on_device) {
    const CkksLayout *layout = &job->layout;
    const CkksParameters *parameters = &job->context->parameters;
    const size_t dim = layout->columns;
    const size_t each =
        rns_bytes(job->context, (RnsBatch){.count = 1, .parts = 2, .limbs = layout->limbs});
    const RnsBatch batch =
        rns_keep(arena, job->context, min_size(dim, div_ceil(BATCH_BYTES, each)), 2, layout->limbs);
    const size_t steps = cluster_chunk_count(job->cluster, layout->rows, 1);
    for (size_t step = 0; step < steps; step++) {
        const Range row = cluster_chunk(job->cluster, layout->rows, 1, step);
        const Range vectors =
            row.count ? packed_vectors(parameters, layout, row.first) : (Range){0};
        TRY(cluster_agree(job->cluster,
                          vectors_load(job->stream, &job->vectors, vectors, on_device)));
        TRY(encrypt_row(job, row,
                        packed_slots(parameters, layout, row.count * row.first, on_device), batch));
        log_progress("encrypting", step + 1, steps);
    }
    return stream_settle(job->stream);
}

static Status open_inputs(Arena *arena, const Run *run, const CkksEncryptRequest *request,
                          CkksFile *key, Encryption *job) {
    const StoreFile *store = request->key;
    TRY(ckks_file_read(store, key));
    TRY(key_set_allow_seed(run, store));
    job->context = ckks_open(arena, run->cluster->device, &key->parameters);
    TRY(ckks_keys_load(arena, key, job->context, &job->keys));
    if (!job->keys.secret.words && !job->keys.public_key.words)
        return FAIL(STATUS_BAD_INPUT, "%s holds neither a secret key nor a public key",
                    store->path);
    return vectors_open(arena, request->input, &job->vectors);
}

Status ckks_encrypt_file(Arena *arena, const Run *run, const CkksEncryptRequest *request,
                         CkksLayout *layout) {
    Encryption job = {.cluster = run->cluster};
    CkksFile key;
    cluster_phase(run->cluster, "check");
    TRY(cluster_agree(run->cluster, open_inputs(arena, run, request, &key, &job)));
    TRY(plan_layout(request, &job));
    Run marked = *run;
    run_inherit_seeded(request->key, &marked);
    TRY(ciphertexts_create(arena, &marked, request->output, &key.parameters, key.fingerprint,
                           &job.layout, &job.out));
    TRY(run_seed(run, &job.seed));
    job.seed =
        seed_derive(&job.seed, "ckks encryption", &job.layout.content, sizeof job.layout.content);

    job.stream = stream_open(arena, run->cluster, "encrypt");
    const size_t height = min_size(ckks_slots(&key.parameters), job.layout.count);
    double *values = DEVICE_ALLOC(run->cluster->device, double, height *job.layout.columns);
    const Status status = encrypt_rows(arena, &job, values);
    device_free(run->cluster->device, values);
    explicit_bzero(&job.seed, sizeof job.seed);
    TRY(status);
    *layout = job.layout;
    return output_commit(job.out.output);
}
