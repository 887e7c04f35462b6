// Goldilocks values as signed 96-bit integers, in which sums need no reduction and a product with
// a power of two needs no multiplication. With f = 2^32: f^2 = f - 1 and f^3 = -1.
#pragma once

#include "kernels/arith/goldilocks.h"

// low + middle f + high f^2, in two's complement.
struct Wide {
    uint32_t low, middle;
    int32_t high;
};

KERNEL_SCALAR Wide wide_from(uint64_t word) {
    return {(uint32_t)word, (uint32_t)(word >> 32), 0};
}

// `.cc` writes the carry flag and `addc` reads it, so one asm statement holds the whole chain. `&`
// keeps an output that is written early out of the registers of inputs that are read later.
KERNEL_SCALAR Wide operator+(Wide a, Wide b) {
    asm("add.cc.u32 %0, %0, %3; addc.cc.u32 %1, %1, %4; addc.u32 %2, %2, %5;"
        : "+&r"(a.low), "+&r"(a.middle), "+&r"(a.high)
        : "r"(b.low), "r"(b.middle), "r"(b.high));
    return a;
}

KERNEL_SCALAR Wide operator-(Wide a, Wide b) {
    asm("sub.cc.u32 %0, %0, %3; subc.cc.u32 %1, %1, %4; subc.u32 %2, %2, %5;"
        : "+&r"(a.low), "+&r"(a.middle), "+&r"(a.high)
        : "r"(b.low), "r"(b.middle), "r"(b.high));
    return a;
}

// low + high * f.
KERNEL_SCALAR Wide wide_join(int64_t low, int64_t high) {
    // The shift is arithmetic, so a negative `low` borrows from `high`.
    high += low >> 32;
    return {(uint32_t)low, (uint32_t)high, (int32_t)(high >> 32)};
}

// Under 2^65 in size.
KERNEL_SCALAR Wide wide_product(uint64_t a, uint64_t b) {
    const GlHalves halves = gl_product_halves(a, b);
    return wide_join(halves.low, halves.high);
}

// x * 2^shift for a constant 0 < shift < 96 that is no multiple of 32; under 2^65 in size.
// x * 2^(shift mod 32) must fit in 96 bits.
KERNEL_SCALAR Wide wide_shift(Wide x, int shift) {
    const int bits = shift % 32;
    // x 2^bits = a + b f + c f^2, where a funnel shift takes the top word of a shifted pair of
    // words. The rest of the shift is a power of f:
    //   times 1:   (a - c) + (b + c) f
    //   times f:   (-b - c) + (a + b) f
    //   times f^2: (-a - b) + (a - c) f
    const int64_t a = x.low << bits, b = __funnelshift_l(x.low, x.middle, bits);
    const int64_t c = (int32_t)__funnelshift_l(x.middle, (uint32_t)x.high, bits);
    if (shift < 32)
        return wide_join(a - c, b + c);
    return shift < 64 ? wide_join(-b - c, a + b) : wide_join(-a - b, a - c);
}

// Some word congruent to x, which is not negative. A carry out of the middle is another f^2.
KERNEL_SCALAR uint64_t wide_to_word(Wide x) {
    // high f^2 = high f - high: `high` is added to the middle word, and subtracted from the whole.
    // The carry joins `high`, and the middle word, for the same reason.
    asm("add.cc.u32 %0, %0, %1; addc.u32 %1, %1, 0; addc.u32 %0, %0, 0;"
        : "+r"(x.middle), "+r"(x.high));
    return ((uint64_t)x.middle << 32 | x.low) - (uint32_t)x.high;
}
