// A matrix product over ranks. The innermost axis is the one that is spread, so the work splits by
// the result's columns (samples, in a forward pass) or by the summed axis (samples, in a gradient).
#include <math.h>

#include "executor/evaluate.h"

typedef struct {
    Cluster *cluster;
    MatmulJob job; // strides are of whole tensors, values are shares
    size_t a_count, b_count, out_count;
} Product;

static Matrix transposed(Matrix matrix) {
    return (Matrix){.values = matrix.values,
                    .batch_stride = matrix.batch_stride,
                    .row_stride = matrix.column_stride,
                    .column_stride = matrix.row_stride};
}

static bool splits_by_columns(const Cluster *cluster, Matrix matrix) {
    return matrix.column_stride == 1 && share_keeps(cluster, matrix.row_stride) &&
           share_keeps(cluster, matrix.batch_stride);
}

// The columns that this rank holds, in its share.
static Matrix own_columns(const Cluster *cluster, Matrix matrix) {
    matrix.batch_stride >>= cluster->lg_size;
    matrix.row_stride >>= cluster->lg_size;
    return matrix;
}

static void split_by_summed_axis(const Product *product) {
    Cluster *cluster = product->cluster;
    MatmulJob job = product->job;
    job.a = own_columns(cluster, job.a);
    job.b = transposed(own_columns(cluster, transposed(job.b)));
    job.k = share_extent(cluster, job.k);
    job.out.values =
        values_zeros(cluster->device, job.out.values.type, product->out_count << cluster->lg_size);
    KERNEL(cluster->device, tensor, matmul, &job);
    share_sum(cluster, product->job.out.values, job.out.values, product->out_count);
    device_free(cluster->device, job.out.values.data);
}

static void split_by_columns(const Product *product) {
    Cluster *cluster = product->cluster;
    MatmulJob job = product->job;
    device_zero(cluster->device, job.out.values.data,
                product->out_count * value_bytes(job.out.values.type));
    job.out = own_columns(cluster, job.out);
    job.n = share_extent(cluster, job.n);
    job.a.values = share_gather(cluster, job.a.values, product->a_count);
    if (splits_by_columns(cluster, job.b)) {
        job.b = own_columns(cluster, job.b);
        KERNEL(cluster->device, tensor, matmul, &job);
    } else {
        const Values b = share_gather(cluster, job.b.values, product->b_count);
        job.b.values = values_from(b, (size_t)cluster->rank * job.b.column_stride);
        job.b.column_stride <<= cluster->lg_size;
        KERNEL(cluster->device, tensor, matmul, &job);
        share_release(cluster, b);
    }
    share_release(cluster, job.a.values);
}

// For fewer columns than ranks.
static void repeat_on_every_rank(const Product *product) {
    Cluster *cluster = product->cluster;
    MatmulJob job = product->job;
    job.a.values = share_gather(cluster, job.a.values, product->a_count);
    job.b.values = share_gather(cluster, job.b.values, product->b_count);
    job.out.values =
        values_zeros(cluster->device, job.out.values.type, product->out_count << cluster->lg_size);
    KERNEL(cluster->device, tensor, matmul, &job);
    share_take(cluster, product->job.out.values, job.out.values, product->out_count);
    device_free(cluster->device, job.out.values.data);
    share_release(cluster, job.b.values);
    share_release(cluster, job.a.values);
}

static double largest_size(const Circuit *circuit, Tensor tensor) {
    const Bounds bounds = circuit_bounds(circuit, tensor);
    return fmax(-(double)bounds.low, (double)bounds.high);
}

static unsigned signed_width(const Circuit *circuit, Tensor tensor) {
    const Bounds bounds = circuit_bounds(circuit, tensor);
    unsigned bits = 1;
    while (bits < 64 && (bounds.low < -((int64_t)1 << (bits - 1)) || bounds.high >> (bits - 1) > 0))
        bits++;
    return bits;
}

static Product describe(Cluster *cluster, const Circuit *circuit, const TensorInfo *info,
                        const Values inputs[2], Values out) {
    const Shape *a_shape = &tensor_info(circuit, info->inputs[0])->shape;
    const Shape *b_shape = &tensor_info(circuit, info->inputs[1])->shape;
    const OperandRuns a = operand_runs(a_shape, info->as.contraction, false);
    const OperandRuns b = operand_runs(b_shape, info->as.contraction, true);
    const Matrix result = {
        .values = out,
        .batch_stride = shape_run(&info->shape, 0, a.batch.count).stride,
        .row_stride = shape_run(&info->shape, a.batch.count, a.free.count).stride,
        .column_stride =
            shape_run(&info->shape, a.batch.count + a.free.count, b.free.count).stride};
    const double largest_term =
        largest_size(circuit, info->inputs[0]) * largest_size(circuit, info->inputs[1]);
    const MatmulJob job = {.out = result,
                           .a = {inputs[0], a.batch.stride, a.free.stride, a.summed.stride},
                           .b = {inputs[1], b.batch.stride, b.summed.stride, b.free.stride},
                           .batches = a.batch.extent,
                           .m = a.free.extent,
                           .n = b.free.extent,
                           .k = a.summed.extent,
                           .fits_double = largest_term * (double)a.summed.extent < 0x1p53,
                           .a_bits = signed_width(circuit, info->inputs[0]),
                           .b_bits = signed_width(circuit, info->inputs[1])};
    return (Product){.cluster = cluster,
                     .job = job,
                     .a_count = share_count(cluster, shape_size(a_shape)),
                     .b_count = share_count(cluster, shape_size(b_shape)),
                     .out_count = share_count(cluster, shape_size(&info->shape))};
}

static Product with_operands_swapped(const Product *product) {
    const MatmulJob *job = &product->job;
    Product swapped = *product;
    swapped.job.out = transposed(job->out);
    swapped.job.a = transposed(job->b);
    swapped.job.b = transposed(job->a);
    swapped.job.m = job->n;
    swapped.job.n = job->m;
    swapped.job.a_bits = job->b_bits;
    swapped.job.b_bits = job->a_bits;
    swapped.a_count = product->b_count;
    swapped.b_count = product->a_count;
    return swapped;
}

void evaluate_contraction(Cluster *cluster, const Circuit *circuit, const TensorInfo *info,
                          const Values inputs[2], Values out) {
    Product product = describe(cluster, circuit, info, inputs, out);
    if (product.job.n == 1)
        product = with_operands_swapped(&product);
    const bool by_columns = splits_by_columns(cluster, product.job.out);
    const bool by_summed_axis = cluster->size > 1 && splits_by_columns(cluster, product.job.a) &&
                                splits_by_columns(cluster, transposed(product.job.b));
    if (by_summed_axis && (!by_columns || product.out_count < product.a_count + product.b_count))
        split_by_summed_axis(&product);
    else if (by_columns)
        split_by_columns(&product);
    else
        repeat_on_every_rank(&product);
}
