// The CPU has no bus to wait for, so its slabs copy at once.
#include "kernels/slab.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/backends.h"

static void open_slab(Device *device, Slab *slab, size_t bytes) {
    (void)device;
    *slab = (Slab){.host = host_alloc(bytes, 1), .bytes = bytes};
}

static void close_slab(Device *device, Slab *slab) {
    (void)device;
    free(slab->host);
    *slab = (Slab){0};
}

static void send_slab(Device *device, Slab *slab, void *to, size_t bytes) {
    (void)device;
    memcpy(to, slab->host, bytes);
}

static void fetch_slab(Device *device, Slab *slab, const void *from, size_t bytes) {
    (void)device;
    memcpy(slab->host, from, bytes);
}

static void wait_slab(Device *device, Slab *slab) {
    (void)device;
    (void)slab;
}

const SlabKernels cpu_slab_kernels = {.open = open_slab,
                                      .close = close_slab,
                                      .send = send_slab,
                                      .fetch = fetch_slab,
                                      .wait = wait_slab};
