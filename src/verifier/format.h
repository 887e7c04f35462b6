// Every constant that shapes a proof or a commitment. A released format is never edited: a change
// to what is sent or checked is a new row of the table in format.c.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// The same in all formats, since they size arrays.
enum {
    // Every block of a stacked table starts at a multiple of 2^this, so that it splits evenly over
    // the most ranks that a proof may use.
    LG_BLOCK_ALIGN = 10,
    LG_MAX_TREES = 3, // a segment's lookups are cut into at most 2^this trees of one height
    MAX_TREES = 1 << LG_MAX_TREES,
    LINEAR_MAX_TERMS = 8,  // in one tensor; `circuit_linear` nests longer sums
    LG_MAX_AXIS = 26,      // also the challenges that weigh a table's columns
    LG_MAX_POSITIONS = 34, // of one tensor; also the challenges of the identity relation
    MAX_VARIABLES = 48,    // of any stacked table
    LG_MAX_ROWS = 12,      // of a committed table
    SALT_WORDS = 4,        // in each leaf of a commitment that hides
};

typedef struct {
    unsigned version;
    // These keep one format's hashes apart from another's.
    const char *protocol_name, *model_id_name, *data_id_name;

    // ---- The lowering ----
    int digit_bits;        // of a committed digit, and so of the largest range table
    int product_max_depth; // an operand that rests on so many products is committed again
    int sum_max_parts;     // and so is a wide integer of more parts
    // A named digit of more cells than this, and than a segment, has its range checked in runs of
    // rows, so many to a segment.
    size_t min_split_cells, runs_per_segment;
    // Advice in a tensor of 2^k cells may have digits of k bits, up to this many: a range table
    // then costs no more than one of the digits that it saves.
    int wide_digit_bits;
    // The lowest digit of a cut, if nothing else uses it, is not committed: its range is checked on
    // what the other digits leave.
    bool virtual_remainders;
    // A digit that is a table's key has no range check of its own.
    bool keys_imply_ranges;
    // A matrix whose rows are far from a power of two is committed as several, side by side.
    bool splits_matrices;
    // Plain SGD holds the targets of a cross-entropy to a distribution, as tuning always does.
    bool constrains_targets;

    // ---- The codes. Rates are in sixteenths. ----
    unsigned security_bits, grinding_bits;
    unsigned lg_rows, lg_fold_rows; // into which a table of cells, and a folded one, is cut
    unsigned lg_max_cells;          // of a commitment; its codeword must fit the roots of unity
    unsigned lg_max_columns;        // a table with longer rows gets more, up to 2^LG_MAX_ROWS
    size_t rate, low_rate;          // the most, for cells, and for small tables and the masks
    // Under 2^this words the encoding costs little, and the low rate shortens the proof.
    unsigned lg_small_table;
    // About the columns that one opening reveals. Rows shorter than their random coefficients would
    // be mostly overhead.
    unsigned lg_columns_per_opening;
    unsigned lg_first_fold_blowup, lg_later_fold_blowup;
    size_t clear_length; // a folded table this short is sent instead of committed

    // ---- The transcript ----
    size_t chunk_values; // public tensors are hashed in chunks of so many
    // Runs of segments are proved apart, each with a transcript of its own: see protocol/fork.h.
    bool has_forks;
    size_t segments_per_fork; // unless a proof names its own size of fork
    // A commitment's claims become one evaluation before it is opened.
    bool reduces_claims;
    // The hash that the proof of work tests has zero bits. If it also gave positions, the first of
    // them would be known in advance, and that query would test nothing.
    bool discards_work_hash;
} Format;

extern const Format FORMAT_1, FORMAT_2;
// What the prover writes unless it is told otherwise.
#define FORMAT_LATEST (&FORMAT_2)

// NULL if this release has no such format.
const Format *format_of(unsigned version);
