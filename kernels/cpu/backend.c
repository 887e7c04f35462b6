// The CPU back end's memory, and its kernel table.
#include <malloc.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "kernels/backends.h"

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

static void free_spare(Device *device) {
    free(device->spare);
    device->spare = NULL;
}

// New pages must be faulted in and zeroed, which costs as much as a pass over them. So large blocks
// ask for huge pages, and the last one freed is kept until the next is asked for.
static void *alloc_large(Device *device, size_t bytes) {
    void *memory = device->spare;
    if (memory && malloc_usable_size(memory) - bytes < 2 * (size_t)HUGE_PAGE) {
        device->spare = NULL;
        return memory;
    }
    free_spare(device);
    if (posix_memalign(&memory, HUGE_PAGE, bytes) != 0)
        return NULL;
    madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

static void *cpu_alloc(Device *device, size_t bytes) {
    // The kernel overcommits, and would kill the process later instead of refusing now.
    if (device->bytes_held + bytes > device->capacity)
        return NULL;
    if (bytes >= HUGE_PAGE)
        return alloc_large(device, bytes);
    void *memory;
    return posix_memalign(&memory, CACHE_LINE, bytes) == 0 ? memory : NULL;
}

static void cpu_release(Device *device, void *memory) {
    if (malloc_usable_size(memory) < HUGE_PAGE) {
        free(memory);
        return;
    }
    free_spare(device);
    device->spare = memory;
}

static void cpu_copy(Device *device, void *to, const void *from, size_t bytes) {
    (void)device;
    memcpy(to, from, bytes);
}

static void cpu_zero(Device *device, void *memory, size_t bytes) {
    (void)device;
    memset(memory, 0, bytes);
}

static void cpu_nothing(Device *device) {
    (void)device;
}

static bool cpu_always(Device *device, const void *memory) {
    (void)device;
    (void)memory;
    return true;
}

static const MemoryKernels cpu_memory_kernels = {cpu_alloc,   cpu_release, cpu_copy,
                                                 cpu_zero,    cpu_nothing, free_spare,
                                                 cpu_nothing, cpu_always,  cpu_always};

static const Kernels cpu_kernels = {
    .memory = &cpu_memory_kernels,
    .tensor = &cpu_tensor_kernels,
    .proof = &cpu_proof_kernels,
    .fraction = &cpu_fraction_kernels,
    .ntt = &cpu_ntt_kernels,
    .merkle = &cpu_merkle_kernels,
    .negacyclic = &cpu_negacyclic_kernels,
    .ckks = &cpu_ckks_kernels,
    .score = &cpu_score_kernels,
    .poseidon256 = &cpu_poseidon256_kernels,
    .tfhe = &cpu_tfhe_kernels,
    .slab = &cpu_slab_kernels,
    .decode = &cpu_decode_kernels,
};

// Free memory, and the caches that the kernel would give up.
static size_t available_bytes(Device *device) {
    FILE *file = fopen("/proc/meminfo", "r");
    char line[128];
    size_t kib = 0;
    while (file && !kib && fgets(line, sizeof line, file))
        sscanf(line, "MemAvailable: %zu", &kib);
    if (file)
        fclose(file);
    if (!kib)
        device_fail(device, "/proc/meminfo does not say how much memory is available");
    return kib << 10;
}

void cpu_open(Device *device) {
    device->kernels = &cpu_kernels;
    device->capacity = available_bytes(device);
    const int threads = omp_get_max_threads();
    snprintf(device->name, sizeof device->name, "CPU, %d thread%s", threads,
             threads == 1 ? "" : "s");
}
