// Provers that cheat across the forks of a proof.
// docs/spec/forks.md has the rules. Every test runs without hiding and with it, where it can.

// wraps: prove_segment equation_post masks_add_products closing_begin closing_join_masks
#include <omp.h>

#include "tests/support/fork_example.h"

static const size_t first_middle_last[] = {MAKER, TWIN, LAST};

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
    };
    return RUN_ON_HOST(tests);
}
