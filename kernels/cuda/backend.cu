// The CUDA back end's memory and stream, and its kernel table.
#include <atomic>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/backends.h"
#include "kernels/cuda/launch.cuh"

constexpr size_t STAGING_BYTES = 8 << 20, MAX_STAGED_BYTES = 1 << 20;

static void *cuda_alloc(Device *device, size_t bytes) {
    void *memory = nullptr;
    const cudaError_t error = cudaMallocAsync(&memory, bytes, stream_of(device));
    if (error == cudaErrorMemoryAllocation)
        cudaGetLastError(); // the caller says how much was missing
    else
        cuda_succeeded(device, error, "cudaMallocAsync");
    return error == cudaSuccess ? memory : nullptr;
}

static void cuda_release(Device *device, void *memory) {
    CUDA_CHECK(device, cudaFreeAsync(memory, stream_of(device)));
}

static void cuda_wait(Device *device) {
    CUDA_CHECK(device, cudaStreamSynchronize(stream_of(device)));
    device->staged_bytes = device->staged_earlier;
}

static void empty_staging(Device *device) {
    if (device->staged_earlier)
        CUDA_CHECK(device, cudaDeviceSynchronize());
    device->staged_earlier = 0;
    cuda_wait(device);
}

static bool is_on_host(Device *device, const void *memory) {
    cudaPointerAttributes place;
    return CUDA_CHECK(device, cudaPointerGetAttributes(&place, memory)) &&
           (place.type == cudaMemoryTypeUnregistered || place.type == cudaMemoryTypeHost);
}

// The copy stays in place until its stream has been waited for. It is pageable, like most of what
// it stands in for, so that the driver moves it in the same way.
static const void *stage(Device *device, const void *from, size_t bytes) {
    if (device->staged_bytes + bytes > STAGING_BYTES)
        empty_staging(device);
    void *copy = memcpy(device->staging + device->staged_bytes, from, bytes);
    device->staged_bytes += round_up(bytes, 64);
    return copy;
}

// Pinned host memory that kernels write to. A sumcheck waits for a few sums in every round, and
// watching for them here takes less time than a copy and a wait for the stream.
struct Mailbox {
    uint64_t words[1024];
    volatile uint32_t letters; // how many have been posted
};

static __global__ void post(Mailbox *mailbox, const uint64_t *words, unsigned count,
                            uint32_t letter) {
    for (unsigned i = threadIdx.x; i < count; i += BLOCK_THREADS)
        mailbox->words[i] = words[i];
    __threadfence_system();
    __syncthreads();
    if (threadIdx.x == 0)
        mailbox->letters = letter;
}

// A long wait, or one that a failure would never end, is left to the driver.
static void download_by_post(Device *device, void *to, const void *from, size_t bytes) {
    constexpr unsigned MAX_LOOKS = 1 << 20;
    Mailbox *mailbox = (Mailbox *)device->mailbox;
    const uint32_t letter = mailbox->letters + 1;
    LAUNCH(device, post, 1, BLOCK_THREADS, 0, mailbox, (const uint64_t *)from,
           (unsigned)(bytes / sizeof(uint64_t)), letter);
    for (unsigned looks = 0; looks < MAX_LOOKS && mailbox->letters != letter;)
        looks++;
    if (mailbox->letters != letter)
        cuda_wait(device);
    std::atomic_thread_fence(std::memory_order_acquire);
    memcpy(to, mailbox->words, bytes);
    device->staged_bytes = device->staged_earlier;
}

// cudaMemcpyAsync might be done with host memory when it returns, but only a wait for the stream
// guarantees that. Small uploads are staged instead, so that the host can run ahead of the queue.
static void cuda_copy(Device *device, void *to, const void *from, size_t bytes) {
    bool waits = is_on_host(device, to);
    if (waits && bytes <= sizeof Mailbox::words &&
        (bytes | (uintptr_t)from) % sizeof(uint64_t) == 0 && !is_on_host(device, from))
        return download_by_post(device, to, from, bytes);
    if (!waits && is_on_host(device, from)) {
        waits = bytes > MAX_STAGED_BYTES;
        from = waits ? from : stage(device, from, bytes);
    }
    CUDA_CHECK(device, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(device)));
    if (waits)
        cuda_wait(device);
}

static void cuda_zero(Device *device, void *memory, size_t bytes) {
    CUDA_CHECK(device, cudaMemsetAsync(memory, 0, bytes, stream_of(device)));
}

static void cuda_close(Device *device) {
    cudaMemPool_t pool;
    empty_staging(device);
    if (CUDA_CHECK(device, cudaDeviceGetDefaultMemPool(&pool, device->ordinal)))
        CUDA_CHECK(device, cudaMemPoolTrimTo(pool, 0));
    CUDA_CHECK(device, cudaStreamDestroy(stream_of(device)));
    CUDA_CHECK(device, cudaFreeHost(device->mailbox));
    free(device->staging);
}

static void cuda_mark(Device *device, const char *name) {
    if (device->marked_range)
        nvtxRangeEnd(device->marked_range);
    device->marked_range = name ? nvtxRangeStartA(name) : 0;
}

static void cuda_select(Device *device) {
    cudaGetLastError(); // or the next launch would take another context's failure for its own
    device->staged_earlier = device->staged_bytes;
    CUDA_CHECK(device, cudaSetDevice(device->ordinal));
}

static bool cuda_holds(Device *device, const void *memory) {
    cudaPointerAttributes place;
    return CUDA_CHECK(device, cudaPointerGetAttributes(&place, memory)) &&
           (place.type == cudaMemoryTypeManaged ||
            (place.type == cudaMemoryTypeDevice && place.device == device->ordinal));
}

static const MemoryKernels cuda_memory_kernels = {cuda_alloc, cuda_release, cuda_copy,   cuda_zero,
                                                  cuda_wait,  cuda_close,   cuda_select, cuda_holds,
                                                  is_on_host, cuda_mark};

static const Kernels cuda_kernels = {
    .memory = &cuda_memory_kernels,
    .tensor = &cuda_tensor_kernels,
    .proof = &cuda_proof_kernels,
    .fraction = &cuda_fraction_kernels,
    .ntt = &cuda_ntt_kernels,
    .merkle = &cuda_merkle_kernels,
    .negacyclic = &cuda_negacyclic_kernels,
    .ckks = &cuda_ckks_kernels,
    .score = &cuda_score_kernels,
    .poseidon256 = &cuda_poseidon256_kernels,
    .tfhe = &cuda_tfhe_kernels,
    .slab = &cuda_slab_kernels,
    .decode = &cuda_decode_kernels,
};

int cuda_count(void) {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

const char *cuda_absence(void) {
    int count = 0, driver = 0;
    // Without a driver, the runtime's own words are that the driver is too old.
    if (cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0)
        return "no CUDA driver is installed";
    const cudaError_t error = cudaGetDeviceCount(&count);
    return cudaGetErrorString(error == cudaSuccess ? cudaErrorNoDevice : error);
}

static __global__ void nothing() {
}

// Loading one kernel shows whether the build has code that this GPU and its driver can run.
static bool load_kernels(Device *device, const cudaDeviceProp &properties) {
    cudaFuncAttributes kernel;
    const cudaError_t error = cudaFuncGetAttributes(&kernel, nothing);
    device->capability = 10 * properties.major + properties.minor;
    if (error != cudaSuccess)
        device_fail(device,
                    "CUDA: %s on %s; the kernels need sm_80 or later, and a build whose "
                    "CMAKE_CUDA_ARCHITECTURES has this GPU's, which is %d",
                    cudaGetErrorString(error), properties.name, device->capability);
    else
        device->compiled_late = kernel.ptxVersion / 10 < properties.major;
    return error == cudaSuccess;
}

void cuda_open(Device *device) {
    cudaDeviceProp properties;
    int singles_a_double;
    cudaMemPool_t pool;
    cudaStream_t stream;
    size_t total;
    uint64_t keep_all = UINT64_MAX; // freed memory stays in the pool: it is mapped only once
    if (!CUDA_CHECK(device, cudaSetDevice(device->ordinal)) ||
        !CUDA_CHECK(device, cudaGetDeviceProperties(&properties, device->ordinal)) ||
        !load_kernels(device, properties) ||
        !CUDA_CHECK(device, cudaDeviceGetAttribute(&singles_a_double,
                                                   cudaDevAttrSingleToDoublePrecisionPerfRatio,
                                                   device->ordinal)) ||
        !CUDA_CHECK(device, cudaMemGetInfo(&device->capacity, &total)) ||
        !CUDA_CHECK(device, cudaDeviceGetDefaultMemPool(&pool, device->ordinal)) ||
        !CUDA_CHECK(device,
                    cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all)) ||
        !CUDA_CHECK(device,
                    cudaHostAlloc(&device->mailbox, sizeof(Mailbox), cudaHostAllocMapped)) ||
        !CUDA_CHECK(device, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)))
        return;
    device->kernels = &cuda_kernels;
    device->stream = stream;
    device->staging = HOST_ALLOC(char, STAGING_BYTES);
    device->multiprocessors = properties.multiProcessorCount;
    device->slow_doubles = singles_a_double > 4; // 2 on A100 and H100, 64 on L40S and RTX cards
    memcpy(device->uuid, &properties.uuid, sizeof device->uuid);
    snprintf(device->name, sizeof device->name, "%s", properties.name);
}
