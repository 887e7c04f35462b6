// Exact integer matrix products: in doubles where the bounds allow, and otherwise in integers.
#include "kernels/cpu/matmul.h"

#include <string.h>

#include "kernels/arith/simd.h"
#include "kernels/tensor_steps.h"

// ---- In integers ----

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

static void integer_tile(const MatmulJob *job, size_t batch, size_t row, size_t column) {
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

// ---- In doubles ----

// A block of BLOCK_ROWS x BLOCK_COLUMNS sums stays in registers: eight vectors of four.
enum { DOUBLE_TILE = 64, DOUBLE_DEPTH = 128, BLOCK_ROWS = 4, BLOCK_COLUMNS = 8 };
typedef double Doubles __attribute__((vector_size(32), aligned(8)));
typedef double DoublePanel[DOUBLE_DEPTH][DOUBLE_TILE];

// Lines are contiguous in the panel, and those past `lines` are zero.
VECTORISED static void pack_doubles(DoublePanel panel, Values values, size_t lines,
                                    size_t line_stride, size_t depth, size_t depth_stride) {
    for (size_t k = 0; k < depth; k++) {
        for (size_t line = 0; line < lines; line++)
            panel[k][line] =
                (double)(int32_t)values_load(values, line * line_stride + k * depth_stride);
        for (size_t line = lines; line < round_up(lines, BLOCK_COLUMNS); line++)
            panel[k][line] = 0;
    }
}

VECTORISED static void multiply_doubles(double sums[DOUBLE_TILE][DOUBLE_TILE], DoublePanel a,
                                        DoublePanel b, size_t rows, size_t columns, size_t depth) {
    for (size_t row = 0; row < rows; row += BLOCK_ROWS)
        for (size_t column = 0; column < columns; column += BLOCK_COLUMNS) {
            Doubles block[BLOCK_ROWS][2] = {{{0}}};
            for (size_t k = 0; k < depth; k++) {
                const Doubles *right = (const Doubles *)&b[k][column];
                UNROLL
                for (size_t i = 0; i < BLOCK_ROWS; i++) {
                    block[i][0] += a[k][row + i] * right[0];
                    block[i][1] += a[k][row + i] * right[1];
                }
            }
            UNROLL
            for (size_t i = 0; i < BLOCK_ROWS; i++) {
                ((Doubles *)&sums[row + i][column])[0] += block[i][0];
                ((Doubles *)&sums[row + i][column])[1] += block[i][1];
            }
        }
}

static void double_tile(const MatmulJob *job, size_t batch, size_t row, size_t column) {
    const size_t rows = min_size(DOUBLE_TILE, job->m - row);
    const size_t columns = min_size(DOUBLE_TILE, job->n - column);
    double sums[DOUBLE_TILE][DOUBLE_TILE];
    memset(sums, 0, round_up(rows, BLOCK_ROWS) * sizeof *sums);
    DoublePanel a, b;
    for (size_t k = 0; k < job->k; k += DOUBLE_DEPTH) {
        const size_t depth = min_size(DOUBLE_DEPTH, job->k - k);
        pack_doubles(a, matrix_from(&job->a, batch, row, k), rows, job->a.row_stride, depth,
                     job->a.column_stride);
        pack_doubles(b, matrix_from(&job->b, batch, k, column), columns, job->b.column_stride,
                     depth, job->b.row_stride);
        multiply_doubles(sums, a, b, rows, columns, depth);
    }
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++) {
            const Values out = matrix_from(&job->out, batch, row + i, column + j);
            const uint64_t sum = (uint64_t)values_load(out, 0) + (uint64_t)(int64_t)sums[i][j];
            values_store(out, 0, (int64_t)sum);
        }
}

void cpu_matmul(Device *device, const MatmulJob *job) {
    (void)device;
    const bool doubles = matmul_is_narrow(job) && job->fits_double;
    const size_t tile = doubles ? DOUBLE_TILE : TILE;
#pragma omp parallel for collapse(3)
    for (size_t batch = 0; batch < job->batches; batch++)
        for (size_t row = 0; row < job->m; row += tile)
            for (size_t column = 0; column < job->n; column += tile)
                (doubles ? double_tile : integer_tile)(job, batch, row, column);
}
