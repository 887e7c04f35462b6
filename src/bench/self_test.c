#include "bench/self_test.h"

#include <string.h>

#include "bench/bench.h"
#include "cluster/phases.h"
#include "kernels/tensor.h"

// Pieces of growing size go up from one buffer, which is overwritten as soon as each call returns.
static bool copies_are_right(Arena *arena, Device *device) {
    enum { PIECES = 23, BYTES = 1 << PIECES };
    uint8_t *host = ARENA_ALLOC(arena, uint8_t, BYTES);
    uint8_t *memory = device_keep(device, arena, DEVICE_ALLOC(device, uint8_t, BYTES));
    for (unsigned lg = PIECES; lg-- > 0;) {
        memset(host, (int)lg + 1, pow2(lg));
        device_copy(device, memory + pow2(lg), host, pow2(lg));
        memset(host, 0, pow2(lg));
    }
    device_download(device, host + 1, memory + 1, BYTES - 1);
    bool right = true;
    for (size_t i = BYTES; --i > 0;)
        right &= host[i] == lg_ceil(i + 1);
    return right;
}

static int32_t *random_operand(Arena *arena, size_t count, unsigned bits) {
    const Seed seed = seed_from_number(count);
    int32_t *values = ARENA_ALLOC(arena, int32_t, count);
    for (size_t i = 0; i < count; i += 8) {
        const RandomBlock block = chacha_block(&seed, 0, i);
        for (size_t k = 0; k < 8; k++)
            values[i + k] = (int32_t)(block.words[k] % pow2(bits)) - (int32_t)pow2(bits - 1);
    }
    return values;
}

static Matrix upload_rows(Arena *arena, Device *device, const int32_t *values, size_t rows,
                          size_t columns) {
    void *copy = device_alloc_copy(device, values, rows * columns * sizeof *values);
    return (Matrix){{device_keep(device, arena, copy), VALUES_INT32}, 0, columns, 1};
}

// Freivalds' check, of every entry: out r = a (b r), modulo 2^64, for odd weights r.
static bool is_product(Arena *arena, const MatmulJob *job, const int64_t *out, const int32_t *a,
                       const int32_t *b) {
    uint64_t *weighted = ARENA_ALLOC(arena, uint64_t, job->k);
    for (size_t k = 0; k < job->k; k++)
        for (size_t n = 0; n < job->n; n++)
            weighted[k] += (uint64_t)b[k * job->n + n] * (2 * n * n + 1);
    bool right = true;
    for (size_t m = 0; m < job->m; m++) {
        uint64_t difference = 0;
        for (size_t n = 0; n < job->n; n++)
            difference += (uint64_t)out[m * job->n + n] * (2 * n * n + 1);
        for (size_t k = 0; k < job->k; k++)
            difference -= (uint64_t)a[m * job->k + k] * weighted[k];
        right &= difference == 0;
    }
    return right;
}

// What a job says of its operands picks the kernel: integers, doubles, or limbs on tensor cores.
// The last needs a product that fills the GPU.
static bool products_are_right(Arena *arena, Device *device) {
    enum { BITS = 16, DEPTH = 256 };
    const size_t side = device->backend == BACKEND_CUDA ? 2048 : 64;
    const int32_t *a = random_operand(arena, 2 * side * DEPTH, BITS), *b = a + side * DEPTH;
    int64_t *found = ARENA_ALLOC(arena, int64_t, side * side);
    const size_t bytes = side * side * sizeof *found;
    void *out = device_keep(device, arena, device_alloc(device, bytes, 1));
    MatmulJob job = {.out = {{out, VALUES_INT64}, 0, side, 1},
                     .a = upload_rows(arena, device, a, side, DEPTH),
                     .b = upload_rows(arena, device, b, DEPTH, side),
                     .batches = 1,
                     .m = side,
                     .n = side,
                     .k = DEPTH};
    bool right = true;
    for (int known = 0; known < 3; known++) {
        job.fits_double = known >= 1;
        job.a_bits = job.b_bits = known == 2 ? BITS : 0;
        device_zero(device, out, bytes);
        KERNEL(device, tensor, matmul, &job);
        device_download(device, found, out, bytes);
        right &= is_product(arena, &job, found, a, b);
    }
    return right;
}

static const struct Check {
    const char *name; // of a workload, if there is no function
    bool (*is_right)(Arena *, Device *);
    size_t size;
    bool needs_gpu; // it would take a CPU many seconds
} checks[] = {{"copies", copies_are_right},
              {"matrix-products", products_are_right},
              {"ntt", .size = 1 << 16},
              {"merkle", .size = 256},
              {"poseidon-2", .size = 256},
              {"negacyclic-4096", .size = 8},
              {"score-one", .size = 4096, .needs_gpu = true},
              {"pbs-batch", .size = 16, .needs_gpu = true}};

static Status run_check(Arena *arena, Device *device, const struct Check *check) {
    if (check->is_right) {
        const bool right = check->is_right(arena, device);
        TRY(device_wait(device));
        return right ? STATUS_OK : FAIL(STATUS_FAILED, "the result is wrong");
    }
    Cluster *alone = ARENA_ALLOC(arena, Cluster, 1);
    *alone = cluster_alone(device);
    alone->phases = ARENA_ALLOC(arena, Phases, 1);
    const BenchRequest request = {.name = check->name, .size = check->size, .runs = 1};
    return bench_run(arena, &(Run){.cluster = alone}, &request, &(Summary){.arena = arena});
}

Status self_test(Arena *arena, Device *device, const char *const **names) {
    const char **passed = ARENA_ALLOC(arena, const char *, COUNT_OF(checks) + 1);
    *names = passed;
    for (const struct Check *check = checks; check < checks + COUNT_OF(checks); check++) {
        if (check->needs_gpu && device->backend != BACKEND_CUDA)
            continue;
        Arena scratch = {0};
        const Status status = run_check(&scratch, device, check);
        arena_free(&scratch);
        if (status != STATUS_OK)
            return FAIL(STATUS_FAILED, "%s fails the check of %s: %s", device->name, check->name,
                        status_message());
        *passed++ = check->name;
    }
    return STATUS_OK;
}
