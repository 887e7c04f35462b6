// The negacyclic workloads: 2^27 words, transformed in place again and again.
#include <string.h>

#include "bench/workload.h"
#include "ckks/scheme.h"
#include "ntt/negacyclic.h"

enum { TOTAL_WORDS = 1 << 27, SAMPLES = 5 };

static void fill_uniformly(Bench *bench, const CkksContext *context, RnsBatch batch, size_t first) {
    MaskSeed *seeds = ARENA_ALLOC(bench->arena, MaskSeed, batch.count);
    for (size_t i = 0; i < batch.count; i++)
        seeds[i] = ckks_mask_seed(&bench->seed, first + i);
    ckks_expand_masks(context, batch, seeds);
}

// Evenly spaced polynomials, the first and the last among them.
static void download_samples(const CkksContext *context, uint64_t *samples, RnsBatch batch) {
    for (size_t i = 0; i < SAMPLES && batch.count; i++) {
        const RnsBatch one = rns_slice(context, batch, i * (batch.count - 1) / (SAMPLES - 1), 1);
        device_download(context->device, samples + i * context->parameters.degree, one.words,
                        rns_bytes(context, one));
    }
}

static Status transform_on_cpu(const CkksParameters *parameters, Polys samples, size_t times) {
    Device cpu;
    TRY(device_open(&cpu, BACKEND_CPU, 0));
    const Negacyclic ring = negacyclic_open(&cpu, parameters->degree, parameters->primes[0]);
    while (times-- > 0)
        KERNEL(&cpu, negacyclic, forward, &ring, samples, SAMPLES);
    device_close(&cpu);
    return STATUS_OK;
}

static Status run_negacyclic(Bench *bench, size_t n) {
    Arena *arena = bench->arena;
    const size_t total = bench_size(bench, TOTAL_WORDS / n);
    const Range mine = cluster_range(bench->cluster, total);
    CkksParameters parameters;
    TRY(ckks_choose_primes(n, (const uint64_t[]){MODULUS_MAX_BITS}, 1, &parameters));
    const CkksContext *context = ckks_open(arena, bench->cluster->device, &parameters);
    const RnsBatch batch = rns_keep(arena, context, mine.count, 1, 1);
    TRY(cluster_agree(bench->cluster, device_wait(context->device)));
    uint64_t *expected = ARENA_ALLOC(arena, uint64_t, SAMPLES * n);
    uint64_t *found = ARENA_ALLOC(arena, uint64_t, SAMPLES * n);
    fill_uniformly(bench, context, batch, mine.first);
    download_samples(context, expected, batch);

    size_t times = 0;
    for (; bench_next(bench); times++)
        KERNEL(context->device, negacyclic, forward, &context->rings[0],
               rns_polys(context, batch, 0, 0), batch.count);

    download_samples(context, found, batch);
    TRY(transform_on_cpu(&parameters, (Polys){expected, n}, times));
    bench->checked = memcmp(expected, found, SAMPLES * n * sizeof *found) == 0;
    summary_real(bench->summary, "transforms_a_second",
                 (double)total / bench_median_seconds(bench));
    return STATUS_OK;
}

Status bench_negacyclic_4096(Bench *bench) {
    return run_negacyclic(bench, 4096);
}

Status bench_negacyclic_32768(Bench *bench) {
    return run_negacyclic(bench, 32768);
}
