#include <string.h>

#include "bench/self_test.h"
#include "cluster/room.h"
#include "cluster/site.h"
#include "kernels/ntt.h"
#include "kernels/tensor.h"
#include "tests/support/harness.h"

static void a_sound_device_passes(void **state) {
    (void)state;
    const char *const *names;
    size_t count = 0;
    assert_ok(self_test(test_arena(), test_device(), &names));
    while (names[count])
        count++;
    assert_int_equal(count, test_device()->backend == BACKEND_CUDA ? 8 : 6);
}

static const Kernels *sound;

static void drop_a_term_in_doubles(Device *device, const MatmulJob *job) {
    MatmulJob shorter = *job;
    shorter.k -= job->fits_double;
    sound->tensor->matmul(device, &shorter);
}

static void use_another_root(Device *device, NttRows rows, size_t nonzero, uint64_t root,
                             unsigned lg_last) {
    sound->ntt->transform(device, rows, nonzero, gl_pow(root, 3), lg_last);
}

static void drop_small_copies(Device *device, void *to, const void *from, size_t bytes) {
    if (bytes == 64)
        sound->memory->zero(device, to, bytes);
    else
        sound->memory->copy(device, to, from, bytes);
}

static void assert_caught(Kernels broken, const char *check) {
    const char *const *names;
    test_device()->kernels = &broken;
    const Status status = self_test(test_arena(), test_device(), &names);
    test_device()->kernels = sound;
    assert_fails(status, STATUS_FAILED, check);
}

static void a_wrong_kernel_is_named(void **state) {
    (void)state;
    sound = test_device()->kernels;
    Kernels broken = *sound;
    NttKernels ntt = *sound->ntt;
    struct TensorKernels tensor = *sound->tensor;
    MemoryKernels memory = *sound->memory;
    ntt.transform = use_another_root;
    tensor.matmul = drop_a_term_in_doubles;
    memory.copy = drop_small_copies;
    broken.ntt = &ntt;
    assert_caught(broken, "check of ntt");
    broken.tensor = &tensor;
    assert_caught(broken, "check of matrix-products");
    broken.memory = &memory;
    assert_caught(broken, "check of copies");
}

// 24 MiB, which is more than a GPU stages between two waits.
static void uploads_outlive_their_source(void **state) {
    (void)state;
    enum { PIECES = 600, WORDS = 10007 };
    uint32_t *piece = ARENA_ALLOC(test_arena(), uint32_t, WORDS);
    uint32_t *memory = DEVICE_ALLOC(test_device(), uint32_t, (size_t)PIECES * WORDS);
    for (size_t i = 0; i < PIECES; i++) {
        piece[0] = piece[WORDS - 1] = (uint32_t)i;
        device_copy(test_device(), memory + i * WORDS, piece, WORDS * sizeof *piece);
    }
    for (size_t i = 0; i < PIECES; i++) {
        device_download(test_device(), piece, memory + i * WORDS, WORDS * sizeof *piece);
        assert_true(piece[0] == i && piece[WORDS - 1] == i);
    }
    device_free(test_device(), memory);
}

static void each_problem_of_a_site_is_named_once(void **state) {
    (void)state;
    const SiteRank good = {"n1", {.backend = BACKEND_CUDA, .name = "H100"}, 2, 1ULL << 36, 3, 3};
    SiteRank ranks[] = {good, good, good};
    assert_null(site_warnings(test_arena(), ranks, 3)[0]);
    ranks[0].gpus_granted = 4;
    ranks[1].cores = ranks[2].cores = 1;
    ranks[1].host_bytes = 1 << 30;
    ranks[2].device = (Device){.backend = BACKEND_CUDA,
                               .name = "RTX",
                               .capability = 120,
                               .slow_doubles = true,
                               .compiled_late = true};
    const char *const expected[] = {"rank 0 on n1: its node has more GPUs",
                                    "rank 1 on n1: it shares one core",
                                    "--mem",
                                    "same model",
                                    "double precision",
                                    "ARCHITECTURES=120"};
    const char **warnings = site_warnings(test_arena(), ranks, 3);
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_non_null(strstr(warnings[i], expected[i]));
    assert_null(warnings[COUNT_OF(expected)]);
}

static void only_several_ranks_leave_nccl_room(void **state) {
    (void)state;
    assert_int_equal(room_for_work(80ULL << 30, 1) >> 20, 80640);
    assert_int_equal(room_for_work(80ULL << 30, 8) >> 20, 80640 - 4096);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_device_passes),
        cmocka_unit_test(a_wrong_kernel_is_named),
        cmocka_unit_test(uploads_outlive_their_source),
        cmocka_unit_test(each_problem_of_a_site_is_named_once),
        cmocka_unit_test(only_several_ranks_leave_nccl_room),
    };
    return RUN_ON_BACKEND(tests);
}
