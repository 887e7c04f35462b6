// Provers that cheat across the forks of a proof, and what each challenge must depend on.
// docs/spec/forks.md has the rules. Every test runs without hiding and with it, where it can.

// wraps: prove_segment equation_post masks_add_products closing_begin closing_join_masks
#include <omp.h>

#include "prover/prover.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"
#include "verifier/protocol/public_values.h"
#include "verifier/published.h"

// Fork 0 makes the boundary. Forks 1, 2 and 4 use it, with the same relations; fork 3 does not.
enum { FORKS = 5, MAKER = 0, USER = 1, TWIN = 2, BYSTANDER = 3, LAST = 4, CLOSING = FORKS };
enum { WEIGHTS, UNUSED, BOUNDARY, NAMED = BOUNDARY }; // ledgers
enum { CELLS = 6, NO_FORK = -1 };
enum { CROSS_SUM = 0, FIRST_PRODUCT = 3 }; // in a range of masks
static const size_t first_middle_last[] = {MAKER, TWIN, LAST};

typedef struct {
    Circuit *circuit;
    bool hiding;
    Tensor boundary;
    struct {
        Tensor spare, weights, boundary, product; // a free digit, two copies and their product
        int64_t output[CELLS];
    } forks[FORKS];
    int64_t unused_input;
} Example;

static Example *example(void **state) {
    static const int64_t six[CELLS] = {1, -2, 3, 0, 2, -1};
    const Shape shape = {2, {2, 3}};
    Example *e = ARENA_ALLOC(test_arena(), Example, 1);
    e->hiding = *state != NULL;
    Circuit *c = e->circuit = circuit_new(test_arena(), test_format(), UINT64_MAX);
    circuit_set_fork_cells(c, 1);
    for (int id = 0; id < NAMED; id++)
        circuit_commitment(c, (CommitmentSpec){.openings = e->hiding, .ranges_proved = true});
    circuit_public(c, (Shape){1, {1}}, (Bounds){0, 9}, &e->unused_input);
    const Tensor weights = test_digit(c, WEIGHTS, shape, six, 4);
    e->boundary = test_digit(c, ADVICE, shape, six, 4);
    for (int f = 0; f < FORKS; f++) {
        e->forks[f].spare = test_digit(c, ADVICE, shape, six, 4);
        e->forks[f].weights = test_pin(c, weights);
        e->forks[f].boundary = test_pin(c, f == BYSTANDER ? e->forks[f].spare : e->boundary);
        e->forks[f].product = circuit_product(c, e->forks[f].weights, e->forks[f].boundary);
        circuit_output(c, e->forks[f].product, e->forks[f].output);
        circuit_allow_fork(c, EDGE_NARROW);
    }
    assert_ok(circuit_finish(c));
    assert_int_equal(c->forks.count, FORKS);
    assert_int_equal(tensor_info(c, e->boundary)->stack, BOUNDARY);
    return e;
}

// ---- Lies that no `Fault` can tell ----

static struct {
    int other_weights_in;  // this fork's sum on the weights is that of a first weight greater by 1
    int other_boundary_in; // this fork computes with a first cell of the boundary greater by 1
    bool encodes_again;    // and opens that table's own columns
    int mask_errors[FORKS + 1];
    size_t wrong_mask; // in each range, which gets that error
    // Changes what the verifier holds of the forks, as forks that left other values would.
    void (*leave)(ForkResult *forks);
} lie;

// Of the latest proof or check.
static struct {
    size_t ranges;
    bool closing_began;
    Ext posted; // the challenge after a segment's sum on the weights
    Ext theta, phi;
    size_t unread_at_phi;
} seen;

static int be_honest(void **state) {
    (void)state;
    memset(&lie, 0, sizeof lie);
    lie.other_weights_in = lie.other_boundary_in = NO_FORK;
    return 0;
}

static void change_boundary(Commitment *boundary) {
    values_store(boundary->table, 0, values_load(boundary->table, 0) + 1);
    if (!lie.encodes_again)
        return;
    const Digest root = boundary->root;
    commitment_drop_codeword(boundary);
    commitment_seal(boundary);
    boundary->root = root;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
Status __real_prove_segment(Prover *prover, int segment);
void __real_equation_post(Protocol *protocol, const Ext *sums);
void __real_masks_add_products(Ext *masks, MaskCounts counts);
void __real_closing_begin(Protocol *protocol, const ForkResult *forks, bool has_own_checks);
void __real_closing_join_masks(Protocol *protocol, Vector *weights);

Status __wrap_prove_segment(Prover *prover, int segment) {
    if ((int)prover->protocol->number == lie.other_boundary_in)
        change_boundary(prover->commitments[BOUNDARY]);
    return __real_prove_segment(prover, segment);
}

void __wrap_equation_post(Protocol *protocol, const Ext *sums) {
    if (sums && (int)protocol->number == lie.other_weights_in) {
        const Form *form = &protocol->ledgers[WEIGHTS].fresh_claims.items->form;
        Ext *told = arena_copy(test_arena(), sums, protocol->mask_ledger * sizeof *sums);
        told[WEIGHTS] = ext_add(told[WEIGHTS], form_apply(form, (int64_t[CELLS]){1}));
        sums = told;
    }
    __real_equation_post(protocol, sums);
    seen.posted = protocol->ledgers[WEIGHTS].last_challenge;
}

void __wrap_masks_add_products(Ext *masks, MaskCounts counts) {
    __real_masks_add_products(masks, counts);
    masks[lie.wrong_mask] =
        ext_add(masks[lie.wrong_mask], ext_of_signed(lie.mask_errors[seen.ranges++]));
}

void __wrap_closing_begin(Protocol *protocol, const ForkResult *forks, bool has_own_checks) {
    ForkResult *left = arena_copy(test_arena(), forks, FORKS * sizeof *forks);
    if (lie.leave && channel_is_reading(protocol_channel(protocol)))
        lie.leave(left);
    __real_closing_begin(protocol, left, has_own_checks);
    seen.closing_began = true;
    seen.theta = protocol->closing->challenge;
}

void __wrap_closing_join_masks(Protocol *protocol, Vector *weights) {
    seen.unread_at_phi = protocol_channel(protocol)->unread_bytes;
    __real_closing_join_masks(protocol, weights);
    seen.phi = protocol->ledgers[protocol->mask_ledger].claims.items->form.scale;
}
// NOLINTEND(bugprone-reserved-identifier)

// ---- Proofs and their parts ----

static TestProof prove_with(const Example *e, const char *context, ProverInputs inputs) {
    Cluster cluster = cluster_alone(test_oracle());
    TestProof proof = {{e->circuit, context, strlen(context), e->hiding}, inputs};
    seen.ranges = 0;
    assert_ok(test_prove(&cluster, &proof));
    return proof;
}

// `fault` may be NULL.
static TestProof prove(const Example *e, const Fault *fault) {
    return prove_with(e, "context", (ProverInputs){.faults = fault, .fault_count = fault != NULL});
}

static TestProof prove_honestly(const Example *e) {
    const TestProof proof = prove(e, NULL);
    assert_ok(test_verify(&proof));
    return proof;
}

#define assert_rejected(proof, check) assert_fails(test_verify(proof), STATUS_REJECTED, check)

// Every fork passes by itself.
static void assert_rejected_in_closing(const TestProof *proof) {
    seen.closing_began = false;
    assert_rejected(proof, "");
    assert_true(seen.closing_began);
}

static void assert_rejected_in_fork(const TestProof *proof, const char *check) {
    seen.closing_began = false;
    assert_rejected(proof, check);
    assert_false(seen.closing_began);
}

typedef struct {
    const TestProof *proof;
    Header *header; // with every root
    ProofPart *parts;
} Split;

static Split split(const TestProof *proof) {
    Header *header = header_new(test_arena(), &proof->statement, proof->roots);
    ProofPart *parts =
        proof_split(test_arena(), header, (ProofPart){proof->proof.items, proof->proof.count});
    assert_non_null(parts);
    return (Split){proof, header, parts};
}

static const TestProof *join(Split from) {
    TestProof *proof = arena_copy(test_arena(), from.proof, sizeof *proof);
    Bytes *bytes = arena_bytes(test_arena());
    if (proof->statement.hiding)
        bytes_append(bytes, from.proof->proof.items, sizeof(Digest));
    for (size_t f = 0; f < FORKS; f++)
        bytes_append(bytes, &(uint64_t){from.parts[f].count}, sizeof(uint64_t));
    for (size_t f = 0; f <= CLOSING; f++)
        bytes_append(bytes, from.parts[f].bytes, from.parts[f].count);
    proof->proof = *bytes;
    return proof;
}

static const TestProof *with_part(const TestProof *proof, size_t number, ProofPart part) {
    const Split changed = split(proof);
    changed.parts[number] = part;
    return join(changed);
}

static void finish_header(Header *header) {
    Channel start = {.transcript = blake2s_begin()};
    header_absorb_context(header, &start);
    public_values_absorb(
        header->statement->circuit, IN_HEADER,
        public_values_hash(test_arena(), header->statement->circuit, IN_HEADER, WHOLE),
        &start.transcript);
    header_finish(header, &start);
}

// ---- False statements ----

static void a_wrong_cell_is_caught_in_any_fork(void **state) {
    const Example *e = example(state);
    for (size_t i = 0; i < COUNT_OF(first_middle_last); i++) {
        const size_t f = first_middle_last[i];
        TestProof proof = prove(e, &(Fault){e->forks[f].weights, 4, 1});
        assert_rejected(&proof, BY_RELATIONS);
        proof = prove(e, &(Fault){e->forks[f].spare, 2, 5});
        assert_rejected(&proof, e->hiding ? BY_RELATIONS : BY_RANGES);
    }
}

static void a_wrong_output_of_a_later_fork_is_caught(void **state) {
    const Example *e = example(state);
    for (size_t f = TWIN; f <= LAST; f += LAST - TWIN) {
        const TestProof proof = prove(e, &(Fault){e->forks[f].product, 1, 1});
        assert_int_equal(e->forks[f].output[1], 5);
        assert_rejected(&proof, BY_RELATIONS);
    }
}

static void an_output_cannot_change_after_the_proof(void **state) {
    Example *e = example(state);
    const TestProof proof = prove_honestly(e);
    for (size_t f = 0; f < FORKS; f++) {
        e->forks[f].output[CELLS - 1]++;
        assert_rejected_in_fork(&proof, "");
        e->forks[f].output[CELLS - 1]--;
    }
}

// The user's relations all hold on its own version of the boundary.
static void a_user_cannot_have_its_own_boundary(void **state) {
    const Example *e = example(state);
    lie.other_boundary_in = LAST;
    for (int again = 0; again < 2; again++) {
        lie.encodes_again = again;
        const TestProof proof = prove(e, &(Fault){e->forks[LAST].boundary, 0, 1});
        assert_rejected_in_fork(&proof, again ? "not in its commitment" : BY_RELATIONS);
    }
}

// Both boundaries are valid. The outputs are each fork's own.
static void a_user_of_another_boundary_is_rejected(void **state) {
    Example *e = example(state);
    const TestProof other = prove(e, &(Fault){e->boundary, 0, 1});
    assert_ok(test_verify(&other));
    const int64_t other_output = e->forks[USER].output[0];
    const TestProof proof = prove_honestly(e);
    e->forks[USER].output[0] = other_output;
    assert_rejected_in_fork(with_part(&proof, USER, split(&other).parts[USER]), "");
}

static void a_false_sum_is_carried_to_the_closing(void **state) {
    const Example *e = example(state);
    for (size_t i = 0; i < COUNT_OF(first_middle_last); i++) {
        lie.other_weights_in = (int)first_middle_last[i];
        const TestProof proof = prove(e, &(Fault){e->forks[lie.other_weights_in].weights, 0, 1});
        assert_rejected_in_closing(&proof);
    }
}

// The prover opens, consistently, a table other than the one under the statement's root.
static void the_closing_opens_every_named_commitment(void **state) {
    const Example *e = example(state);
    Cluster cluster = cluster_alone(test_oracle());
    for (int id = 0; id < NAMED; id++) {
        ProverInputs inputs = {0};
        assert_ok(
            commitment_create(&cluster, e->circuit, id, &(Seed){{0}}, &inputs.commitments[id]));
        inputs.commitments[id]->root.words[0] ^= 1;
        const TestProof proof = prove_with(e, "context", inputs);
        commitment_free(inputs.commitments[id]);
        assert_rejected_in_closing(&proof);
    }
}

// The cross sum enters no check but that of the products of masks.
static void every_range_has_its_products_checked(void **state) {
    const Example *e = example(state);
    static const struct {
        size_t mask;
        int errors[FORKS + 1];
    } cheats[] = {{CROSS_SUM, {[MAKER] = 1}},    {CROSS_SUM, {[TWIN] = 1}},
                  {CROSS_SUM, {[LAST] = 1}},     {CROSS_SUM, {[CLOSING] = 1}},
                  {FIRST_PRODUCT, {[TWIN] = 1}}, {CROSS_SUM, {[USER] = 1, [TWIN] = -1}}};
    for (size_t i = 0; i < COUNT_OF(cheats); i++) {
        lie.wrong_mask = cheats[i].mask;
        memcpy(lie.mask_errors, cheats[i].errors, sizeof lie.mask_errors);
        const TestProof proof = prove(e, NULL);
        assert_int_equal(seen.ranges, FORKS + 1);
        assert_rejected_in_closing(&proof);
    }
}

// ---- Errors that cancel ----

static struct {
    bool on_masks;
    size_t forks[2];
    Ext errors[2];
} pair;

static void leave_two_errors(ForkResult *forks) {
    for (size_t i = 0; i < 2; i++) {
        ForkResult *fork = &forks[pair.forks[i]];
        Ext *sent = pair.on_masks ? &fork->checks.sent : &fork->closed[WEIGHTS].sum.sent;
        *sent = ext_add(*sent, pair.errors[i]);
    }
}

// Errors that were made to fit the challenge do pass, which shows that nothing else stops them. No
// prover can make those, since the challenge depends on all that a fork sent.
static void errors_of_two_forks_do_not_cancel(void **state) {
    const Example *e = example(state);
    const TestProof proof = prove_honestly(e);
    const Ext challenges[] = {seen.theta, seen.phi};
    lie.leave = leave_two_errors;
    for (int on_masks = 0; on_masks <= e->hiding; on_masks++)
        for (size_t f = 0; f < LAST; f++) {
            pair.on_masks = on_masks;
            pair.forks[0] = f, pair.forks[1] = f + 1;
            pair.errors[0] = ext_of(1), pair.errors[1] = ext_of_signed(-1);
            assert_rejected_in_closing(&proof);
            pair.errors[0] = challenges[on_masks];
            assert_ok(test_verify(&proof));
        }
}

// ---- Parts from elsewhere ----

// The other proof has another witness in every fork, and with hiding other masks too.
static void a_part_of_another_proof_is_rejected(void **state) {
    const Example *e = example(state);
    const TestProof proof = prove_honestly(e);
    Fault spares[FORKS];
    for (size_t f = 0; f < FORKS; f++)
        spares[f] = (Fault){e->forks[f].spare, 3, 1}; // which meets a weight of 0
    const ProverInputs inputs = {.mask_seed = {{1}}, .faults = spares, .fault_count = FORKS};
    TestProof others[2];
    others[0] = prove_with(e, "context", inputs);
    others[1] = prove_with(e, "another", (ProverInputs){0});
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_ok(test_verify(&others[i]));
        for (size_t f = 0; f <= CLOSING; f++)
            assert_rejected(with_part(&proof, f, split(&others[i]).parts[f]), "");
    }
}

static void a_fork_cannot_stand_in_for_its_twin(void **state) {
    const Example *e = example(state);
    const TestProof proof = prove_honestly(e);
    const ProofPart *parts = split(&proof).parts;
    const TestProof *repeated = with_part(&proof, TWIN, parts[USER]);
    assert_rejected_in_fork(repeated, "");
    assert_rejected_in_fork(with_part(repeated, USER, parts[TWIN]), "");
}

static void every_part_has_exactly_its_bytes(void **state) {
    const TestProof proof = prove_honestly(example(state));
    assert_ok(test_verify(join(split(&proof))));
    for (size_t f = 0; f <= CLOSING; f++) {
        const ProofPart part = split(&proof).parts[f];
        uint8_t *bytes = ARENA_ALLOC(test_arena(), uint8_t, part.count + 1);
        memcpy(bytes, part.bytes, part.count);
        assert_rejected(with_part(&proof, f, (ProofPart){bytes, part.count + 1}), "trail");
        assert_rejected(with_part(&proof, f, (ProofPart){bytes, part.count - 1}), "ends early");
        assert_rejected(with_part(&proof, f, (ProofPart){bytes, 0}), "ends early");
    }
    memset(proof.proof.items + (proof.statement.hiding ? sizeof(Digest) : 0), 0xff,
           sizeof(uint64_t));
    assert_rejected(&proof, "ends early");
}

// ---- What the challenges depend on ----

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

static char hides;
#define HIDING(test)                                                                               \
    { #test " (hiding)", test, be_honest, NULL, &hides }
#define BOTH(test) cmocka_unit_test_setup(test, be_honest), HIDING(test)

int main(void) {
    omp_set_num_threads(1); // the proofs are tiny, and `seen` has no lock

    const struct CMUnitTest tests[] = {
        BOTH(a_wrong_cell_is_caught_in_any_fork),
        BOTH(a_wrong_output_of_a_later_fork_is_caught),
        BOTH(an_output_cannot_change_after_the_proof),
        BOTH(a_user_cannot_have_its_own_boundary),
        BOTH(a_user_of_another_boundary_is_rejected),
        BOTH(a_false_sum_is_carried_to_the_closing),
        BOTH(the_closing_opens_every_named_commitment),
        HIDING(every_range_has_its_products_checked),
        BOTH(errors_of_two_forks_do_not_cancel),
        BOTH(a_part_of_another_proof_is_rejected),
        BOTH(a_fork_cannot_stand_in_for_its_twin),
        BOTH(every_part_has_exactly_its_bytes),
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
