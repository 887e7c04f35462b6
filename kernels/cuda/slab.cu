// A slab is pinned host memory with a twin in device memory, and a CUDA stream of its own. The bus
// carries bytes between the two on that stream, while kernels run. The device's queue only copies
// between the twin and the caller's memory, some forty times faster, so the caller needs no second
// buffer and no event.
#include "kernels/slab.h"

#include "kernels/backends.h"
#include "kernels/cuda/launch.cuh"

static cudaStream_t queue_of(const Slab *slab) {
    return (cudaStream_t)slab->queue;
}

// A wait is for the event's latest record at the time of the call, so one event serves every turn.
static void hand_over(Device *device, Slab *slab, cudaStream_t from, cudaStream_t to) {
    CUDA_CHECK(device, cudaEventRecord((cudaEvent_t)slab->event, from));
    CUDA_CHECK(device, cudaStreamWaitEvent(to, (cudaEvent_t)slab->event));
}

static void open_slab(Device *device, Slab *slab, size_t bytes) {
    slab->bytes = bytes;
    slab->twin = device_alloc(device, bytes, 1);
    if (CUDA_CHECK(device, cudaMallocHost(&slab->host, bytes)) &&
        CUDA_CHECK(device, cudaStreamCreateWithFlags((cudaStream_t *)&slab->queue,
                                                     cudaStreamNonBlocking)) &&
        CUDA_CHECK(device,
                   cudaEventCreateWithFlags((cudaEvent_t *)&slab->event, cudaEventDisableTiming)))
        hand_over(device, slab, stream_of(device), queue_of(slab)); // the twin exists from here on
}

static void wait_slab(Device *device, Slab *slab) {
    if (slab->queue)
        CUDA_CHECK(device, cudaStreamSynchronize(queue_of(slab)));
}

static void close_slab(Device *device, Slab *slab) {
    wait_slab(device, slab);
    if (slab->event)
        CUDA_CHECK(device, cudaEventDestroy((cudaEvent_t)slab->event));
    if (slab->queue)
        CUDA_CHECK(device, cudaStreamDestroy(queue_of(slab)));
    if (slab->host)
        CUDA_CHECK(device, cudaFreeHost(slab->host));
    device_free(device, slab->twin);
    *slab = {};
}

// The event is left at the point where the queue has emptied the twin. Only the next `send` waits
// for that, so the host may refill the slab while the queue is still busy with earlier work.
static void send_slab(Device *device, Slab *slab, void *to, size_t bytes) {
    CUDA_CHECK(device, cudaStreamWaitEvent(queue_of(slab), (cudaEvent_t)slab->event));
    CUDA_CHECK(device, cudaMemcpyAsync(slab->twin, slab->host, bytes, cudaMemcpyHostToDevice,
                                       queue_of(slab)));
    hand_over(device, slab, queue_of(slab), stream_of(device));
    device_copy(device, to, slab->twin, bytes);
    CUDA_CHECK(device, cudaEventRecord((cudaEvent_t)slab->event, stream_of(device)));
}

static void fetch_slab(Device *device, Slab *slab, const void *from, size_t bytes) {
    device_copy(device, slab->twin, from, bytes);
    hand_over(device, slab, stream_of(device), queue_of(slab));
    CUDA_CHECK(device, cudaMemcpyAsync(slab->host, slab->twin, bytes, cudaMemcpyDeviceToHost,
                                       queue_of(slab)));
}

const SlabKernels cuda_slab_kernels = {.open = open_slab,
                                       .close = close_slab,
                                       .send = send_slab,
                                       .fetch = fetch_slab,
                                       .wait = wait_slab};
