// Whichever allocation fails, the verifier returns, says so, and (under ASan) leaks nothing.

// wraps: calloc reallocarray
#include <math.h>

#include "files/models.h"
#include "tests/support/harness.h"
#include "verifier/statement.h"

static size_t allocations, failing = SIZE_MAX;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void *__real_calloc(size_t count, size_t size);
void *__real_reallocarray(void *items, size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return allocations++ == failing ? NULL : __real_calloc(count, size);
}

void *__wrap_reallocarray(void *items, size_t count, size_t size) {
    return allocations++ == failing ? NULL : __real_reallocarray(items, count, size);
}
// NOLINTEND(bugprone-reserved-identifier)

static void running_out_of_memory_is_a_status(void **state) {
    (void)state;
    PublicModel model;
    assert_ok(
        public_model_open(test_arena(), "tests/frozen/format-1/operators/net.pub.h5", &model));
    double bits = INFINITY;
    allocations = 0;
    assert_ok(editions_verify(&model, DEFAULT_MIN_BITS, &bits));
    const size_t needed = allocations;
    assert_true(needed > 200);
    for (failing = 0; failing < needed; failing += failing < 100 ? 1 : 1 + needed / 100) {
        allocations = 0;
        assert_fails(editions_verify(&model, DEFAULT_MIN_BITS, &bits), STATUS_FAILED,
                     "out of host memory");
    }
    failing = SIZE_MAX;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(running_out_of_memory_is_a_status)};
    return RUN_ON_HOST(tests);
}
