// Exact integer matrix products: on the FP64 tensor cores where the bounds allow, and otherwise in
// integers. A block makes a tile, and where tiles are too few to fill the device, several blocks
// share one by the summed axis.
#include "kernels/cuda/matmul.cuh"

#include "kernels/cuda/launch.cuh"
#include "kernels/tensor_steps.h"

struct Corner {
    size_t batch, row, column;
};

static __device__ Corner tile_of_block(const MatmulJob &job, size_t rows, size_t columns) {
    const size_t across = div_ceil(job.n, columns), down = div_ceil(job.m, rows);
    return {blockIdx.x / across / down, blockIdx.x / across % down * rows,
            blockIdx.x % across * columns};
}

// Unsigned sums wrap, which gives the two's complement result whatever the order of the blocks.
// ---- In integers ----

// A block of SIDE x SIDE threads makes a tile, each thread EACH x EACH of its elements.
constexpr int SIDE = 16, EACH = 4, TILE = SIDE * EACH, TILE_DEPTH = 32;

static __device__ uint64_t multiply(int32_t a, int32_t b) {
    return (uint64_t)((int64_t)a * b);
}

static __device__ uint64_t multiply(int64_t a, int64_t b) {
    return (uint64_t)a * (uint64_t)b;
}

// Threads run along whichever axis is contiguous in memory.
template <typename Element>
static __device__ void load_panel(Element (*panel)[TILE + 1], Values values, size_t lines,
                                  size_t line_stride, size_t depth, size_t depth_stride) {
#pragma unroll
    for (int i = threadIdx.x; i < TILE * TILE_DEPTH; i += SIDE * SIDE) {
        const int line = depth_stride == 1 ? i / TILE_DEPTH : i % TILE;
        const int k = depth_stride == 1 ? i % TILE_DEPTH : i / TILE;
        panel[k][line] = line < lines && k < depth
                             ? (Element)values_load(values, line * line_stride + k * depth_stride)
                             : 0;
    }
}

template <typename Element>
static __global__ void __launch_bounds__(SIDE *SIDE)
    integer_matmul(const __grid_constant__ MatmulJob job) {
    // Rows are one element too long, so that threads that store along k meet different banks.
    __shared__ Element a[TILE_DEPTH][TILE + 1], b[TILE_DEPTH][TILE + 1];
    const auto [batch, row, column] = tile_of_block(job, TILE, TILE);
    const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;
    uint64_t sums[EACH][EACH] = {};
    for (size_t first = blockIdx.y * TILE_DEPTH; first < job.k; first += gridDim.y * TILE_DEPTH) {
        load_panel(a, matrix_from(&job.a, batch, row, first), job.m - row, job.a.row_stride,
                   job.k - first, job.a.column_stride);
        load_panel(b, matrix_from(&job.b, batch, first, column), job.n - column,
                   job.b.column_stride, job.k - first, job.b.row_stride);
        __syncthreads();
#pragma unroll 8
        for (int k = 0; k < TILE_DEPTH; k++)
#pragma unroll
            for (int i = 0; i < EACH * EACH; i++)
                sums[i / EACH][i % EACH] +=
                    multiply(a[k][y + i / EACH * SIDE], b[k][x + i % EACH * SIDE]);
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < EACH * EACH; i++) {
        const size_t m = row + y + i / EACH * SIDE, n = column + x + i % EACH * SIDE;
        if (m < job.m && n < job.n)
            matmul_add_to(matrix_from(&job.out, batch, m, n), sums[i / EACH][i % EACH]);
    }
}

// ---- In doubles ----

// Each warp makes 32 x 32 elements of the tile.
constexpr int ROWS = 128, COLUMNS = 64, DEPTH = 16;

// DEPTH elements of the summed axis for each of LINES rows or columns, on their way through
// registers to shared memory. Both memories are contiguous along the summed axis, or both across.
template <int LINES, bool ALONG> struct Panel {
    // With this padding, the fragments of half a warp lie in different banks.
    static constexpr int LINE_PITCH = ALONG ? DEPTH + 4 : 1, DEPTH_PITCH = ALONG ? 1 : LINES + 4;
    static constexpr int SIZE = ALONG ? LINES * LINE_PITCH : DEPTH * DEPTH_PITCH;
    int32_t held[LINES * DEPTH / BLOCK_THREADS];

    static __device__ int line(int i) {
        return ALONG ? threadIdx.x / DEPTH + i * (BLOCK_THREADS / DEPTH) : threadIdx.x % LINES;
    }
    static __device__ int k(int i) {
        return ALONG ? threadIdx.x % DEPTH : threadIdx.x / LINES + i * (BLOCK_THREADS / LINES);
    }
    static __device__ int place(int line, int k) {
        return line * LINE_PITCH + k * DEPTH_PITCH;
    }
    template <typename Element>
    __device__ void fetch_from(const Element *at, size_t lines, size_t line_stride, size_t depth,
                               size_t depth_stride) {
        at += line(0) * line_stride + k(0) * depth_stride;
        const size_t step =
            ALONG ? BLOCK_THREADS / DEPTH * line_stride : BLOCK_THREADS / LINES * depth_stride;
#pragma unroll
        for (int i = 0; i < (int)COUNT_OF(held); i++, at += step)
            held[i] = line(i) < (int)min_size(lines, LINES) && k(i) < (int)min_size(depth, DEPTH)
                          ? *at
                          : 0;
    }

    __device__ void fetch(Values from, size_t lines, size_t line_stride, size_t depth,
                          size_t depth_stride) {
        if (from.type == VALUES_INT16)
            fetch_from((const int16_t *)from.data, lines, line_stride, depth, depth_stride);
        else
            fetch_from((const int32_t *)from.data, lines, line_stride, depth, depth_stride);
    }

    __device__ void store(double *shared) const {
#pragma unroll
        for (int i = 0; i < (int)COUNT_OF(held); i++)
            shared[place(line(i), k(i))] = held[i];
    }
};

// sums[16 x 8] += a[16 x 4] b[4 x 8]. Lane 4g + t has a[g][t] and a[g + 8][t], b[t][g], and
// columns 2t and 2t + 1 of those two rows of the sums.
static __device__ void multiply_fragments(double sums[4], const double a[2], double b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
        "{%0,%1,%2,%3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(a[0]), "d"(a[1]), "d"(b));
#else
    for (int half = 0; half < 2; half++)
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
            : "+d"(sums[2 * half]), "+d"(sums[2 * half + 1])
            : "d"(a[half]), "d"(b));
#endif
}

template <bool A_ALONG, bool B_ALONG>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    double_matmul(const __grid_constant__ MatmulJob job) {
    Panel<ROWS, A_ALONG> a;
    Panel<COLUMNS, B_ALONG> b;
    __shared__ double shared_a[a.SIZE], shared_b[b.SIZE];
    const Corner corner = tile_of_block(job, ROWS, COLUMNS);
    const auto fetch = [&](size_t first) {
        a.fetch(matrix_from(&job.a, corner.batch, corner.row, first), job.m - corner.row,
                job.a.row_stride, job.k - first, job.a.column_stride);
        b.fetch(matrix_from(&job.b, corner.batch, first, corner.column), job.n - corner.column,
                job.b.column_stride, job.k - first, job.b.row_stride);
    };
    // Lane 4g + t, as in `multiply_fragments`. The eight warps lie four down and two across, and
    // each holds 2 x 4 fragments of 16 x 8 sums.
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    const int row = threadIdx.x / 64 * 32 + g, column = threadIdx.x / 32 % 2 * 32;
    double sums[2][4][4] = {};
    fetch(blockIdx.y * DEPTH);
    for (size_t first = blockIdx.y * DEPTH; first < job.k;) {
        a.store(shared_a);
        b.store(shared_b);
        __syncthreads();
        first += gridDim.y * DEPTH;
        // The next panels travel to registers while this pair is multiplied.
        if (first < job.k)
            fetch(first);
#pragma unroll
        for (int k = 0; k < DEPTH; k += 4)
#pragma unroll
            for (int i = 0; i < 2; i++) {
                const double left[2] = {shared_a[a.place(row + 16 * i, k + t)],
                                        shared_a[a.place(row + 16 * i + 8, k + t)]};
#pragma unroll
                for (int j = 0; j < 4; j++)
                    multiply_fragments(sums[i][j], left,
                                       shared_b[b.place(column + 8 * j + g, k + t)]);
            }
        __syncthreads();
    }
#pragma unroll
    for (int e = 0; e < 32; e++) {
        // e = 16 i + 4 j + 2 h + c is row g + 8 h and column 2 t + c of fragment (i, j). The sums
        // are whole numbers that a double holds exactly (`fits_double`), so the cast loses nothing.
        const int i = e / 16, j = e / 4 % 4;
        const size_t m = corner.row + row + 16 * i + e % 4 / 2 * 8;
        const size_t n = corner.column + column + 8 * j + 2 * t + e % 2;
        if (m < job.m && n < job.n)
            matmul_add_to(matrix_from(&job.out, corner.batch, m, n), (int64_t)sums[i][j][e % 4]);
    }
}

void cuda_matmul(Device *device, const MatmulJob *job) {
    using Kernel = void (*)(MatmulJob);
    static const Kernel in_doubles[2][2] = {
        {double_matmul<false, false>, double_matmul<false, true>},
        {double_matmul<true, false>, double_matmul<true, true>}};
    if (cuda_limb_matmul(device, job))
        return;
    const bool narrow = matmul_is_narrow(job);
    const bool doubles = narrow && job->fits_double && !device->slow_doubles;
    const size_t tiles = job->batches * div_ceil(job->m, doubles ? ROWS : TILE) *
                         div_ceil(job->n, doubles ? COLUMNS : TILE);
    if (tiles == 0 || job->k == 0)
        return;
    const size_t shares =
        min_size(div_ceil((doubles ? 2 : 4) * (size_t)device->multiprocessors, tiles),
                 div_ceil(job->k, 2 * TILE_DEPTH));
    const Kernel kernel = doubles  ? in_doubles[job->a.column_stride == 1][job->b.row_stride == 1]
                          : narrow ? integer_matmul<int32_t>
                                   : integer_matmul<int64_t>;
    static_assert(SIDE * SIDE == BLOCK_THREADS);
    LAUNCH(device, kernel, dim3((unsigned)tiles, (unsigned)shares), BLOCK_THREADS, 0, *job);
}
