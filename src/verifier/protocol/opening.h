// Proving weighted sums of commitments, by folding and committing again.
//
// In each level a sumcheck binds the rows of every committed table, which folds it to one row. The
// folded rows are stacked and committed, or sent once they are short. Then random columns of the
// old codewords are opened: each gives an evaluation of a folded row, which is one more weighted
// sum. A hiding table's fold gets a random row added first, so that no later level has to hide
// anything.
#pragma once

#include "verifier/protocol/merkle_check.h"
#include "verifier/protocol/protocol.h"

typedef struct {
    size_t ledger; // in the first level
    Code code;
    Digest root, blinder_root;
    Affine sum;
    Ext row_point[LG_MAX_ROWS], blinding;
    // Its claims became one: that the table is `sum` at (column_point, row_point).
    bool reduced;
    Ext column_point[GL_TWO_ADICITY];
    size_t offset, random_offset; // of its folded row and that row's random coefficients
    size_t *positions, position_count;
    Ext sum_weight, *position_weights; // in the next level's sum
} Piece;

typedef struct Level {
    const Format *format;
    const struct Level *previous;
    unsigned number;
    Piece *pieces;
    size_t count;
    size_t folded_length;
} Level;

// The commitments that are opened after the current segment; the masks come last.
Level *opening_first_level(Protocol *protocol);
bool level_is_last(const Level *level);
// The next level, whose one piece is this level's stack of folded rows.
Level *level_next(Protocol *protocol, const Level *level);

// Before a piece's sumcheck.
void piece_begin(Protocol *protocol, const Level *level, Piece *piece, const Digest *blinder_root);
// A reduced piece's sumcheck runs over all its variables: its stack's low ones from the highest
// down, and then the others likewise. This is the variable of a round.
unsigned piece_round_variable(const Protocol *protocol, const Piece *piece, unsigned round);
// It ends at `point`, where the sum of the claims' forms is `form`. The prover sends the table
// there.
void piece_reduce(Protocol *protocol, Piece *piece, const Ext *point, Ext form, const Ext *table);
// After the sumcheck, for a hiding piece: sends the weighted sum of the blinder, and draws
// `blinding`.
void piece_blind(Protocol *protocol, Piece *piece, const Ext *blinder_sum);
// Then: shows the sum of the folded row, which is random by now unless the table is public.
void piece_end(Protocol *protocol, Piece *piece, const Ext *sum);

// After the folded rows are committed or sent: the proof of work, which the prover does on the
// result of `channel_squeeze`, and the positions.
void level_draw_positions(Protocol *protocol, Level *level, const Digest *state,
                          const uint64_t *nonce);
// The columns at a piece's positions, of its table or its blinder. The prover fills `words` and
// `digests` between the two calls; the verifier gets them, checked against the root.
typedef struct {
    MerkleQuery query;
    uint64_t *words;
    Digest *digests;
    size_t digest_count;
} Columns;
Columns columns_prepare(Protocol *protocol, const Piece *piece, const Code *code);
void columns_exchange(Protocol *protocol, Columns *columns, const Digest *root);
// After all columns: the weights that join every piece's sum and evaluations into one sum.
void level_draw_weights(Protocol *protocol, Level *level);

// The point at which a column evaluates the rows.
uint64_t piece_evaluation_point(const Piece *piece, size_t index);
// The weight of each word of a column in the folded row's evaluation, salts aside.
void piece_row_weights(const Piece *piece, Ext *weights);

// The verifier's side of all of it, in opening_verify.c.
void opening_verify(Protocol *protocol);
