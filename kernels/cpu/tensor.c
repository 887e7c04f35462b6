#include "kernels/backends.h"
#include "kernels/cpu/each.h"
#include "kernels/tensor_steps.h"

TENSOR_EACH_KERNELS(CPU_EACH_KERNEL)

// By nested loops, since a division for each element would cost more than its copy.
static void cpu_restride(Device *device, const RestrideJob *shared_job) {
    (void)device;
#pragma omp parallel if (shared_job->count >= PARALLEL_WORDS)
    {
        const RestrideJob job = *shared_job;
        const size_t size_i = job.count ? job.count / job.size_j / job.size_k : 0;
#pragma omp for collapse(2)
        for (size_t i = 0; i < size_i; i++)
            for (size_t j = 0; j < job.size_j; j++)
                for (size_t k = 0; k < job.size_k; k++)
                    restride_element(&job, i, j, k);
    }
}

static void cpu_maximum(Device *device, const MaximumJob *job) {
    (void)device;
#pragma omp parallel for if (job->count * job->length >= PARALLEL_WORDS)
    for (size_t i = 0; i < job->count; i++)
        maximum_store(job, i, maximum_part(job, i, 0, 1));
}

static void cpu_histogram(Device *device, const HistogramJob *job) {
    (void)device;
    for (const LookupKeys *lookup = job->lookups; lookup < job->lookups + job->lookup_count;
         lookup++)
        for (size_t i = 0; i < lookup->shard.count; i++) {
            const int64_t row = counted_row(lookup, i, 0, job->rows);
            if (row >= 0)
                job->counts[row]++;
        }
}

enum { TILE = 32, TILE_DEPTH = 256 };
typedef int64_t Panel[TILE][TILE_DEPTH];

// Copies up to TILE lines of `depth` elements, so that the summed axis is contiguous.
static void pack_panel(Panel panel, Values values, size_t lines, size_t line_stride, size_t depth,
                       size_t depth_stride) {
    for (size_t line = 0; line < lines; line++)
        for (size_t k = 0; k < depth; k++)
            panel[line][k] = values_load(values, line * line_stride + k * depth_stride);
}

#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static void
multiply_panels(uint64_t sums[TILE][TILE], Panel a, Panel b, size_t rows, size_t columns,
                size_t depth) {
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++) {
            uint64_t sum = 0;
            for (size_t k = 0; k < depth; k++)
                sum += (uint64_t)a[i][k] * (uint64_t)b[j][k];
            sums[i][j] += sum;
        }
}

static void matmul_tile(const MatmulJob *job, size_t batch, size_t row, size_t column) {
    const size_t rows = min_size(TILE, job->m - row), columns = min_size(TILE, job->n - column);
    uint64_t sums[TILE][TILE] = {{0}};
    Panel a, b;
    for (size_t k = 0; k < job->k; k += TILE_DEPTH) {
        const size_t depth = min_size(TILE_DEPTH, job->k - k);
        pack_panel(a, matrix_from(&job->a, batch, row, k), rows, job->a.row_stride, depth,
                   job->a.column_stride);
        pack_panel(b, matrix_from(&job->b, batch, k, column), columns, job->b.column_stride, depth,
                   job->b.row_stride);
        multiply_panels(sums, a, b, rows, columns, depth);
    }
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++) {
            const Values out = matrix_from(&job->out, batch, row + i, column + j);
            values_store(out, 0, (int64_t)((uint64_t)values_load(out, 0) + sums[i][j]));
        }
}

static void cpu_matmul(Device *device, const MatmulJob *job) {
    (void)device;
#pragma omp parallel for collapse(3)
    for (size_t batch = 0; batch < job->batches; batch++)
        for (size_t row = 0; row < job->m; row += TILE)
            for (size_t column = 0; column < job->n; column += TILE)
                matmul_tile(job, batch, row, column);
}

const struct TensorKernels cpu_tensor_kernels = {TENSOR_EACH_KERNELS(CPU_EACH_ENTRY) cpu_restride,
                                                 cpu_maximum, cpu_histogram, cpu_matmul};
