// Scoring a file. Each rank streams its range of the gallery's blocks through its device, reading
// every block once, and scores each batch of them against all the queries.
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "ckks/ckks.h"
#include "ckks/evaluate.h"
#include "ckks/vectors.h"

// Batches past this size run no faster.
#define AMPLE_BYTES ((size_t)256 << 20)

typedef struct {
    Cluster *cluster;
    const CkksContext *context;
    Ciphertexts gallery;
    CkksFile *known_key; // the first of the files that names its key, or else the gallery
    CkksKeys keys;
    Run run; // marked as not secret if any input is

    bool encrypted;
    Vectors clear;
    Ciphertexts queries;
    const char *queries_name;
    size_t query_count;

    ScorePlan plan;
    CiphertextsOutput out;
    size_t block_batch, query_batch;
    RnsBatch blocks, query_words, scores; // room for a batch
    double *query_values;
} Search;

static Status open_content(Arena *arena, const char *path, CkksContent content, Ciphertexts *file) {
    TRY(ciphertexts_open(arena, path, file));
    if (file->layout.content != content)
        return FAIL(STATUS_BAD_INPUT, "%s holds encrypted %s, not %s; make them with --as %s", path,
                    file->layout.content == CKKS_GALLERY ? "gallery vectors"
                                                         : ckks_content_names[file->layout.content],
                    content == CKKS_GALLERY ? "a gallery" : "queries", ckks_content_names[content]);
    return STATUS_OK;
}

static Status admit(Search *search, CkksFile *file) {
    TRY(ckks_file_match(search->known_key, file));
    run_inherit_seeded(&file->store, &search->run);
    if (!*search->known_key->fingerprint.text)
        search->known_key = file;
    return STATUS_OK;
}

// A file of ours may also be clear values, such as a decryption or a model's outputs.
static bool holds_ciphertexts(Arena *arena, const char *path) {
    StoreFile store;
    return store_is_ours(path) && store_open(arena, path, NULL, 0, &store) == STATUS_OK &&
           (strstr(store.format, "ckks") || store_has(&store, "/ciphertexts"));
}

static Status open_queries(Arena *arena, const char *path, Search *search) {
    const CkksLayout *gallery = &search->gallery.layout, *queries = &search->queries.layout;
    search->queries_name = path;
    search->encrypted = holds_ciphertexts(arena, path);
    if (search->encrypted) {
        TRY(open_content(arena, path, CKKS_QUERIES, &search->queries));
        TRY(admit(search, &search->queries.file));
        if (queries->limbs != gallery->limbs)
            return FAIL(STATUS_BAD_INPUT,
                        "%s has %u primes left and %s has %u; encrypt both at "
                        "the same level",
                        path, queries->limbs, search->gallery.file.store.path, gallery->limbs);
    } else {
        TRY(vectors_open(arena, path, &search->clear));
    }
    search->query_count = search->encrypted ? queries->count : search->clear.count;
    const size_t dim = search->encrypted ? queries->columns : search->clear.dim;
    if (dim != gallery->columns)
        return FAIL(STATUS_BAD_INPUT,
                    "the queries in %s have dimension %zu, but the gallery in %s "
                    "has dimension %zu",
                    path, dim, search->gallery.file.store.path, gallery->columns);
    return STATUS_OK;
}

static Status open_key(Arena *arena, const char *path, Search *search) {
    if (path) {
        CkksFile *key = ARENA_ALLOC(arena, CkksFile, 1);
        TRY(ckks_key_open(arena, path, key));
        if (ckks_file_is(key, CKKS_SECRET_FORMAT))
            return FAIL(STATUS_BAD_INPUT,
                        "%s is a secret key, which should stay with its owner; "
                        "--key takes the public file",
                        path);
        TRY(admit(search, key));
        if (search->encrypted)
            TRY(ckks_keys_load(key, search->context, &search->keys));
    }
    if (search->encrypted && ckks_has_special_prime(&search->context->parameters) &&
        !search->keys.relinearisation.words)
        return FAIL(STATUS_BAD_INPUT,
                    "the queries in %s are encrypted, so --key must name a public "
                    "file with a relinearisation key",
                    search->queries_name);
    return STATUS_OK;
}

static Status open_inputs(Arena *arena, const ScoreRequest *request, Search *search) {
    TRY(open_content(arena, request->gallery, CKKS_GALLERY, &search->gallery));
    search->known_key = &search->gallery.file;
    run_inherit_seeded(&search->gallery.file.store, &search->run);
    search->context = ckks_open(arena, search->cluster->device, &search->gallery.file.parameters);
    TRY(open_queries(arena, request->queries, search));
    return open_key(arena, request->key, search);
}

static Status plan_scores(Arena *arena, Search *search) {
    const CkksLayout *gallery = &search->gallery.layout;
    const CkksParameters *parameters = &search->context->parameters;
    const double scale = search->encrypted ? search->queries.layout.scale : gallery->scale;
    Longest longest = {.norm = search->queries.layout.max_norm};
    if (!search->encrypted)
        TRY(vectors_find_longest(search->cluster, &search->clear, &longest));
    const double capacity = ckks_capacity(parameters, gallery->limbs, gallery->scale * scale);
    const double limit =
        fmin(capacity / gallery->max_norm, search->encrypted ? INFINITY : CKKS_MAX_SCALED / scale);
    if (!(longest.norm < limit))
        return FAIL(
            STATUS_BAD_INPUT,
            "%s: %s has norm %g, and its scores could overflow the modulus: at these scales "
            "it holds scores under %.3g, and this gallery allows norms under %.3g; "
            "normalise the vectors, or encrypt them at a lower scale",
            search->queries_name,
            search->encrypted ? "a query" : arena_printf(arena, "query %zu", longest.index),
            longest.norm, capacity, limit);
    search->plan =
        ckks_plan_scores(parameters, gallery->columns, gallery->limbs, gallery->scale, scale,
                         search->encrypted ? &search->keys.relinearisation : NULL);
    return STATUS_OK;
}

// The same on every rank. Host memory is shared with other ranks, and often rationed.
static size_t memory_budget(Arena *arena, const Run *run, const ScoreRequest *request) {
    const Device *device = run->cluster->device;
    size_t budget = device->backend == BACKEND_CPU ? 4 * AMPLE_BYTES : device->capacity / 4;
    if (request->memory)
        budget = request->memory;
    size_t *all = ARENA_ALLOC(arena, size_t, (size_t)run->cluster->size);
    cluster_host_all_gather(run->cluster, all, &budget, sizeof budget);
    for (int rank = 0; rank < run->cluster->size; rank++)
        budget = min_size(budget, all[rank]);
    return budget;
}

static size_t how_many(size_t bytes, size_t each, size_t total) {
    return max_size(1, min_size(bytes / each, total));
}

// Half of the budget is for queries, a quarter for blocks and a quarter for scores in the making.
// Encrypted queries that do not all fit are read again for each batch of blocks, which is then made
// as large as it can be.
static Status size_batches(Arena *arena, Search *search, size_t budget) {
    const CkksContext *context = search->context;
    const CkksLayout *gallery = &search->gallery.layout;
    const size_t dim = gallery->columns, count = search->query_count;
    const size_t row_bytes =
        rns_bytes(context, (RnsBatch){.count = dim, .parts = 2, .limbs = gallery->limbs});
    const size_t score_bytes = ckks_score_bytes(&context->parameters, gallery->limbs);
    const size_t pairs = max_size(1, min_size(budget / 4, 4 * AMPLE_BYTES) / score_bytes);
    const size_t query_bytes = search->encrypted ? row_bytes : dim * sizeof(double);
    search->query_batch = how_many(budget / 2, query_bytes, min_size(count, pairs));

    const bool reread = search->encrypted && search->query_batch < count;
    const size_t share = div_ceil(gallery->rows, (size_t)search->cluster->size);
    search->block_batch = how_many(reread ? budget / 4 : min_size(budget / 4, AMPLE_BYTES),
                                   row_bytes, min_size(share, pairs / search->query_batch));

    search->blocks = rns_keep(arena, context, search->block_batch * dim, 2, gallery->limbs);
    search->scores = rns_keep(arena, context, search->block_batch * search->query_batch,
                              search->plan.parts, search->plan.limbs);
    if (search->encrypted)
        search->query_words =
            rns_keep(arena, context, search->query_batch * dim, 2, gallery->limbs);
    else
        search->query_values = ARENA_ALLOC(arena, double, search->query_batch *dim);
    return cluster_agree(search->cluster, device_wait(context->device));
}

static Status load_queries(const Search *search, Range queries) {
    const size_t dim = search->plan.dim;
    if (!search->encrypted)
        return vectors_read(&search->clear, queries.first, queries.count, search->query_values);
    return ciphertexts_load(
        &search->queries, search->context, queries.first * dim,
        rns_slice(search->context, search->query_words, 0, queries.count * dim));
}

static Status score_batch(const Search *search, Range blocks, RnsBatch gallery, Range queries) {
    const CkksContext *context = search->context;
    const RnsBatch scores = rns_slice(context, search->scores, 0, queries.count * blocks.count);
    cluster_phase(search->cluster, "score");
    if (search->encrypted)
        ckks_score_encrypted(context, &search->plan, scores, gallery, search->query_words);
    else
        ckks_score_clear(context, &search->plan, scores, gallery, search->query_values);
    TRY(cluster_agree(search->cluster, device_wait(context->device)));
    cluster_phase(search->cluster, "write");
    for (size_t q = 0; q < queries.count; q++)
        TRY(ciphertexts_write(&search->out, context,
                              (queries.first + q) * search->gallery.layout.rows + blocks.first,
                              rns_slice(context, scores, q * blocks.count, blocks.count), NULL));
    return STATUS_OK;
}

static Status score_blocks(const Search *search, Range blocks, bool queries_loaded) {
    const size_t dim = search->plan.dim, count = search->query_count;
    const RnsBatch gallery = rns_slice(search->context, search->blocks, 0, blocks.count * dim);
    cluster_phase(search->cluster, "read");
    TRY(cluster_agree(search->cluster, ciphertexts_load(&search->gallery, search->context,
                                                        blocks.first * dim, gallery)));
    for (size_t first = 0; first < count; first += search->query_batch) {
        const Range queries = {first, min_size(search->query_batch, count - first)};
        cluster_phase(search->cluster, "read");
        if (!queries_loaded)
            TRY(cluster_agree(search->cluster,
                              blocks.count ? load_queries(search, queries) : STATUS_OK));
        TRY(score_batch(search, blocks, gallery, queries));
    }
    return STATUS_OK;
}

Status ckks_score_file(Arena *arena, const Run *run, const ScoreRequest *request,
                       ScoreResult *result) {
    Search search = {.cluster = run->cluster, .run = *run};
    const CkksLayout *gallery = &search.gallery.layout;
    cluster_phase(run->cluster, "check");
    TRY(cluster_agree(run->cluster, open_inputs(arena, request, &search)));
    TRY(plan_scores(arena, &search));
    TRY(size_batches(arena, &search, memory_budget(arena, run, request)));
    const CkksLayout layout = {.content = CKKS_SCORES,
                               .count = gallery->count,
                               .rows = search.query_count,
                               .columns = gallery->rows,
                               .parts = search.plan.parts,
                               .limbs = search.plan.limbs,
                               .scale = search.plan.scale};
    TRY(ciphertexts_create(arena, &search.run, request->output, &search.context->parameters,
                           search.known_key->fingerprint, &layout, &search.out));
    const size_t steps = cluster_chunk_count(run->cluster, gallery->rows, search.block_batch);
    for (size_t step = 0; step < steps; step++) {
        const Range blocks = cluster_chunk(run->cluster, gallery->rows, search.block_batch, step);
        TRY(score_blocks(&search, blocks, step > 0 && search.query_batch == search.query_count));
        log_progress("scoring", step + 1, steps);
    }
    *result = (ScoreResult){.layout = layout,
                            .gallery_batches = steps,
                            .query_batches = div_ceil(search.query_count, search.query_batch)};
    return output_commit(search.out.output);
}
