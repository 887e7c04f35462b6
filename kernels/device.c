#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "kernels/kernels.h"

typedef struct {
    void *memory;
    size_t bytes;
    bool real;
} Allocation;

struct DeviceBlocks {
    LIST(Allocation) live;
    uintptr_t placeholders;
};

// Placeholders lie above every address that a process can map.
#define FIRST_PLACEHOLDER ((uintptr_t)1 << 60)

void device_open_dry(Device *device) {
    *device = (Device){.dry = true, .blocks = HOST_ALLOC(struct DeviceBlocks, 1)};
}

void device_close(Device *device) {
    if (!device->blocks)
        return;
    for (size_t i = device->blocks->live.count; i-- > 0;)
        device_free(device, device->blocks->live.items[i].memory);
    if (device->kernels)
        device->kernels->memory->close(device);
    free(device->blocks->live.items);
    free(device->blocks);
    device->blocks = NULL;
}

void device_fail(Device *device, const char *format, ...) {
    if (device->status != STATUS_OK)
        return;
    device->status = STATUS_FAILED;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(device->failure, sizeof device->failure, format, arguments);
    va_end(arguments);
}

Status device_wait(Device *device) {
    if (device_is_live(device))
        device->kernels->memory->wait(device);
    return device->status == STATUS_OK ? STATUS_OK : FAIL(device->status, "%s", device->failure);
}

void device_mark(Device *device, const char *name) {
    if (device_is_live(device) && device->kernels->memory->mark)
        device->kernels->memory->mark(device, name);
}

void *device_alloc(Device *device, size_t count, size_t size) {
    Allocation block = {.bytes = count && size ? count * size : 1};
    if (size && count > SIZE_MAX / 2 / size) {
        device_fail(device, "%zu x %zu bytes is more than any device holds", count, size);
        block.bytes = 1;
    }
    if (device_is_live(device)) {
        block.memory = device->kernels->memory->alloc(device, block.bytes);
        block.real = block.memory != NULL;
        if (!block.real)
            device_fail(device, "out of memory on %s: %zu MiB held, %zu MiB more needed",
                        device->name, device->bytes_held >> 20, block.bytes >> 20);
    }
    if (!block.real) // NOLINTNEXTLINE(performance-no-int-to-ptr)
        block.memory = (void *)(FIRST_PLACEHOLDER + 256 * device->blocks->placeholders++);
    LIST_PUSH(device->blocks->live, block);
    device->bytes_held += block.bytes;
    if (device->bytes_held > device->peak_bytes)
        device->peak_bytes = device->bytes_held;
    return block.memory;
}

void device_reserve(Device *device, size_t bytes) {
    if (!device_is_live(device) || device->backend != BACKEND_CUDA || bytes <= device->bytes_held)
        return;
    void *memory = device->kernels->memory->alloc(device, bytes - device->bytes_held);
    if (memory)
        device->kernels->memory->release(device, memory);
}

void device_free(Device *device, const void *memory) {
    if (!memory)
        return;
    Allocation *live = device->blocks->live.items;
    size_t after = device->blocks->live.count; // most blocks die young, so look from the end
    while (after > 0 && live[after - 1].memory != memory)
        after--;
    ENSURE(after > 0, "this memory is not from device_alloc, or was freed already");
    const Allocation block = live[after - 1];
    memmove(live + after - 1, live + after, (device->blocks->live.count-- - after) * sizeof *live);
    device->bytes_held -= block.bytes;
    if (block.real)
        device->kernels->memory->release(device, block.memory);
}

typedef struct {
    Device *device;
    void *memory;
} Kept;

static void free_kept(void *kept) {
    device_free(((Kept *)kept)->device, ((Kept *)kept)->memory);
}

void *device_keep(Device *device, Arena *arena, void *memory) {
    arena_defer(arena, free_kept, arena_copy(arena, &(Kept){device, memory}, sizeof(Kept)));
    return memory;
}

void device_zero(Device *device, void *memory, size_t bytes) {
    if (bytes)
        KERNEL(device, memory, zero, memory, bytes);
}

void device_copy(Device *device, void *to, const void *from, size_t bytes) {
    if (bytes)
        KERNEL(device, memory, copy, to, from, bytes);
}

void *device_alloc_copy(Device *device, const void *from, size_t bytes) {
    void *memory = device_alloc(device, bytes, 1);
    device_copy(device, memory, from, bytes);
    return memory;
}

void device_download(Device *device, void *host, const void *from, size_t bytes) {
    device_copy(device, host, from, bytes);
    if (bytes && !device_is_live(device))
        memset(host, 0, bytes);
}
