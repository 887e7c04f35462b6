#include "tests/support/fork_example.h"

ForkLies lie;
ForkSightings seen;
char hides;

Example *example(void **state) {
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

int be_honest(void **state) {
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

TestProof prove_with(const Example *e, const char *context, ProverInputs inputs) {
    Cluster cluster = cluster_alone(test_oracle());
    TestProof proof = {{e->circuit, context, strlen(context), e->hiding}, inputs};
    seen.ranges = 0;
    assert_ok(test_prove(&cluster, &proof));
    return proof;
}

TestProof prove(const Example *e, const Fault *fault) {
    return prove_with(e, "context", (ProverInputs){.faults = fault, .fault_count = fault != NULL});
}

TestProof prove_honestly(const Example *e) {
    const TestProof proof = prove(e, NULL);
    assert_ok(test_verify(&proof));
    return proof;
}

void assert_rejected_in_closing(const TestProof *proof) {
    seen.closing_began = false;
    assert_rejected(proof, "");
    assert_true(seen.closing_began);
}

void assert_rejected_in_fork(const TestProof *proof, const char *check) {
    seen.closing_began = false;
    assert_rejected(proof, check);
    assert_false(seen.closing_began);
}

Split split(const TestProof *proof) {
    Header *header = header_new(test_arena(), &proof->statement, proof->roots);
    ProofPart *parts =
        proof_split(test_arena(), header, (ProofPart){proof->proof.items, proof->proof.count});
    assert_non_null(parts);
    return (Split){proof, header, parts};
}
