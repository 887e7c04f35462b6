// Whether the prover's randomness covers everything that a whole budget of proofs reveals.
//
// With the challenges held fixed, the view of all proofs together is the witness's part plus a
// linear function of the randomness. The real prover is run until fresh randomness no longer raises
// the rank of the views' differences. The proofs hide exactly if changing the witness does not
// raise it either. To keep the matrix small the codes are shrunk. Most scenarios also count a
// message by its first word, and leave out the masks' own folded row.
//
// In the second format the weights' commitment keeps no codeword, and its reduction starts with
// rounds on low variables. The advice does neither, so one view has every kind of message.
// With several forks, each of them opens the same boundary.

// wraps: channel_absorb channel_exchange channel_exchange_ext channel_exchange_words
// wraps: header_absorb_context header_new prover_seed code_for_cells code_for_masks
// formats: 1
// labels: slow
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "kernels/proof.h"
#include "prover/prover.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"

enum { BUDGET = 2, LG_COLUMNS = 5, LOW_VARIABLES = 2 };

typedef struct {
    size_t proofs, forks;
    enum {
        SOUND,
        REUSED_MASKS,
        SHARED_RANGE,
        SHARED_BLINDER,
        KNOWN_MASK_BLINDER,
        OVERDRAWN_BOUNDARY
    } flaw;
    bool sees_every_word;
} Scenario;

static Scenario scenario;
static LIST(uint64_t) view;
static uint64_t proof_number;
static size_t mask_columns; // more than any fork folds its tables to

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
Code __real_code_for_cells(const Format *format, size_t length, size_t openings);
Header *__real_header_new(Arena *arena, const Statement *statement, const Digest *roots);
Seed __real_prover_seed(const Prover *prover, const char *purpose, uint64_t number);
void __real_channel_absorb(Channel *channel, const void *data, size_t bytes);

Code __wrap_code_for_cells(const Format *format, size_t length, size_t openings) {
    const size_t rows = length >> LG_COLUMNS;
    openings -= scenario.flaw == OVERDRAWN_BOUNDARY && openings == scenario.forks;
    return (Code){LG_COLUMNS, lg_ceil(rows), LG_COLUMNS + 2, rows, 1, openings, 1, format};
}

Code __wrap_code_for_masks(const Format *format, size_t count) {
    mask_columns = pow2(lg_ceil(count));
    return (Code){lg_ceil(count), 0, lg_ceil(count) + 1, 1, EXT_DEGREE, 1, 1, format};
}

Header *__wrap_header_new(Arena *arena, const Statement *statement, const Digest *roots) {
    Header *header = __real_header_new(arena, statement, roots);
    if (scenario.flaw == SHARED_RANGE)
        header->first_mask[1] = header->first_mask[0];
    return header;
}

// The upper half of a blinder's number is its transcript's, and the lower half its ledger's.
Seed __wrap_prover_seed(const Prover *prover, const char *purpose, uint64_t number) {
    if (scenario.flaw == KNOWN_MASK_BLINDER && strcmp(purpose, "blinder") == 0 &&
        (uint32_t)number == prover->protocol->mask_ledger)
        return (Seed){0};
    return __real_prover_seed(prover, purpose,
                              scenario.flaw == SHARED_BLINDER ? (uint32_t)number : number);
}

void __wrap_header_absorb_context(const Header *header, Channel *channel) {
    (void)header, (void)channel;
}

// No root, and nothing that is sent, reaches a transcript. So the challenges depend on the numbers
// of the proof and the fork alone.
void __wrap_channel_absorb(Channel *channel, const void *data, size_t bytes) {
    if (bytes == sizeof(Digest))
        __real_channel_absorb(channel, &proof_number, sizeof proof_number);
    else
        __real_channel_absorb(channel, data, bytes);
}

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
    if (count == 1 && !scenario.sees_every_word) {
        LIST_PUSH(view, elements->c[0]);
        return;
    }
    const bool has_masks = count > mask_columns; // a fork opens no masks
    const size_t left_out = has_masks && !scenario.sees_every_word ? mask_columns : 0;
    for (size_t i = left_out * EXT_DEGREE; i < count * EXT_DEGREE; i++)
        LIST_PUSH(view, elements[i / EXT_DEGREE].c[i % EXT_DEGREE]);
}
// NOLINTEND(bugprone-reserved-identifier)

static void skip_grinding(Device *device, const GrindJob *job) {
    (void)device, (void)job;
}

// Both sets of weights have the same sum of squares, which is the output.
static const int64_t witnesses[2][8] = {{1, 2, 0, 0, 0, 0, -2, 0}, {0, 0, 0, 3, 0, 0, 0, 0}};

static Circuit *sum_of_squares(int witness, int64_t *output) {
    Circuit *c = circuit_new(test_arena(), test_format(), UINT64_MAX);
    circuit_set_fork_cells(c, 1);
    // Several forks get one proof and no lookups, which keeps their view small.
    const bool is_split = scenario.forks > 1;
    circuit_commitment(
        c, (CommitmentSpec){.openings = is_split ? 1 : BUDGET, .ranges_proved = is_split});
    Tensor left = test_digit(c, 0, (Shape){2, {2, 4}}, witnesses[witness], 3);
    const Tensor copy = test_pin(c, left);
    for (size_t f = 1; f < scenario.forks; f++) {
        circuit_allow_fork(c, EDGE_NARROW);
        left = test_pin(c, copy);
    }
    circuit_output(c, circuit_contract(c, copy, left, (Contraction){.summed_axes = 2}), output);
    assert_ok(circuit_finish(c));
    assert_int_equal(c->forks.count, scenario.forks);
    return c;
}

static uint64_t *take_view(int witness, uint64_t randomness) {
    Cluster cluster = cluster_alone(test_oracle());
    int64_t output;
    Circuit *c = sum_of_squares(witness, &output);
    ProverInputs inputs = {.commitment_seeds = {seed_from_number(randomness)}};
    if (c->format->reduces_claims) {
        c->stacks.items[0].low_variables = LOW_VARIABLES; // so few cells would get none
        assert_ok(commitment_create(&cluster, c, 0, inputs.commitment_seeds, inputs.commitments));
        commitment_drop_codeword(inputs.commitments[0]);
    }
    view.count = 0;
    for (proof_number = 0; proof_number < scenario.proofs; proof_number++) {
        const uint64_t fresh = scenario.flaw == REUSED_MASKS ? 0 : proof_number;
        inputs.mask_seed = seed_derive(inputs.commitment_seeds, "test", &fresh, sizeof fresh);
        Bytes proof = {0};
        assert_ok(proof_create(&cluster, &(Statement){c, .hiding = true}, &inputs, &proof));
        free(proof.items);
        assert_int_equal(output, 9);
    }
    commitment_free(inputs.commitments[0]);
    return arena_copy(test_arena(), view.items, view.count * sizeof *view.items);
}

// basis[i] is NULL, or starts with a 1 at i. A word is reduced only once, after all its terms.
static bool raises_rank(uint64_t **basis, uint64_t *row, const uint64_t *origin) {
    const size_t count = view.count;
    GlSum *sums = HOST_ALLOC(GlSum, count);
    for (size_t i = 0; i < count; i++)
        sums[i] = (GlSum){.low = gl_sub(row[i], origin[i])};
    size_t pivot = 0;
    for (; pivot < count; pivot++) {
        const uint64_t lead = gl_sum_reduce(sums[pivot]), *known = basis[pivot];
        if (lead && !known) {
            const uint64_t inverse = gl_inverse(lead);
            for (size_t i = pivot; i < count; i++)
                row[i] = gl_mul(gl_sum_reduce(sums[i]), inverse);
            basis[pivot] = row;
            break;
        }
        for (size_t i = pivot; lead && i < count; i++)
            gl_sum_add_product(&sums[i], GL_P - lead, known[i]);
    }
    free(sums);
    return pivot < count;
}

static bool hides(Scenario tried) {
    scenario = tried;
    test_replace_kernels().proof->grind = skip_grinding;
    const uint64_t *origin = take_view(0, 0);
    uint64_t **basis = ARENA_ALLOC(test_arena(), uint64_t *, view.count);
    size_t rank = 0;
    while (raises_rank(basis, take_view(0, rank + 1), origin))
        rank++;
    print_message("the randomness has rank %zu in a view of %zu words\n", rank, view.count);
    // The verifier's checks tie a view together. If nothing does, the challenges were not fixed,
    // and every witness would seem hidden.
    assert_true(rank < view.count);
    return !raises_rank(basis, take_view(1, 0), origin);
}

static void a_whole_budget_hides(void **state) {
    (void)state;
    assert_true(hides((Scenario){BUDGET, 1}));
}

static void reused_masks_leak(void **state) {
    (void)state;
    assert_false(hides((Scenario){BUDGET, 1, REUSED_MASKS}));
}

static void every_word_of_a_proof_hides(void **state) {
    (void)state;
    assert_true(hides((Scenario){1, 2, .sees_every_word = true}));
}

static void masks_under_a_known_blinder_leak(void **state) {
    (void)state;
    assert_false(hides((Scenario){1, 2, KNOWN_MASK_BLINDER, .sees_every_word = true}));
}

static void a_proof_past_the_budget_leaks(void **state) {
    (void)state;
    assert_false(hides((Scenario){BUDGET + 1, 1}));
}

static void forks_that_share_a_boundary_hide(void **state) {
    (void)state;
    for (size_t forks = 2; forks <= 3; forks++)
        assert_true(hides((Scenario){1, forks}));
}

static void forks_that_share_masks_leak(void **state) {
    (void)state;
    assert_false(hides((Scenario){1, 2, SHARED_RANGE}));
}

static void a_blinder_that_serves_twice_leaks(void **state) {
    (void)state;
    assert_false(hides((Scenario){1, 2, SHARED_BLINDER}));
}

static void an_overdrawn_boundary_leaks(void **state) {
    (void)state;
    assert_false(hides((Scenario){1, 2, OVERDRAWN_BOUNDARY}));
}

// The shrunk codes above have the one property that hiding needs of the real ones.
static void real_codes_cover_their_budgets(void **state) {
    (void)state;
    for (size_t length = 1024; length < pow2(test_format()->lg_max_cells); length = 3 * length)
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
        cmocka_unit_test(every_word_of_a_proof_hides),
        cmocka_unit_test(masks_under_a_known_blinder_leak),
        cmocka_unit_test(a_proof_past_the_budget_leaks),
        cmocka_unit_test(forks_that_share_a_boundary_hide),
        cmocka_unit_test(forks_that_share_masks_leak),
        cmocka_unit_test(a_blinder_that_serves_twice_leaks),
        cmocka_unit_test(an_overdrawn_boundary_leaks),
    };
    // Format 1 has no forks. The test past the budget costs as much as those before it together,
    // and only shows that the method sees a leak.
    enum { IN_EVERY_FORMAT = 3 };
    return test_main(0, NULL, tests,
                     test_format() == FORMAT_LATEST ? COUNT_OF(tests) : IN_EVERY_FORMAT);
}
