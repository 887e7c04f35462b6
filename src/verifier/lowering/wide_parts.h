// What the files behind wide.h share.
#pragma once

#include "verifier/lowering/wide.h"

// No part is larger, so a part minus its own digits, which reach 2^62, is within CIRCUIT_LIMIT.
#define PART_LIMIT (((int64_t)1 << 62) - ((int64_t)1 << 32))
enum { EQUATION_MAX_BITS = 62 }; // of the digits in one equation

// ---- wide_parts.c ----

typedef struct {
    int128 low, high;
} Span;

// The greatest size of the parts' sum, divided by 2^base.
int128 parts_magnitude(const Circuit *circuit, const Part *parts, int count, int base);
int128 part_magnitude(const Circuit *circuit, Part part);
int128 wide_largest_part(const Circuit *circuit, const Wide *x);
int span_width(Span span);
Wide wide_refuse(Circuit *circuit);
void wide_insert(Circuit *circuit, Wide *x, Part part);
// Adds +-more * 2^shift.
void wide_insert_all(Circuit *circuit, Wide *x, const Wide *more, int shift, bool negated);
// The parts' sum, divided by 2^base, which the caller has found to be within the limit.
Tensor parts_merge(Circuit *circuit, Shape shape, const Part *parts, int count, int base);
// Merges neighbouring parts while they stay within `limit`.
Wide wide_compact(Circuit *circuit, const Wide *x, int128 limit);

// ---- wide_digits.c ----

// The size that no digit passes.
int64_t digit_limit(const Circuit *circuit);
// Replaces by their digits those of the first `count` parts that are past `limit`.
Wide wide_split_parts(Circuit *circuit, const Wide *x, int count, int128 limit);
// The same value as digits, which rest on nothing.
Wide wide_recommit(Circuit *circuit, Wide x);
