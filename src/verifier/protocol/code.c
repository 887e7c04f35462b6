#include "verifier/protocol/code.h"

#include <math.h>

#include "verifier/circuit/parts.h"

size_t code_message_length(const Code *code) {
    return pow2(code->lg_columns) + code->random;
}

size_t code_leaf_words(const Code *code) {
    return code->rows * code->lanes + (code->random ? SALT_WORDS : 0);
}

// Within the unique-decoding radius, a word that is not the claimed codeword agrees with it on at
// most (1 + rate) / 2 of its positions. The quotient is exact.
static double query_pass_chance(const Code *code) {
    const size_t codeword = pow2(code->lg_codeword);
    return (double)(codeword + code_message_length(code)) / (double)(2 * codeword);
}

// By IEEE multiplication alone, so that every machine finds the same number.
static size_t queries_needed(const Code *code) {
    size_t queries = 0;
    double chance = ldexp(1, (int)(code->format->security_bits - code->format->grinding_bits));
    for (; chance > 1; queries++)
        chance *= query_pass_chance(code);
    return queries;
}

static Code cut_into_rows(const Format *format, size_t length, size_t lanes, size_t least_columns,
                          unsigned lg_rows) {
    Code code = {.lanes = lanes, .format = format};
    code.lg_columns = lg_ceil(
        max_size(max_size(least_columns, pow2(LG_BLOCK_ALIGN)), div_ceil(length, pow2(lg_rows))));
    code.rows = div_ceil(length, pow2(code.lg_columns));
    code.lg_rows = lg_ceil(code.rows);
    return code;
}

// Grows the random coefficients until they cover every column that the openings can reveal. More
// of them raise the rate, and so the queries; false if the rate passes `sixteenths` / 16 first.
static bool cover_openings(Code *code, size_t openings, size_t sixteenths) {
    for (code->random = 0; 16 * code_message_length(code) <= sixteenths << code->lg_codeword;) {
        code->queries = queries_needed(code);
        if (code->random >= openings * code->queries)
            return true;
        code->random = round_up(openings * code->queries, pow2(LG_BLOCK_ALIGN));
    }
    return false;
}

static Code shortest_codeword(Code code, size_t openings, size_t sixteenths) {
    code.lg_codeword = code.lg_columns + 1;
    while (!cover_openings(&code, openings, sixteenths))
        code.lg_codeword++;
    return code;
}

Code code_for_cells(const Format *format, size_t length, size_t openings) {
    const size_t least_columns = min_size(length, openings << format->lg_columns_per_opening);
    const bool small = length < pow2(format->lg_small_table) && openings <= 1;
    unsigned lg_rows = format->lg_rows;
    while (lg_rows < LG_MAX_ROWS && lg_ceil(length) > lg_rows + format->lg_max_columns)
        lg_rows++;
    return shortest_codeword(cut_into_rows(format, length, 1, least_columns, lg_rows), openings,
                             small ? format->low_rate : format->rate);
}

Code code_for_masks(const Format *format, size_t count) {
    return shortest_codeword(cut_into_rows(format, count, EXT_DEGREE, 0, 0), 1, format->low_rate);
}

// Each level is smaller than the last, and can afford a lower rate.
Code code_for_fold(const Format *format, size_t length, unsigned level) {
    Code code = cut_into_rows(format, length, EXT_DEGREE, 0, format->lg_fold_rows);
    code.lg_codeword = code.lg_columns +
                       (level == 1 ? format->lg_first_fold_blowup : format->lg_later_fold_blowup);
    code.queries = queries_needed(&code);
    return code;
}

Code code_for_blinder(const Code *hidden) {
    Code code = *hidden;
    code.rows = 1;
    code.lg_rows = 0;
    code.lanes = EXT_DEGREE;
    return code;
}

double challenge_security_bits(double bad) {
    return EXT_DEGREE * log2((double)GL_P) - log2(bad);
}

// A fold fails for one challenge a codeword position (correlated agreement within unique decoding),
// and its sumcheck round for two more.
double code_security_bits(const Code *code) {
    if (code->lg_codeword > GL_TWO_ADICITY) // the field has too few points for it
        return 0;
    return fmin(code->format->grinding_bits - (double)code->queries * log2(query_pass_chance(code)),
                challenge_security_bits((double)pow2(code->lg_codeword) + 2));
}
