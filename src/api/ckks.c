#include <stdlib.h>
#include <string.h>

#include "api/context.h"
#include "ckks/resident.h"

_Static_assert((int)TESSERA_GALLERY == CKKS_GALLERY && (int)TESSERA_QUERIES == CKKS_QUERIES &&
                   (int)TESSERA_SCORES == CKKS_SCORES,
               "the contents have the same numbers");

struct TesseraCkksKey {
    TesseraContext *context;
    Arena arena;
    ResidentKey resident;
};

struct TesseraCiphertexts {
    TesseraContext *context;
    Arena arena;
    Resident resident;
};

// Every call here blocks, and uses the context's own stream.
static Status enter(TesseraContext *context) {
    return context_enter(context, 0, 0, context ? context->own_stream : NULL);
}

// The context keeps the tables of each set of parameters.
static const CkksContext *tables_for(TesseraContext *context, const CkksParameters *parameters) {
    for (size_t i = 0; i < context->chains.count; i++)
        if (ckks_same_parameters(&context->chains.items[i]->parameters, parameters))
            return context->chains.items[i];
    const CkksContext *tables = ckks_open(&context->arena, &context->device, parameters);
    LIST_PUSH(context->chains, tables);
    return tables;
}

static Status read_key(Arena *passing, const char *path, TesseraCkksKey *key) {
    CkksFile file;
    TRY(ckks_key_open(passing, path, &file));
    const CkksContext *tables = tables_for(key->context, &file.parameters);
    key->resident.origin = (CkksOrigin){.context = tables,
                                        .name = arena_printf(&key->arena, "%s", path),
                                        .fingerprint = file.fingerprint,
                                        .seeded = file.store.seeded};
    TRY(ckks_keys_load(&key->arena, &file, tables, &key->resident.keys));
    return context_leave(key->context, 0);
}

static Status open_key(TesseraContext *context, const char *path, TesseraCkksKey **key) {
    REQUIRE(path && key, "path or key is NULL; expected a file and a pointer to fill");
    *key = NULL;
    TRY(enter(context));
    TesseraCkksKey *made = HOST_ALLOC(TesseraCkksKey, 1);
    made->context = context;
    Arena passing = {0};
    const Status status = read_key(&passing, path, made);
    arena_free(&passing);
    if (status == STATUS_OK)
        *key = made;
    else
        tessera_ckks_key_free(made);
    return status;
}

TesseraStatus tessera_ckks_key(TesseraContext *context, const char *path, TesseraCkksKey **key) {
    return (TesseraStatus)open_key(context, path, key);
}

void tessera_ckks_key_free(TesseraCkksKey *key) {
    if (key)
        context_release(key->context, &key->arena);
    free(key);
}

void tessera_ciphertexts_free(TesseraCiphertexts *ciphertexts) {
    if (ciphertexts)
        context_release(ciphertexts->context, &ciphertexts->arena);
    free(ciphertexts);
}

// A call that makes ciphertexts lies between these two.
static Status begin(TesseraContext *context, TesseraCiphertexts **made) {
    REQUIRE(made, "the result is NULL; expected a pointer to fill");
    *made = NULL;
    TRY(enter(context));
    *made = HOST_ALLOC(TesseraCiphertexts, 1);
    (*made)->context = context;
    return STATUS_OK;
}

static TesseraStatus end(Status status, TesseraCiphertexts **made) {
    if (status == STATUS_OK)
        status = context_leave((*made)->context, 0);
    if (status != STATUS_OK && made) {
        tessera_ciphertexts_free(*made);
        *made = NULL;
    }
    return (TesseraStatus)status;
}

static Status missing(const char *name, TesseraCiphertexts **made) {
    if (made)
        *made = NULL;
    return FAIL(STATUS_BAD_INPUT, "%s is NULL; expected a pointer", name);
}

static Status load(Arena *passing, TesseraContext *context, const char *path,
                   TesseraCiphertexts **made) {
    if (!path)
        return missing("path", made);
    TRY(begin(context, made));
    Ciphertexts file;
    TRY(ciphertexts_open(passing, path, &file));
    return resident_load(&(*made)->arena, tables_for(context, &file.file.parameters), &file,
                         &(*made)->resident);
}

TesseraStatus tessera_ciphertexts_load(TesseraContext *context, const char *path,
                                       TesseraCiphertexts **ciphertexts) {
    Arena passing = {0};
    const Status status = load(&passing, context, path, ciphertexts);
    arena_free(&passing);
    return end(status, ciphertexts);
}

static Status save(Arena *passing, const TesseraCiphertexts *ciphertexts, const char *path) {
    REQUIRE(ciphertexts && path, "ciphertexts or path is NULL; expected both");
    TRY(enter(ciphertexts->context));
    return resident_save(passing, &ciphertexts->resident, path);
}

TesseraStatus tessera_ciphertexts_save(const TesseraCiphertexts *ciphertexts, const char *path) {
    Arena passing = {0};
    const Status status = save(&passing, ciphertexts, path);
    arena_free(&passing);
    return (TesseraStatus)status;
}

static TesseraCkksShape shape_of(const Resident *held) {
    const CkksContext *tables = held->origin.context;
    const CkksLayout *layout = &held->layout;
    TesseraCkksShape shape = {.content = (TesseraContent)layout->content,
                              .count = layout->count,
                              .rows = layout->rows,
                              .columns = layout->columns,
                              .polynomials = layout->parts,
                              .limbs = layout->limbs,
                              .degree = tables->parameters.degree,
                              .words = rns_bytes(tables, held->batch) / sizeof(uint64_t),
                              .scale = layout->scale,
                              .max_norm = layout->max_norm,
                              .expected_error = layout->error,
                              .seeded = held->origin.seeded};
    memcpy(shape.fingerprint, held->origin.fingerprint.text, sizeof shape.fingerprint);
    return shape;
}

static Status export_words(const TesseraCiphertexts *ciphertexts, TesseraCkksShape *shape,
                           uint64_t *words, size_t count) {
    REQUIRE(ciphertexts, "ciphertexts is NULL; expected a pointer");
    const TesseraCkksShape own = shape_of(&ciphertexts->resident);
    if (shape)
        *shape = own;
    if (!words && count == 0)
        return STATUS_OK;
    TesseraContext *context = ciphertexts->context;
    TRY(enter(context));
    TRY(expect_words("words", words, count, 1, own.words));
    TRY(expect_on_host(context, "words", words));
    if (!context->downloads)
        context->downloads = stream_open_alone(&context->arena, &context->device);
    return stream_download(context->downloads, words, ciphertexts->resident.batch.words,
                           count * sizeof *words);
}

TesseraStatus tessera_ciphertexts_export(const TesseraCiphertexts *ciphertexts,
                                         TesseraCkksShape *shape, uint64_t *words,
                                         size_t word_count) {
    return (TesseraStatus)export_words(ciphertexts, shape, words, word_count);
}

static Status import_words(const TesseraCkksKey *key, const TesseraCkksShape *shape,
                           const uint64_t *words, size_t count, TesseraCiphertexts **made) {
    if (!key || !shape || !words)
        return missing("key, shape or words", made);
    TRY(begin(key->context, made));
    TRY(expect_on_host(key->context, "words", words));
    const size_t degree = key->resident.origin.context->parameters.degree;
    REQUIRE(shape->degree == degree, "wrong key: the shape has degree %zu, and the key %zu",
            shape->degree, degree);
    REQUIRE((unsigned)shape->content <= TESSERA_SCORES && shape->count <= count &&
                shape->fingerprint[sizeof shape->fingerprint - 1] == 0,
            "the shape is not valid; expected one from tessera_ciphertexts_export");
    Resident *out = &(*made)->resident;
    out->layout = (CkksLayout){.content = (CkksContent)shape->content,
                               .count = shape->count,
                               .rows = shape->rows,
                               .columns = shape->columns,
                               .parts = shape->polynomials,
                               .limbs = shape->limbs,
                               .scale = shape->scale,
                               .max_norm = shape->max_norm,
                               .error = shape->expected_error};
    out->origin.seeded = shape->seeded != 0;
    memcpy(out->origin.fingerprint.text, shape->fingerprint, sizeof shape->fingerprint);
    return resident_receive(&(*made)->arena, &key->resident, words, count, out);
}

TesseraStatus tessera_ciphertexts_import(const TesseraCkksKey *key, const TesseraCkksShape *shape,
                                         const uint64_t *words, size_t word_count,
                                         TesseraCiphertexts **ciphertexts) {
    return end(import_words(key, shape, words, word_count, ciphertexts), ciphertexts);
}

static HostVectors host_vectors(TesseraVectors vectors) {
    return (HostVectors){.values = vectors.values, .count = vectors.count, .dim = vectors.dim};
}

static Status encrypt_vectors(const TesseraCkksKey *key, TesseraVectors vectors,
                              TesseraContent content, unsigned scale_bits,
                              TesseraCiphertexts **made) {
    if (!key)
        return missing("key", made);
    TRY(begin(key->context, made));
    TRY(expect_on_host(key->context, "vectors.values", vectors.values));
    REQUIRE(content == TESSERA_GALLERY || content == TESSERA_QUERIES,
            "content is %d; expected TESSERA_GALLERY or TESSERA_QUERIES", (int)content);
    REQUIRE(scale_bits <= 60, "scale_bits is %u; expected at most 60", scale_bits);
    return resident_encrypt(&(*made)->arena, &key->resident, host_vectors(vectors),
                            (CkksContent)content, scale_bits, &(*made)->resident);
}

TesseraStatus tessera_encrypt(const TesseraCkksKey *key, TesseraVectors vectors,
                              TesseraContent content, unsigned scale_bits,
                              TesseraCiphertexts **ciphertexts) {
    return end(encrypt_vectors(key, vectors, content, scale_bits, ciphertexts), ciphertexts);
}

static Status score(const TesseraCiphertexts *gallery, TesseraQueries queries, unsigned flags,
                    TesseraCiphertexts **made) {
    if (!gallery)
        return missing("gallery", made);
    TesseraContext *context = gallery->context;
    TRY(begin(context, made));
    TRY(context_enter(context, flags, TESSERA_HIDE_QUERIES, context->own_stream));
    TRY(expect_on_host(context, "queries.clear.values", queries.clear.values));
    REQUIRE(!queries.clear.values || !queries.encrypted,
            "the queries are both clear and encrypted; expected one or the other");
    const ResidentQueries held = {.clear = host_vectors(queries.clear),
                                  .encrypted =
                                      queries.encrypted ? &queries.encrypted->resident : NULL,
                                  .key = queries.key ? &queries.key->resident : NULL,
                                  .hide = flags & TESSERA_HIDE_QUERIES};
    return resident_score(&(*made)->arena, &gallery->resident, &held, &(*made)->resident);
}

TesseraStatus tessera_score(const TesseraCiphertexts *gallery, TesseraQueries queries,
                            unsigned flags, TesseraCiphertexts **scores) {
    return end(score(gallery, queries, flags, scores), scores);
}

static Status decrypt_values(Arena *passing, const TesseraCkksKey *key,
                             const TesseraCiphertexts *ciphertexts, size_t top, double *values,
                             int64_t *indices, size_t count) {
    REQUIRE(key && ciphertexts, "key or ciphertexts is NULL; expected both");
    TRY(enter(key->context));
    TRY(expect_on_host(key->context, "values", values));
    TRY(expect_on_host(key->context, "indices", indices));
    return resident_decrypt(passing, &key->resident, &ciphertexts->resident, top, values, indices,
                            count);
}

TesseraStatus tessera_decrypt(const TesseraCkksKey *key, const TesseraCiphertexts *ciphertexts,
                              size_t top, double *values, int64_t *indices, size_t count) {
    Arena passing = {0};
    const Status status = decrypt_values(&passing, key, ciphertexts, top, values, indices, count);
    arena_free(&passing);
    return (TesseraStatus)status;
}
