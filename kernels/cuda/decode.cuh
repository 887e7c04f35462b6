// How the decoder's kernels are launched.
//
// They are so short that the gaps between them count. From sm_90 on, each may therefore start while
// the one before it still runs, and must call `await_earlier_kernels` before it touches a row.
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/decode.h"

void cuda_decode_multiply(Device *device, const Pass *pass, const ProductJob *job);

// Whether the code that runs has sm_90's clusters and early starts. The GPU alone does not say.
bool decode_has_clusters(Device *device);

static __device__ __forceinline__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The blocks along x form clusters of `cluster`.
template <typename... Parameters, typename... Arguments>
static void launch_early(Device *device, void (*kernel)(Parameters...), dim3 grid, unsigned threads,
                         unsigned cluster, Arguments... arguments) {
    cudaLaunchAttribute attributes[2] = {
        {.id = cudaLaunchAttributeProgrammaticStreamSerialization},
        {.id = cudaLaunchAttributeClusterDimension},
    };
    attributes[0].val.programmaticStreamSerializationAllowed = 1;
    attributes[1].val.clusterDim = {cluster, 1, 1};
    const cudaLaunchConfig_t launch = {.gridDim = grid,
                                       .blockDim = threads,
                                       .stream = stream_of(device),
                                       .attrs = attributes,
                                       .numAttrs = !decode_has_clusters(device) ? 0u
                                                   : cluster > 1                ? 2u
                                                                                : 1u};
    CUDA_CHECK(device, cudaLaunchKernelEx(&launch, kernel, arguments...));
}
