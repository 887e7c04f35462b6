// Factored vectors of weights against their values, written out one by one.
#include "tests/support/circuits.h"
#include "tests/support/harness.h"
#include "verifier/protocol/form.h"

enum { BITS = 17, MAX_COUNT = 5000 };

static uint64_t drawn;

static Ext any_element(void) {
    return (Ext){{(uint64_t)test_draw(&drawn, INT64_MAX), (uint64_t)test_draw(&drawn, INT64_MAX),
                  (uint64_t)test_draw(&drawn, INT64_MAX)}};
}

typedef struct {
    Vector *vector;
    Ext *expected;
} Known;

static Known window(size_t first, size_t count) {
    Point point = {.arena = test_arena()};
    for (size_t bit = 0; bit < BITS; bit++)
        point.coordinates[bit] = any_element();
    const Known known = {point_window(&point, 0, BITS, first, count),
                         ARENA_ALLOC(test_arena(), Ext, count)};
    for (size_t i = 0; i < count; i++) {
        known.expected[i] = ext_of(1);
        for (size_t bit = 0; bit < BITS; bit++) {
            const Ext z = point.coordinates[bit];
            known.expected[i] =
                ext_mul(known.expected[i], (first + i) >> bit & 1 ? z : ext_sub(ext_of(1), z));
        }
    }
    return known;
}

static void assert_same(Ext got, Ext expected) {
    assert_memory_equal(&got, &expected, sizeof got);
}

static void check(Known a, Known b) {
    static int64_t integers[MAX_COUNT];
    Ext total = ext_of(0), dot = total, applied = total;
    for (size_t i = 0; i < a.vector->count; i++) {
        integers[i] = test_draw(&drawn, 1LL << 62) - (1LL << 61);
        total = ext_add(total, a.expected[i]);
        dot = ext_mul_add(a.expected[i], b.expected[i], dot);
        applied = ext_mul_add(a.expected[i], ext_of_signed(integers[i]), applied);
    }
    Vector *kept = vector_keep(test_arena(), a.vector, test_draw(&drawn, 1));
    assert_same(vector_total(a.vector), total);
    assert_same(vector_dot(a.vector, b.vector), dot);
    assert_same(vector_dot(b.vector, kept), dot);
    assert_same(vector_apply(kept, integers), applied);
    assert_memory_equal(vector_values(a.vector), a.expected, a.vector->count * sizeof(Ext));
}

static Known shifted(Known whole, int64_t first, size_t count) {
    const Known known = {vector_window(test_arena(), whole.vector, first, count),
                         ARENA_ALLOC(test_arena(), Ext, count)};
    for (int64_t i = 0; i < (int64_t)count; i++)
        if (first + i >= 0 && first + i < (int64_t)whole.vector->count)
            known.expected[i] = whole.expected[first + i];
    return known;
}

static void a_window_is_zero_outside_its_vector(void **state) {
    (void)state;
    static const int64_t firsts[] = {-4000, -300, -1, 0, 1, 700, 4000};
    for (size_t f = 0; f < COUNT_OF(firsts); f++)
        for (size_t count = 100; count < MAX_COUNT; count *= 5) {
            const Known once = shifted(window(7, 1773), firsts[f], count);
            check(shifted(once, -3, count), window(0, count));
            check(once, window(5, count));
        }
}

static void windows_and_their_products(void **state) {
    (void)state;
    static const size_t counts[] = {1, 128, 129, 256, 1773, MAX_COUNT};
    for (size_t c = 0; c < COUNT_OF(counts); c++) {
        const size_t count = counts[c], firsts[] = {0, 1, 1024, 50257, pow2(BITS) - count};
        for (size_t f = 0; f < COUNT_OF(firsts); f++) {
            const Known a = window(firsts[f], count);
            const Known b = window(firsts[(f + c) % COUNT_OF(firsts)], count);
            const Known product = {vector_product(test_arena(), a.vector, b.vector),
                                   ARENA_ALLOC(test_arena(), Ext, count)};
            for (size_t i = 0; i < count; i++)
                product.expected[i] = ext_mul(a.expected[i], b.expected[i]);
            check(product, a);
            check(a, b);
            check(b, product);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(windows_and_their_products),
                                       cmocka_unit_test(a_window_is_zero_outside_its_vector)};
    return RUN_ON_HOST(tests);
}
