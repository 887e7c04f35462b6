// The Reed-Solomon code under each commitment, and the soundness that it gives.
//
// A table is cut into `rows` rows of 2^lg_columns elements. Each row, followed by `random` random
// coefficients, is a polynomial, evaluated at 2^lg_codeword roots of unity. A column is a leaf.
#pragma once

#include "kernels/arith/extension.h"
#include "verifier/format.h"

typedef struct {
    unsigned lg_columns, lg_rows, lg_codeword; // lg_rows is rounded up
    size_t rows;
    size_t lanes; // words an element: 1, or 3 for the extension
    size_t random;
    size_t queries;
    const Format *format;
} Code;

// For a table that the prover commits to before any challenge on it, and that stays hidden through
// `openings` proofs.
Code code_for_cells(const Format *format, size_t length, size_t openings);
// For a proof's masks: a single row, which takes no folding, and so no masked message.
Code code_for_masks(const Format *format, size_t count);
// For the folded table of an opening's `level`-th round, from 1 on.
Code code_for_fold(const Format *format, size_t length, unsigned level);
// For the random row that hides the fold of a hiding table.
Code code_for_blinder(const Code *hidden);

size_t code_message_length(const Code *code);
size_t code_leaf_words(const Code *code);
// The weakest of its query round and its folding rounds.
double code_security_bits(const Code *code);
// Of a round that fails for at most `bad` challenges.
double challenge_security_bits(double bad);
