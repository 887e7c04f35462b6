// Matrix products that a GPU gives to its 8-bit tensor cores must equal plain sums of integers.
#include "executor/shares.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"

// The extremes of a width are as likely as all other values together.
static int32_t *draw_operand(size_t count, unsigned bits, uint64_t *random) {
    int32_t *operand = ARENA_ALLOC(test_arena(), int32_t, count);
    const int64_t half = (int64_t)1 << (bits - 1);
    for (size_t i = 0; i < count; i++) {
        const int64_t drawn = test_draw(random, 4 * half - 1);
        operand[i] = (int32_t)(drawn < 2 * half ? drawn - half : drawn % 2 ? half - 1 : -half);
    }
    return operand;
}

// Large enough for a GPU to cut the operands into bytes, with sides that fill no tile.
static void large_products_are_exact(void **state) {
    (void)state;
    enum { M = 1100, N = 700, K = 300 };
    Device *device = test_device();
    uint64_t random = 1;
    for (unsigned variant = 0; variant < 4; variant++) {
        const bool a_along = variant % 2, b_along = variant / 2;
        const unsigned b_bits = variant == 0 ? 16 : variant == 3 ? 32 : 24;
        const int32_t *a = draw_operand((size_t)M * K, 16, &random),
                      *b = draw_operand((size_t)K * N, b_bits, &random);
        const MatmulJob job = {
            .out = {values_zeros(device, VALUES_INT64, (size_t)M * N), 0, N, 1},
            .a = {{device_alloc_copy(device, a, sizeof *a * M * K), VALUES_INT32},
                  0,
                  a_along ? K : 1,
                  a_along ? 1 : M},
            .b = {{device_alloc_copy(device, b, sizeof *b * K * N), VALUES_INT32},
                  0,
                  b_along ? 1 : N,
                  b_along ? K : 1},
            .batches = 1,
            .m = M,
            .n = N,
            .k = K,
            .fits_double = b_bits < 32,
            .a_bits = 16,
            .b_bits = b_bits};
        KERNEL(device, tensor, matmul, &job);
        int64_t *found = ARENA_ALLOC(test_arena(), int64_t, (size_t)M * N);
        device_download(device, found, job.out.values.data, sizeof *found * M * N);
        assert_ok(device_wait(device));
        for (size_t at = variant; at < (size_t)M * N; at += 13) {
            int64_t sum = 0;
            for (size_t k = 0; k < K; k++)
                sum += (int64_t)a[at / N * job.a.row_stride + k * job.a.column_stride] *
                       b[k * job.b.row_stride + at % N * job.b.column_stride];
            assert_int_equal(found[at], sum);
        }
        device_free(device, job.out.values.data);
        device_free(device, job.a.values.data);
        device_free(device, job.b.values.data);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(large_products_are_exact)};
    return RUN_ON_BACKEND(tests);
}
