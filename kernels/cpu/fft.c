#include "kernels/cpu/fft.h"

#include "kernels/arith/simd.h"

void fft_fill_twiddles(Complex *twiddles, unsigned lg_points) {
    for (unsigned stage = 0; stage < lg_points; stage++)
        for (size_t block = 0; block < pow2(stage); block++)
            twiddles[pow2(stage) + block] = fft_twiddle(stage, bit_reverse(block, stage));
}

VECTORISED void fft_forward(Complex *points, const Complex *twiddles, unsigned lg_points) {
    for (size_t blocks = 1, half = pow2(lg_points - 1); half > 0; blocks *= 2, half /= 2)
        for (size_t block = 0; block < blocks; block++) {
            const Complex w = twiddles[blocks + block];
            Complex *low = points + 2 * half * block;
            for (size_t i = 0; i < half; i++)
                butterfly_forward(low + i, low + half + i, w);
        }
}

VECTORISED void fft_inverse(Complex *points, const Complex *twiddles, unsigned lg_points) {
    for (size_t blocks = pow2(lg_points - 1), half = 1; blocks > 0; blocks /= 2, half *= 2)
        for (size_t block = 0; block < blocks; block++) {
            const Complex w = twiddles[blocks + block];
            Complex *low = points + 2 * half * block;
            for (size_t i = 0; i < half; i++)
                butterfly_inverse(low + i, low + half + i, w);
        }
}

VECTORISED void fft_add_products(Complex *restrict sum, const Complex *a, const Complex *b,
                                 size_t points) {
    for (size_t p = 0; p < points; p++)
        sum[p] = complex_mul_add(sum[p], a[p], b[p]);
}
