// Encrypting vectors. Rows of the file, a block or a query each, are dealt out to the
// ranks.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "ckks/ckks.h"
#include "ckks/evaluate.h"
#include "ckks/vectors.h"

enum { BATCH_BYTES = 64 << 20 }; // of ciphertexts that are made together

typedef struct {
    Cluster *cluster;
    const CkksContext *context;
    CkksKeys keys;
    Seed seed;
    Vectors vectors;
    CkksLayout layout;
    CiphertextsOutput out;
} Encryption;

static Status plan_layout(const CkksEncryptRequest *request, Encryption *job) {
    const CkksParameters *parameters = &job->context->parameters;
    const bool queries = request->content == CKKS_QUERIES;
    const unsigned scale_bits =
        request->scale_bits ? request->scale_bits : ckks_default_scale_bits(parameters);
    Longest longest;
    TRY(vectors_find_longest(job->cluster, &job->vectors, &longest));
    const size_t count = job->vectors.count;
    const CkksLayout *layout = &job->layout;
    job->layout = (CkksLayout){.content = queries ? CKKS_QUERIES : CKKS_GALLERY,
                               .count = count,
                               .rows = queries ? count : div_ceil(count, ckks_slots(parameters)),
                               .columns = job->vectors.dim,
                               .parts = 2,
                               .limbs = ckks_fresh_limbs(parameters),
                               .has_seeds = job->keys.secret.words != NULL,
                               .scale = exp2((double)scale_bits),
                               .max_norm = coarse_norm(longest.norm)};
    const double limit =
        fmin(ckks_capacity(parameters, layout->limbs, layout->scale * layout->scale),
             CKKS_MAX_SCALED / layout->scale);
    // The refusal leaves out the norm, which is as secret as the vector.
    if (!(layout->max_norm < limit))
        return FAIL(STATUS_BAD_INPUT,
                    "%s: vector %zu is too long, and its scores could overflow the modulus, which "
                    "holds norms under %.3g at scale 2^%d; normalise the vectors, lower --scale, "
                    "or make keys with more primes",
                    job->vectors.array.name, longest.index, limit, (int)scale_bits);
    return STATUS_OK;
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
        status = ciphertexts_write(&job->out, job->context, first, made, seeds);
    }
    free(seeds);
    return status;
}

static Status encrypt_rows(Arena *arena, const Encryption *job, double *on_device) {
    const CkksLayout *layout = &job->layout;
    const size_t dim = layout->columns, slot_count = ckks_slots(&job->context->parameters);
    const bool gallery = layout->content == CKKS_GALLERY;
    const size_t height = gallery ? min_size(slot_count, layout->count) : 1;
    const size_t each =
        rns_bytes(job->context, (RnsBatch){.count = 1, .parts = 2, .limbs = layout->limbs});
    const RnsBatch batch =
        rns_keep(arena, job->context, min_size(dim, div_ceil(BATCH_BYTES, each)), 2, layout->limbs);
    double *values = ARENA_ALLOC(arena, double, height *dim);
    const size_t steps = cluster_chunk_count(job->cluster, layout->rows, 1);
    for (size_t step = 0; step < steps; step++) {
        const Range row = cluster_chunk(job->cluster, layout->rows, 1, step);
        const size_t first = row.count * row.first * height;
        const size_t count = row.count * min_size(height, layout->count - first);
        TRY(cluster_agree(job->cluster, vectors_read(&job->vectors, first, count, values)));
        device_copy(job->context->device, on_device, values, count * dim * sizeof *values);
        const Slots slots = {.values = on_device,
                             .poly_step = 1,
                             .slot_step = gallery ? dim : 0,
                             .filled = gallery ? count : slot_count,
                             .scale = layout->scale};
        TRY(encrypt_row(job, row, slots, batch));
        log_progress("encrypting", step + 1, steps);
    }
    return cluster_agree(job->cluster, device_wait(job->context->device));
}

static Status open_inputs(Arena *arena, const Run *run, const CkksEncryptRequest *request,
                          CkksFile *key, Encryption *job) {
    const StoreFile *store = request->key;
    TRY(ckks_file_read(store, key));
    TRY(key_set_allow_seed(run, store));
    job->context = ckks_open(arena, run->cluster->device, &key->parameters);
    TRY(ckks_keys_load(key, job->context, &job->keys));
    if (!job->keys.secret.words && !job->keys.public_key.words)
        return FAIL(STATUS_BAD_INPUT, "%s holds neither a secret key nor a public key",
                    store->path);
    const char *input = request->input;
    return vectors_open(arena, input, &job->vectors);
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

    cluster_phase(run->cluster, "encrypt");
    const size_t height = min_size(ckks_slots(&key.parameters), job.layout.count);
    double *values = DEVICE_ALLOC(run->cluster->device, double, height *job.layout.columns);
    const Status status = encrypt_rows(arena, &job, values);
    device_free(run->cluster->device, values);
    explicit_bzero(&job.seed, sizeof job.seed);
    TRY(status);
    *layout = job.layout;
    return output_commit(job.out.output);
}
