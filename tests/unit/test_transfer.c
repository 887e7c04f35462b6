// A large tensor reaches the device in pieces, which no two ranks both read.

// ranks: 2 4
#include <stdlib.h>

#include "tests/support/circuits.h"
#include "tests/support/harness.h"
#include "verifier/circuit/shape.h"
#include "verifier/protocol/public_values.h"

static size_t values_read, largest_read;

static int64_t value_at(size_t element) {
    return (int64_t)(element * 2654435761U % 1000003) - 500000;
}

static Status load_counted(const void *context, size_t first, size_t count, int64_t *values) {
    (void)context;
    for (size_t i = 0; i < count; i++)
        values[i] = value_at(first + i);
    values_read += count;
    largest_read = max_size(largest_read, count);
    return STATUS_OK;
}

static void assert_arrives(const Circuit *circuit, Tensor tensor, size_t count) {
    int64_t *values = ARENA_ALLOC(test_arena(), int64_t, count);
    assert_ok(circuit_read(test_cluster(), circuit, NULL, tensor, values));
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++)
        wrong += values[i] != value_at(i);
    assert_int_equal(wrong, 0);
}

static void private_tensors_are_read_in_shared_pieces(void **state) {
    (void)state;
    static const Shape shapes[] = {{1, {70001}}, {2, {40001, 3}}, {3, {67, 37, 1000}}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const size_t count = shape_elements(&shapes[i]);
        Circuit *circuit = circuit_new(test_arena(), FORMAT_LATEST, UINT64_MAX);
        const Tensor tensor = circuit_private(circuit, shapes[i], load_counted, NULL);
        assert_ok(circuit_finish(circuit));
        values_read = 0;
        assert_arrives(circuit, tensor, count);
        assert_true(values_read <= count / (size_t)test_cluster()->size * 21 / 20);
    }
    assert_true(largest_read <= 1 << 21);
}

static void every_rank_learns_of_a_public_value_past_its_width(void **state) {
    (void)state;
    const Shape shape = {2, {700, 129}};
    const size_t count = shape_elements(&shape);
    int64_t *values = ARENA_ALLOC(test_arena(), int64_t, count);
    assert_ok(load_counted(NULL, 0, count, values));
    Circuit *circuit = circuit_new(test_arena(), FORMAT_LATEST, UINT64_MAX);
    const Tensor tensor = circuit_public(circuit, shape, (Bounds){-500000, 500002}, values);
    assert_ok(circuit_finish(circuit));
    assert_arrives(circuit, tensor, count);
    values[count - 1] = -500001;
    assert_fails(circuit_run(test_cluster(), circuit, NULL), STATUS_BAD_INPUT, "past its width");
}

static void parts_hash_to_the_chunks_of_the_whole(void **state) {
    (void)state;
    enum { LONG = 40 * 4096 + 5 };
    int64_t *values = ARENA_ALLOC(test_arena(), int64_t, LONG);
    assert_ok(load_counted(NULL, 0, LONG, values));
    Circuit *circuit = circuit_new(test_arena(), FORMAT_LATEST, UINT64_MAX);
    circuit_public(circuit, (Shape){1, {3}}, (Bounds){-(1 << 20), 1 << 20}, values);
    circuit_public(circuit, (Shape){1, {LONG}}, (Bounds){-(1 << 20), 1 << 20}, values);
    Digest expected[42] = {blake2s(values, 3 * sizeof *values)};
    for (size_t chunk = 0; chunk < 41; chunk++)
        expected[1 + chunk] =
            blake2s(values + 4096 * chunk, (chunk < 40 ? 4096 : 5) * sizeof *values);
    for (size_t parts = 1; parts <= 64; parts *= 2) {
        const size_t each = public_values_chunks(circuit, IN_HEADER, parts);
        for (size_t index = 0; index * each < COUNT_OF(expected); index++) {
            Digest *got =
                public_values_hash(test_arena(), circuit, IN_HEADER, (Portion){index, parts});
            assert_memory_equal(got, expected + index * each,
                                min_size(each, COUNT_OF(expected) - index * each) * sizeof *got);
        }
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(private_tensors_are_read_in_shared_pieces),
        cmocka_unit_test(every_rank_learns_of_a_public_value_past_its_width),
        cmocka_unit_test(parts_hash_to_the_chunks_of_the_whole),
    };
    return RUN_ON_BACKEND(tests);
}
