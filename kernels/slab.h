// Copies between host and device that run beside the device's queue.
//
// A slab is host memory that the device can reach by itself. Its copies take effect on the device
// in queue order, as any operation does, but neither the host nor the queue waits for the bus.
#pragma once

#include "kernels/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

// Start from {0}.
typedef struct {
    void *host; // leave it alone from `send` or `fetch` until `wait`
    size_t bytes;
    void *twin, *queue, *event; // for CUDA alone
} Slab;

typedef struct SlabKernels {
    void (*open)(Device *, Slab *, size_t bytes);
    // Waits for its copy. Takes a slab that is not open, and works on a device that has failed.
    void (*close)(Device *, Slab *);
    void (*send)(Device *, Slab *, void *to, size_t bytes);
    void (*fetch)(Device *, Slab *, const void *from, size_t bytes);
    void (*wait)(Device *, Slab *);
} SlabKernels;

#ifdef __cplusplus
}
#endif
