#include "ckks/resident.h"

#include <math.h>
#include <string.h>

#include "ckks/packing.h"

// Of scratch for the steps of one batch, beside the result.
#define SCRATCH_BYTES ((size_t)256 << 20)

static const CkksParameters *parameters_of(const CkksOrigin *origin) {
    return &origin->context->parameters;
}

// Checks that `other` belongs with `origin`, which takes on what it knows.
static Status join(CkksOrigin *origin, const CkksOrigin *other) {
    REQUIRE(origin->context->device == other->context->device,
            "%s and %s are in different contexts", origin->name, other->name);
    const bool both_known = *origin->fingerprint.text && *other->fingerprint.text;
    REQUIRE(ckks_same_parameters(parameters_of(origin), parameters_of(other)) &&
                (!both_known || strcmp(origin->fingerprint.text, other->fingerprint.text) == 0),
            "wrong key: %s and %s belong to different key sets", origin->name, other->name);
    if (*other->fingerprint.text)
        origin->fingerprint = other->fingerprint;
    origin->seeded |= other->seeded;
    return STATUS_OK;
}

// Running out of memory would fail the device, and with it every gallery that it holds.
static Status make_room(Arena *arena, Resident *out, size_t scratch) {
    const CkksContext *context = out->origin.context;
    const CkksLayout *layout = &out->layout;
    const Device *device = context->device;
    const double each = (double)rns_bytes(
        context, (RnsBatch){.count = 1, .parts = layout->parts, .limbs = layout->limbs});
    const double needed = each * (double)layout->rows * (double)layout->columns + (double)scratch;
    const double left = (double)device->capacity - (double)device->bytes_held;
    REQUIRE(needed <= left,
            "%s would take %.0f MiB, and %s has %.0f MiB left; take fewer at a time, or stream "
            "files with the commands",
            out->origin.name, needed / 0x1p20, device->name, left / 0x1p20);
    out->layout.has_seeds = false;
    out->batch =
        rns_keep(arena, context, layout->rows * layout->columns, layout->parts, layout->limbs);
    return STATUS_OK;
}

Status resident_load(Arena *arena, const CkksContext *context, const Ciphertexts *file,
                     Resident *out) {
    const StoreFile *store = &file->file.store;
    *out = (Resident){.origin = {.context = context,
                                 .name = arena_printf(arena, "%s", store->path),
                                 .fingerprint = file->file.fingerprint,
                                 .seeded = store->seeded},
                      .layout = file->layout};
    TRY(make_room(arena, out, SCRATCH_BYTES));
    Stream *stream = stream_open_alone(store->arena, context->device);
    // The device expands one batch's masks while the host reads the next.
    const size_t most =
        div_ceil(SCRATCH_BYTES, rns_bytes(context, rns_slice(context, out->batch, 0, 1)));
    for (size_t first = 0; first < out->batch.count; first += most)
        TRY(ciphertexts_load(
            stream, file, context, first,
            rns_slice(context, out->batch, first, min_size(most, out->batch.count - first))));
    return STATUS_OK;
}

Status resident_save(Arena *arena, const Resident *ciphertexts, const char *path) {
    const CkksOrigin *origin = &ciphertexts->origin;
    Cluster *alone = ARENA_ALLOC(arena, Cluster, 1);
    *alone = cluster_alone(origin->context->device);
    const Run run = {.cluster = alone, .seeded = origin->seeded};
    Stream *stream = stream_open_alone(arena, alone->device);
    CiphertextsOutput out;
    TRY(ciphertexts_create(arena, &run, path, parameters_of(origin), origin->fingerprint,
                           &ciphertexts->layout, &out));
    TRY(ciphertexts_write(stream, &out, origin->context, 0, ciphertexts->batch, NULL));
    TRY(stream_settle(stream));
    return output_commit(out.output);
}

Status resident_receive(Arena *arena, const ResidentKey *key, const uint64_t *words, size_t count,
                        Resident *out) {
    const CkksContext *context = out->origin.context = key->origin.context;
    const CkksLayout *layout = &out->layout;
    out->origin.name = "the received ciphertexts";
    TRY(join(&out->origin, &key->origin));
    if (ckks_check_layout(&context->parameters, layout) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "the shape is not valid: %s", status_message());
    if (layout->error == 0 && layout->content != CKKS_SCORES)
        out->layout.error = ckks_fresh_error(&context->parameters, false, layout->scale);
    TRY(make_room(arena, out, 0));
    const size_t bytes = rns_bytes(context, out->batch);
    REQUIRE(count == bytes / sizeof *words, "there are %zu words; expected %zu for that shape",
            count, bytes / sizeof *words);
    RnsBatch host = out->batch;
    host.words = (uint64_t *)words;
    TRY(rns_check(&context->parameters, host));
    device_copy(context->device, out->batch.words, words, bytes);
    return STATUS_OK;
}

static Status measure(HostVectors vectors, ClearVectors *clear) {
    REQUIRE(vectors.values && vectors.count && vectors.dim,
            "%s are empty; expected one or more, as [count, dim]", clear->name);
    REQUIRE(vectors.dim <= CKKS_MAX_DIM, "%s have dimension %zu, over the limit of %d", clear->name,
            vectors.dim, CKKS_MAX_DIM);
    clear->count = vectors.count;
    clear->dim = vectors.dim;
    norms_add(&clear->norms, vectors.values, (Range){0, vectors.count}, vectors.dim);
    REQUIRE(isfinite(clear->norms.longest.norm), "%s: the norm of vector %zu is not finite",
            clear->name, clear->norms.longest.index);
    return STATUS_OK;
}

static void encrypt_rows(const ResidentKey *key, HostVectors vectors, const Seed *seed,
                         const Resident *out) {
    const CkksContext *context = key->origin.context;
    const size_t dim = vectors.dim;
    for (size_t row = 0; row < out->layout.rows; row++) {
        const Range range = packed_vectors(&context->parameters, &out->layout, row);
        const double *values =
            device_alloc_copy(context->device, vectors.values + range.first * dim,
                              range.count * dim * sizeof *values);
        ckks_encrypt(context, rns_slice(context, out->batch, row * dim, dim), &key->keys,
                     packed_slots(&context->parameters, &out->layout, row, values), seed,
                     row * dim);
        device_free(context->device, values);
    }
}

Status resident_encrypt(Arena *arena, const ResidentKey *key, HostVectors vectors,
                        CkksContent content, unsigned scale_bits, Resident *out) {
    const CkksParameters *parameters = parameters_of(&key->origin);
    REQUIRE(key->keys.secret.words || key->keys.public_key.words,
            "%s holds neither a secret key nor a public key", key->origin.name);
    ClearVectors clear = {.name = "the vectors"};
    TRY(measure(vectors, &clear));
    *out = (Resident){.origin = key->origin};
    out->origin.name = content == CKKS_GALLERY ? "the encrypted gallery" : "the encrypted queries";
    TRY(ckks_plan_encryption(parameters, &key->keys, &clear, content, scale_bits, &out->layout));
    // Encrypting a ciphertext takes no more scratch than scoring one.
    TRY(make_room(arena, out, vectors.dim * ckks_score_bytes(parameters, out->layout.limbs)));
    Seed seed;
    TRY(seed_from_system(&seed));
    encrypt_rows(key, vectors, &seed, out);
    explicit_bzero(&seed, sizeof seed);
    return STATUS_OK;
}

static Status plan_search(const Resident *gallery, const ResidentQueries *queries, ScorePlan *plan,
                          Resident *out) {
    const CkksKeys no_keys = {0};
    const Resident *encrypted = queries->encrypted;
    SearchInputs inputs = {.gallery_name = gallery->origin.name,
                           .gallery = &gallery->layout,
                           .queries.name = encrypted ? encrypted->origin.name : "the queries",
                           .encrypted = encrypted ? &encrypted->layout : NULL,
                           .keys = queries->key ? &queries->key->keys : &no_keys,
                           .hide_queries = queries->hide};
    *out = (Resident){.origin = gallery->origin};
    TRY(ckks_require_content(inputs.gallery_name, inputs.gallery, CKKS_GALLERY));
    if (encrypted) {
        TRY(ckks_require_content(inputs.queries.name, inputs.encrypted, CKKS_QUERIES));
        TRY(join(&out->origin, &encrypted->origin));
    } else {
        TRY(measure(queries->clear, &inputs.queries));
    }
    if (queries->key)
        TRY(join(&out->origin, &queries->key->origin));
    out->origin.name = "the scores";
    return ckks_plan_search(parameters_of(&out->origin), &inputs, plan, &out->layout);
}

Status resident_score(Arena *arena, const Resident *gallery, const ResidentQueries *queries,
                      Resident *out) {
    const CkksContext *context = gallery->origin.context;
    ScorePlan plan;
    TRY(plan_search(gallery, queries, &plan, out));
    const size_t blocks = gallery->layout.rows, count = out->layout.rows, dim = plan.dim;
    const size_t each = blocks * ckks_score_bytes(&context->parameters, gallery->layout.limbs);
    // The tensor cores take 64 queries in one pass over the gallery.
    const size_t most = min_size(count, max_size(64, SCRATCH_BYTES / each));
    TRY(make_room(arena, out, most * each));
    for (size_t first = 0; first < count; first += most) {
        const size_t now = min_size(most, count - first);
        const RnsBatch scores = rns_slice(context, out->batch, first * blocks, now * blocks);
        if (queries->encrypted)
            ckks_score_encrypted(
                context, &plan, scores, gallery->batch,
                rns_slice(context, queries->encrypted->batch, first * dim, now * dim));
        else
            ckks_score_clear(context, &plan, scores, gallery->batch,
                             queries->clear.values + first * dim);
    }
    if (!queries->hide)
        return STATUS_OK;
    Seed seed;
    TRY(seed_from_system(&seed));
    ckks_rerandomise(context, out->batch, queries->key->keys.public_key, &seed, 0);
    explicit_bzero(&seed, sizeof seed);
    return STATUS_OK;
}

Status resident_decrypt(Arena *arena, const ResidentKey *key, const Resident *ciphertexts,
                        size_t top, double *values, int64_t *indices, size_t count) {
    CkksOrigin origin = ciphertexts->origin;
    const CkksContext *context = origin.context;
    const CkksLayout *layout = &ciphertexts->layout;
    REQUIRE(key->keys.secret.words, "%s is not a secret key, which decryption needs",
            key->origin.name);
    TRY(join(&origin, &key->origin));
    Unpacking unpacking = {.parameters = &context->parameters,
                           .layout = layout,
                           .name = origin.name,
                           .key_name = key->origin.name,
                           .top = top};
    TRY(unpacking_begin(&unpacking));
    REQUIRE(count == unpacking.dims[0] * unpacking.dims[1],
            "there is room for %zu values; expected %zu x %zu", count, unpacking.dims[0],
            unpacking.dims[1]);
    REQUIRE(top ? values || indices : values && !indices,
            "expected values, or with `top` values or indices or both");
    double *slots = ARENA_ALLOC(arena, double, layout->columns *ckks_slots(&context->parameters));
    double *unwanted_values = ARENA_ALLOC(arena, double, top);
    int64_t *unwanted_indices = ARENA_ALLOC(arena, int64_t, top);
    for (size_t row = 0; row < layout->rows; row++) {
        const size_t first = unpacked_range(&unpacking, row).first;
        ckks_decrypt(context, slots,
                     rns_slice(context, ciphertexts->batch, row * layout->columns, layout->columns),
                     key->keys.secret, layout->scale);
        TRY(device_wait(context->device));
        TRY(unpack_row(&unpacking, row, slots, values ? values + first : unwanted_values,
                       indices ? indices + first : unwanted_indices));
    }
    return STATUS_OK;
}
