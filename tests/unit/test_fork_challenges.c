// What each challenge of a fork, and of the closing, must depend on.
// docs/spec/forks.md has the rules. Every test runs without hiding and with it, where it can.

// wraps: prove_segment equation_post masks_add_products closing_begin closing_join_masks
#include <omp.h>

#include "tests/support/fork_example.h"
#include "verifier/protocol/public_values.h"

static void finish_header(Header *header) {
    Channel start = {.transcript = blake2s_begin()};
    header_absorb_context(header, &start);
    public_values_absorb(
        header->statement->circuit, IN_HEADER,
        public_values_hash(test_arena(), header->statement->circuit, IN_HEADER, WHOLE),
        &start.transcript);
    header_finish(header, &start);
}

// A challenge drawn before the first message of a fork, or the closing's first.
static Ext first_challenge(Header *header, size_t number, const ForkResult *forks) {
    Arena arena = {0};
    finish_header(header);
    Protocol *protocol = protocol_new(&arena, header, number, (Channel){0});
    if (number == CLOSING)
        closing_begin(protocol, forks, true);
    else
        fork_begin(protocol, public_values_hash(&arena, protocol->circuit, (int)number, WHOLE));
    const Ext challenge =
        number == CLOSING ? seen.theta : channel_challenge(protocol_channel(protocol));
    arena_free(&arena);
    return challenge;
}

// The transcripts whose first challenge follows the lowest bit of `value`, as a set of bits.
static unsigned followers(Header *header, const ForkResult *forks, void *value) {
    unsigned set = 0;
    for (size_t number = 0; number <= CLOSING; number++) {
        const Ext before = first_challenge(header, number, forks);
        *(uint8_t *)value ^= 1;
        set |= (unsigned)!ext_is_zero(ext_sub(before, first_challenge(header, number, forks)))
               << number;
        *(uint8_t *)value ^= 1;
    }
    return set;
}

enum { ALL_FORKS = (1 << FORKS) - 1, ALL_TRANSCRIPTS = ALL_FORKS | 1 << CLOSING };

static void every_transcript_starts_from_the_whole_header(void **state) {
    Example *e = example(state);
    TestProof proof = prove_honestly(e);
    Circuit *c = e->circuit;
    Format *format = arena_copy(test_arena(), c->format, sizeof *format);
    char *name = arena_copy(test_arena(), format->protocol_name, strlen(format->protocol_name) + 1);
    char context[] = "context";
    format->protocol_name = name;
    c->format = format;
    proof.statement.context = context;
    Header *header = split(&proof).header;
    Stack *unused = &c->stacks.items[UNUSED];
    const ForkResult forks[FORKS] = {0};
    void *const values[] = {name,
                            context,
                            &proof.statement.hiding,
                            &proof.statement.context_bytes,
                            &c->segment_cells,
                            &c->fork_cells,
                            &e->unused_input,
                            &unused->cells,
                            &unused->spec.openings,
                            &unused->spec.ranges_proved,
                            &header->roots[WEIGHTS],
                            &header->roots[UNUSED],
                            &header->roots[c->stacks.count]}; // the masks'
    for (size_t i = 0; i < COUNT_OF(values) - !e->hiding; i++)
        assert_int_equal(followers(header, forks, values[i]), ALL_TRANSCRIPTS);
}

static void a_changed_header_is_rejected(void **state) {
    Example *e = example(state);
    TestProof proof = prove_honestly(e);
    void *const values[] = {&e->circuit->fork_cells, &e->unused_input, &proof.roots[WEIGHTS],
                            &proof.roots[UNUSED], proof.proof.items}; // the masks' root
    for (size_t i = 0; i < COUNT_OF(values) - !e->hiding; i++) {
        *(uint8_t *)values[i] ^= 2;
        assert_rejected_in_fork(&proof, "");
        *(uint8_t *)values[i] ^= 2;
    }
}

static void a_fork_starts_from_its_number_outputs_and_boundaries(void **state) {
    Example *e = example(state);
    const TestProof proof = prove_honestly(e);
    Header *header = split(&proof).header;
    const ForkResult forks[FORKS] = {0};
    assert_false(ext_is_zero(
        ext_sub(first_challenge(header, USER, forks), first_challenge(header, TWIN, forks))));
    for (size_t f = 0; f < FORKS; f++)
        assert_int_equal(followers(header, forks, &e->forks[f].output[CELLS - 1]), 1 << f);
    // Its maker sends it, as its first message.
    assert_int_equal(followers(header, forks, &header->roots[BOUNDARY]), ALL_FORKS - (1 << MAKER));
}

// A changed root fails in the opening in any case, but that comes too late.
static void a_forks_challenges_follow_the_roots_that_it_makes(void **state) {
    const TestProof proof = prove_honestly(example(state));
    const Split parts = split(&proof);
    finish_header(parts.header);
    const ProofPart part = parts.parts[MAKER];
    ForkResult result;
    assert_null(fork_read(test_arena(), parts.header, MAKER, part, test_arena(), &result));
    const Ext honest = seen.posted;
    for (size_t root = 0; root < 2; root++) { // the boundary's, and its own
        uint8_t *bytes = arena_copy(test_arena(), part.bytes, part.count);
        bytes[root * sizeof(Digest)] ^= 1;
        seen.posted = honest;
        assert_non_null(fork_read(test_arena(), parts.header, MAKER, (ProofPart){bytes, part.count},
                                  test_arena(), &result));
        assert_memory_not_equal(&honest, &seen.posted, sizeof honest);
    }
}

// With no other checks, the first product of masks weighs `e` times as much as the cross sum.
static void each_fork_draws_its_own_challenge_on_products(void **state) {
    const TestProof proof = prove_honestly(example(state));
    Header *header = split(&proof).header;
    finish_header(header);
    Ext e[2];
    for (size_t i = 0; i < 2; i++) {
        Protocol *protocol = protocol_new(test_arena(), header, USER + i, (Channel){0});
        fork_begin(protocol,
                   public_values_hash(test_arena(), protocol->circuit, USER + (int)i, WHOLE));
        const Ext *weights = fork_end(protocol, test_arena()).checks.weights->values;
        e[i] = ext_mul(weights[FIRST_PRODUCT], ext_inverse(weights[CROSS_SUM]));
    }
    assert_memory_not_equal(&e[0], &e[1], sizeof *e);
}

static void the_closing_starts_from_every_final_state_in_order(void **state) {
    const TestProof proof = prove_honestly(example(state));
    Header *header = split(&proof).header;
    ForkResult forks[FORKS] = {[USER].state = {{2}}};
    for (size_t f = 0; f < FORKS; f++)
        assert_int_equal(followers(header, forks, &forks[f].state), 1 << CLOSING);
    const ForkResult swapped[FORKS] = {[TWIN].state = {{2}}};
    assert_false(ext_is_zero(ext_sub(first_challenge(header, CLOSING, forks),
                                     first_challenge(header, CLOSING, swapped))));
}

// A hiding fork passes with any last message, since the check on it is put off. The weight on the
// cross sum is a power of the challenge that joins the fork's checks.
static void a_fork_ends_after_its_last_message(void **state) {
    const TestProof proof = prove_honestly(example(state));
    const Split parts = split(&proof);
    finish_header(parts.header);
    for (size_t f = 0; f < FORKS; f++) {
        ForkResult results[2];
        for (size_t i = 0; i < 2; i++) {
            assert_null(fork_read(test_arena(), parts.header, f, parts.parts[f], test_arena(),
                                  &results[i]));
            proof.proof.items[parts.parts[f + 1].bytes - proof.proof.items - sizeof(Ext)] ^= 1;
            if (i == 0)
                assert_rejected_in_closing(&proof);
        }
        assert_false(digest_equal(results[0].state, results[1].state));
        assert_memory_not_equal(results[0].checks.weights->values,
                                results[1].checks.weights->values, sizeof(Ext));
    }
}

static void masks_are_joined_after_the_last_masked_message(void **state) {
    const TestProof proof = prove_honestly(example(state));
    const Ext phi = seen.phi;
    proof.proof.items[proof.proof.count - seen.unread_at_phi - sizeof(Ext)] ^= 1;
    assert_rejected_in_closing(&proof);
    assert_memory_not_equal(&phi, &seen.phi, sizeof phi);
}

// Equal roots would show that the same randomness served twice.
static void randomness_follows_the_seed_the_header_and_its_owner(void **state) {
    const Example *e = example(state);
    const TestProof proof = prove_honestly(e);
    const Digest *roots = split(&proof).header->roots;
    assert_false(digest_equal(roots[tensor_info(e->circuit, e->forks[USER].spare)->stack],
                              roots[tensor_info(e->circuit, e->forks[TWIN].spare)->stack]));
    const ProverInputs changed[3] = {{.mask_seed = {{1}}}, {.commitment_seeds[UNUSED] = {{1}}}};
    const char *const contexts[] = {"context", "context", "another"};
    for (size_t i = 0; i < COUNT_OF(changed); i++) {
        const TestProof other = prove_with(e, contexts[i], changed[i]);
        const Digest *other_roots = split(&other).header->roots;
        for (size_t ledger = NAMED; ledger <= e->circuit->stacks.count; ledger++)
            assert_false(digest_equal(roots[ledger], other_roots[ledger]));
    }
}

int main(void) {
    omp_set_num_threads(1); // the proofs are tiny, and `seen` has no lock

    const struct CMUnitTest tests[] = {
        BOTH(every_transcript_starts_from_the_whole_header),
        BOTH(a_changed_header_is_rejected),
        BOTH(a_fork_starts_from_its_number_outputs_and_boundaries),
        BOTH(a_forks_challenges_follow_the_roots_that_it_makes),
        HIDING(each_fork_draws_its_own_challenge_on_products),
        BOTH(the_closing_starts_from_every_final_state_in_order),
        HIDING(a_fork_ends_after_its_last_message),
        HIDING(masks_are_joined_after_the_last_masked_message),
        HIDING(randomness_follows_the_seed_the_header_and_its_owner),
    };
    return RUN_ON_HOST(tests);
}
