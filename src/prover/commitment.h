// This rank's share of a committed table: the table, its block of the codeword, and its subtree.
#pragma once

#include "executor/executor.h"
#include "executor/shares.h"
#include "hash/merkle.h"
#include "prover/prove.h"
#include "verifier/protocol/code.h"

struct Commitment {
    Cluster *cluster;
    Code code;
    Values table;  // owned; none for a blinder, which is random throughout
    size_t length; // of the whole table
    Seed seed;
    bool sealed;
    Digest root;
    // [words of a leaf][this rank's columns], and its tree. One that waits may keep neither.
    uint64_t *codeword;
    MerkleTree tree;
    Digest *top;  // on the host, for one that waits: the heap above its blocks of columns
    bool damaged; // columns that were made again are not those under the top
};

// The table is all zeros, for the caller to fill before `commitment_seal`.
Commitment *commitment_new(Cluster *cluster, Code code, ValueType type, size_t length, Seed seed);
// The same for a stack, whose tensors the executor will compute into the table.
Commitment *commitment_schedule(Executor *executor, size_t stack, Code code, Seed seed);
// Takes over a table that is filled already.
Commitment *commitment_of(Cluster *cluster, Code code, Values table, size_t length, Seed seed);
void commitment_seal(Commitment *commitment);
// The same for cells, which it counts. A commitment that has to wait for its opening gets a top,
// and if its codeword would take over `max_bytes` per rank, it keeps nothing else.
#define NEVER_WAITS SIZE_MAX
#define NAMED_CODEWORD_BYTES ((size_t)1 << 30)
void commitment_seal_cells(Commitment *commitment, size_t max_bytes);
// The codewords of some rows, in new memory; the last row is followed by the salts. `rows` start
// at a multiple of RANDOM_GROUP_ROWS.
Leaves commitment_encode(const Commitment *commitment, Range rows);
size_t commitment_own_columns(const Commitment *commitment);
// Cuts the table into parts of 2^lg_part, and gives this rank's share of their sum under `weights`,
// which are on the host.
void commitment_fold(const Commitment *commitment, unsigned lg_part, const Ext *weights, Ext *out);
// As `merkle_open`.
void commitment_open(Commitment *commitment, const size_t *positions, size_t count, uint64_t *words,
                     Digest *digests);

// The random coefficients again, or a blinder's whole rows, in new memory: [rows x lanes][columns].
Values commitment_random_rows(const Commitment *commitment, size_t *columns);
Leaves commitment_leaves(const Commitment *commitment);

// ---- streamed.c: commitments that keep no codeword ----

// Encodes and hashes a few rows at a time.
void commitment_seal_in_parts(Commitment *commitment);
// Takes the top out of this rank's whole subtree.
void commitment_keep_top(Commitment *commitment, const Digest *subtree);
// Builds the top, and so the root, on the digests of the blocks.
void commitment_set_top(Commitment *commitment, const Digest *blocks);
size_t commitment_block_count(const Code *code);
// Encodes the rows again, and keeps only the blocks that hold the positions.
void commitment_open_in_parts(Commitment *commitment, const size_t *positions, size_t count,
                              uint64_t *words, Digest *digests);
