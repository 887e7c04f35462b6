// The library on a mock of the CUDA runtime, which has two GPUs and makes every copy as late as
// CUDA allows. It shows what one real card with an eager driver cannot. No kernel runs.
// wraps: cudaDeviceGetAttribute cudaDeviceGetDefaultMemPool cudaDeviceSynchronize cudaFreeAsync
// wraps: cudaFreeHost cudaFuncGetAttributes cudaFuncSetAttribute cudaGetDeviceCount
// wraps: cudaGetDeviceProperties cudaGetDeviceProperties_v2 cudaGetLastError cudaHostAlloc
// wraps: cudaMallocAsync cudaMemGetInfo cudaMemPoolSetAttribute cudaMemPoolTrimTo cudaMemcpyAsync
// wraps: cudaPointerGetAttributes cudaSetDevice cudaStreamCreateWithFlags cudaStreamDestroy
// wraps: cudaStreamSynchronize
#include <cuda_runtime_api.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "api/context.h"
#include "tests/support/harness.h"

enum { GPUS = 2, GPU_BYTES = 16 << 20, MAX_COPIES = 64 };

typedef struct {
    cudaStream_t stream;
    void *to;
    const void *from;
    size_t bytes;
} Copy;

static struct {
    int gpu, too_old; // the current GPU, and the one that cannot load kernels
    cudaError_t last_error;
    char *addresses; // of both GPUs' memory; the host faults on them
    size_t used[GPUS];
    Copy queue[MAX_COPIES];
    size_t queued;
} mock;
static char contents[GPUS * GPU_BYTES];

// -1 for the host.
static int gpu_of(const void *memory) {
    const uintptr_t offset = (uintptr_t)memory - (uintptr_t)mock.addresses;
    return offset < sizeof contents ? (int)(offset / GPU_BYTES) : -1;
}

static void *contents_of(const void *memory) {
    return gpu_of(memory) < 0 ? (void *)memory : contents + ((const char *)memory - mock.addresses);
}

static void *allocate_on(int gpu, size_t bytes) {
    char *memory = mock.addresses + (size_t)gpu * GPU_BYTES + mock.used[gpu];
    mock.used[gpu] += round_up(bytes, 256);
    assert_true(mock.used[gpu] <= GPU_BYTES);
    return memory;
}

static void finish_copies(bool all, cudaStream_t stream) {
    size_t left = 0;
    for (size_t i = 0; i < mock.queued; i++) {
        const Copy copy = mock.queue[i];
        if (all || copy.stream == stream)
            memcpy(contents_of(copy.to), contents_of(copy.from), copy.bytes);
        else
            mock.queue[left++] = copy;
    }
    mock.queued = left;
}

// The second macro lets CUDA's header give a function its versioned name.
#define WRAPPED(function) __wrap_##function
#define MOCK(function, parameters, ...)                                                            \
    cudaError_t WRAPPED(function) parameters {                                                     \
        __VA_ARGS__;                                                                               \
        return cudaSuccess;                                                                        \
    }

// clang-format off
// NOLINTBEGIN(misc-unused-parameters): the runtime's signatures
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
MOCK(cudaGetDeviceCount, (int *count), *count = GPUS)
MOCK(cudaSetDevice, (int gpu), mock.gpu = gpu)
MOCK(cudaGetDeviceProperties, (struct cudaDeviceProp *found, int gpu),
     *found = (struct cudaDeviceProp){.major = 9, .multiProcessorCount = 1})
MOCK(cudaDeviceGetAttribute, (int *value, enum cudaDeviceAttr which, int gpu), *value = 2)
MOCK(cudaMemGetInfo, (size_t *room, size_t *total), *room = *total = GPU_BYTES)
MOCK(cudaDeviceGetDefaultMemPool, (cudaMemPool_t *pool, int gpu), *pool = NULL)
MOCK(cudaMemPoolSetAttribute, (cudaMemPool_t pool, enum cudaMemPoolAttr which, void *value), )
MOCK(cudaMemPoolTrimTo, (cudaMemPool_t pool, size_t kept), )
MOCK(cudaFuncSetAttribute, (const void *kernel, enum cudaFuncAttribute which, int value), )
MOCK(cudaHostAlloc, (void **memory, size_t bytes, unsigned flags), *memory = calloc(1, bytes))
MOCK(cudaFreeHost, (void *memory), free(memory))
MOCK(cudaMallocAsync, (void **memory, size_t bytes, cudaStream_t stream),
     *memory = allocate_on(mock.gpu, bytes))
MOCK(cudaFreeAsync, (void *memory, cudaStream_t stream), )
MOCK(cudaPointerGetAttributes, (struct cudaPointerAttributes *place, const void *memory),
     place->device = gpu_of(memory);
     place->type = place->device < 0 ? cudaMemoryTypeUnregistered : cudaMemoryTypeDevice)
MOCK(cudaStreamCreateWithFlags, (cudaStream_t *stream, unsigned flags), *stream = malloc(1))
MOCK(cudaStreamDestroy, (cudaStream_t stream), free(stream))
MOCK(cudaStreamSynchronize, (cudaStream_t stream), finish_copies(false, stream))
MOCK(cudaDeviceSynchronize, (void), finish_copies(true, NULL))
MOCK(cudaMemcpyAsync,
     (void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream),
     assert_true(mock.queued < MAX_COPIES);
     mock.queue[mock.queued++] = (Copy){stream, to, from, bytes})
#pragma GCC diagnostic pop
// NOLINTEND(misc-unused-parameters)
// clang-format on

cudaError_t WRAPPED(cudaFuncGetAttributes)(struct cudaFuncAttributes *found, const void *kernel) {
    (void)kernel;
    *found = (struct cudaFuncAttributes){.ptxVersion = 90};
    if (mock.gpu != mock.too_old)
        return cudaSuccess;
    return mock.last_error = cudaErrorNoKernelImageForDevice;
}

cudaError_t WRAPPED(cudaGetLastError)(void) {
    const cudaError_t error = mock.last_error;
    mock.last_error = cudaSuccess;
    return error;
}

static TesseraContext *open_gpu(int gpu) {
    TesseraContext *context;
    assert_ok((Status)tessera_open(gpu, &context));
    return context;
}

// As an asynchronous call uploads its tables. Every byte is `fill`.
static const char *upload(TesseraContext *context, void *stream, size_t bytes, char fill) {
    char *host = memset(HOST_ALLOC(char, bytes), fill, bytes);
    assert_ok(context_enter(context, TESSERA_ASYNC, TESSERA_ASYNC, stream));
    const void *uploaded = device_alloc_copy(&context->device, host, bytes);
    assert_ok(context_leave(context, TESSERA_ASYNC));
    free(host);
    return contents_of(uploaded);
}

static void an_upload_outlasts_the_work_of_other_streams(void **state) {
    (void)state;
    char slow, fast; // their addresses are the streams
    TesseraContext *context = open_gpu(0);
    const char *first = upload(context, &slow, 64, 'a');
    assert_ok((Status)tessera_wait(context, &fast));
    const char *second = upload(context, &fast, 64, 'b');
    assert_int_equal(mock.queued, 2); // neither call has waited
    assert_ok((Status)tessera_wait(context, &slow));
    assert_int_equal(first[0], 'a');

    // More than the host keeps for uploads.
    for (int i = 0; i < 9; i++)
        upload(context, &slow, 1 << 20, 'c');
    assert_ok((Status)tessera_wait(context, &fast));
    assert_int_equal(second[0], 'b');

    const char *last = upload(context, &slow, 64, 'd');
    tessera_close(context);
    assert_int_equal(last[0], 'd');
}

static void one_contexts_failure_is_not_anothers(void **state) {
    (void)state;
    TesseraContext *earlier = open_gpu(1), *failed;
    mock.too_old = 0;
    assert_fails((Status)tessera_open(0, &failed), STATUS_FAILED, "sm_80");
    assert_ok((Status)tessera_wait(earlier, NULL));
    assert_fails((Status)tessera_open(0, &failed), STATUS_FAILED, "sm_80");
    TesseraContext *later = open_gpu(1);
    assert_ok((Status)tessera_wait(later, NULL));
    tessera_close(earlier);
    tessera_close(later);
}

static void another_gpus_memory_is_not_the_hosts(void **state) {
    (void)state;
    enum { N = 1024, MODULUS = 12289 };
    TesseraContext *context = open_gpu(0);
    uint64_t *theirs = allocate_on(1, N * sizeof(uint64_t)), on_host[N] = {0};
    assert_fails(expect_on_host(context, "words", theirs), STATUS_BAD_INPUT, "in GPU memory");
    assert_fails(expect_on_host(context, "words", allocate_on(0, 8)), STATUS_BAD_INPUT,
                 "in GPU memory");
    assert_ok(expect_on_host(context, "words", on_host));

    assert_ok((Status)tessera_negacyclic(context, N, MODULUS, theirs, N, 0, NULL));
    assert_fails((Status)tessera_negacyclic(context, N, MODULUS, theirs, N, TESSERA_ASYNC, NULL),
                 STATUS_BAD_INPUT, "expected memory of GPU 0");
    on_host[5] = MODULUS;
    assert_fails((Status)tessera_negacyclic(context, N, MODULUS, on_host, N, 0, NULL),
                 STATUS_BAD_INPUT, "word 5");
    tessera_close(context);
}

static int reset_mock(void **state) {
    (void)state;
    memset(&mock, 0, sizeof mock);
    mock.too_old = -1;
    mock.addresses = mmap(NULL, sizeof contents, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mock.addresses == MAP_FAILED;
}

int main(void) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1); // launches reach the real runtime, which must drop them
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(an_upload_outlasts_the_work_of_other_streams, reset_mock),
        cmocka_unit_test_setup(one_contexts_failure_is_not_anothers, reset_mock),
        cmocka_unit_test_setup(another_gpus_memory_is_not_the_hosts, reset_mock),
    };
    return RUN_ON_HOST(tests);
}
