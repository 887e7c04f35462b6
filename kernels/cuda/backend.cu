// The CUDA back end's memory and stream, and its kernel table.
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <string.h>

#include "kernels/backends.h"
#include "kernels/cuda/launch.cuh"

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

// Copies from pageable memory are staged, and copies to it are complete, when this returns.
static void cuda_copy(Device *device, void *to, const void *from, size_t bytes) {
    CUDA_CHECK(device, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(device)));
}

static void cuda_zero(Device *device, void *memory, size_t bytes) {
    CUDA_CHECK(device, cudaMemsetAsync(memory, 0, bytes, stream_of(device)));
}

static void cuda_wait(Device *device) {
    CUDA_CHECK(device, cudaStreamSynchronize(stream_of(device)));
}

static void cuda_close(Device *device) {
    cudaMemPool_t pool;
    cuda_wait(device);
    if (CUDA_CHECK(device, cudaDeviceGetDefaultMemPool(&pool, device->ordinal)))
        CUDA_CHECK(device, cudaMemPoolTrimTo(pool, 0));
    CUDA_CHECK(device, cudaStreamDestroy(stream_of(device)));
}

static void cuda_mark(Device *device, const char *name) {
    if (device->marked_range)
        nvtxRangeEnd(device->marked_range);
    device->marked_range = name ? nvtxRangeStartA(name) : 0;
}

static void cuda_select(Device *device) {
    CUDA_CHECK(device, cudaSetDevice(device->ordinal));
}

static bool cuda_holds(Device *device, const void *memory) {
    cudaPointerAttributes place;
    return CUDA_CHECK(device, cudaPointerGetAttributes(&place, memory)) &&
           (place.type == cudaMemoryTypeManaged ||
            (place.type == cudaMemoryTypeDevice && place.device == device->ordinal));
}

static const MemoryKernels cuda_memory_kernels = {cuda_alloc,  cuda_release, cuda_copy,
                                                  cuda_zero,   cuda_wait,    cuda_close,
                                                  cuda_select, cuda_holds,   cuda_mark};

static const Kernels cuda_kernels = {
    .memory = &cuda_memory_kernels,
    .tensor = &cuda_tensor_kernels,
    .proof = &cuda_proof_kernels,
    .ntt = &cuda_ntt_kernels,
    .merkle = &cuda_merkle_kernels,
    .negacyclic = &cuda_negacyclic_kernels,
    .ckks = &cuda_ckks_kernels,
    .score = &cuda_score_kernels,
    .poseidon256 = &cuda_poseidon256_kernels,
    .tfhe = &cuda_tfhe_kernels,
    .slab = &cuda_slab_kernels,
};

int cuda_count(void) {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

void cuda_open(Device *device) {
    cudaDeviceProp properties;
    cudaMemPool_t pool;
    cudaStream_t stream;
    size_t total;
    uint64_t keep_all = UINT64_MAX; // freed memory stays in the pool: it is mapped only once
    if (!CUDA_CHECK(device, cudaSetDevice(device->ordinal)) ||
        !CUDA_CHECK(device, cudaGetDeviceProperties(&properties, device->ordinal)) ||
        !CUDA_CHECK(device, cudaMemGetInfo(&device->capacity, &total)) ||
        !CUDA_CHECK(device, cudaDeviceGetDefaultMemPool(&pool, device->ordinal)) ||
        !CUDA_CHECK(device,
                    cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all)) ||
        !CUDA_CHECK(device, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)))
        return;
    device->kernels = &cuda_kernels;
    device->stream = stream;
    device->multiprocessors = properties.multiProcessorCount;
    memcpy(device->uuid, &properties.uuid, sizeof device->uuid);
    snprintf(device->name, sizeof device->name, "%s", properties.name);
}
