// This rank's share of a committed table: the table, its block of the codeword, and its subtree.
#pragma once

#include "executor/executor.h"
#include "executor/shares.h"
#include "hash/merkle.h"
#include "prover/prove.h"
#include "verifier/protocol/code.h"

// One tensor of a table that is spread over teams.
typedef struct {
    Range cells;
    size_t start; // in this team's table, or NOT_HELD
    int keeper;   // the team that reads it, and answers for it in an opening
} Stretch;

typedef struct {
    Cluster *across;
    Stretch *stretches; // in the table's order
    size_t *starts;     // the same, in the stack's
    size_t count;
} Spread;

struct Commitment {
    Cluster *cluster;
    Code code;
    Values table;  // owned; none for a blinder, which is random throughout
    size_t length; // of the whole table
    Spread spread; // unless its `across` is NULL, `table` has only the tensors that this team uses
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
void commitment_count_cells(const Commitment *commitment);
// The codewords of some rows, in new memory; the last row is followed by the salts. `rows` start
// at a multiple of RANDOM_GROUP_ROWS, and `cells` at the first of them. On a single rank, the
// transform of integers can stop at blocks of 2^lg_last words.
Leaves commitment_encode(const Commitment *commitment, Range rows, Values cells, unsigned lg_last);
size_t commitment_own_columns(const Commitment *commitment);
// Cuts the table into parts of 2^lg_part, and gives this rank's share of their sum under `weights`,
// which are on the host.
void commitment_fold(const Commitment *commitment, unsigned lg_part, const Ext *weights, Ext *out);
// Whether it has dropped its codeword and has no top, so that an opening seals it again.
bool commitment_keeps_nothing(const Commitment *commitment);
// As `merkle_open`.
void commitment_open(Commitment *commitment, const size_t *positions, size_t count, uint64_t *words,
                     Digest *digests);

// The random coefficients again, or a blinder's whole rows, in new memory: [rows x lanes][columns].
Values commitment_random_rows(const Commitment *commitment, size_t *columns);
Leaves commitment_leaves(const Commitment *commitment);

// ---- spread.c: tables of which each team holds a part ----

// Gives a commitment that has no table one with the tensors that this team uses, and some that no
// team does. Each is read by one team, which sends it to its other users.
Status spread_load(Commitment *commitment, Cluster *across, const Circuit *circuit, size_t stack,
                   const bool *users);
bool spread_holds(const Commitment *commitment, const Cluster *across, const bool *users);
void spread_free(Spread *spread);
// This rank's share of the cells from `position` on, in a tensor that its team holds.
Values commitment_cells_at(const Commitment *commitment, size_t position);
// Steps through the runs of cells that this team answers for, starting from {0}. What is linear in
// the table is the sum over the teams of what they get from those.
bool commitment_next_kept(const Commitment *commitment, Range *cells);
// Collective over the teams, each of which asks for cells of its own: team t for `wanted[t]`. Gives
// this rank's share of them, in new memory.
Values spread_fetch(const Commitment *commitment, const Range *wanted);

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
