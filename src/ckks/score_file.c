// Scoring a file. Each rank streams its range of the gallery's blocks through its device, reading
// every block once, and scores each batch of them against all the queries.
#include <string.h>

#include "base/log.h"
#include "ckks/ckks.h"
#include "ckks/plan.h"

// Batches past this size run no faster.
#define AMPLE_BYTES ((size_t)1 << 30)

typedef struct {
    Cluster *cluster;
    Stream *stream;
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
    bool hide_queries;
    Seed seed; // for that

    ScorePlan plan;
    CiphertextsOutput out;
    size_t block_batch, query_batch;
    RnsBatch blocks, query_words, scores; // room for a batch
    double *query_values;
} Search;

static Status open_content(Arena *arena, const char *path, CkksContent content, Ciphertexts *file) {
    TRY(ciphertexts_open(arena, path, file));
    return ckks_require_content(path, &file->layout, content);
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
    const char *format = store_peek_format(arena, path);
    return strstr(format, "ckks") || strstr(format, "ciphertexts");
}

static Status open_queries(Arena *arena, const char *path, Search *search) {
    search->queries_name = path;
    search->encrypted = holds_ciphertexts(arena, path);
    if (!search->encrypted)
        return vectors_open(arena, path, &search->clear);
    TRY(open_content(arena, path, CKKS_QUERIES, &search->queries));
    return admit(search, &search->queries.file);
}

static Status open_key(Arena *arena, const Run *run, const char *path, Search *search) {
    if (path) {
        CkksFile *key = ARENA_ALLOC(arena, CkksFile, 1);
        TRY(ckks_key_open(arena, path, key));
        if (ckks_file_is(key, CKKS_SECRET_FORMAT))
            return FAIL(STATUS_BAD_INPUT,
                        "%s is a secret key, which should stay with its owner; "
                        "--key takes the public file",
                        path);
        TRY(admit(search, key));
        if (search->hide_queries)
            TRY(key_set_allow_seed(run, &key->store));
        if (search->encrypted || search->hide_queries)
            TRY(ckks_keys_load(arena, key, search->context, &search->keys));
    }
    return STATUS_OK;
}

static Status open_inputs(Arena *arena, const Run *run, const ScoreRequest *request,
                          Search *search) {
    TRY(open_content(arena, request->gallery, CKKS_GALLERY, &search->gallery));
    search->known_key = &search->gallery.file;
    run_inherit_seeded(&search->gallery.file.store, &search->run);
    search->context = ckks_open(arena, search->cluster->device, &search->gallery.file.parameters);
    TRY(open_queries(arena, request->queries, search));
    return open_key(arena, run, request->key, search);
}

static Status plan_scores(Search *search, CkksLayout *scores) {
    SearchInputs inputs = {.gallery_name = search->gallery.file.store.path,
                           .gallery = &search->gallery.layout,
                           .queries = {.name = search->queries_name,
                                       .count = search->clear.count,
                                       .dim = search->clear.dim},
                           .encrypted = search->encrypted ? &search->queries.layout : NULL,
                           .keys = &search->keys,
                           .hide_queries = search->hide_queries};
    if (!search->encrypted)
        TRY(vectors_measure(search->cluster, &search->clear, &inputs.queries.norms));
    TRY(ckks_plan_search(&search->context->parameters, &inputs, &search->plan, scores));
    search->query_count = scores->rows;
    return STATUS_OK;
}

// The same on every rank. Host memory is shared with other ranks, and often rationed.
static size_t memory_budget(Arena *arena, const Run *run, const ScoreRequest *request) {
    const Device *device = run->cluster->device;
    size_t budget = device->backend == BACKEND_CPU ? AMPLE_BYTES : device->capacity / 4;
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
    const size_t pairs = max_size(1, min_size(budget / 4, AMPLE_BYTES) / score_bytes);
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
        search->stream, &search->queries, search->context, queries.first * dim,
        rns_slice(search->context, search->query_words, 0, queries.count * dim));
}

static Status score_batch(const Search *search, Range blocks, RnsBatch gallery, Range queries) {
    const CkksContext *context = search->context;
    const RnsBatch scores = rns_slice(context, search->scores, 0, queries.count * blocks.count);
    if (search->encrypted)
        ckks_score_encrypted(context, &search->plan, scores, gallery, search->query_words);
    else
        ckks_score_clear(context, &search->plan, scores, gallery, search->query_values);
    for (size_t q = 0; q < queries.count; q++) {
        const size_t first = (queries.first + q) * search->gallery.layout.rows + blocks.first;
        const RnsBatch own = rns_slice(context, scores, q * blocks.count, blocks.count);
        if (search->hide_queries)
            ckks_rerandomise(context, own, search->keys.public_key, &search->seed, first);
        TRY(ciphertexts_write(search->stream, &search->out, context, first, own, NULL));
    }
    return STATUS_OK;
}

static Status score_blocks(const Search *search, Range blocks, bool queries_loaded) {
    const size_t dim = search->plan.dim, count = search->query_count;
    const RnsBatch gallery = rns_slice(search->context, search->blocks, 0, blocks.count * dim);
    TRY(cluster_agree(search->cluster,
                      ciphertexts_load(search->stream, &search->gallery, search->context,
                                       blocks.first * dim, gallery)));
    for (size_t first = 0; first < count; first += search->query_batch) {
        const Range queries = {first, min_size(search->query_batch, count - first)};
        if (!queries_loaded)
            TRY(cluster_agree(search->cluster,
                              blocks.count ? load_queries(search, queries) : STATUS_OK));
        TRY(score_batch(search, blocks, gallery, queries));
    }
    return STATUS_OK;
}

static Status score_gallery(const Search *search, size_t steps) {
    for (size_t step = 0; step < steps; step++) {
        const Range blocks =
            cluster_chunk(search->cluster, search->gallery.layout.rows, search->block_batch, step);
        TRY(score_blocks(search, blocks, step > 0 && search->query_batch == search->query_count));
        log_progress("scoring", step + 1, steps);
    }
    return stream_settle(search->stream);
}

Status ckks_score_file(Arena *arena, const Run *run, const ScoreRequest *request,
                       ScoreResult *result) {
    Search search = {.cluster = run->cluster, .run = *run, .hide_queries = request->hide_queries};
    cluster_phase(run->cluster, "check");
    TRY(cluster_agree(run->cluster, open_inputs(arena, run, request, &search)));
    TRY(plan_scores(&search, &result->layout));
    TRY(size_batches(arena, &search, memory_budget(arena, run, request)));
    TRY(ciphertexts_create(arena, &search.run, request->output, &search.context->parameters,
                           search.known_key->fingerprint, &result->layout, &search.out));
    TRY(run_seed(run, &search.seed));
    search.seed = seed_derive(&search.seed, "ckks hidden queries", "", 0);
    search.stream = stream_open(arena, run->cluster, "score");
    result->gallery_batches =
        cluster_chunk_count(run->cluster, search.gallery.layout.rows, search.block_batch);
    result->query_batches = div_ceil(search.query_count, search.query_batch);
    const Status status = score_gallery(&search, result->gallery_batches);
    explicit_bzero(&search.seed, sizeof search.seed);
    TRY(status);
    return output_commit(search.out.output);
}
