// The keyswitch and bootstrap of 4-bit messages, on ciphertexts that are already on the device.
#include "bench/workload.h"
#include "tfhe/bootstrap.h"

enum { TABLES = 4, MOST_SAMPLES = 1 << 24 };

static uint64_t *random_messages(Bench *bench, const TfheParams *params, uint64_t stream,
                                 Range range) {
    uint64_t *encoded = ARENA_ALLOC(bench->arena, uint64_t, range.count);
    for (size_t i = 0; i < range.count; i++)
        encoded[i] =
            tfhe_encode(params, chacha_block(&bench->seed, stream, range.first + i).words[0] %
                                    pow2(params->bits));
    return encoded;
}

static Status bench_pbs(Bench *bench, const char *set, size_t standard) {
    const size_t total = bench_size(bench, standard);
    if (total > MOST_SAMPLES)
        return FAIL(STATUS_BAD_INPUT, "%s takes a --size of at most %d", bench->name, MOST_SAMPLES);
    Arena *arena = bench->arena;
    Device *device = bench->cluster->device;
    const TfheParams *params = tfhe_params_named(set);
    const Range mine = cluster_range(bench->cluster, total);
    const size_t words = mine.count * tfhe_big_words(&params->shape);
    const size_t scratch_bytes = tfhe_scratch_bytes(device, &params->shape, mine.count);
    uint64_t *in = device_keep(device, arena, DEVICE_ALLOC(device, uint64_t, 2 * words));
    uint64_t *out = in + words;
    void *scratch = device_keep(device, arena, device_alloc(device, scratch_bytes, 1));
    TRY(cluster_agree(bench->cluster, device_wait(device)));

    const TfheSecret *secret = tfhe_secret_generate(arena, params, &bench->seed);
    const TfheSeededKey seeded = tfhe_seeded_key_generate(arena, secret, &bench->seed);
    const TfheKey key = tfhe_key_upload(arena, device, &params->shape, &seeded);
    const Range entries = {0, (size_t)TABLES << params->bits};
    const uint64_t *values = random_messages(bench, params, 0, entries);
    const uint64_t *messages = random_messages(bench, params, 1, mine);
    void *resident = device_alloc_copy(device, values, entries.count * sizeof *values);
    TfheTables tables = {
        .values = device_keep(device, arena, resident), .count = TABLES, .lg_boxes = params->bits};
    uint64_t *host = ARENA_ALLOC(arena, uint64_t, words);
    tfhe_encrypt(secret, &bench->seed, host, messages, mine.first, mine.count);
    device_copy(device, in, host, words * sizeof *host);

    while (bench_next(bench))
        tfhe_bootstrap(device, &key, out, in, &tables, mine.count, scratch);

    device_download(device, host, out, words * sizeof *host);
    TRY(device_wait(device));
    tables.values = values;
    for (size_t s = 0; s < mine.count; s++)
        if (tfhe_encode(params, tfhe_decode(params, tfhe_big_phase(secret, host, s))) !=
            tfhe_table_of(&tables, s)[tfhe_decode(params, messages[s])])
            return FAIL(STATUS_FAILED, "sample %zu decrypts wrongly", mine.first + s);
    bench->checked = true;
    summary_bytes(bench->summary, "scratch_bytes", scratch_bytes);
    summary_real(bench->summary, "bootstraps_per_s", (double)total / bench_median_seconds(bench));
    return STATUS_OK;
}

Status bench_pbs_batch(Bench *bench) {
    return bench_pbs(bench, TFHE_DEFAULT_SET, 8192);
}

Status bench_pbs_classic(Bench *bench) {
    return bench_pbs(bench, "4bit-classic", 8192);
}

Status bench_pbs_one(Bench *bench) {
    return bench_pbs(bench, TFHE_DEFAULT_SET, 1);
}
