// Poseidon over the scalar fields of BLS12-381 and BN254. An element is four little-endian words,
// not in Montgomery form.
#pragma once

#include "base/memory.h"
#include "kernels/poseidon256.h"

typedef enum { FIELD_BLS12_381, FIELD_BN254 } FieldName;
typedef enum { VARIANT_ICICLE, VARIANT_CIRCOM } PoseidonVariant;

enum { POSEIDON256_MAX_ROUNDS = 1023 }; // the Grain generator's seed has ten bits for a count

// The permutation as it is defined: a round adds constants, applies x^5 (to lane 0 alone if it is
// partial), and multiplies by the matrix. A hash is one lane of the permutation of (tag, inputs).
typedef struct {
    FieldName field;
    size_t width, full_rounds, partial_rounds, output_lane;
    U256 tag;
    const uint64_t *constants; // host: [rounds][width] elements
    const uint64_t *matrix;    // host: [width][width] elements
} Poseidon256Spec;

// A variant's instance, with its constants. Refuses an arity that the variant does not have.
Status poseidon256_standard(Arena *arena, FieldName field, PoseidonVariant variant, size_t arity,
                            Poseidon256Spec *spec);
// Only the field, width, tag and output lane, for a caller that brings the rest.
Status poseidon256_layout(FieldName field, PoseidonVariant variant, size_t arity,
                          Poseidon256Spec *spec);

// Checks the spec, and derives the tables for KERNEL(device, poseidon256, hash, ...).
Status poseidon256_open(Device *device, const Poseidon256Spec *spec, Poseidon256Tables *tables);
void poseidon256_close(Device *device, const Poseidon256Tables *tables);

// Hashes `count` elements in device memory, in groups of the arity, until `roots` are left at the
// front. The count is `roots` times a power of the arity.
void poseidon256_climb(Device *device, const Poseidon256Tables *tables, uint64_t *elements,
                       size_t count, size_t roots);
