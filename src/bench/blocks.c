// The workloads of `merkle`, `hash` and the Goldilocks `ntt`.
#include "bench/workload.h"
#include "hash/plonky2_tree.h"
#include "hash/poseidon256.h"
#include "kernels/ntt.h"
#include "ntt/transform.h"
#include "verifier/protocol/merkle_check.h"

enum { LG_PERIOD = 12, PERIOD = 1 << LG_PERIOD, SAMPLES = 32 };

// Word k of a part that starts at `first` is block[k mod period] * ratio^(first + k). That is as
// good as random to the kernels, is made on the device, and gives every transform a closed form.
typedef struct {
    uint64_t block[PERIOD], ratio;
    size_t period;
} Pattern;

static uint64_t random_word(const Bench *bench, uint64_t stream, size_t position) {
    uint64_t word;
    const RandomBlock block = chacha_block(&bench->seed, stream, position);
    memcpy(&word, &block, sizeof word);
    return word;
}

// The first and the last, which is where narrow indices fail, and then random ones.
static size_t sample_index(const Bench *bench, size_t sample, size_t count) {
    return sample < 2 ? sample * (count - 1) : random_word(bench, 0, sample) % count;
}

static Pattern *pattern_new(Bench *bench, size_t period) {
    Pattern *pattern = ARENA_ALLOC(bench->arena, Pattern, 1);
    pattern->period = period;
    pattern->ratio = random_word(bench, 1, PERIOD);
    for (size_t i = 0; i < PERIOD; i++)
        pattern->block[i] = gl_canonical(random_word(bench, 1, i));
    return pattern;
}

static void repeat(Device *device, uint64_t *words, size_t count, const uint64_t *block,
                   size_t period) {
    device_copy(device, words, block, min_size(period, count) * sizeof *words);
    for (size_t done = period; done < count; done *= 2)
        device_copy(device, words + done, words, min_size(done, count - done) * sizeof *words);
}

static void pattern_fill(Device *device, const Pattern *pattern, uint64_t *words, Range part) {
    repeat(device, words, part.count, pattern->block, pattern->period);
    for (size_t done = 0; done < part.count;) {
        const NttRows run = {words + done, 1, lg_ceil(part.count - done + 1) - 1};
        const NttTwist powers = {gl_pow(pattern->ratio, part.first + done), pattern->ratio, false};
        KERNEL(device, ntt, twist, run, powers);
        done += pow2(run.lg_n);
    }
}

// The polynomial whose n coefficients are the pattern's from `first` on, at x.
static uint64_t pattern_evaluate(const Pattern *pattern, size_t first, size_t n, uint64_t x) {
    const uint64_t y = gl_mul(pattern->ratio, x);
    uint64_t value = 0;
    for (size_t i = pattern->period; i-- > 0;)
        value = gl_add(gl_mul(value, y), pattern->block[i]);
    for (size_t length = pattern->period; length < n; length *= 2)
        value = gl_mul(value, gl_add(1, gl_pow(y, length)));
    return gl_mul(value, gl_pow(pattern->ratio, first));
}

static Status time_transforms(Bench *bench, Cluster *cluster, size_t rows, size_t n) {
    Transform transform = {.generator = GL_GENERATOR, .shift = 1, .bit_reversed = true};
    TRY(transform_check(&transform, n, 1));
    if (!transform_can_spread(cluster, &transform))
        return FAIL(STATUS_BAD_INPUT,
                    "%zu points do not spread over %d ranks; that takes a power of two of ranks, "
                    "and its square of points",
                    n, cluster->size);
    const size_t m = n >> cluster->lg_size, first = (size_t)cluster->rank * m;
    const Pattern *pattern = pattern_new(bench, min_size(m, PERIOD));
    uint64_t *words = DEVICE_ALLOC(cluster->device, uint64_t, rows * m);
    while (bench_next(bench)) {
        pattern_fill(cluster->device, pattern, words, (Range){first, rows * m});
        bench_restart_clock(bench);
        transform_run(cluster, &transform, words, rows);
    }
    const uint64_t root = gl_root_of_unity(GL_GENERATOR, transform.lg_n);
    bench->checked = true;
    for (size_t sample = 0; sample < SAMPLES && rows > 0; sample++) {
        const size_t at = sample_index(bench, sample, rows * m);
        const uint64_t point = gl_pow(root, bit_reverse(first + at % m, transform.lg_n));
        uint64_t value;
        device_download(cluster->device, &value, words + at, sizeof value);
        bench->checked &= value == pattern_evaluate(pattern, at / m * n, n, point);
    }
    device_free(cluster->device, words);
    return STATUS_OK;
}

Status bench_ntt(Bench *bench) {
    return time_transforms(bench, bench->cluster, 1, bench_size(bench, pow2(27)));
}

Status bench_ntt_batch(Bench *bench) {
    Cluster alone = cluster_alone(bench->cluster->device);
    const size_t rows = cluster_range(bench->cluster, bench_size(bench, 128)).count;
    return time_transforms(bench, &alone, rows, pow2(20));
}

enum { MERKLE_WIDTH = 135 };

// The leaf is the pattern's, and the CPU hashes it and its path to the root.
static bool leaf_is_right(Cluster *cluster, const Pattern *pattern, const MerkleTree *tree,
                          Leaves leaves, size_t index) {
    uint64_t words[MERKLE_WIDTH];
    Digest path[64];
    merkle_open(cluster, tree, leaves, &index, 1, words, path);
    for (size_t i = 0, k = index % leaves.count * MERKLE_WIDTH; i < MERKLE_WIDTH; i++, k++)
        if (words[i] !=
            gl_mul(pattern->block[k % PERIOD], gl_pow(pattern->ratio, index * MERKLE_WIDTH + i)))
            return false;
    const MerkleQuery query = {HASH_POSEIDON, tree->lg_leaves, MERKLE_WIDTH, &index, 1};
    return merkle_check(&query, &tree->root, words, path);
}

Status bench_merkle(Bench *bench) {
    Cluster *cluster = bench->cluster;
    const size_t total = bench_size(bench, pow2(22)), count = total >> cluster->lg_size;
    TreeShape shape;
    TRY(cluster_require_power_of_two(bench->cluster, "merkle"));
    TRY(tree_shape(total, cluster->lg_size, &shape));
    const Pattern *pattern = pattern_new(bench, PERIOD);
    uint64_t *words = DEVICE_ALLOC(cluster->device, uint64_t, count * MERKLE_WIDTH);
    pattern_fill(cluster->device, pattern, words, cluster_range(cluster, total * MERKLE_WIDTH));
    const Leaves leaves = leaves_in_rows(words, count, MERKLE_WIDTH);
    MerkleTree tree = {0};
    while (bench_next(bench)) {
        merkle_free(cluster, &tree);
        tree = merkle_build(cluster, HASH_POSEIDON, leaves);
    }
    bench->checked = tree.top != NULL;
    for (size_t sample = 0; sample < SAMPLES && tree.top; sample++)
        bench->checked &=
            leaf_is_right(cluster, pattern, &tree, leaves, sample_index(bench, sample, total));
    merkle_free(cluster, &tree);
    device_free(cluster->device, words);
    return STATUS_OK;
}

static Status check_hashes(Bench *bench, const Poseidon256Spec *spec, Poseidon256Batch batch) {
    Device *device = bench->cluster->device, cpu;
    Poseidon256Tables tables;
    TRY(device_open(&cpu, BACKEND_CPU, 0));
    bench->checked = poseidon256_open(&cpu, spec, &tables) == STATUS_OK;
    for (size_t sample = 0; sample < SAMPLES && batch.count > 0 && bench->checked; sample++) {
        const size_t i = sample_index(bench, sample, batch.count);
        uint64_t inputs[POSEIDON256_MAX_WIDTH * U256_WORDS];
        U256 got, expected = {{0}};
        device_download(device, inputs, batch.inputs + i * batch.stride * U256_WORDS,
                        batch.stride * sizeof(U256));
        device_download(device, &got, batch.digests + i * U256_WORDS, sizeof got);
        KERNEL(&cpu, poseidon256, hash, &tables,
               (Poseidon256Batch){inputs, 1, batch.stride, expected.words, NULL});
        bench->checked = memcmp(&got, &expected, sizeof got) == 0;
    }
    device_close(&cpu);
    return STATUS_OK;
}

static Status time_hashes(Bench *bench, size_t arity) {
    Device *device = bench->cluster->device;
    const size_t count = cluster_range(bench->cluster, bench_size(bench, pow2(22))).count;
    Poseidon256Spec spec;
    Poseidon256Tables tables;
    TRY(poseidon256_standard(bench->arena, FIELD_BLS12_381, VARIANT_ICICLE, arity, &spec));
    TRY(poseidon256_open(device, &spec, &tables));
    Pattern *pattern = pattern_new(bench, PERIOD - U256_WORDS); // an odd number of elements
    for (size_t i = U256_WORDS - 1; i < PERIOD; i += U256_WORDS)
        pattern->block[i] %= tables.field.modulus.words[U256_WORDS - 1];
    uint64_t *inputs = device_alloc(device, count * arity, sizeof(U256));
    repeat(device, inputs, count * arity * U256_WORDS, pattern->block, pattern->period);
    const Poseidon256Batch batch = {inputs, count, arity, device_alloc(device, count, sizeof(U256)),
                                    NULL};
    while (bench_next(bench))
        KERNEL(device, poseidon256, hash, &tables, batch);
    const Status status = check_hashes(bench, &spec, batch);
    device_free(device, batch.digests);
    device_free(device, inputs);
    poseidon256_close(device, &tables);
    return status;
}

Status bench_poseidon_2(Bench *bench) {
    return time_hashes(bench, 2);
}

Status bench_poseidon_8(Bench *bench) {
    return time_hashes(bench, 8);
}
