#include "hash/hash_file.h"

#include <string.h>

#include <openssl/bn.h>

#include "hash/scalar_field.h"
#include "output/rows.h"

typedef struct {
    Arena *arena;
    Cluster *cluster;
    const HashRequest *request;
    Array input;
    Poseidon256Spec spec;
    Poseidon256Tables tables;
    size_t arity;
    // A row of the job is `span` hashes: one, or with --tree a subtree's worth.
    size_t span, rows;
    uint64_t *roots; // device: of this rank's subtrees; NULL without --tree
} Job;

static Status parse_tag(const char *text, U256 *tag) {
    const bool hex = strncmp(text, "0x", 2) == 0;
    const char *digits = hex ? text + 2 : text;
    BIGNUM *number = NULL;
    const int used = hex ? BN_hex2bn(&number, digits) : BN_dec2bn(&number, digits);
    const bool valid = used > 0 && !digits[used] && !BN_is_negative(number) &&
                       BN_bn2lebinpad(number, (uint8_t *)tag->words, sizeof *tag) > 0;
    BN_free(number);
    return valid ? STATUS_OK
                 : FAIL(STATUS_BAD_INPUT,
                        "--tag is '%s'; expected a field element, in decimal or as 0x...", text);
}

// A dataset of [rows, width] elements; `*rows` is taken from the file if it is zero.
static Status load_table(const Job *job, const char *name, size_t *rows, const uint64_t **table) {
    Arena *arena = job->arena;
    const size_t width = job->spec.width;
    Array array;
    TRY(array_open_named(arena, job->request->constants, name, &array));
    if (array.rank != 3 || (*rows && array.rows != *rows) || array.dims[1] != width ||
        array.dims[2] != U256_WORDS)
        return FAIL(STATUS_BAD_INPUT, "%s has the shape %s; an arity of %zu needs [%s, %zu, 4]",
                    array.name, dims_text(arena, array.rank, array.dims), job->arity,
                    *rows ? arena_printf(arena, "%zu", *rows) : "rounds", width);
    *rows = array.rows;
    return array_load(arena, &array, ELEMENT_U64, 2 * POSEIDON256_MAX_ROUNDS * width * U256_WORDS,
                      table);
}

static Status load_constants(Job *job) {
    Poseidon256Spec *spec = &job->spec;
    size_t rounds = 0, width = spec->width;
    TRY(load_table(job, "round_constants", &rounds, &spec->constants));
    TRY(load_table(job, "mds", &width, &spec->matrix));
    spec->full_rounds = job->request->full_rounds;
    spec->partial_rounds = rounds - min_size(rounds, spec->full_rounds);
    return STATUS_OK;
}

static Status choose_instance(Job *job) {
    const FieldName field = job->request->field;
    const PoseidonVariant variant = job->request->variant;
    const bool own = job->request->constants != NULL;
    if ((own ? poseidon256_layout(field, variant, job->arity, &job->spec)
             : poseidon256_standard(job->arena, field, variant, job->arity, &job->spec)) !=
        STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "%s: %s", job->input.name, status_message());
    if (own)
        TRY(load_constants(job));
    if (job->request->tag)
        TRY(parse_tag(job->request->tag, &job->spec.tag));
    return poseidon256_open(job->cluster->device, &job->spec, &job->tables);
}

static Status check_tree(const Job *job) {
    if (job->arity < 2)
        return FAIL(STATUS_BAD_INPUT, "%s has the arity 1; a tree needs 2 or more",
                    job->input.name);
    size_t full = 1;
    while (full < job->input.rows)
        full *= job->arity;
    if (full != job->input.rows)
        return FAIL(
            STATUS_BAD_INPUT,
            "%s has %zu rows, which is not a power of the arity %zu; pad them to %zu for a tree",
            job->input.name, job->input.rows, job->arity, full);
    return STATUS_OK;
}

static Status prepare(Job *job) {
    Array *input = &job->input;
    TRY(array_open(job->arena, job->request->input, NULL, input));
    if (input->rank != 3 || input->dims[2] != U256_WORDS)
        return FAIL(STATUS_BAD_INPUT, "%s has the shape %s; expected [n, arity, 4]", input->name,
                    dims_text(job->arena, input->rank, input->dims));
    job->arity = input->dims[1];
    TRY(choose_instance(job));
    return job->request->tree ? check_tree(job) : STATUS_OK;
}

// The largest subtrees that fit in a chunk, and still deal out about evenly.
static void plan_subtrees(Job *job) {
    Cluster *cluster = job->cluster;
    const size_t most = min_size(rows_a_chunk(cluster, job->input.row_length),
                                 job->rows / 8 / (size_t)cluster->size);
    for (; job->span * job->arity <= most; job->span *= job->arity)
        job->rows /= job->arity;
    const size_t words = div_ceil(job->rows, (size_t)cluster->size) * U256_WORDS;
    job->roots =
        device_keep(cluster->device, job->arena, DEVICE_ALLOC(cluster->device, uint64_t, words));
    device_zero(cluster->device, job->roots, words * sizeof *job->roots);
}

static Status check_elements(void *context, const void *values, size_t first, size_t count) {
    const Job *job = context;
    return scalar_field_check(job->spec.field, values, count / U256_WORDS, job->input.name,
                              first / U256_WORDS);
}

static Status hash_rows(void *context, uint64_t *words, Range rows) {
    const Job *job = context;
    Cluster *cluster = job->cluster;
    Device *device = cluster->device;
    const size_t count = rows.count * job->span;
    uint64_t *digests = device_alloc(device, count, sizeof(U256));
    KERNEL(device, poseidon256, hash, &job->tables,
           (Poseidon256Batch){
               .inputs = words, .count = count, .stride = job->arity, .digests = digests});
    device_copy(device, words, digests, count * sizeof(U256));
    if (job->roots && count) {
        const size_t done = rows.first - cluster_range(cluster, job->rows).first;
        poseidon256_climb(device, &job->tables, digests, count, rows.count);
        device_copy(device, job->roots + done * U256_WORDS, digests, rows.count * sizeof(U256));
    }
    device_free(device, digests);
    return STATUS_OK;
}

// Every rank finishes the tree from the subtrees' roots.
static Status finish_tree(const Job *job, Output *output, U256 *root) {
    Cluster *cluster = job->cluster;
    Device *device = cluster->device;
    const size_t ranks = (size_t)cluster->size, most = div_ceil(job->rows, ranks);
    U256 *gathered = ARENA_ALLOC(job->arena, U256, ranks * most);
    U256 *mine = ARENA_ALLOC(job->arena, U256, most);
    device_download(device, mine, job->roots, most * sizeof *mine);
    cluster_host_all_gather(cluster, gathered, mine, most * sizeof(U256));
    U256 *level = DEVICE_ALLOC(device, U256, job->rows);
    for (int rank = 0; rank < cluster->size; rank++) {
        const Range own = cluster_range(&(Cluster){.rank = rank, .size = cluster->size}, job->rows);
        device_copy(device, level + own.first, gathered + (size_t)rank * most,
                    own.count * sizeof(U256));
    }
    poseidon256_climb(device, &job->tables, (uint64_t *)level, job->rows, 1);
    device_download(device, root, level, sizeof *root);
    device_free(device, level);
    TRY(cluster_agree(cluster, device_wait(device)));
    output_put_vector(output, "/root", ELEMENT_U64, U256_WORDS, root->words);
    return STATUS_OK;
}

Status hash_file(Arena *arena, const Run *run, const HashRequest *request, HashResult *result) {
    Job job = {.arena = arena, .cluster = run->cluster, .request = request, .span = 1};
    TRY(cluster_agree(run->cluster, prepare(&job)));
    const OutputSpec spec = {.path = request->output, .format = "tessera-hash", .version = 1};
    Output *output;
    TRY(output_create(arena, run, spec, &output));
    output_text(output, "/", "field", request->field == FIELD_BN254 ? "bn254" : "bls12-381");
    output_text(output, "/", "variant", request->variant == VARIANT_CIRCOM ? "circom" : "icicle");
    const OutputArray digests =
        output_declare(output, "/digests", ELEMENT_U64, 2, (size_t[]){job.input.rows, U256_WORDS});
    job.rows = job.input.rows;
    if (request->tree)
        plan_subtrees(&job);
    const size_t in_words = job.span * job.input.row_length;
    const RowJob rows = {
        .what = "hashing",
        .input = {.array = &job.input, .as = ELEMENT_U64, .check = check_elements, .context = &job},
        .rows = job.rows,
        .chunk_rows = rows_a_chunk(run->cluster, in_words),
        .in_words = in_words,
        .out_words = job.span * U256_WORDS,
        .context = &job,
        .work = hash_rows};
    TRY(rows_stream(stream_open(arena, run->cluster, "compute"), run->cluster, &rows, &digests));
    *result = (HashResult){.digests = job.input.rows, .arity = job.arity};
    if (job.roots)
        TRY(finish_tree(&job, output, &result->root));
    poseidon256_close(run->cluster->device, &job.tables);
    return output_commit(output);
}
