// What host and device arithmetic have in common. Headers in this folder compile as C11 and CUDA.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "words are hashed and stored as they lie in memory, which must be little-endian"
#endif

#ifdef __CUDACC__
#define SCALAR static __host__ __device__ __forceinline__
// For a rare case, which would make every kernel longer if it were copied to each use.
#define RARE_SCALAR static __host__ __device__ __noinline__
// A table, and a function that reads one: under CUDA these exist on the device alone.
#define KERNEL_TABLE static __constant__ const
#define KERNEL_SCALAR static __device__ __forceinline__
#else
#define SCALAR static inline
#define RARE_SCALAR static inline
#define KERNEL_TABLE static const
#define KERNEL_SCALAR static inline
#endif

#ifdef __CUDA_ARCH__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define UNROLL_BY_4 _Pragma("unroll 4")
#elif defined(__CUDACC__)
#define UNROLL
#define NO_UNROLL
#define UNROLL_BY_4
#else
#define UNROLL _Pragma("GCC unroll 16")
#define NO_UNROLL
#define UNROLL_BY_4
#endif

typedef unsigned __int128 uint128;
typedef __int128 int128;

SCALAR size_t pow2(unsigned lg) {
    return (size_t)1 << lg;
}

SCALAR bool is_pow2(uint64_t n) {
    return n != 0 && (n & (n - 1)) == 0;
}

// The least k with 2^k >= n.
SCALAR unsigned lg_ceil(uint64_t n) {
    unsigned lg = 0;
    while (lg < 64 && ((uint64_t)1 << lg) < n)
        lg++;
    return lg;
}

SCALAR size_t div_ceil(size_t n, size_t divisor) {
    return (n + divisor - 1) / divisor;
}

SCALAR size_t round_up(size_t n, size_t multiple) {
    return div_ceil(n, multiple) * multiple;
}

SCALAR size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

SCALAR size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

// The low `bits` bits of x, in reverse order.
SCALAR uint64_t bit_reverse(uint64_t x, unsigned bits) {
#ifdef __CUDA_ARCH__
    x = __brevll(x);
#else
    x = __builtin_bswap64(x);
    x = (x & 0x0f0f0f0f0f0f0f0fULL) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0fULL);
    x = (x & 0x3333333333333333ULL) << 2 | (x >> 2 & 0x3333333333333333ULL);
    x = (x & 0x5555555555555555ULL) << 1 | (x >> 1 & 0x5555555555555555ULL);
#endif
    return bits ? x >> (64 - bits) : 0;
}

// 0 < count < 32.
SCALAR uint32_t rotate_right32(uint32_t x, unsigned count) {
    return x >> count | x << (32 - count);
}
