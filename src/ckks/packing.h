// Between users' arrays and the slots of a row of ciphertexts: a block of a gallery, one query, or
// one query's scores. evaluate.h has the layout.
#pragma once

#include "ckks/files.h"

// The vectors that a row of a gallery or of queries holds.
Range packed_vectors(const CkksParameters *parameters, const CkksLayout *layout, size_t row);
// For encrypting that row, from those vectors in device memory.
Slots packed_slots(const CkksParameters *parameters, const CkksLayout *layout, size_t row,
                   const double *vectors);

// Decrypting to an array [rows, columns]: vectors, all the scores, or each query's best.
typedef struct {
    const CkksParameters *parameters;
    const CkksLayout *layout;
    const char *name, *key_name; // for messages
    size_t top;                  // 0 for all the values
    size_t dims[2];              // set by `unpacking_begin`
} Unpacking;

// Refuses a `top` that the ciphertexts do not have.
Status unpacking_begin(Unpacking *unpacking);
// The elements of the array that a row of ciphertexts gives.
Range unpacked_range(const Unpacking *unpacking, size_t row);
// From the row's slots, [columns, slots], to those elements. `indices` is for `top`. Refuses slots
// that are noise.
Status unpack_row(const Unpacking *unpacking, size_t row, const double *slots, double *values,
                  int64_t *indices);
