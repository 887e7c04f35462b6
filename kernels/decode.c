// The parts of the decoder's product that both back ends share.
#include "kernels/decode_steps.h"

static ValueType type_of(unsigned bytes) {
    return bytes == 2 ? VALUES_INT16 : bytes == 4 ? VALUES_INT32 : VALUES_INT64;
}

// The lines of every row, as the columns of one batch each.
static Matrix as_columns(const Pass *pass, Slot slot, size_t length) {
    return (Matrix){{slot_address(pass, slot, 0), type_of(slot.bytes)},
                    .batch_stride = length,
                    .row_stride = 1,
                    .column_stride = pass->row_bytes[slot.space] / slot.bytes};
}

void decode_multiply_plainly(Device *device, const Pass *pass, const ProductJob *job) {
    for (size_t m = 0; m < job->count; m++) {
        const PiecedMatrix *matrix = &job->matrices[m];
        const size_t elements = (size_t)job->lines * matrix->rows;
        int64_t *zero = DEVICE_ALLOC(device, int64_t, 1);
        device_zero(device, zero, sizeof *zero);
        MatmulJob product = {.out = as_columns(pass, job->outs[m], matrix->rows),
                             .b = as_columns(pass, job->x, matrix->columns),
                             .batches = job->lines,
                             .m = matrix->rows,
                             .n = pass->rows,
                             .a_bits = job->matrix_bits,
                             .b_bits = job->x_bits};
        KERNEL(device, tensor, restride,
               &(RestrideJob){.count = pass->rows * elements,
                              .to = product.out.values.data,
                              .from = zero,
                              .element_bytes = sizeof *zero,
                              .size_j = pass->rows,
                              .size_k = elements,
                              .to_strides = {0, product.out.column_stride, 1}});
        device_free(device, zero);
        for (size_t p = 0, first = 0; first < matrix->columns; first = matrix->pieces[p++].end) {
            product.a = (Matrix){{matrix->pieces[p].data, type_of(matrix->bytes)},
                                 .row_stride = matrix->pieces[p].stride,
                                 .column_stride = 1};
            product.k = matrix->pieces[p].end - first;
            product.fits_double = job->x_bits + job->matrix_bits - 2 + lg_ceil(product.k) < 53;
            KERNEL(device, tensor, matmul, &product);
            product.b.values = values_from(product.b.values, product.k);
        }
    }
}

bool decode_product_is_narrow(const ProductJob *job, unsigned multiple) {
    bool narrow = job->lines == 1 && job->x.bytes == sizeof(int32_t);
    for (const PiecedMatrix *matrix = job->matrices; matrix < job->matrices + job->count;
         matrix++) {
        narrow &= matrix->bytes == sizeof(int16_t);
        for (size_t p = 0; p < TABLE_MAX_PIECES; p++)
            narrow &= matrix->pieces[p].end % multiple == 0 &&
                      matrix->pieces[p].stride % multiple == 0 &&
                      (uintptr_t)matrix->pieces[p].data % (multiple * sizeof(int16_t)) == 0;
    }
    return narrow;
}
