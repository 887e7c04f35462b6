// Files of CKKS ciphertexts.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ckks/plan.h"
#include "ntt/negacyclic.h"

enum { SEED_WORDS = 8, PIECE_BYTES = 24 << 20 };

const char *const ckks_content_names[3] = {"gallery", "queries", "scores"};

Status ckks_check_layout(const CkksParameters *parameters, const CkksLayout *layout) {
    const bool scores = layout->content == CKKS_SCORES;
    const size_t blocks = div_ceil(layout->count, ckks_slots(parameters));
    if (layout->rows == 0 || layout->columns == 0 ||
        (scores ? layout->columns : layout->rows) !=
            (layout->content == CKKS_QUERIES ? layout->count : blocks))
        return FAIL(STATUS_BAD_INPUT, "%zu x %zu ciphertexts do not fit a count of %zu",
                    layout->rows, layout->columns, layout->count);
    if (!scores && layout->columns > CKKS_MAX_DIM)
        return FAIL(STATUS_BAD_INPUT, "dimension %zu is over the limit of %d", layout->columns,
                    CKKS_MAX_DIM);
    if (layout->parts != 2 && !(scores && layout->parts == 3))
        return FAIL(STATUS_BAD_INPUT, "its ciphertexts have %u polynomials, not 2", layout->parts);
    if (layout->limbs == 0 || layout->limbs > ckks_fresh_limbs(parameters))
        return FAIL(STATUS_BAD_INPUT, "its ciphertexts have %u primes, not 1 to %u", layout->limbs,
                    ckks_fresh_limbs(parameters));
    if (!(layout->scale >= 1 && layout->scale < ckks_capacity(parameters, layout->limbs, 0.5)))
        return FAIL(STATUS_BAD_INPUT, "its scale, %g, is not between 1 and the modulus",
                    layout->scale);
    if (!scores && !(layout->max_norm > 0 && isfinite(layout->max_norm)))
        return FAIL(STATUS_BAD_INPUT, "its bound on the norms, %g, is not positive",
                    layout->max_norm);
    REQUIRE(layout->error >= 0 && isfinite(layout->error),
            "its expected error, %g, is no deviation", layout->error);
    return STATUS_OK;
}

static Status read_attributes(const StoreFile *store, CkksLayout *layout) {
    const char *content;
    int64_t count;
    TRY(store_text(store, "/", "content", &content));
    while (strcmp(content, ckks_content_names[layout->content]) != 0)
        if (layout->content++ == CKKS_SCORES)
            return FAIL(STATUS_BAD_INPUT,
                        "%s is damaged: its content is not gallery, queries or "
                        "scores",
                        store->path);
    TRY(store_integer(store, "/", "count", 1, (int64_t)1 << 48, &count));
    layout->count = (size_t)count;
    if (layout->content != CKKS_SCORES)
        TRY(store_real(store, "/", "max_norm", &layout->max_norm));
    if (store_has_attribute(store, "/", "expected_error"))
        TRY(store_real(store, "/", "expected_error", &layout->error));
    return store_real(store, "/", "scale", &layout->scale);
}

Status ciphertexts_read(const CkksFile *file, Ciphertexts *ciphertexts) {
    const StoreFile *store = &file->store;
    if (!ckks_file_is(file, CKKS_CIPHERTEXTS_FORMAT))
        return FAIL(STATUS_BAD_INPUT, "%s holds a key, not ciphertexts", store->path);
    *ciphertexts = (Ciphertexts){.file = *file, .layout.has_seeds = store_has(store, "/seeds")};
    CkksLayout *layout = &ciphertexts->layout;
    const Array *words = &ciphertexts->words;
    TRY(read_attributes(store, layout));
    TRY(store_array(store, "/ciphertexts", &ciphertexts->words));
    if (layout->has_seeds)
        TRY(store_array(store, "/seeds", &ciphertexts->seeds));
    if (words->rank != 5 || words->dims[4] != file->parameters.degree ||
        words->dims[2] > (layout->has_seeds ? 1 : 3) || words->dims[3] > CKKS_MAX_PRIMES ||
        (layout->has_seeds &&
         ciphertexts->seeds.count != words->dims[0] * words->dims[1] * SEED_WORDS))
        return FAIL(STATUS_BAD_INPUT, "%s is damaged: shape %s does not fit its degree and seeds",
                    words->name, dims_text(store->arena, words->rank, words->dims));
    layout->rows = words->dims[0];
    layout->columns = words->dims[1];
    layout->parts = (unsigned)words->dims[2] + layout->has_seeds;
    layout->limbs = (unsigned)words->dims[3];
    if (ckks_check_layout(&file->parameters, layout) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "%s is damaged: %s", store->path, status_message());
    // Only the secret key makes seeds. Without them, the public key's larger noise is assumed.
    if (layout->error == 0 && layout->content != CKKS_SCORES)
        layout->error = ckks_fresh_error(&file->parameters, layout->has_seeds, layout->scale);
    return STATUS_OK;
}

Status ciphertexts_open(Arena *arena, const char *path, Ciphertexts *ciphertexts) {
    CkksFile file;
    TRY(ckks_file_open(arena, path, &file));
    return ciphertexts_read(&file, ciphertexts);
}

// The range is of whole polynomials.
static Status check_residues(void *context, const void *values, size_t first, size_t count) {
    const Ciphertexts *ciphertexts = context;
    const CkksParameters *parameters = &ciphertexts->file.parameters;
    const size_t n = parameters->degree;
    for (size_t at = 0; at < count; at += n) {
        const uint64_t prime = parameters->primes[(first + at) / n % ciphertexts->layout.limbs];
        REQUIRE(first_unreduced((const uint64_t *)values + at, n, prime) == n,
                "%s: it is damaged: a residue is not under its prime, %" PRIu64,
                ciphertexts->words.name, prime);
    }
    return STATUS_OK;
}

static StreamSource stored_words(const Ciphertexts *ciphertexts) {
    return (StreamSource){.array = &ciphertexts->words,
                          .as = ELEMENT_U64,
                          .check = check_residues,
                          .context = (void *)ciphertexts};
}

// Where a batch lies among a file's words, if its first item is number `first`.
static Range words_of(const CkksParameters *parameters, size_t first, RnsBatch stored) {
    const size_t each = parameters->degree * stored.parts * stored.limbs;
    return (Range){first * each, stored.count * each};
}

Status ciphertexts_read_stored(const Ciphertexts *ciphertexts, size_t first, RnsBatch out,
                               MaskSeed *seeds) {
    const StreamSource source = stored_words(ciphertexts);
    TRY(stream_read_to_host(&source, words_of(&ciphertexts->file.parameters, first, out),
                            out.words));
    if (!ciphertexts->layout.has_seeds)
        return STATUS_OK;
    return array_read(&ciphertexts->seeds, ELEMENT_U64, first * SEED_WORDS, out.count * SEED_WORDS,
                      seeds);
}

static void copy_first_parts(const CkksContext *context, RnsBatch to, RnsBatch from) {
    for (unsigned limb = 0; limb < to.limbs; limb++)
        rns_copy(context, limb, rns_polys(context, to, 0, limb), rns_polys(context, from, 0, limb),
                 to.count);
}

// In pieces, which bound the memory that the stored form takes beside the whole one.
static Status load_first_parts(Stream *stream, const Ciphertexts *ciphertexts,
                               const CkksContext *context, size_t first, RnsBatch out) {
    const StreamSource source = stored_words(ciphertexts);
    const size_t each = rns_bytes(context, (RnsBatch){.count = 1, .parts = 1, .limbs = out.limbs});
    const size_t most = min_size(out.count, div_ceil(PIECE_BYTES, each));
    RnsBatch piece = rns_alloc(context, most, 1, out.limbs);
    Status status = STATUS_OK;
    for (size_t done = 0; done < out.count && status == STATUS_OK; done += most) {
        piece.count = min_size(most, out.count - done);
        status = stream_read(stream, &source, words_of(&context->parameters, first + done, piece),
                             piece.words);
        if (status == STATUS_OK)
            copy_first_parts(context, rns_slice(context, out, done, piece.count), piece);
    }
    rns_free(context, piece);
    return status;
}

// Only the seeds of the masks cross the bus.
Status ciphertexts_load(Stream *stream, const Ciphertexts *ciphertexts, const CkksContext *context,
                        size_t first, RnsBatch out) {
    const StreamSource words = stored_words(ciphertexts);
    if (!ciphertexts->layout.has_seeds)
        return stream_read(stream, &words, words_of(&context->parameters, first, out), out.words);
    TRY(load_first_parts(stream, ciphertexts, context, first, out));
    const StreamSource source = {.array = &ciphertexts->seeds, .as = ELEMENT_U64};
    MaskSeed *seeds = DEVICE_ALLOC(context->device, MaskSeed, out.count);
    const Status status =
        stream_read(stream, &source, (Range){first * SEED_WORDS, out.count * SEED_WORDS}, seeds);
    if (status == STATUS_OK)
        ckks_expand_masks(context, out, seeds);
    device_free(context->device, seeds);
    return status;
}

Status ciphertexts_create(Arena *arena, const Run *run, const char *path,
                          const CkksParameters *parameters, Fingerprint key,
                          const CkksLayout *layout, CiphertextsOutput *out) {
    const OutputSpec spec = {.path = path,
                             .format = CKKS_CIPHERTEXTS_FORMAT,
                             .version = CKKS_FORMAT_VERSION,
                             .audience = AUDIENCE_OTHERS};
    const size_t dims[] = {layout->rows, layout->columns, layout->parts - layout->has_seeds,
                           layout->limbs, parameters->degree};
    const size_t seed_dims[] = {layout->rows, layout->columns, SEED_WORDS};
    *out = (CiphertextsOutput){.has_seeds = layout->has_seeds};
    TRY(output_create(arena, run, spec, &out->output));
    ckks_file_begin(out->output, parameters, key);
    output_text(out->output, "/", "content", ckks_content_names[layout->content]);
    output_integer(out->output, "/", "count", (int64_t)layout->count);
    output_real(out->output, "/", "scale", layout->scale);
    if (layout->content != CKKS_SCORES)
        output_real(out->output, "/", "max_norm", layout->max_norm);
    if (layout->error > 0)
        output_real(out->output, "/", "expected_error", layout->error);
    out->words = output_declare(out->output, "/ciphertexts", ELEMENT_U64, COUNT_OF(dims), dims);
    if (layout->has_seeds)
        out->seeds =
            output_declare(out->output, "/seeds", ELEMENT_U64, COUNT_OF(seed_dims), seed_dims);
    return STATUS_OK;
}

Status ciphertexts_write(Stream *stream, const CiphertextsOutput *out, const CkksContext *context,
                         size_t first, RnsBatch batch, const MaskSeed *seeds) {
    RnsBatch stored = batch;
    if (out->has_seeds) {
        TRY(output_write(&out->seeds, first * SEED_WORDS, batch.count * SEED_WORDS, seeds));
        stored = rns_alloc(context, batch.count, 1, batch.limbs);
        copy_first_parts(context, stored, batch);
    }
    const Status status = stream_write(stream, &out->words,
                                       words_of(&context->parameters, first, stored), stored.words);
    if (out->has_seeds)
        rns_free(context, stored);
    return status;
}
