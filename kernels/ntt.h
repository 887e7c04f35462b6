// Goldilocks transforms on one device, and the steps that join them across ranks.
//
// A transform is a tree of remainders. Where it has 2^d blocks of s words, block b holds the
// polynomial modulo x^s - z^s, with z = root^bit_reverse(b, d).
#pragma once

#include "kernels/arith/shard.h"
#include "kernels/kernels.h"

// A [count][2^lg_n] matrix in device memory.
typedef struct {
    uint64_t *words;
    size_t count;
    unsigned lg_n;
} NttRows;

// Integers of up to 32 bits, in rows of 2^lg_columns, which are zero from `length` on.
typedef struct {
    Values values;
    unsigned lg_columns;
    size_t length;
} NttCells;

// Multiplies word j of every row by factor * base^j, or by factor * base^bit_reverse(j).
typedef struct {
    uint64_t factor, base;
    bool reversed;
} NttTwist;

// Word (a, b, c) of a box lies at the dot product of its index with the strides, on either side.
typedef struct {
    size_t extent[3], to[3], from[3];
    bool reversed; // read from bit_reverse(c); extent[2] is then a power of two
} NttMove;

// [P][count] to [count][P].
SCALAR NttMove ntt_interleave(size_t ranks, size_t count) {
    const NttMove move = {
        .extent = {1, count, ranks}, .to = {0, ranks, 1}, .from = {0, 1, count}, .reversed = false};
    return move;
}

// One rank's place in a transform over 2^lg_ranks of them, and that whole transform's root.
typedef struct {
    unsigned lg_ranks;
    size_t rank;
    uint64_t root;
} NttPlace;

typedef struct NttKernels {
    // Coefficients (any words) to canonical values in bit-reversed order; `root` has order 2^lg_n.
    // Words from `nonzero` on in a row count as zero, and are not read.
    // With lg_last > 0 it stops at blocks of 2^lg_last < nonzero words, which may be any words.
    void (*transform)(Device *, NttRows rows, size_t nonzero, uint64_t root, unsigned lg_last);
    // The same, with the cells in place of each row's first words, which are not read.
    void (*encode)(Device *, NttRows rows, NttCells cells, size_t nonzero, uint64_t root,
                   unsigned lg_last);
    // Takes any words, and leaves them canonical.
    void (*twist)(Device *, NttRows rows, NttTwist twist);
    // The two sides do not overlap.
    void (*move)(Device *, uint64_t *to, const uint64_t *from, NttMove move);
    // The last levels of a transform over ranks. `pieces`, which it overwrites, is [P][rows][m/P]:
    // this rank's piece of every rank's own transform. `rows` gets its block of the result.
    void (*join)(Device *, NttRows rows, uint64_t *pieces, NttPlace place);
    // The levels under `blocks`, which are this rank's share of one level of a transform's tree.
    // They are a power of two in number, and hold two or more of any words each.
    void (*finish)(Device *, NttRows blocks, NttPlace place);
} NttKernels;

// Moves the word that comes `index`-th in the box.
SCALAR void ntt_move_word(uint64_t *to, const uint64_t *from, const NttMove *move,
                          unsigned lg_inner, size_t index) {
    const size_t line = index / move->extent[2];
    size_t c = index % move->extent[2];
    if (move->reversed && lg_inner >= 12) { // 256 neighbours take whole cache lines on both sides
        const size_t swapped = (c >> 4 ^ c >> (lg_inner - 4)) & 15;
        c ^= swapped << 4 | swapped << (lg_inner - 4);
    }
    const size_t a = line / move->extent[1], b = line % move->extent[1];
    const size_t source = move->reversed ? bit_reverse(c, lg_inner) : c;
    to[a * move->to[0] + b * move->to[1] + c * move->to[2]] =
        from[a * move->from[0] + b * move->from[1] + source * move->from[2]];
}
