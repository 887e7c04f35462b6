#include <string.h>

#include "base/log.h"
#include "ckks/seal/convert.h"
#include "ckks/seal/objects.h"
#include "ckks/vectors.h"

typedef struct {
    const SealImport *options;
    const Run *run;
    SealReader *reader;
    const CkksContext *context;
    Fingerprint fingerprint;
    size_t first; // the first object after the parameters
} Importer;

static Status refuse(const Importer *importer, const char *why) {
    return seal_blame(importer->reader, FAIL(STATUS_BAD_INPUT, "%s", why));
}

static Status read_parameters(Arena *arena, Importer *importer, CkksParameters *parameters) {
    const CkksFile key = importer->options->key ? *importer->options->key : (CkksFile){0};
    const char *key_path = key.store.path;
    SealReader *reader = importer->reader;
    bool whole;
    importer->fingerprint = key.fingerprint;
    *parameters = key.parameters;
    TRY(seal_next(reader, SEAL_MAX_PARAMETERS_BYTES, &whole));
    if (!seal_is_parameters(&reader->body))
        return key_path
                   ? seal_seek(reader, 0)
                   : refuse(importer, "it is not sound parameters; save them first in the "
                                      "file, or name a converted file that has them with --key");
    importer->first = 1;
    TRY(seal_blame(reader, seal_parse_parameters(&reader->body, parameters)));
    TRY(seal_blame(reader, ckks_check_parameters(parameters)));
    if (key_path && !ckks_same_parameters(parameters, &key.parameters))
        return FAIL(STATUS_BAD_INPUT, "wrong key: %s (%s) and %s (%s) have different parameters",
                    reader->path, ckks_parameters_text(arena, parameters), key_path,
                    ckks_parameters_text(arena, &key.parameters));
    return STATUS_OK;
}

static Status read_object(Arena *arena, const Importer *importer, SealObject *object) {
    SealReader *reader = importer->reader;
    bool whole;
    TRY(seal_next(reader, seal_max_bytes(&importer->context->parameters), &whole));
    if (!whole)
        return refuse(importer, "it is too large for these parameters: it is damaged, or holds "
                                "Galois keys, which scoring does not use");
    if (seal_is_parameters(&reader->body))
        return refuse(importer, "parameters come only once, at the start of the file");
    return seal_blame(reader, seal_parse(arena, importer->context, &reader->body, object));
}

static Status collect_keys(Arena *arena, const Importer *importer, CkksKeys *keys) {
    RnsBatch *const places[] = {[SEAL_SECRET_KEY] = &keys->secret,
                                [SEAL_PUBLIC_KEY] = &keys->public_key,
                                [SEAL_RELINEARISATION_KEY] = &keys->relinearisation};
    while (importer->reader->next < importer->reader->count) {
        SealObject object;
        TRY(read_object(arena, importer, &object));
        if (object.kind == SEAL_CIPHERTEXT)
            return refuse(importer, "a ciphertext follows keys; save them in separate files");
        if (places[object.kind]->words)
            return refuse(importer, "it is a second key of its kind");
        *places[object.kind] = object.batch;
        if (keys->secret.words && (keys->public_key.words || keys->relinearisation.words))
            return refuse(importer, "a secret key is saved with public ones; give it its own file");
    }
    return STATUS_OK;
}

static Status import_keys(Arena *arena, const Importer *importer) {
    CkksKeys keys = {0};
    Fingerprint fingerprint = importer->fingerprint;
    TRY(collect_keys(arena, importer, &keys));
    if (keys.secret.words)
        TRY(seal_blame(importer->reader,
                       ckks_identify_secret(importer->context, keys.secret, &fingerprint)));
    if (*importer->fingerprint.text && strcmp(fingerprint.text, importer->fingerprint.text) != 0)
        return refuse(importer, "wrong key: it is not the secret key of the file that --key names");
    Output *output;
    TRY(ckks_key_create(arena, importer->run, importer->options->output_path,
                        keys.secret.words != NULL, &output));
    ckks_keys_put(output, importer->context, fingerprint, &keys);
    return output_commit(output);
}

static Status plan_layout(const Importer *importer, const SealObject *first, CkksLayout *layout) {
    const SealImport *options = importer->options;
    const CkksParameters *parameters = &importer->context->parameters;
    const size_t total = importer->reader->count - importer->first;
    const size_t unit = options->content == CKKS_QUERIES ? 1 : ckks_slots(parameters);
    const size_t count = options->count ? options->count : unit, known = div_ceil(count, unit);
    if (total % known != 0)
        return FAIL(STATUS_BAD_INPUT,
                    "%s has %zu ciphertexts, but --as %s --count %zu needs a "
                    "multiple of %zu",
                    options->path, total, ckks_content_names[options->content], count, known);
    const bool scores = options->content == CKKS_SCORES;
    *layout = (CkksLayout){.content = options->content,
                           .count = count,
                           .rows = scores ? total / known : known,
                           .columns = scores ? known : total / known,
                           .parts = first->batch.parts,
                           .limbs = first->batch.limbs,
                           .has_seeds = first->seeded,
                           .scale = first->scale,
                           .max_norm = coarse_norm(options->max_norm)};
    return seal_blame(importer->reader, ckks_check_layout(parameters, layout));
}

// Sets `unseeded`, and writes nothing, if the file was to hold seeds and this ciphertext has none.
static Status import_ciphertext(Arena *arena, const Importer *importer, const CkksLayout *layout,
                                Stream *stream, const CiphertextsOutput *out, bool *unseeded) {
    const size_t index = importer->reader->next - importer->first;
    SealObject object;
    TRY(read_object(arena, importer, &object));
    if (object.kind != SEAL_CIPHERTEXT)
        return refuse(importer, "a key follows ciphertexts; save them in separate files");
    if (object.batch.parts != layout->parts || object.batch.limbs != layout->limbs ||
        object.scale != layout->scale)
        return refuse(importer, "its size, level or scale is not that of the first ciphertext");
    *unseeded = layout->has_seeds && !object.seeded;
    if (*unseeded)
        return STATUS_OK;
    if (object.seeded && !layout->has_seeds)
        ckks_expand_masks(importer->context, object.batch, &object.seed);
    return ciphertexts_write(stream, out, importer->context, index, object.batch, &object.seed);
}

static Status import_ciphertexts(Arena *arena, const Importer *importer, const CkksLayout *layout,
                                 bool *unseeded) {
    SealReader *reader = importer->reader;
    CiphertextsOutput out;
    *unseeded = false;
    TRY(seal_seek(reader, importer->first));
    TRY(ciphertexts_create(arena, importer->run, importer->options->output_path,
                           &importer->context->parameters, importer->fingerprint, layout, &out));
    Stream *stream = stream_open_alone(arena, importer->context->device);
    while (reader->next < reader->count && !*unseeded) {
        Arena scratch = {0};
        const Status status = import_ciphertext(&scratch, importer, layout, stream, &out, unseeded);
        arena_free(&scratch);
        TRY(status);
        log_progress("converting", reader->next, reader->count);
    }
    TRY(stream_settle(stream));
    return *unseeded ? STATUS_OK : output_commit(out.output);
}

Status seal_import(Arena *arena, const Run *run, Device *cpu, const SealImport *import) {
    Importer importer = {.options = import, .run = run};
    CkksParameters parameters;
    TRY(seal_open(arena, import->path, &importer.reader));
    TRY(read_parameters(arena, &importer, &parameters));
    importer.context = ckks_open(arena, cpu, &parameters);
    SealObject first = {.kind = SEAL_PUBLIC_KEY}; // parameters alone make a public file with no key
    if (importer.first < importer.reader->count)
        TRY(read_object(arena, &importer, &first));
    if (first.kind != SEAL_CIPHERTEXT) {
        TRY(seal_seek(importer.reader, importer.first));
        return import_keys(arena, &importer);
    }
    CkksLayout layout;
    bool unseeded;
    TRY(plan_layout(&importer, &first, &layout));
    // If a later ciphertext has no seed, this result is dropped, and all are written whole.
    Arena *attempt = arena_child(arena);
    TRY(import_ciphertexts(attempt, &importer, &layout, &unseeded));
    arena_free(attempt);
    layout.has_seeds = false;
    return unseeded ? import_ciphertexts(arena, &importer, &layout, &unseeded) : STATUS_OK;
}
