// What a prover refuses to finish: a proof from a damaged checkpoint, and one in which a boundary
// that was made twice came out differently.

// ranks: 2
#include <omp.h>

#include "tests/support/circuits.h"
#include "tests/support/harness.h"
#include "verifier/circuit/parts.h"
#include "verifier/protocol/protocol.h"

#define DAMAGED "the checkpoint is damaged"
#define MADE_TWICE "made twice came out differently"
enum { FORKS = 3 };

typedef struct {
    Statement statement;
    Fault in_boundary; // which leaves a true statement, with the same outputs
    Bytes checkpoints[FORKS];
    size_t saved;
} Job;

// The first fork makes a boundary, and each fork commits its square.
static Job *new_job(bool hiding) {
    static const int64_t cells[] = {1, -2, 3, 0};
    Circuit *c = circuit_new(test_arena(), test_format(), UINT64_MAX);
    circuit_set_fork_cells(c, 1);
    const Tensor boundary = test_digit(c, ADVICE, (Shape){1, {4}}, cells, 4);
    for (int f = 0; f < FORKS; f++) {
        test_pin(c, circuit_product(c, boundary, boundary));
        circuit_allow_fork(c, EDGE_NARROW);
    }
    assert_ok(circuit_finish(c));
    assert_int_equal(c->forks.count, FORKS);
    return arena_copy(test_arena(), &(Job){{c, "context", 7, hiding}, {boundary, 0, 1}},
                      sizeof(Job));
}

static Status keep(void *context, const Bytes *proof) {
    Job *job = context;
    job->checkpoints[job->saved++] = (Bytes){
        .items = arena_copy(test_arena(), proof->items, proof->count), .count = proof->count};
    return STATUS_OK;
}

// A proof that is finished must be valid.
static Status prove(Job *job, ProverInputs inputs) {
    Cluster team = cluster_alone(test_oracle());
    TestProof proof = {job->statement, inputs};
    proof.inputs.context = job;
    job->saved = 0;
    TRY(test_prove(&team, &proof));
    if (!inputs.across || inputs.across->rank == 0)
        assert_ok(test_verify(&proof));
    return STATUS_OK;
}

static ProverInputs resume_after(Job *job, size_t forks) {
    assert_ok(prove(job, (ProverInputs){.after_part = keep}));
    assert_int_equal(job->saved, FORKS - 1);
    const Bytes *checkpoint = &job->checkpoints[forks - 1];
    const ProverInputs inputs = {.earlier = checkpoint->items, .earlier_bytes = checkpoint->count};
    assert_ok(prove(job, inputs));
    return inputs;
}

static void a_boundary_must_be_the_saved_one(void **state) {
    (void)state;
    for (int hiding = 0; hiding < 2; hiding++) {
        Job *job = new_job(hiding);
        ProverInputs inputs = resume_after(job, 1);
        inputs.faults = &job->in_boundary;
        inputs.fault_count = 1;
        assert_fails(prove(job, inputs), STATUS_FAILED, MADE_TWICE);
        inputs.after_part = keep;
        assert_fails(prove(job, inputs), STATUS_FAILED, MADE_TWICE);
        assert_int_equal(job->saved, 0);

        // A finished user has the saved root in its transcript.
        inputs = resume_after(job, 2);
        inputs.faults = &job->in_boundary;
        inputs.fault_count = 1;
        assert_fails(prove(job, inputs), STATUS_BAD_INPUT, DAMAGED);
    }
}

static void a_boundary_must_be_the_other_teams(void **state) {
    (void)state;
    Cluster *across = test_cluster();
    for (int hiding = 0; hiding < 2; hiding++) {
        Job *job = new_job(hiding);
        ProverInputs inputs = {.across = across, .faults = &job->in_boundary};
        assert_ok(prove(job, inputs));
        inputs.fault_count = across->rank == 1;
        assert_fails(prove(job, inputs), STATUS_FAILED, MADE_TWICE);
        inputs.after_part = keep;
        assert_fails(prove(job, inputs), STATUS_FAILED, MADE_TWICE);
        assert_int_equal(job->saved, 0);
    }
}

// The places crowd at both ends. A hiding fork ends in messages that only the closing checks.
static void a_damaged_checkpoint_is_refused(void **state) {
    (void)state;
    for (int hiding = 0; hiding < 2; hiding++) {
        Job *job = new_job(hiding);
        ProverInputs inputs = resume_after(job, 1);
        const size_t count = inputs.earlier_bytes;
        uint8_t *bytes = ARENA_ALLOC(test_arena(), uint8_t, count + 1);
        inputs.earlier = memcpy(bytes, inputs.earlier, count);
        for (size_t at = 0; at < count; at += 1 + at / 2)
            for (int end = 0; end < 2; end++) {
                uint8_t *byte = &bytes[end ? count - 1 - at : at];
                *byte ^= 1;
                assert_fails(prove(job, inputs), STATUS_BAD_INPUT, DAMAGED);
                *byte ^= 1;
            }
        const size_t lengths[] = {1, count / 2, count - 1, count + 1};
        for (size_t i = 0; i < COUNT_OF(lengths); i++) {
            inputs.earlier_bytes = lengths[i];
            assert_fails(prove(job, inputs), STATUS_BAD_INPUT, DAMAGED);
        }
    }
}

static void another_jobs_checkpoint_is_refused(void **state) {
    (void)state;
    for (int hiding = 0; hiding < 2; hiding++) {
        Job *job = new_job(hiding);
        ProverInputs inputs = resume_after(job, 1);
        job->statement.context = "another";
        assert_fails(prove(job, inputs), STATUS_BAD_INPUT, DAMAGED);
        job->statement.context = "context";
        inputs.mask_seed = (Seed){{1}};
        if (hiding)
            assert_fails(prove(job, inputs), STATUS_BAD_INPUT, DAMAGED);
    }
}

static void the_weights_on_the_masks_count_toward_the_verifiers_memory(void **state) {
    (void)state;
    const Circuit *circuit = new_job(true)->statement.circuit;
    size_t masks = 0;
    for (size_t f = 0; f < FORKS; f++)
        masks += mask_count(count_masks(circuit, f));
    assert_true(masks > 0 && circuit->cost.kept >= (double)masks);
}

int main(void) {
    omp_set_num_threads(1); // tiny proofs

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_boundary_must_be_the_saved_one),
        ON_SEVERAL_RANKS(a_boundary_must_be_the_other_teams),
        cmocka_unit_test(a_damaged_checkpoint_is_refused),
        cmocka_unit_test(another_jobs_checkpoint_is_refused),
        cmocka_unit_test(the_weights_on_the_masks_count_toward_the_verifiers_memory),
    };
    return RUN_ON_HOST(tests);
}
