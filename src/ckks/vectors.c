#include "ckks/vectors.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/ckks.h"

enum { PIECE_VALUES = 1 << 21, VALUES_WORTH_THREADS = 1 << 18 };

Status vectors_open(Arena *arena, const char *spec, Vectors *vectors) {
    const Array *array = &vectors->array;
    TRY(array_open(arena, spec, NULL, &vectors->array));
    if (array->rank < 1 || array->rank > 2 || array->count == 0)
        return FAIL(STATUS_BAD_INPUT, "%s has shape %s; give one or more vectors, as [count, dim]",
                    array->name, dims_text(arena, array->rank, array->dims));
    vectors->dim = array->dims[array->rank - 1];
    vectors->count = array->count / vectors->dim;
    if (vectors->dim > CKKS_MAX_DIM)
        return FAIL(STATUS_BAD_INPUT, "%s has dimension %zu, over the limit of %d", array->name,
                    vectors->dim, CKKS_MAX_DIM);
    return STATUS_OK;
}

Status vectors_read(const Vectors *vectors, size_t first, size_t count, double *values) {
    const StreamSource source = {.array = &vectors->array, .as = ELEMENT_F64};
    return stream_read_to_host(&source, (Range){first * vectors->dim, count * vectors->dim},
                               values);
}

Status vectors_load(Stream *stream, const Vectors *vectors, Range range, double *on_device) {
    const StreamSource source = {.array = &vectors->array, .as = ELEMENT_F64};
    return stream_read(stream, &source,
                       (Range){range.first * vectors->dim, range.count * vectors->dim}, on_device);
}

double clear_score(const double *a, const double *b, size_t dim) {
    double sum = 0;
    for (size_t d = 0; d < dim; d++)
        sum += a[d] * b[d];
    return sum;
}

// Squares can underflow, and must not make a vector pass for zeros.
static double norm_of(const double *vector, size_t dim) {
    const double norm = sqrt(clear_score(vector, vector, dim));
    for (size_t d = 0; norm == 0 && d < dim; d++)
        if (vector[d] != 0)
            return fabs(vector[d]);
    return isnan(norm) ? INFINITY : norm;
}

static void take_in(Norms *norms, Extreme vector) {
    if (vector.norm > norms->longest.norm)
        norms->longest = vector;
    if (vector.norm > 0 && (norms->shortest.norm == 0 || vector.norm < norms->shortest.norm))
        norms->shortest = vector;
}

void norms_add(Norms *norms, const double *values, Range range, size_t dim) {
    double *each = HOST_ALLOC(double, range.count);
#pragma omp parallel for if (range.count * dim > VALUES_WORTH_THREADS)
    for (size_t i = 0; i < range.count; i++)
        each[i] = norm_of(values + i * dim, dim);
    for (size_t i = 0; i < range.count; i++)
        take_in(norms, (Extreme){.norm = each[i], .index = range.first + i});
    free(each);
}

static Status measure_range(const Vectors *vectors, Range range, Norms *norms) {
    const size_t dim = vectors->dim, piece = min_size(range.count, div_ceil(PIECE_VALUES, dim));
    double *values = HOST_ALLOC(double, piece *dim);
    Status status = STATUS_OK;
    for (size_t done = 0; done < range.count && status == STATUS_OK; done += piece) {
        const Range next = {range.first + done, min_size(piece, range.count - done)};
        status = vectors_read(vectors, next.first, next.count, values);
        norms_add(norms, values, next, dim);
    }
    free(values);
    return status;
}

Status vectors_measure(Cluster *cluster, const Vectors *vectors, Norms *norms) {
    Norms mine = {0};
    const Range range = cluster_range(cluster, vectors->count);
    TRY(cluster_agree(cluster, measure_range(vectors, range, &mine)));
    Norms *all = HOST_ALLOC(Norms, (size_t)cluster->size);
    cluster_host_all_gather(cluster, all, &mine, sizeof mine);
    *norms = (Norms){0};
    for (int rank = 0; rank < cluster->size; rank++) {
        take_in(norms, all[rank].longest);
        take_in(norms, all[rank].shortest);
    }
    free(all);
    return STATUS_OK;
}

double coarse_norm(double norm) {
    const double slack = 1.001, steps = 16, least = 0x1p-32;
    return slack * exp2(ceil(steps * log2(fmax(norm, least) / slack)) / steps);
}
