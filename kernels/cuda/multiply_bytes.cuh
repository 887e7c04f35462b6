// The 8-bit tensor cores' product.
#pragma once

#include <cuda_runtime.h>
#include <stdint.h>

#define MULTIPLY_BYTES(a_type, b_type)                                                             \
    asm("mma.sync.aligned.m16n8k32.row.col.s32." a_type "." b_type ".s32 {%0,%1,%2,%3}, "          \
        "{%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                                                   \
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                               \
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high))

// sums[16 x 8] += a[16 x 32] b[32 x 8]. Lane 4g + t has columns 2t and 2t + 1 of rows g and g + 8.
static __device__ __forceinline__ void multiply_bytes(int sums[4], uint4 a, bool a_signed,
                                                      uint32_t b_low, uint32_t b_high,
                                                      bool b_signed) {
    if (a_signed && b_signed)
        MULTIPLY_BYTES("s8", "s8");
    else if (a_signed)
        MULTIPLY_BYTES("s8", "u8");
    else if (b_signed)
        MULTIPLY_BYTES("u8", "s8");
    else
        MULTIPLY_BYTES("u8", "u8");
}
