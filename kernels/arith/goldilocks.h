// The field of p = 2^64 - 2^32 + 1. Arguments and results are canonical (under p) unless noted.
#pragma once

#include "kernels/arith/scalar.h"

#define GL_P 0xffffffff00000001ULL
#define GL_EPSILON 0xffffffffULL // 2^64 mod p
#define GL_GENERATOR 7ULL
enum { GL_TWO_ADICITY = 32 };

SCALAR uint64_t gl_canonical(uint64_t any) {
    return any >= GL_P ? any - GL_P : any;
}

// `a` may be any word; the result is canonical if `a` is.
SCALAR uint64_t gl_sub(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
    uint64_t difference;
    uint32_t borrow;
    asm("sub.cc.u64 %0, %2, %3; subc.u32 %1, 0, 0;"
        : "=l"(difference), "=r"(borrow)
        : "l"(a), "l"(b));
    return difference - borrow;
#else
    return a - b - (uint32_t)(0 - (uint32_t)(a < b));
#endif
}

SCALAR uint64_t gl_add(uint64_t a, uint64_t b) {
    return gl_sub(a, GL_P - b);
}

// |value| < p.
SCALAR uint64_t gl_from_signed(int64_t value) {
    return (uint64_t)value - (uint32_t)(value >> 63);
}

// low + 2^64 high + 2^128 top, by 2^64 = 2^32 - 1 and 2^96 = -1.
SCALAR uint64_t gl_reduce(uint64_t low, uint64_t high, uint32_t top) {
    const uint64_t rest = gl_sub(low, (uint64_t)top << 32 | high >> 32);
#ifdef __CUDA_ARCH__
    // Adding 2^32 - 1 is right both for a sum that wrapped, and for one that is p or more. The
    // second is one for which that addition wraps. `wraps` counts both.
    uint64_t sum, raised;
    uint32_t wraps;
    asm("{ .reg .u32 s0, s1; mov.b64 {s0, s1}, %3;"
        "mad.lo.cc.u32 s0, %4, 0xffffffff, s0; madc.hi.cc.u32 s1, %4, 0xffffffff, s1;"
        "addc.u32 %2, 0, 0; mov.b64 %0, {s0, s1};"
        "add.cc.u64 %1, %0, 0xffffffff; addc.u32 %2, %2, 0; }"
        : "=&l"(sum), "=&l"(raised), "=&r"(wraps)
        : "l"(rest), "r"((uint32_t)high));
    return wraps ? raised : sum;
#else
    const uint64_t middle = (high & GL_EPSILON) * GL_EPSILON; // under p
    return gl_canonical(gl_sub(rest, GL_P - middle));
#endif
}

// Any two words.
SCALAR uint64_t gl_mul(uint64_t a, uint64_t b) {
    const uint128 product = (uint128)a * b;
    return gl_reduce((uint64_t)product, (uint64_t)(product >> 64), 0);
}

// A sum of fewer than 2^31 products of words, not yet reduced. Start from {0}.
typedef struct {
    uint64_t low, high;
    uint32_t top;
#ifdef __CUDA_ARCH__
    // The products of a low and a high half, which weigh 2^32. Kept apart, every product of halves
    // is one instruction that adds to a pair of registers.
    uint32_t cross_top;
    uint64_t cross;
#endif
} GlSum;

SCALAR void gl_sum_add_product(GlSum *sum, uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
    asm("{ .reg .u32 l0, l1, h0, h1, x0, x1;"
        "mov.b64 {l0, l1}, %0; mov.b64 {h0, h1}, %1; mov.b64 {x0, x1}, %2;"
        "mad.lo.cc.u32 l0, %5, %7, l0; madc.hi.cc.u32 l1, %5, %7, l1;"
        "madc.lo.cc.u32 h0, %6, %8, h0; madc.hi.cc.u32 h1, %6, %8, h1; addc.u32 %3, %3, 0;"
        "mad.lo.cc.u32 x0, %5, %8, x0; madc.hi.cc.u32 x1, %5, %8, x1; addc.u32 %4, %4, 0;"
        "mad.lo.cc.u32 x0, %6, %7, x0; madc.hi.cc.u32 x1, %6, %7, x1; addc.u32 %4, %4, 0;"
        "mov.b64 %0, {l0, l1}; mov.b64 %1, {h0, h1}; mov.b64 %2, {x0, x1}; }"
        : "+&l"(sum->low), "+&l"(sum->high), "+&l"(sum->cross), "+&r"(sum->top),
          "+&r"(sum->cross_top)
        : "r"((uint32_t)a), "r"((uint32_t)(a >> 32)), "r"((uint32_t)b), "r"((uint32_t)(b >> 32)));
#else
    const uint128 product = (uint128)a * b;
    const uint128 total = ((uint128)sum->high << 64 | sum->low) + product;
    sum->top += total < product;
    sum->low = (uint64_t)total;
    sum->high = (uint64_t)(total >> 64);
#endif
}

// The same in half the multiplications, for a sum that has had no other kind of product.
SCALAR void gl_sum_add_narrow(GlSum *sum, uint64_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
    uint32_t high = (uint32_t)sum->high; // which has taken only carries
    asm("{ .reg .u32 l0, l1, x0, x1;"
        "mov.b64 {l0, l1}, %0; mov.b64 {x0, x1}, %1;"
        "mad.lo.cc.u32 l0, %4, %6, l0; madc.hi.cc.u32 l1, %4, %6, l1; addc.u32 %2, %2, 0;"
        "mad.lo.cc.u32 x0, %5, %6, x0; madc.hi.cc.u32 x1, %5, %6, x1; addc.u32 %3, %3, 0;"
        "mov.b64 %0, {l0, l1}; mov.b64 %1, {x0, x1}; }"
        : "+&l"(sum->low), "+&l"(sum->cross), "+&r"(high), "+&r"(sum->cross_top)
        : "r"((uint32_t)a), "r"((uint32_t)(a >> 32)), "r"(b));
    sum->high = high;
#else
    gl_sum_add_product(sum, a, b);
#endif
}

SCALAR uint64_t gl_sum_reduce(GlSum sum) {
#ifdef __CUDA_ARCH__
    asm("add.cc.u64 %0, %0, %3; addc.cc.u64 %1, %1, %4; addc.u32 %2, %2, 0;"
        : "+&l"(sum.low), "+&l"(sum.high), "+&r"(sum.top)
        : "l"(sum.cross << 32), "l"((uint64_t)sum.cross_top << 32 | sum.cross >> 32));
#endif
    return gl_reduce(sum.low, sum.high, sum.top);
}

// The value low + 2^32 high.
typedef struct {
    int64_t low, high;
} GlHalves;

// Congruent to the product of any two words, and between -2^32 and 2^65 - 2^33.
SCALAR GlHalves gl_product_halves(uint64_t a, uint64_t b) {
    const uint128 product = (uint128)a * b;
    const int64_t w0 = (uint32_t)product, w1 = (uint32_t)(product >> 32);
    const int64_t w2 = (uint32_t)(product >> 64), w3 = (uint32_t)(product >> 96);
    const GlHalves halves = {w0 - w2 - w3, w1 + w2};
    return halves;
}

// Some word congruent to a value in that range.
SCALAR uint64_t gl_join_any(GlHalves halves) {
    const int64_t high = halves.high + (halves.low >> 32), over = (int32_t)(high >> 32);
    return ((uint64_t)high << 32 | (uint32_t)halves.low) + ((uint64_t)over << 32) - (uint64_t)over;
}

// The product of any two words, as some congruent word.
SCALAR uint64_t gl_mul_any(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
    return gl_join_any(gl_product_halves(a, b)); // leaves the multiplier, which is scarce, alone
#else
    const uint128 product = (uint128)a * b;
    const uint64_t high = (uint64_t)(product >> 64);
    return gl_sub(gl_sub((uint64_t)product, high >> 32), GL_P - (high & GL_EPSILON) * GL_EPSILON);
#endif
}

SCALAR uint64_t gl_pow(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1)
            result = gl_mul(result, base);
        base = gl_mul(base, base);
    }
    return result;
}

// Zero for zero.
SCALAR uint64_t gl_inverse(uint64_t a) {
    return gl_pow(a, GL_P - 2);
}

// The root of unity of order 2^lg_order that is a power of `generator`; lg_order <= 32.
SCALAR uint64_t gl_root_of_unity(uint64_t generator, unsigned lg_order) {
    return gl_pow(generator, (GL_P - 1) >> lg_order);
}
