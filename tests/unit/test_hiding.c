// Whether the prover's randomness covers everything that a whole budget of proofs reveals.
//
// With the challenges held fixed, the view of all proofs together is the witness's part plus a
// linear function of the randomness. The real prover is run until fresh randomness no longer raises
// the rank of the views' differences. The proofs hide exactly if changing the witness does not
// raise it either. To keep the matrix small the codes are shrunk, a message counts by its first
// word, and the masks' own folded row, which a blinder hides like any other, is left out.
//
// In the second format the weights' commitment keeps no codeword, and its reduction starts with
// rounds on low variables. The advice does neither, so one view has every kind of message.

// wraps: channel_exchange channel_exchange_ext channel_exchange_words
// wraps: header_absorb_statement header_finish code_for_cells code_for_masks
// formats: 1
// labels: slow
#include <omp.h>

#include "base/random.h"
#include "kernels/proof.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"
#include "verifier/protocol/protocol.h"

enum { BUDGET = 2, LG_COLUMNS = 5, MASK_COLUMNS = 1024, LOW_VARIABLES = 2 };

static LIST(uint64_t) view;
static uint64_t proof_number;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
Code __real_code_for_cells(const Format *format, size_t length, size_t openings);

Code __wrap_code_for_cells(const Format *format, size_t length, size_t openings) {
    const size_t rows = length >> LG_COLUMNS;
    return (Code){LG_COLUMNS, lg_ceil(rows), LG_COLUMNS + 2, rows, 1, openings, 1, format};
}

Code __wrap_code_for_masks(const Format *format, size_t count) {
    assert_true(count <= MASK_COLUMNS);
    return (Code){lg_ceil(MASK_COLUMNS), 0, lg_ceil(MASK_COLUMNS) + 1, 1, EXT_DEGREE, 1, 1, format};
}

void __wrap_header_absorb_statement(const Header *header, const Digest *chunks, Channel *channel) {
    (void)header, (void)chunks, (void)channel;
}

void __wrap_header_finish(Header *header, Channel *channel) {
    channel_absorb(channel, &proof_number, sizeof proof_number); // and not the masks' root
    header->hash = channel_squeeze(channel);
}

// Nothing that is sent reaches the transcript, so the challenges depend on the proof's number
// alone.
void __wrap_channel_exchange(Channel *channel, void *data, size_t bytes) {
    (void)data, (void)bytes;
    channel_absorb(channel, &proof_number, sizeof proof_number);
}

void __wrap_channel_exchange_words(Channel *channel, uint64_t *words, size_t count) {
    (void)channel;
    for (size_t i = 0; i + SALT_WORDS < count; i++)
        LIST_PUSH(view, words[i]);
}

void __wrap_channel_exchange_ext(Channel *channel, Ext *elements, size_t count) {
    (void)channel;
    if (count == 1) {
        LIST_PUSH(view, elements->c[0]);
        return;
    }
    const size_t left_out = count > MASK_COLUMNS ? MASK_COLUMNS : 0; // a fork opens no masks
    for (size_t i = left_out * EXT_DEGREE; i < count * EXT_DEGREE; i++)
        LIST_PUSH(view, elements[i / EXT_DEGREE].c[i % EXT_DEGREE]);
}
// NOLINTEND(bugprone-reserved-identifier)

static void skip_grinding(Device *device, const GrindJob *job) {
    (void)device, (void)job;
}

typedef struct {
    size_t proofs;
    bool reuses_masks;
} Scenario;

// Both sets of weights have the same sum of squares, which is the output.
static const int64_t witnesses[2][8] = {{1, 2, 0, 0, 0, 0, -2, 0}, {0, 0, 0, 3, 0, 0, 0, 0}};

static uint64_t *take_view(Scenario scenario, int witness, uint64_t randomness) {
    Cluster cluster = cluster_alone(test_oracle());
    Circuit *c = circuit_new(test_arena(), test_format(), UINT64_MAX);
    circuit_commitment(c, (CommitmentSpec){.openings = BUDGET});
    const Tensor weights = test_digit(c, 0, (Shape){2, {2, 4}}, witnesses[witness], 3);
    int64_t output;
    circuit_output(
        c, circuit_contract(c, test_pin(c, weights), weights, (Contraction){.summed_axes = 2}),
        &output);
    assert_ok(circuit_finish(c));
    ProverInputs inputs = {.commitment_seeds = {seed_from_number(randomness)}};
    if (c->format->reduces_claims) {
        c->stacks.items[0].low_variables = LOW_VARIABLES; // so few cells would get none
        assert_ok(commitment_create(&cluster, c, 0, inputs.commitment_seeds, inputs.commitments));
        commitment_drop_codeword(inputs.commitments[0]);
    }
    view.count = 0;
    for (proof_number = 0; proof_number < scenario.proofs; proof_number++) {
        const uint64_t fresh = scenario.reuses_masks ? 0 : proof_number;
        inputs.mask_seed = seed_derive(inputs.commitment_seeds, "test", &fresh, sizeof fresh);
        assert_ok(proof_create(&cluster, &(Statement){c, .hiding = true}, &inputs, &(Bytes){0}));
        assert_int_equal(output, 9);
    }
    commitment_free(inputs.commitments[0]);
    return arena_copy(test_arena(), view.items, view.count * sizeof *view.items);
}

// basis[i] is NULL, or starts with a 1 at i.
static bool raises_rank(uint64_t **basis, uint64_t *row, const uint64_t *origin) {
    for (size_t i = 0; i < view.count; i++)
        row[i] = gl_sub(row[i], origin[i]);
    for (size_t pivot = 0; pivot < view.count; pivot++) {
        const uint64_t lead = row[pivot];
        if (lead && !basis[pivot]) {
            const uint64_t inverse = gl_inverse(lead);
            for (size_t i = pivot; i < view.count; i++)
                row[i] = gl_mul(row[i], inverse);
            basis[pivot] = row;
            return true;
        }
        for (size_t i = pivot; lead && i < view.count; i++)
            row[i] = gl_sub(row[i], gl_mul(lead, basis[pivot][i]));
    }
    return false;
}

static bool hides(Scenario scenario) {
    test_replace_kernels().proof->grind = skip_grinding;
    const uint64_t *origin = take_view(scenario, 0, 0);
    uint64_t **basis = ARENA_ALLOC(test_arena(), uint64_t *, view.count);
    size_t rank = 0;
    while (raises_rank(basis, take_view(scenario, 0, rank + 1), origin))
        rank++;
    print_message("the randomness has rank %zu in a view of %zu words\n", rank, view.count);
    // The verifier's checks tie a view together. If nothing does, the challenges were not fixed,
    // and every witness would seem hidden.
    assert_true(rank < view.count);
    return !raises_rank(basis, take_view(scenario, 1, 0), origin);
}

static void a_whole_budget_hides(void **state) {
    (void)state;
    assert_true(hides((Scenario){BUDGET, false}));
}

static void reused_masks_leak(void **state) {
    (void)state;
    assert_false(hides((Scenario){BUDGET, true}));
}

static void a_proof_past_the_budget_leaks(void **state) {
    (void)state;
    assert_false(hides((Scenario){BUDGET + 1, false}));
}

// The shrunk codes above have the one property that hiding needs of the real ones.
static void real_codes_cover_their_budgets(void **state) {
    (void)state;
    for (size_t length = 1024; length < pow2(35); length = 3 * length)
        for (size_t openings = 1; openings <= pow2(21); openings = 2 * openings + 1) {
            const Code code = __real_code_for_cells(test_format(), length, openings);
            assert_true(code.random >= openings * code.queries);
            assert_true(code.lg_codeword <= GL_TWO_ADICITY);
            assert_true(code_security_bits(&code) >= 128);
        }
}

int main(void) {
    omp_set_num_threads(1); // thousands of tiny proofs

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_codes_cover_their_budgets),
        cmocka_unit_test(a_whole_budget_hides),
        cmocka_unit_test(reused_masks_leak),
        cmocka_unit_test(a_proof_past_the_budget_leaks),
    };
    // The last costs as much as the others together, and only shows that the method sees a leak.
    return test_main(0, NULL, tests, COUNT_OF(tests) - (test_format() != FORMAT_LATEST));
}
