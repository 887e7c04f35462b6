// ranks: 2
// labels: slow
#include <stdlib.h>

#include "tests/support/harness.h"

static void a_message_may_pass_two_gibibytes(void **state) {
    (void)state;
    const size_t bytes = ((size_t)1 << 31) + 12345, stride = 1000003;
    uint8_t *memory = HOST_ALLOC(uint8_t, bytes);
    for (size_t i = 0; test_cluster()->rank == 0 && i < bytes; i += stride)
        memory[bytes - 1 - i] = (uint8_t)(i % 255 + 1);
    cluster_host_broadcast(test_cluster(), memory, bytes);
    for (size_t i = 0; i < bytes; i += stride)
        assert_int_equal(memory[bytes - 1 - i], i % 255 + 1);
    free(memory);
}

int main(void) {
    // In Open MPI's usual 32 KiB, the ranks would have to be on a core together 65,536 times.
    setenv("OMPI_MCA_btl_vader_max_send_size", "1048576", 0);
    setenv("OMPI_MCA_btl_vader_segment_size", "33554432", 0);
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_message_may_pass_two_gibibytes)};
    return RUN_ON_HOST(tests);
}
