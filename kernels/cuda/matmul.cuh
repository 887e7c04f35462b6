#pragma once

#include "kernels/tensor.h"

void cuda_matmul(Device *device, const MatmulJob *job);
// Does the product in bytes, and returns true, if it is large and its operands are narrow enough.
bool cuda_limb_matmul(Device *device, const MatmulJob *job);

static __device__ __forceinline__ void matmul_add_to(Values out, uint64_t value) {
    if (out.type == VALUES_INT32)
        atomicAdd((unsigned *)out.data, (unsigned)value);
    else
        atomicAdd((unsigned long long *)out.data, value);
}
