// Choosing a back end. A program that never opens a device links none.
#include "kernels/backends.h"

int device_gpu_count(void) {
#ifdef TESSERA_CUDA
    return cuda_count();
#else
    return 0;
#endif
}

const char *device_gpu_absence(void) {
#ifdef TESSERA_CUDA
    return cuda_absence();
#else
    return "this build has no CUDA back end; build again where nvcc is found";
#endif
}

bool device_build_has_cuda(void) {
#ifdef TESSERA_CUDA
    return true;
#else
    return false;
#endif
}

Status device_open(Device *device, Backend backend, int ordinal) {
    device_open_dry(device);
    device->dry = false;
    device->backend = backend;
    device->ordinal = ordinal;
    if (backend == BACKEND_CPU)
        cpu_open(device);
    else
#ifdef TESSERA_CUDA
        cuda_open(device);
#else
        device_fail(device, "%s", device_gpu_absence());
#endif
    const Status status = device_wait(device);
    if (status != STATUS_OK)
        device_close(device);
    return status;
}
