// The leaves and nodes of a Merkle tree, under either hash.
#pragma once

#include "kernels/arith/blake2s.h"

// The numbers name the hash in files.
typedef enum {
    HASH_BLAKE2S = 1,  // the plain hash of a leaf's little-endian words, and of left || right
    HASH_POSEIDON = 2, // Plonky2's; a digest is four canonical Goldilocks words
} HashKind;

// Word k of leaf j is words[j * leaf_stride + k * word_stride].
typedef struct {
    const uint64_t *words;
    size_t count, width; // a Poseidon leaf may be empty
    size_t leaf_stride, word_stride;
} Leaves;

// For hashing long leaves in parts, under BLAKE2s. All but the last part are whole blocks of 8
// words.
typedef struct {
    size_t before; // words of each leaf in earlier parts
    bool more;     // later parts follow
} LeafPart;

// Leaf j is column j of a [rows][columns] matrix.
SCALAR Leaves leaves_in_columns(const uint64_t *words, size_t rows, size_t columns) {
    const Leaves leaves = {words, columns, rows, 1, columns};
    return leaves;
}

// Leaf j is row j of a [rows][columns] matrix.
SCALAR Leaves leaves_in_rows(const uint64_t *words, size_t rows, size_t columns) {
    const Leaves leaves = {words, rows, columns, columns, 1};
    return leaves;
}
