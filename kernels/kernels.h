// The table of batched operations that a back end implements, and the device that runs them.
//
// Operations are queued in order and return nothing. The first failure, an allocation's included,
// sticks to the device and turns all later operations into no-ops; `device_wait` reports it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"
#include "base/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct Device Device;

typedef struct {
    void *(*alloc)(Device *, size_t bytes); // NULL if there is no room
    void (*release)(Device *, void *memory);
    // Either side may be host memory, which is complete, or free for reuse, on return.
    void (*copy)(Device *, void *to, const void *from, size_t bytes);
    void (*zero)(Device *, void *memory, size_t bytes);
    void (*wait)(Device *);
    void (*close)(Device *);
    // For the library, whose callers have threads and memory of their own.
    void (*select)(Device *); // begins a call, which may have a new thread and stream
    bool (*holds)(Device *, const void *memory);   // whether kernels can work on it in place
    bool (*on_host)(Device *, const void *memory); // another GPU's memory is neither
    void (*mark)(Device *, const char *name);      // may be NULL
} MemoryKernels;

// One member an area, declared in the header of that name beside this one.
typedef struct {
    const MemoryKernels *memory;
    const struct TensorKernels *tensor;
    const struct ProofKernels *proof;
    const struct FractionKernels *fraction; // in fractions.h
    const struct NttKernels *ntt;
    const struct MerkleKernels *merkle;
    const struct NegacyclicKernels *negacyclic;
    const struct CkksKernels *ckks;
    const struct ScoreKernels *score; // in ckks.h
    const struct Poseidon256Kernels *poseidon256;
    const struct TfheKernels *tfhe;
    const struct SlabKernels *slab;
    const struct DecodeKernels *decode;
} Kernels;

typedef enum { BACKEND_CPU, BACKEND_CUDA } Backend;

struct Device {
    const Kernels *kernels;
    Backend backend;
    char name[256];
    size_t capacity; // bytes that were free when the device was opened
    size_t bytes_held, peak_bytes;
    // Runs nothing: allocations are only counted, and downloads give zeros.
    bool dry;
    Status status;
    char failure[256];
    struct DeviceBlocks *blocks;
    void *spare; // the CPU's last large block, for the next of its size

    int ordinal; // the rest is for CUDA alone
    int multiprocessors;
    int capability;     // 90 for sm_90
    bool slow_doubles;  // a small part of the rate in single precision
    bool compiled_late; // the build has no code for this GPU, so the driver compiles its PTX
    char *staging;      // host memory that holds small uploads until the queue has taken them
    size_t staged_bytes;
    size_t staged_earlier; // of those, by the library's earlier calls, perhaps on other streams
    void *mailbox;         // host memory through which short downloads come
    unsigned char uuid[16];
    void *stream;
    uint64_t marked_range;
};

// Zero without a driver, or in a build without CUDA.
int device_gpu_count(void);
// Why there is none, in the driver's words if it has any.
const char *device_gpu_absence(void);
bool device_build_has_cuda(void);
Status device_open(Device *device, Backend backend, int ordinal);
void device_open_dry(Device *device);
// Also releases whatever is still allocated.
void device_close(Device *device);

static inline bool device_is_live(const Device *device) {
    return device->status == STATUS_OK && !device->dry;
}

#define KERNEL(device, area, operation, ...)                                                       \
    (device_is_live(device) ? (device)->kernels->area->operation(device, __VA_ARGS__) : (void)0)

void device_fail(Device *device, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Waits for the queue, and returns the first failure.
Status device_wait(Device *device);
// Names, for a profiler, the time from here to the next mark. NULL only ends the last one.
void device_mark(Device *device, const char *name);

// Not zeroed, aligned to 64 bytes at least. On a device that is not live the address is a
// placeholder, which may be offset and freed but never read.
void *device_alloc(Device *device, size_t count, size_t size) __attribute__((returns_nonnull));
#define DEVICE_ALLOC(device, type, count) ((type *)device_alloc(device, count, sizeof(type)))
// Takes effect in queue order, so memory may be freed while operations on it are still queued.
// Lets a GPU's pool take up to so much memory now, in one piece. A pool that grew piecemeal has to
// map its pages anew whenever no piece is large enough, and the device waits for that.
void device_reserve(Device *device, size_t bytes);
void device_free(Device *device, const void *memory);
// Has the arena free `memory`, and returns it.
void *device_keep(Device *device, Arena *arena, void *memory);

void device_zero(Device *device, void *memory, size_t bytes);
// To device memory, from device or host memory.
void device_copy(Device *device, void *to, const void *from, size_t bytes);
void *device_alloc_copy(Device *device, const void *from, size_t bytes);
// Gives zeros on a device that is not live.
void device_download(Device *device, void *host, const void *from, size_t bytes);

#ifdef __cplusplus
}
#endif
