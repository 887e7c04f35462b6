// Provers that cheat in one slice of a node that is larger than a segment.
// labels: slow
#include <string.h>

#include "files/samples.h"
#include "tests/support/cases.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"

// Slices of 32, 32 and 6 rows.
enum { ROWS = 70, COLUMNS = 128, SLICES = 3, SEGMENT_CELLS = 1 << 12 };

static Status read_weight(const void *source, const Node *node, size_t first, size_t count,
                          int64_t *values) {
    (void)source, (void)node;
    for (size_t i = 0; i < count; i++)
        values[i] = (int64_t)((first + i) * 5 % 13) - 6;
    return STATUS_OK;
}

// `ending` makes y from the scores z.
static Case *case_with(const char *ending) {
    Arena *arena = test_arena();
    Case *it = case_about(arena_printf(arena,
                                       "input x shape=%d,2 scale=2 bits=6\n"
                                       "weight w shape=%d,2 scale=2 bits=6\nlinear z x w\n"
                                       "%s\noutput o y",
                                       ROWS, COLUMNS, ending),
                          NULL, CLAIM_INFERENCE);
    Claim *claim = &it->claim;
    claim->weights.read = read_weight;
    claim->samples = claim->batch = 1;
    claim->segment_cells = SEGMENT_CELLS;
    ports_allocate(arena, &claim->inputs, 1);
    ports_allocate(arena, &claim->outputs, 1);
    for (size_t i = 0; i < (size_t)2 * ROWS; i++)
        claim->inputs.values[0][i] = (int64_t)(i * 7 % 11) - 5;
    case_lower(it);
    return it;
}

// Each row's scores are rounded, and only the place of the best is shown.
static Case *sliced_case(void) {
    return case_with("rescale r z scale=2 bits=8\nargmax y r axis=1");
}

static size_t find_cells(const Case *it, const char *label, Tensor *found, size_t most) {
    size_t count = 0;
    for (Tensor t = 1; (size_t)t < it->circuit->tensors.count; t++)
        if (tensor_info(it->circuit, t)->kind == TENSOR_CELLS && strstr(label_of(it, t), label)) {
            assert_true(count < most);
            found[count++] = t;
        }
    return count;
}

static void each_slice_goes_through_the_chain_before_the_next_begins(void **state) {
    (void)state;
    Case *it = sliced_case();
    Tensor rounded[SLICES] = {0}, choices[3 * SLICES] = {0};
    assert_int_equal(find_cells(it, "node \"r\"", rounded, SLICES), SLICES);
    assert_int_equal(find_cells(it, "node \"y\"", choices, COUNT_OF(choices)), COUNT_OF(choices));
    assert_true(choices[2] < rounded[1] && choices[5] < rounded[2]);
    assert_true(it->circuit->forks.count > 1);
    assert_ok(prove_and_verify(it, NULL, 0));
}

static void a_changed_cell_of_any_slice_is_rejected(void **state) {
    (void)state;
    Case *it = sliced_case();
    Tensor cells[4 * SLICES] = {0};
    const size_t count = find_cells(it, "node", cells, COUNT_OF(cells));
    assert_int_equal(count, COUNT_OF(cells));
    for (size_t i = 0; i < count; i++) {
        const size_t last = shape_elements(&tensor_info(it->circuit, cells[i])->shape) - 1;
        expect_rejection(it, &(Fault){.tensor = cells[i], .index = last, .delta = 1}, 1);
    }
}

// The prover reads other inputs for one slice, and is honest from there on.
static void a_slice_of_other_rows_is_rejected(void **state) {
    (void)state;
    Case *it = sliced_case();
    size_t windows = 0;
    for (Tensor t = 1; (size_t)t < it->circuit->tensors.count; t++) {
        const TensorInfo *info = tensor_info(it->circuit, t);
        if (info->kind != TENSOR_VIEW ||
            tensor_info(it->circuit, info->inputs[0])->kind != TENSOR_PUBLIC)
            continue;
        expect_rejection(it, &(Fault){.tensor = t, .index = 0, .delta = 9}, 1);
        windows++;
    }
    assert_int_equal(windows, SLICES);
}

// The output rests on the first slice alone, and the last row's scores pass their width.
static void a_slice_that_nothing_reads_keeps_its_rules(void **state) {
    (void)state;
    Case *it = case_with("rescale r z scale=2 bits=6\nslice y r starts=0,0 steps=1,1 shape=2,1");
    assert_ok(prove_and_verify(it, NULL, 0));
    it->claim.inputs.values[0][2 * ROWS - 1] = 31;
    assert_int_equal(prove_and_verify(it, &(Fault){0}, 1), STATUS_REJECTED);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_slice_goes_through_the_chain_before_the_next_begins),
        cmocka_unit_test(a_changed_cell_of_any_slice_is_rejected),
        cmocka_unit_test(a_slice_of_other_rows_is_rejected),
        cmocka_unit_test(a_slice_that_nothing_reads_keeps_its_rules),
    };
    return RUN_ON_BACKEND(tests);
}
