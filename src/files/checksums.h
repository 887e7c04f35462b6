// Checksums of a file's contents, under /run/checksums. They catch damage, and authenticate
// nothing.
//
// Each dataset outside /run is cut into blocks, and has a dataset of their sums at the same path
// there. The attribute `layout` covers the rest: every name, type, shape and attribute outside
// /run. `store_open` checks the layout, and a read checks the blocks that it touches. A file
// without that group is read unchecked.
#pragma once

#include "files/store.h"

#define CHECKSUMS_GROUP "/run/checksums"
enum { CHECKSUM_BLOCK_BYTES = 1 << 18 };

// Over a block's little-endian 32-bit words w[0], w[1], ..., padded with zeros:
//
//     plain = sum of w[i],   weighted = sum of (i + 1) w[i].
//
// Neither reaches 2^64, so no change to one or two words leaves both as they were. They are linear
// in the bytes, so the sums of a block's pieces add up to its own, whoever writes them and when.
typedef struct {
    uint64_t plain, weighted;
} BlockSum;

// The stored sums start from this, or a file that was wiped would agree with itself.
#define BLOCK_SUM_START ((BlockSum){.plain = 1})

// How many blocks hold some of a dataset's bytes [offset, offset + bytes).
size_t checksum_blocks(size_t offset, size_t bytes);
// Adds those bytes to the sums of those blocks.
void checksum_add(BlockSum *sums, size_t offset, const void *data, size_t bytes);

// The value of `layout` for an open file.
Status checksum_layout(const StoreFile *file, int64_t *layout);
// Compares that with the stored one, if there is one, and sets `file->checksummed`.
Status checksum_check_layout(StoreFile *file);

// Checks a dataset as it is read, each block once.
typedef struct BlockChecker BlockChecker;
typedef Status (*FetchUnchecked)(const Array *array, size_t first, size_t count, void *to);
Status checker_open(const StoreFile *file, const char *dataset, const Array *array,
                    FetchUnchecked fetch, BlockChecker **checker);
// `values` are elements [first, first + count) as they were just read. It reads the rest of the
// first and last blocks itself. A NULL checker accepts anything.
Status checker_confirm(BlockChecker *checker, size_t first, size_t count, const void *values);
