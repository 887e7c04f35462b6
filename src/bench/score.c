// The scoring workloads: clear queries in host memory, against a gallery on the device.
#include <math.h>
#include <string.h>

#include "bench/workload.h"
#include "ckks/evaluate.h"
#include "ckks/scheme.h"
#include "ckks/vectors.h"

enum { DEGREE = 8192, SLOTS = DEGREE / 2, DIM = 512, VECTORS = 1 << 20 };

typedef struct {
    Bench *bench;
    Arena *arena;
    const CkksContext *context;
    CkksKeys keys;
    ScorePlan plan;
    size_t blocks, query_count;
    // Block b holds vectors b to b + SLOTS - 1: all blocks differ, and take little host memory.
    double *vectors, *queries;
    RnsBatch gallery, scores;
} Workload;

static double *random_unit_vectors(const Workload *work, uint64_t stream, size_t count) {
    double *values = ARENA_ALLOC(work->arena, double, count *DIM);
    for (size_t i = 0; i < count * DIM; i += 8) {
        const RandomBlock block = chacha_block(&work->bench->seed, stream, i);
        for (size_t k = 0; k < 8; k++)
            values[i + k] = (double)(int64_t)block.words[k];
    }
    for (double *vector = values; vector < values + count * DIM; vector += DIM) {
        const double norm = sqrt(clear_score(vector, vector, DIM));
        for (size_t d = 0; d < DIM; d++)
            vector[d] /= norm;
    }
    return values;
}

static Status encrypt_gallery(const Workload *work, size_t first_block) {
    Device *device = work->context->device;
    const Seed seed = seed_derive(&work->bench->seed, "gallery", "", 0);
    const double *values =
        device_alloc_copy(device, work->vectors, (SLOTS + work->blocks) * DIM * sizeof *values);
    TRY(device_wait(device));
    const double start = clock_seconds();
    for (size_t b = 0; b < work->blocks; b++)
        ckks_encrypt(work->context, rns_slice(work->context, work->gallery, b * DIM, DIM),
                     &work->keys, (Slots){values + b * DIM, 1, DIM, SLOTS, work->plan.query_scale},
                     &seed, (first_block + b) * DIM);
    device_free(device, values);
    TRY(device_wait(device));
    summary_real(work->bench->summary, "encryption_s", clock_seconds() - start);
    return STATUS_OK;
}

static RnsBatch score_of(const Workload *work, size_t query, size_t block) {
    return rns_slice(work->context, work->scores, query * work->blocks + block, 1);
}

static double decryption_error(const Workload *work, size_t query, size_t block) {
    double *slots = ARENA_ALLOC(work->arena, double, SLOTS), error = 0;
    ckks_decrypt(work->context, slots, score_of(work, query, block), work->keys.secret,
                 work->plan.scale);
    for (size_t k = 0; k < SLOTS; k++)
        error = fmax(error, fabs(slots[k] - clear_score(work->vectors + (block + k) * DIM,
                                                        work->queries + query * DIM, DIM)));
    return error;
}

static bool matches_cpu(const Workload *work, size_t query, size_t block) {
    Device cpu;
    if (device_open(&cpu, BACKEND_CPU, 0) != STATUS_OK)
        return false;
    Arena arena = {0};
    const CkksContext *oracle = ckks_open(&arena, &cpu, &work->context->parameters);
    const RnsBatch gallery = rns_keep(&arena, oracle, DIM, 2, 1);
    const RnsBatch expected = rns_keep(&arena, oracle, 1, 2, 1),
                   found = rns_keep(&arena, oracle, 1, 2, 1);
    bool same = device_is_live(&cpu);
    if (same) {
        device_download(work->context->device, gallery.words,
                        rns_slice(work->context, work->gallery, block * DIM, DIM).words,
                        rns_bytes(oracle, gallery));
        device_download(work->context->device, found.words, score_of(work, query, block).words,
                        rns_bytes(oracle, found));
        ckks_score_clear(oracle, &work->plan, expected, gallery, work->queries + query * DIM);
        same = memcmp(expected.words, found.words, rns_bytes(oracle, found)) == 0;
    }
    arena_free(&arena);
    device_close(&cpu);
    return same;
}

// Decrypts a block for each query, and works the very last score out again.
static bool check_scores(const Workload *work) {
    if (work->blocks == 0)
        return true;
    double error = 0;
    for (size_t query = 0; query < work->query_count; query++)
        error = fmax(error, decryption_error(work, query, query * 37 % work->blocks));
    summary_real(work->bench->summary, "max_error", error);
    return error < 1e-4 && matches_cpu(work, work->query_count - 1, work->blocks - 1);
}

static Status run_scores(Bench *bench, size_t query_count) {
    const size_t blocks = div_ceil(bench_size(bench, VECTORS), SLOTS);
    const Range mine = cluster_range(bench->cluster, blocks);
    Workload work = {bench, bench->arena, .blocks = mine.count, .query_count = query_count};
    CkksParameters parameters;
    TRY(ckks_choose_primes(DEGREE, (const uint64_t[]){60, 60}, 2, &parameters));
    const double scale = exp2(ckks_default_scale_bits(&parameters));
    const Seed key_seed = seed_derive(&bench->seed, "keys", "", 0);
    work.context = ckks_open(work.arena, bench->cluster->device, &parameters);
    work.keys = ckks_generate_keys(work.arena, work.context, &key_seed);
    work.plan = ckks_plan_scores(&parameters, DIM, 1, scale, scale, NULL);
    work.gallery = rns_keep(work.arena, work.context, mine.count * DIM, 2, 1);
    work.scores = rns_keep(work.arena, work.context, mine.count * query_count, 2, 1);
    TRY(cluster_agree(bench->cluster, device_wait(work.context->device)));
    work.vectors = random_unit_vectors(&work, 0, SLOTS + mine.count);
    work.queries = random_unit_vectors(&work, 1, query_count);
    TRY(cluster_agree(bench->cluster, encrypt_gallery(&work, mine.first)));

    while (bench_next(bench))
        ckks_score_clear(work.context, &work.plan, work.scores, work.gallery, work.queries);

    summary_real(bench->summary, "scores_a_second",
                 (double)(blocks * SLOTS * query_count) / bench_median_seconds(bench));
    bench->checked = check_scores(&work);
    return STATUS_OK;
}

Status bench_score_one(Bench *bench) {
    return run_scores(bench, 1);
}

Status bench_score_64(Bench *bench) {
    return run_scores(bench, 64);
}
