// Cutting a wide value into committed digits.
#include <string.h>

#include "verifier/circuit/shape.h"
#include "verifier/lowering/wide_parts.h"

enum { CUT_MAX_DIGITS = 16 };

static DigitKind top_kind(Signedness signedness) {
    return signedness == SIGNED ? DIGIT_TOP_SIGNED : DIGIT_TOP_UNSIGNED;
}

int64_t digit_limit(const Circuit *circuit) {
    return (int64_t)1 << circuit_format(circuit)->digit_bits;
}

static CommitmentId commitment_of(BitRun run) {
    return run.into == DISCARDED ? ADVICE : run.into;
}

// The bits in each of the run's digits but the top one. Wide digits are used only where they make
// fewer, and then as evenly as possible, which keeps their tables small.
static int digit_width(const Circuit *circuit, const Shape *shape, BitRun run) {
    const Format *format = circuit_format(circuit);
    if (run.digit_bits)
        return run.digit_bits;
    const size_t bits = (size_t)run.bits, narrow = (size_t)format->digit_bits;
    const size_t wide = min_size((size_t)format->wide_digit_bits, lg_ceil(shape_size(shape)));
    if (commitment_of(run) != ADVICE || wide <= narrow ||
        div_ceil(bits, wide) == div_ceil(bits, narrow))
        return format->digit_bits;
    return (int)div_ceil(bits, div_ceil(bits, wide));
}

Wide wide_commit_hint(Circuit *circuit, Tensor hint, int shift, BitRun run, Signedness signedness) {
    const Shape shape = circuit_shape(circuit, hint);
    const int digit_bits = digit_width(circuit, &shape, run);
    Wide result = {0};
    int at = 0;
    do {
        const bool top = run.bits - at <= digit_bits;
        const Tensor digit = circuit_digit(
            circuit, commitment_of(run), hint, (unsigned)(shift + at),
            (unsigned)(top ? run.bits - at : digit_bits), top ? top_kind(signedness) : DIGIT_INNER);
        wide_insert(circuit, &result, (Part){digit, (int16_t)at, false});
        at += digit_bits;
    } while (at < run.bits);
    return result;
}

// Commits `tensor >> shift` at the width that its bounds call for.
static Wide commit_rest(Circuit *circuit, Tensor tensor, int shift) {
    const Bounds bounds = circuit_bounds(circuit, tensor);
    const int width = span_width((Span){bounds.low >> shift, bounds.high >> shift});
    const bool is_unsigned = bounds.low >= 0 && width > 1;
    return wide_commit_hint(
        circuit, tensor, shift,
        (BitRun){width - is_unsigned, ADVICE, circuit_format(circuit)->digit_bits},
        is_unsigned ? UNSIGNED : SIGNED);
}

// tensor - the sum of digit_i 2^position_i = 0.
static void require_sum(Circuit *circuit, Tensor tensor, const Wide *digits) {
    Wide difference = wide_of(tensor);
    wide_insert_all(circuit, &difference, digits, 0, true);
    circuit_require_zero(circuit, parts_merge(circuit, circuit_shape(circuit, tensor),
                                              difference.parts, difference.count, 0));
}

Wide wide_split_parts(Circuit *circuit, const Wide *x, int count, int128 limit) {
    Wide result = {.depth = x->depth};
    for (int i = 0; i < x->count; i++) {
        const Part part = x->parts[i];
        if (i >= count || part_magnitude(circuit, part) <= limit) {
            wide_insert(circuit, &result, part);
            continue;
        }
        const Wide digits = commit_rest(circuit, part.tensor, 0);
        require_sum(circuit, part.tensor, &digits);
        wide_insert_all(circuit, &result, &digits, part.shift, part.negated);
    }
    return result;
}

typedef struct {
    int position, bits; // in the whole value
    int run, offset;    // in its run
} Digit;

// A cut under way. `rest` is the value less the digits before `next`, and a multiple of that
// digit's power of two: no part of it has a lower shift.
typedef struct {
    Circuit *circuit;
    Shape shape;
    const BitRun *runs;
    Wide *pieces;
    Digit digits[CUT_MAX_DIGITS];
    int count, next, total_bits;
    Signedness top;
    Wide rest;
} Cut;

static DigitKind kind_of(const Cut *cut, int digit) {
    return digit == cut->count - 1 ? top_kind(cut->top) : DIGIT_INNER;
}

// Commits the digits from the next one up to `end`, of `source`, which starts at bit `base`.
// Returns their sum.
static Wide commit_digits(Cut *cut, Tensor source, int base, int end) {
    Wide sum = {0};
    for (; cut->next < end; cut->next++) {
        const Digit at = cut->digits[cut->next];
        const DigitKind kind = kind_of(cut, cut->next);
        const Tensor digit = circuit_digit(cut->circuit, commitment_of(cut->runs[at.run]), source,
                                           (unsigned)(at.position - base), (unsigned)at.bits, kind);
        wide_insert(cut->circuit, &sum, (Part){digit, (int16_t)(at.position - base), false});
        wide_insert(cut->circuit, &cut->pieces[at.run], (Part){digit, (int16_t)at.offset, false});
    }
    return sum;
}

static int parts_below(const Wide *x, int position) {
    int count = 0;
    while (count < x->count && x->parts[count].shift < position)
        count++;
    return count;
}

// Whether the digits before `end` and their carry fit one equation. A carry's digits reach up to
// twice its bounds, and twice the digits' power of two.
static bool can_carry(const Cut *cut, int end) {
    const int base = cut->digits[cut->next].position, position = cut->digits[end].position;
    const int count = parts_below(&cut->rest, position);
    return position - base <= EQUATION_MAX_BITS - 4 &&
           parts_magnitude(cut->circuit, cut->rest.parts, count, base) <= PART_LIMIT / 2;
}

// Commits as many of the lowest digits as one equation allows, and their carry.
static void carry_low_digits(Cut *cut) {
    Circuit *circuit = cut->circuit;
    int end = cut->next + 1;
    if (!can_carry(cut, end))
        cut->rest = wide_split_parts(circuit, &cut->rest,
                                     parts_below(&cut->rest, cut->digits[end].position),
                                     digit_limit(circuit));
    while (end + 1 < cut->count && can_carry(cut, end + 1))
        end++;
    const int base = cut->digits[cut->next].position, position = cut->digits[end].position;
    const int count = parts_below(&cut->rest, position);
    const Tensor low = parts_merge(circuit, cut->shape, cut->rest.parts, count, base);
    Wide sum = commit_digits(cut, low, base, end);
    const Wide carry = commit_rest(circuit, low, position - base);
    wide_insert_all(circuit, &sum, &carry, position - base, false);
    require_sum(circuit, low, &sum);

    cut->rest.count -= count;
    memmove(cut->rest.parts, cut->rest.parts + count, (size_t)cut->rest.count * sizeof(Part));
    wide_insert_all(circuit, &cut->rest, &carry, position, false);
}

// Only the top digit is left, but the bounds lie too far above it for one equation. So the rest is
// cut at its full width, and every digit above the top one must be zero.
static void drop_high_digits(Cut *cut) {
    Circuit *circuit = cut->circuit;
    const Digit top = cut->digits[cut->next];
    const int64_t offset = cut->top == SIGNED ? (int64_t)1 << (top.bits - 1) : 0;
    Wide rest = {0}, pieces[2];
    wide_insert_all(circuit, &rest, &cut->rest, -top.position, false);
    rest = wide_add_constant(circuit, rest, offset, 0);
    const BitRun runs[] = {{top.bits, ADVICE}, {wide_width(circuit, &rest) - top.bits, ADVICE}};
    wide_cut(circuit, rest, runs, 2, SIGNED, pieces);
    for (int i = 0; i < pieces[1].count; i++) {
        // Twice a digit is a bit only if it is 0. In this form an honest prover refuses the sample.
        const Tensor twice = circuit_linear(circuit, &(Term){pieces[1].parts[i].tensor, 2}, 1, 0);
        circuit_require_equal(circuit, twice,
                              circuit_digit(circuit, ADVICE, twice, 0, 1, DIGIT_TOP_UNSIGNED));
    }
    cut->rest =
        wide_shift(circuit, wide_add_constant(circuit, pieces[0], -offset, 0), top.position);
}

static bool plan_digits(Cut *cut, int run_count) {
    for (int run = 0; run < run_count; run++) {
        const int bits = cut->runs[run].bits;
        const int digit_bits = digit_width(cut->circuit, &cut->shape, cut->runs[run]);
        if (cut->total_bits + bits > WIDE_MAX_BITS + 2)
            return false;
        for (int offset = 0; offset < bits; offset += digit_bits) {
            const int width = bits - offset < digit_bits ? bits - offset : digit_bits;
            cut->digits[cut->count++] = (Digit){cut->total_bits + offset, width, run, offset};
        }
        cut->total_bits += bits;
    }
    return cut->count > 0;
}

// value - the higher digits lies in the range of the lowest. Only one digit can be left out so: of
// two, either could be any field element.
static void cut_without_lowest(Cut *cut, Tensor value) {
    cut->next = 1;
    const Wide higher = commit_digits(cut, value, 0, cut->count);
    Wide lowest = wide_of(value);
    wide_insert_all(cut->circuit, &lowest, &higher, 0, true);
    circuit_require_range(cut->circuit,
                          parts_merge(cut->circuit, cut->shape, lowest.parts, lowest.count, 0),
                          value, (unsigned)cut->digits[0].bits, kind_of(cut, 0));
}

static void cut_all(Cut *cut) {
    while (!circuit_refused(cut->circuit)) {
        const int base = cut->digits[cut->next].position;
        if (cut->total_bits - base <= EQUATION_MAX_BITS &&
            parts_magnitude(cut->circuit, cut->rest.parts, cut->rest.count, base) <= PART_LIMIT) {
            const Tensor rest =
                parts_merge(cut->circuit, cut->shape, cut->rest.parts, cut->rest.count, base);
            if (circuit_format(cut->circuit)->virtual_remainders && cut->next == 0 &&
                cut->runs[cut->digits[0].run].into == DISCARDED) {
                cut_without_lowest(cut, rest);
                return;
            }
            const Wide sum = commit_digits(cut, rest, base, cut->count);
            require_sum(cut->circuit, rest, &sum);
            return;
        }
        if (cut->next + 1 < cut->count)
            carry_low_digits(cut);
        else
            drop_high_digits(cut);
    }
}

void wide_cut(Circuit *circuit, Wide x, const BitRun *runs, int count, Signedness top,
              Wide *pieces) {
    Cut cut = {circuit, wide_shape(circuit, &x), runs, pieces, .top = top, .rest = x};
    memset(pieces, 0, (size_t)count * sizeof *pieces);
    if (plan_digits(&cut, count))
        cut_all(&cut);
    else
        wide_refuse(circuit);
    for (int i = 0; i < count; i++)
        if (pieces[i].count == 0)
            pieces[i] = wide_constant(circuit, cut.shape, 0);
}

Wide wide_recommit(Circuit *circuit, Wide x) {
    const int width = wide_width(circuit, &x);
    const bool is_unsigned = width > 1 && wide_is_nonnegative(circuit, &x);
    Wide digits;
    wide_cut(circuit, x, &(BitRun){width - is_unsigned, ADVICE}, 1, is_unsigned ? UNSIGNED : SIGNED,
             &digits);
    return digits;
}

// x = 0 as an integer. Zero in the field shows that only if x is smaller than the field, so a wider
// x is committed as digits, and each of those must be zero.
void wide_require_zero(Circuit *circuit, Wide x) {
    if (parts_magnitude(circuit, x.parts, x.count, 0) <= PART_LIMIT) {
        circuit_require_zero(circuit, wide_tensor(circuit, x));
        return;
    }
    const Wide digits = wide_recommit(circuit, x);
    for (int i = 0; i < digits.count; i++)
        circuit_require_zero(circuit, digits.parts[i].tensor);
}
