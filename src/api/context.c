#include "api/context.h"

#include <inttypes.h>
#include <stdlib.h>

int tessera_gpu_count(void) {
    return device_gpu_count();
}

TesseraStatus tessera_open(int device, TesseraContext **context) {
    if (!context)
        return (TesseraStatus)FAIL(STATUS_BAD_INPUT, "context is NULL; expected a pointer to fill");
    *context = NULL;
    if (device != TESSERA_CPU && (device < 0 || device >= device_gpu_count()))
        return (TesseraStatus)FAIL(
            STATUS_BAD_INPUT,
            "device is %d; expected TESSERA_CPU, or one of the %d GPUs that this build sees",
            device, device_gpu_count());
    TesseraContext *made = HOST_ALLOC(TesseraContext, 1);
    Status status =
        device_open(&made->device, device == TESSERA_CPU ? BACKEND_CPU : BACKEND_CUDA, device);
    if (status != STATUS_OK) {
        free(made);
        return (TesseraStatus)status;
    }
    made->own_stream = made->device.stream;
    made->invalid = device_alloc_copy(&made->device, (uint64_t[2]){0}, 2 * sizeof(uint64_t));
    status = device_wait(&made->device);
    if (status == STATUS_OK)
        *context = made;
    else
        tessera_close(made);
    return (TesseraStatus)status;
}

void tessera_close(TesseraContext *context) {
    if (!context)
        return;
    context_release(context, &context->arena);
    device_close(&context->device);
    free(context->rings.items);
    free(context->chains.items);
    free(context);
}

Status context_enter(TesseraContext *context, unsigned flags, unsigned allowed, void *stream) {
    if (!context)
        return FAIL(STATUS_BAD_INPUT, "context is NULL; expected one from tessera_open");
    if (flags & ~allowed)
        return FAIL(STATUS_BAD_INPUT, "flags is 0x%x; this call expects only bits of 0x%x", flags,
                    allowed);
    if (stream && context->device.backend == BACKEND_CPU)
        return FAIL(STATUS_BAD_INPUT, "a stream was given to a CPU context; expected NULL");
    context->device.stream = stream;
    context->device.kernels->memory->select(&context->device);
    return context_leave(context, TESSERA_ASYNC);
}

Status context_leave(TesseraContext *context, unsigned flags) {
    const bool failed = context->device.status != STATUS_OK;
    return flags & TESSERA_ASYNC && !failed ? STATUS_OK : device_wait(&context->device);
}

void context_release(TesseraContext *context, Arena *arena) {
    context->device.stream = context->own_stream;
    context->device.kernels->memory->select(&context->device);
    arena_free(arena);
}

static Status wait_for(TesseraContext *context, void *stream) {
    TRY(context_enter(context, 0, 0, stream));
    uint64_t invalid;
    device_download(&context->device, &invalid, context->invalid + 1, sizeof invalid);
    if (invalid)
        device_zero(&context->device, context->invalid + 1, sizeof invalid);
    TRY(context_leave(context, 0));
    if (invalid)
        return FAIL(STATUS_BAD_INPUT,
                    "hash %" PRIu64 " of an asynchronous call read an unreduced element; expected "
                    "elements under the modulus",
                    invalid - 1);
    return STATUS_OK;
}

TesseraStatus tessera_wait(TesseraContext *context, void *stream) {
    return (TesseraStatus)wait_for(context, stream);
}

Status expect_words(const char *name, const void *array, size_t words, size_t rows, size_t length) {
    if (length && rows > SIZE_MAX / sizeof(uint64_t) / length)
        return FAIL(STATUS_BAD_INPUT, "%s would be %zu x %zu words, more than any memory holds",
                    name, rows, length);
    if (words != rows * length)
        return FAIL(STATUS_BAD_INPUT, "%s has %zu words; expected %zu (%zu x %zu)", name, words,
                    rows * length, rows, length);
    if (words && !array)
        return FAIL(STATUS_BAD_INPUT, "%s is NULL; expected %zu words", name, words);
    return STATUS_OK;
}

Status expect_apart(const char *name, const uint64_t *array, size_t words, const char *other_name,
                    const uint64_t *other, size_t other_words) {
    if ((uintptr_t)array < (uintptr_t)(other + other_words) &&
        (uintptr_t)other < (uintptr_t)(array + words))
        return FAIL(STATUS_BAD_INPUT, "%s overlaps %s; expected separate arrays", name, other_name);
    return STATUS_OK;
}

bool resident(TesseraContext *context, const void *array) {
    return context->device.kernels->memory->holds(&context->device, array);
}

bool on_host(TesseraContext *context, const void *array) {
    return context->device.kernels->memory->on_host(&context->device, array);
}

Status expect_resident(TesseraContext *context, const char *name, const void *array,
                       unsigned flags) {
    if (flags & TESSERA_ASYNC && array && !resident(context, array))
        return FAIL(STATUS_BAD_INPUT,
                    "TESSERA_ASYNC was given with %s elsewhere; expected memory of GPU %d", name,
                    context->device.ordinal);
    return STATUS_OK;
}

Status expect_on_host(TesseraContext *context, const char *name, const void *array) {
    REQUIRE(!array || on_host(context, array), "%s is in GPU memory; expected host memory", name);
    return STATUS_OK;
}

Staged stage(TesseraContext *context, const uint64_t *array, size_t count, size_t given) {
    if (!array || resident(context, array))
        return (Staged){(uint64_t *)array, NULL};
    const Staged staged = {DEVICE_ALLOC(&context->device, uint64_t, count), (void *)array};
    device_copy(&context->device, staged.words, array, given * sizeof *array);
    return staged;
}

void unstage(TesseraContext *context, Staged staged, size_t changed) {
    if (!staged.host)
        return;
    device_copy(&context->device, staged.host, staged.words, changed * sizeof *staged.words);
    device_free(&context->device, staged.words);
}
