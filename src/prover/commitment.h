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
    uint64_t *codeword; // [words of a leaf][this rank's columns]; NULL if it is not kept
    MerkleTree tree;
};

// The table is all zeros, for the caller to fill before `commitment_seal`.
Commitment *commitment_new(Cluster *cluster, Code code, ValueType type, size_t length, Seed seed);
// The same for a stack, whose tensors the executor will compute into the table.
Commitment *commitment_schedule(Executor *executor, size_t stack, Code code, Seed seed);
// Takes over a table that is filled already.
Commitment *commitment_of(Cluster *cluster, Code code, Values table, size_t length, Seed seed);
void commitment_seal(Commitment *commitment);
// The same for cells, which it counts. It drops the codeword of a large named commitment.
void commitment_seal_cells(Commitment *commitment, bool is_named);
// Frees the codeword of a commitment to cells. Each opening then encodes them again, a few rows at
// a time.
void commitment_drop_codeword(Commitment *commitment);
// As `merkle_open`.
void commitment_open(const Commitment *commitment, const size_t *positions, size_t count,
                     uint64_t *words, Digest *digests);

// The random coefficients again, or a blinder's whole rows, in new memory: [rows x lanes][columns].
Values commitment_random_rows(const Commitment *commitment, size_t *columns);
Leaves commitment_leaves(const Commitment *commitment);
