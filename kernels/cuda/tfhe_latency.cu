// The blind rotation for a few samples. Bundles do not depend on the accumulator, so the whole
// device sums them first. What remains is a chain of transforms, which a sample's two polynomials
// run side by side: on two multiprocessors where blocks can form clusters, and else on one.
#include <cooperative_groups.h>

#include "kernels/cuda/tfhe.cuh"

using namespace fused;
using Transform = Fft<3>;
constexpr unsigned R = Transform::R, THREADS = POINTS / R;

// Bundles are [sample][step][entry][e][thread], for the thread that holds the position as its e-th.
// The grid is (tile of samples, entry and positions, step).
template <unsigned TILE>
static __global__ void sum_bundles(const __grid_constant__ Rotation job, Complex *bundles) {
    const unsigned item = blockIdx.y * blockDim.x + threadIdx.x, first = blockIdx.x * TILE;
    const unsigned entry = item / POINTS, position = item % POINTS;
    const unsigned step = gridDim.z - 1 - blockIdx.z; // the first steps stay in the cache
    Complex sums[TILE];
    bundle_entry(sums, job, first, step, entry, position);
    UNROLL
    for (size_t s = 0; s < TILE; s++)
        if (first + s < job.count)
            bundles[(((first + s) * gridDim.z + step) * ENTRIES + entry) * POINTS +
                    position % R * THREADS + position / R] = sums[s];
}

// Inboxes alternate with the step's parity, so one can be filled while the other is being read.
struct Shared {
    Complex points[POINTS];
    Complex inbox[2][R][THREADS];
    uint64_t arrivals[2][THREADS / 32];
};

// How a polynomial's threads get the other's share of the product, when both are in one block.
template <bool CLUSTER> struct Mail {
    Shared *mine;

    DEVICE_INLINE void open() const {
    }

    DEVICE_INLINE void send(unsigned step, unsigned e, Complex share) const {
        (threadIdx.x < THREADS ? mine + 1 : mine - 1)->inbox[step % 2][e][threadIdx.x % THREADS] =
            share;
    }

    DEVICE_INLINE void wait(unsigned) const {
        __syncthreads();
    }
};

#if __CUDA_ARCH__ >= 900
// Across a cluster, each warp counts the bytes that its partner stores. A cluster barrier would
// fence all of memory and empty the L1 cache at every step.
template <> struct Mail<true> {
    Shared *mine;

    static DEVICE_INLINE unsigned local(const void *address) {
        return (unsigned)__cvta_generic_to_shared(address);
    }

    // The same address in the other block of the pair.
    static DEVICE_INLINE unsigned remote(const void *address) {
        unsigned mapped;
        asm("mapa.shared::cluster.u32 %0, %1, %2;"
            : "=r"(mapped)
            : "r"(local(address)), "r"(~blockIdx.x & 1));
        return mapped;
    }

    DEVICE_INLINE const uint64_t *arrivals(unsigned step) const {
        return &mine->arrivals[step % 2][threadIdx.x / 32];
    }

    DEVICE_INLINE void open() const {
        if (threadIdx.x % 32 < 2)
            asm volatile("mbarrier.init.shared.b64 [%0], 32;" ::"r"(local(arrivals(threadIdx.x))));
        cooperative_groups::this_cluster().sync();
    }

    DEVICE_INLINE void send(unsigned step, unsigned e, Complex share) const {
        asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f64 "
                     "[%0], {%1, %2}, [%3];" ::"r"(remote(&mine->inbox[step % 2][0][threadIdx.x]) +
                                                   e * THREADS * (unsigned)sizeof share),
                     "d"(share.re), "d"(share.im), "r"(remote(arrivals(step)))
                     : "memory");
    }

    // A barrier opens once its 32 threads have arrived, and the bytes that they expect have too.
    // Each serves every other step, so its phase is bit 1 of the step.
    DEVICE_INLINE void wait(unsigned step) const {
        asm volatile("{ .reg .pred done;\n"
                     "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;\n"
                     "again: mbarrier.try_wait.parity.shared.b64 done, [%0], %2;\n"
                     "@!done bra again; }" ::"r"(local(arrivals(step))),
                     "n"(R * sizeof(Complex)), "r"(step / 2 % 2)
                     : "memory");
    }
};
#endif

template <bool CLUSTER>
static __global__ void __launch_bounds__(CLUSTER ? THREADS : 2 * THREADS, 1)
    rotate_one(const __grid_constant__ Rotation job, const Complex *bundles) {
    extern __shared__ Complex memory[];
    const unsigned sample = thread_index() / THREADS / 2, polynomial = thread_index() / THREADS % 2;
    const unsigned thread = threadIdx.x % THREADS, steps = tfhe_steps(&job.key.shape);
    Shared *mine = (Shared *)memory + threadIdx.x / THREADS;
    const Mail<CLUSTER> mail = {mine};
    const Transform fft = {job.twiddles, mine->points, LG_POINTS, thread};
    const Complex *row = bundles + ((size_t)sample * steps * ENTRIES + 2 * polynomial) * POINTS;
    Complex x[R];
    start(x, job, sample, polynomial, thread);
    mail.open();
    for (unsigned step = 0; step < steps; step++, row += ENTRIES * POINTS) {
        Complex kept[R], sent[R];
        UNROLL
        for (unsigned e = 0; e < R; e++) {
            kept[e] = row[polynomial * POINTS + e * THREADS + thread];
            sent[e] = row[(polynomial ^ 1) * POINTS + e * THREADS + thread];
        }
        to_digits(x, job);
        fft.forward(x);
        UNROLL
        for (unsigned e = 0; e < R; e++)
            mail.send(step, e, complex_mul(x[e], sent[e]));
        mail.wait(step);
        UNROLL
        for (unsigned e = 0; e < R; e++)
            x[e] = complex_mul_add(mine->inbox[step % 2][e][thread], x[e], kept[e]);
        fft.inverse(x);
    }
    finish(x, job, sample, polynomial, thread);
}

size_t latency_wave(Device *device) {
    return device->multiprocessors / 2;
}

size_t latency_scratch(const TfheShape *shape, size_t count) {
    return count * tfhe_steps(shape) * ENTRIES * POINTS * sizeof(Complex);
}

static void rotate_in_clusters(Device *device, const Rotation &job, const Complex *bundles) {
    cudaLaunchAttribute pairs = {.id = cudaLaunchAttributeClusterDimension};
    pairs.val.clusterDim = {2, 1, 1};
    const cudaLaunchConfig_t launch = {2 * job.count,     THREADS, sizeof(Shared),
                                       stream_of(device), &pairs,  1};
    allow_shared_bytes(device, rotate_one<true>, sizeof(Shared));
    CUDA_CHECK(device, cudaLaunchKernelEx(&launch, rotate_one<true>, job, bundles));
}

void latency_rotate(Device *device, const Rotation &job, void *scratch) {
    Complex *bundles = (Complex *)scratch;
    const unsigned tile = job.count < 4 ? 1 : 4;
    const auto sum = tile == 1 ? sum_bundles<1> : sum_bundles<4>;
    const dim3 grid(div_ceil(job.count, tile), ENTRIES * POINTS / BLOCK_THREADS,
                    tfhe_steps(&job.key.shape));
    LAUNCH(device, sum, grid, BLOCK_THREADS, 0, job, bundles);
    // What counts is the architecture that the code was compiled for, which may be an older one.
    cudaFuncAttributes compiled;
    if (!CUDA_CHECK(device, cudaFuncGetAttributes(&compiled, rotate_one<true>)))
        return;
    if (compiled.ptxVersion >= 90)
        return rotate_in_clusters(device, job, bundles);
    allow_shared_bytes(device, rotate_one<false>, 2 * sizeof(Shared));
    LAUNCH(device, rotate_one<false>, job.count, 2 * THREADS, 2 * sizeof(Shared), job, bundles);
}
