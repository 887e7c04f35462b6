// Provers that cheat where the second format saves a digit or a range check.
#include "tests/support/circuits.h"
#include "tests/support/harness.h"
#include "verifier/circuit/parts.h"
#include "verifier/lowering/wide.h"

static Circuit *new_circuit(uint64_t segment_cells) {
    return circuit_new(test_arena(), &FORMAT_2, segment_cells);
}

static Tensor public_line(Circuit *circuit, const int64_t *values, int64_t count, unsigned bits) {
    const int64_t half = (int64_t)pow2(bits - 1);
    return circuit_public(circuit, (Shape){1, {count}}, (Bounds){-half, half - 1}, values);
}

// The nth tensor of its kind.
static Tensor find(const Circuit *circuit, TensorKind kind, int nth) {
    for (Tensor t = 1; (size_t)t < circuit->tensors.count; t++)
        if (tensor_info(circuit, t)->kind == kind && nth-- == 0)
            return t;
    return NO_TENSOR;
}

// x = a discarded run + 2^low_bits high.
static Circuit *cut_off(const int64_t *values, int64_t count, int low_bits, int high_bits) {
    Circuit *c = new_circuit(UINT64_MAX);
    const Tensor x = public_line(c, values, count, (unsigned)(low_bits + high_bits));
    Wide pieces[2];
    wide_cut(c, wide_of(x), (BitRun[]){{low_bits, DISCARDED}, {high_bits, ADVICE}}, 2, SIGNED,
             pieces);
    assert_ok(circuit_finish(c));
    assert_accepted(c);
    return c;
}

// Each wrong high digit leaves a remainder just outside the range: -1, and 2^bits. The prover looks
// up either that one, or the honest remainder, which is in range but is not what the digit leaves.
static void a_remainder_holds_the_digit_above_it(void **state) {
    (void)state;
    static const int widths[] = {1, 7, 16};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        const int64_t size = (int64_t)pow2((unsigned)widths[i]), values[] = {size - 1, -size, 0};
        Circuit *c = cut_off(values, COUNT_OF(values), widths[i], 3);
        const Tensor high = find(c, TENSOR_CELLS, 0), rest = find(c, TENSOR_REMAINDER, 0);
        assert_int_equal(find(c, TENSOR_CELLS, 1), NO_TENSOR);
        assert_caught(c, &(Fault){high, 0, 1}, 1, BY_RANGES);
        assert_caught(c, &(Fault){high, 1, -1}, 1, BY_RANGES);
        assert_caught(c, (Fault[]){{high, 0, 1}, {rest, 0, size}}, 2, BY_RELATIONS);
        assert_caught(c, (Fault[]){{high, 1, -1}, {rest, 1, -size}}, 2, BY_RELATIONS);
    }
}

// Of a discarded run of three digits, the upper two are committed and have checks of their own.
static void only_the_lowest_digit_is_left_out(void **state) {
    (void)state;
    static const int64_t values[] = {0};
    Circuit *c = cut_off(values, 1, 34, 3);
    const Tensor second = find(c, TENSOR_CELLS, 0), third = find(c, TENSOR_CELLS, 1),
                 high = find(c, TENSOR_CELLS, 2);
    assert_int_equal(find(c, TENSOR_REMAINDER, 1), NO_TENSOR);
    assert_caught(c, (Fault[]){{second, 0, 1 << 16}, {third, 0, -1}}, 2, BY_RANGES);
    assert_caught(c, (Fault[]){{third, 0, 4}, {high, 0, -1}}, 2, BY_RANGES);
}

// The product's sumcheck must hang on the remainder's lookup, which is all that refers to it.
static void a_product_under_a_remainder_is_checked(void **state) {
    (void)state;
    static const int64_t values[] = {3, -2, 1};
    Circuit *c = new_circuit(UINT64_MAX);
    const Tensor x = test_digit(c, ADVICE, (Shape){1, {3}}, values, 3);
    const Tensor square = circuit_product(c, x, x);
    circuit_require_range(c, square, square, 4, DIGIT_TOP_UNSIGNED);
    assert_ok(circuit_finish(c));
    assert_accepted(c);
    assert_caught(c, &(Fault){x, 0, -7}, 1, BY_RANGES);
    assert_caught(c, (Fault[]){{x, 0, -7}, {square, 0, -7}}, 2, BY_RELATIONS);
}

// A tensor of 2^17 cells has digits of 17 bits, where a smaller one would have three digits.
static void wide_digits_have_their_exact_width(void **state) {
    (void)state;
    enum { BITS = 17, SIZE = 1 << BITS };
    static int64_t values[SIZE] = {0, SIZE - 1};
    Circuit *c = new_circuit(UINT64_MAX);
    Wide digits;
    wide_cut(c, wide_of(public_line(c, values, SIZE, 2 * BITS)), &(BitRun){2 * BITS, ADVICE}, 1,
             SIGNED, &digits);
    assert_ok(circuit_finish(c));
    assert_int_equal(digits.count, 2);
    const Tensor low = digits.parts[0].tensor, high = digits.parts[1].tensor;
    assert_accepted(c);
    assert_caught(c, (Fault[]){{low, 0, SIZE}, {high, 0, -1}}, 2, BY_RANGES);
    assert_caught(c, (Fault[]){{low, 1, -SIZE}, {high, 1, 1}}, 2, BY_RANGES);
}

// Other proofs take a named commitment's digits to be of 16 bits.
static void named_digits_are_never_wide(void **state) {
    (void)state;
    Circuit *c = new_circuit(UINT64_MAX);
    const CommitmentId named = circuit_commitment(c, (CommitmentSpec){0});
    const Tensor source = test_private(c, (Shape){1, {1 << 22}}, NULL);
    assert_int_equal(wide_commit_hint(c, source, 0, (BitRun){22, named}, SIGNED).count, 2);
    assert_int_equal(wide_commit_hint(c, source, 0, (BitRun){22, ADVICE}, SIGNED).count, 1);
    circuit_digit(c, named, source, 0, 17, DIGIT_INNER);
    assert_fails(circuit_finish(c), STATUS_BAD_INPUT, "impossible width");
}

// A digit in [-4, 4) that is zero, and a table of zeros: the lookup objects to nothing but a key
// outside its rows.
typedef struct {
    Circuit *circuit;
    Tensor digit;
} Keyed;

static const int64_t ZEROS[64];

static Keyed keyed(uint64_t segment_cells) {
    Circuit *c = new_circuit(segment_cells);
    return (Keyed){c, test_digit(c, ADVICE, (Shape){1, {2}}, ZEROS, 3)};
}

static Tensor affine(Keyed it, int64_t times, int64_t plus) {
    return circuit_linear(it.circuit, &(Term){it.digit, times}, 1, plus);
}

static void look_up(Keyed it, Tensor key, int64_t rows) {
    circuit_lookup(it.circuit, public_line(it.circuit, ZEROS, rows, 2), key);
    assert_ok(circuit_finish(it.circuit));
    assert_accepted(it.circuit);
}

static void assert_range_holds(Keyed it) {
    assert_caught(it.circuit, &(Fault){it.digit, 1, 4}, 1, BY_RANGES);
    assert_caught(it.circuit, &(Fault){it.digit, 1, -5}, 1, BY_RANGES);
}

static void a_lookup_is_the_range_check_of_its_key(void **state) {
    (void)state;
    const Keyed all = keyed(UINT64_MAX), fewer = keyed(UINT64_MAX);
    look_up(all, affine(all, 1, 4), 8);
    assert_int_equal(all.circuit->segments.items[0].lookups.count, 1);
    assert_range_holds(all);

    // Row 5 would be in the table's padding.
    look_up(fewer, affine(fewer, 1, 2), 5);
    assert_int_equal(fewer.circuit->segments.items[0].lookups.count, 1);
    assert_caught(fewer.circuit, &(Fault){fewer.digit, 1, 3}, 1, BY_RANGES);
    assert_caught(fewer.circuit, &(Fault){fewer.digit, 1, -3}, 1, BY_RANGES);
}

static void a_row_past_the_range_keeps_the_check(void **state) {
    (void)state;
    for (int64_t offset = 4; offset <= 5; offset++) {
        const Keyed it = keyed(UINT64_MAX);
        look_up(it, affine(it, 1, offset), 9);
        assert_range_holds(it);
    }
}

// Each key has a row for a digit that is out of range.
static void a_key_of_another_form_keeps_the_check(void **state) {
    (void)state;
    Keyed it = keyed(UINT64_MAX);
    look_up(it, affine(it, -1, 4), 8);
    assert_range_holds(it);

    it = keyed(UINT64_MAX);
    look_up(it, affine(it, 0, 4), 8);
    assert_range_holds(it);

    it = keyed(UINT64_MAX);
    const Tensor other = test_digit(it.circuit, ADVICE, (Shape){1, {2}}, ZEROS, 3);
    look_up(it, circuit_linear(it.circuit, (Term[]){{it.digit, 1}, {other, 1}}, 2, 4), 8);
    assert_caught(it.circuit, (Fault[]){{it.digit, 1, 4}, {other, 1, -4}}, 2, BY_RANGES);
    assert_caught(it.circuit, (Fault[]){{it.digit, 1, -4}, {other, 1, 4}}, 2, BY_RANGES);

    it = keyed(UINT64_MAX);
    const View first_twice = {{1, {2}}, {{BROADCAST}}};
    look_up(it, circuit_view(it.circuit, affine(it, 1, 4), &first_twice), 8);
    assert_range_holds(it);
}

// The lookup that stands in for a range is made on the digit plus a constant, which this key is
// not.
static void a_multiple_of_a_digit_finds_its_own_row(void **state) {
    (void)state;
    static const int64_t digits[] = {1, -2}, table[] = {0, 1, 2, 3, 4, 5, 6, 7};
    Circuit *c = new_circuit(UINT64_MAX);
    const Keyed it = {c, test_digit(c, ADVICE, (Shape){1, {2}}, digits, 3)};
    const Tensor found = circuit_lookup(c, public_line(c, table, 8, 4), affine(it, -1, 4));
    assert_ok(circuit_finish(c));
    assert_accepted(c);
    assert_caught(c, (Fault[]){{found, 0, 5 - 3}, {found, 1, 2 - 6}}, 2, BY_RANGES);
}

// The first digit has no lookup of its own until its segment ends.
static void a_lookup_spares_only_its_own_key(void **state) {
    (void)state;
    for (int cuts = 0; cuts < 2; cuts++) {
        const Keyed it = keyed(1);
        if (cuts)
            circuit_allow_cut(it.circuit);
        const Keyed next = {it.circuit, test_digit(it.circuit, ADVICE, (Shape){1, {2}}, ZEROS, 3)};
        look_up(next, affine(next, 1, 4), 8);
        assert_int_equal(it.circuit->segments.count, 1 + cuts);
        assert_range_holds(it);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_remainder_holds_the_digit_above_it),
        cmocka_unit_test(only_the_lowest_digit_is_left_out),
        cmocka_unit_test(a_product_under_a_remainder_is_checked),
        cmocka_unit_test(wide_digits_have_their_exact_width),
        cmocka_unit_test(named_digits_are_never_wide),
        cmocka_unit_test(a_lookup_is_the_range_check_of_its_key),
        cmocka_unit_test(a_row_past_the_range_keeps_the_check),
        cmocka_unit_test(a_key_of_another_form_keeps_the_check),
        cmocka_unit_test(a_multiple_of_a_digit_finds_its_own_row),
        cmocka_unit_test(a_lookup_spares_only_its_own_key),
    };
    return RUN_ON_HOST(tests);
}
