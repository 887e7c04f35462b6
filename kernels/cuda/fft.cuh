// The negacyclic FFT of kernels/arith/complex.h, with 2^LG_R points in each thread's registers.
//
// A pass does LG_R stages in registers, and points change threads through shared memory between
// passes. As coefficients, a thread holds points thread + e * threads; as a spectrum it holds
// positions thread * 2^LG_R + e. With a constant `lg_points` everything unrolls.
#pragma once

#include "kernels/arith/complex.h"

#define DEVICE_INLINE __device__ __forceinline__

static DEVICE_INLINE Complex load_read_only(const Complex *from) {
    const double2 z = __ldg((const double2 *)from);
    return {z.x, z.y};
}

// Hides a value from the compiler, which would otherwise work out every address that depends on it
// before the loop, and spill them.
static DEVICE_INLINE unsigned unhoisted(unsigned value) {
    asm volatile("" : "+r"(value));
    return value;
}

// Entry 2^stage + r is fft_twiddle(stage, r), so that neighbouring threads share cache lines.
struct Twiddles {
    const Complex *table;
    // The first pass's are the same for all threads. As kernel parameters they take no registers.
    Complex first[32];
};

template <unsigned LG_R> struct Fft {
    static constexpr unsigned R = 1U << LG_R;

    const Twiddles &twiddles;
    Complex *shared; // 2^lg_points entries
    unsigned lg_points, thread;

    // Where a point lies in shared memory: eight neighbouring threads never meet in a bank.
    static DEVICE_INLINE unsigned swizzle(unsigned point) {
        return point ^ (point >> LG_R & 7);
    }

    DEVICE_INLINE unsigned passes() const {
        return (lg_points + LG_R - 1) / LG_R;
    }

    // The last pass may overlap the one before, and then skips the stages that they share.
    DEVICE_INLINE unsigned first_stage(unsigned pass) const {
        return min(pass * LG_R, lg_points - LG_R);
    }

    DEVICE_INLINE unsigned lg_stride(unsigned pass) const {
        return lg_points - LG_R - first_stage(pass);
    }

    // The thread's number, with the LG_R bits of e put in at the pass's stride.
    DEVICE_INLINE unsigned point(unsigned pass, unsigned e) const {
        const unsigned lg = lg_stride(pass);
        return (thread >> lg << LG_R | e) << lg | (thread & ((1U << lg) - 1));
    }

    // The swizzled point, written so that a pass needs eight addresses and constant offsets.
    DEVICE_INLINE Complex &slot(unsigned pass, unsigned e) const {
        const unsigned offset = swizzle(e << lg_stride(pass));
        return (shared + (swizzle(point(pass, 0)) ^ (offset & 7)))[offset & ~7U];
    }

    DEVICE_INLINE void store(const Complex (&x)[R], unsigned pass) const {
        UNROLL
        for (unsigned e = 0; e < R; e++)
            slot(pass, e) = x[e];
    }

    DEVICE_INLINE void load(Complex (&x)[R], unsigned pass) const {
        UNROLL
        for (unsigned e = 0; e < R; e++)
            x[e] = slot(pass, e);
    }

    // Only the threads that shared a residue in the earlier pass trade points.
    DEVICE_INLINE void exchange(Complex (&x)[R], unsigned from, unsigned to) const {
        store(x, from);
        if (lg_stride(min(from, to)) <= 5)
            __syncwarp();
        else
            __syncthreads();
        load(x, to);
    }

    // Stage t of a pass. Its residue's number is the thread's high bits and then `block`, and the
    // table wants those reversed. The twiddle of an odd block is i times the one before.
    template <bool FORWARD>
    DEVICE_INLINE void stage(Complex (&x)[R], unsigned pass, unsigned t) const {
        const unsigned first = first_stage(pass), half = R >> (t + 1);
        if (first + t < pass * LG_R)
            return;
        const unsigned residue = pass ? __brev(thread >> lg_stride(pass)) >> (32 - first) : 0;
        Complex w;
        UNROLL
        for (unsigned pair = 0; pair < R / 2; pair++) {
            const unsigned block = pair / half, low = block * half + pair;
            const unsigned entry = (1U << t) + (unsigned)bit_reverse(block, t);
            if (pair % half == 0 && block % 2)
                w = {-w.im, w.re};
            else if (pair % half == 0)
                w = pass ? load_read_only(twiddles.table + (entry << first) + residue)
                         : twiddles.first[entry];
            if (FORWARD)
                butterfly_forward(&x[low], &x[low + half], w);
            else
                butterfly_inverse(&x[low], &x[low + half], w);
        }
    }

    template <bool FORWARD> DEVICE_INLINE void run_pass(Complex (&x)[R], unsigned pass) const {
        UNROLL
        for (unsigned t = 0; t < LG_R; t++)
            stage<FORWARD>(x, pass, FORWARD ? t : LG_R - 1 - t);
    }

    DEVICE_INLINE void forward(Complex (&x)[R]) const {
        UNROLL
        for (unsigned pass = 0; pass < passes(); pass++) {
            if (pass)
                exchange(x, pass - 1, pass);
            run_pass<true>(x, pass);
        }
    }

    DEVICE_INLINE void inverse(Complex (&x)[R]) const {
        UNROLL
        for (unsigned done = 0; done < passes(); done++) {
            const unsigned pass = passes() - 1 - done;
            run_pass<false>(x, pass);
            if (pass)
                exchange(x, pass, pass - 1);
        }
    }
};
