// Provers that cheat in an optimiser's step, in its state, or in the base.
// labels: slow
#include <stdlib.h>
#include <string.h>

#include "tests/support/cases.h"
#include "tests/support/harness.h"
#include "verifier/statement.h"

static const char GRAPH[] = "input x shape=2 scale=2 bits=4\n"
                            "weight frozen shape=2 scale=4 bits=8\n"
                            "weight w shape=2,2 scale=8 bits=16 trainable=2\n"
                            "linear y x w frozen\n"
                            "output y y gradient_scale=10 gradient_bits=16\n";

// `changed` is the spelling of a tensor whose first element is not the true one.
static Status read_values(const void *changed, const Node *node, size_t first, size_t count,
                          int64_t *values) {
    static const int64_t pattern[] = {5, 1, 3, 0, 7, 6, 2};
    for (size_t i = 0; i < count; i++)
        values[i] = pattern[(node->index + first + i) % COUNT_OF(pattern)];
    values[0] += first == 0 && changed && strcmp(changed, node->spelling) == 0;
    return STATUS_OK;
}

// Step 8 of AdamW, on two of four samples.
static Case *new_case(void) {
    Case *it = case_about(GRAPH, NULL, CLAIM_TRAINING);
    Claim *claim = &it->claim;
    claim->weights.read = claim->data.read = claim->state.read = read_values;
    for (int role = 0; role < ROLES; role++)
        claim->bindings[role].present = true;
    claim->labelled = true;
    claim->samples = 4;
    claim->batch = 2;
    claim->steps = 1;
    claim->learning_rate = 0.01;
    claim->tuning = tuning_default(OPTIMISER_ADAMW);
    claim->tuning.weight_decay = 0.1;
    claim->tuning.clip = 0.01;
    claim->tuning.steps_before = 7;
    case_lower(it);
    return it;
}

// Proves the steps of `done` under the context of `told`. The verifier holds the true commitments
// from before training, and takes the new ones from the prover.
static Status prove_as(const Case *told, const Claim *done) {
    Lowered lowered;
    assert_ok(claim_lower(test_arena(), done, &lowered));
    lowered.statement.context = told->lowered.statement.context;
    ProverInputs inputs = {0};
    Bytes proof = {0};
    assert_ok(proof_create(test_cluster(), &lowered.statement, &inputs, &proof));
    Claim shown = told->claim;
    for (Role role = 0; role < ROLES; role++) {
        Commitment *made = inputs.commitments[claim_commitment(done, role)];
        if (role == ROLE_NEW_MODEL || role == ROLE_NEW_STATE)
            shown.bindings[role].root = commitment_root(made);
        commitment_free(made);
    }
    double bits = 0;
    const Status status = claim_verify(&shown, DEFAULT_MIN_BITS, proof.items, proof.count, &bits);
    free(proof.items);
    return status;
}

static void the_steps_must_be_those_that_are_told(void **state) {
    (void)state;
    Case *told = new_case();
    assert_ok(prove_and_verify(told, NULL, 0));
    assert_ok(prove_as(told, &told->claim));
    Claim done[8];
    for (size_t i = 0; i < COUNT_OF(done); i++)
        done[i] = told->claim;
    done[0].tuning.start = 1; // which skips a sample
    done[1].tuning.steps_before = 1;
    done[2].tuning.clip = 0.02;
    done[3].tuning.weight_decay = 0.2;
    done[4].weights.source = "frozen";
    done[5].state.source = "low/w";
    done[6].state.source = "mean/w";
    done[7].state.source = "square/w";
    for (size_t i = 0; i < COUNT_OF(done); i++)
        if (prove_as(told, &done[i]) != STATUS_REJECTED)
            fail_msg("cheat %zu was accepted", i);
}

// Every digit of the new weights and state, and the first cells of each rule before them.
static void wrong_update(void **state) {
    (void)state;
    Case *it = new_case();
    const char *last = "";
    size_t tried = 0;
    for (Tensor t = 1; (size_t)t < it->circuit->tensors.count; t++) {
        const TensorInfo *info = tensor_info(it->circuit, t);
        const Label *label = &it->circuit->labels.items[info->label];
        if (info->kind != TENSOR_CELLS || !label->step || !strstr(label->name, "weight"))
            continue;
        if (info->stack < it->circuit->named_stacks || label->name != last) {
            expect_rejection(it, &(Fault){t, 0, 1}, 1);
            tried++;
        }
        last = label->name;
    }
    assert_true(tried >= 14);
}

// ---- What the public models must show ----

static PublicModel *published(const Case *it, uint64_t root, uint64_t base_root, size_t steps) {
    Arena *arena = test_arena();
    const Binding binding = {.present = true, .format = test_format()};
    PublicModel *model = ARENA_ALLOC(arena, PublicModel, 1);
    *model = (PublicModel){.path = "model",
                           .graph = &it->graph,
                           .editions = ARENA_ALLOC(arena, Edition, 1),
                           .count = 1};
    if (steps)
        model->state = (OptimiserState){binding, {it->claim.tuning.optimiser, steps}};
    model->base = public_base_begin(arena, model, 1);
    model->base->count = 1;
    model->base->editions->binding = model->editions->binding = binding;
    memcpy(&model->editions->binding.root, &root, sizeof root);
    memcpy(&model->base->editions->binding.root, &base_root, sizeof base_root);
    model->base->editions->id = edition_id(model->base, 0);
    model->editions->id = edition_id(model, 0);
    return model;
}

static Status begin(const Case *it, const PublicModel *before, const PublicModel *after) {
    const Claim *claim = &it->claim;
    const ProofHeader header = {
        .format = claim->format,
        .kind = CLAIM_TRAINING,
        .model_id = before->editions->id,
        .new_model_id = after->editions->id,
        .segment_cells = claim->segment_cells,
        .samples = claim->samples,
        .batch = claim->batch,
        .steps = claim->steps,
        .learning_rate = claim->learning_rate,
        .tuning = claim->tuning,
        .data = {before->editions->binding, .samples = claim->samples, .labelled = true}};
    return statement_begin(test_arena(), &header, &(Expected){before, after}, &(Verified){0});
}

static void the_new_model_keeps_the_base_and_shows_the_true_state(void **state) {
    (void)state;
    Case *it = new_case();
    const PublicModel *before = published(it, 1, 9, 7);
    assert_ok(begin(it, before, published(it, 2, 9, 8)));
    assert_fails(begin(it, before, published(it, 2, 10, 8)), STATUS_REJECTED, "another base");
    assert_fails(begin(it, before, published(it, 2, 9, 1)), STATUS_REJECTED, "does not show");
    assert_fails(begin(it, before, published(it, 2, 9, 0)), STATUS_REJECTED, "does not show");
    PublicModel *other = published(it, 2, 9, 8);
    other->state.progress.lg_loss_scale = 1;
    assert_fails(begin(it, before, other), STATUS_REJECTED, "does not show");
    other->state.progress = (Progress){tuning_default(OPTIMISER_MOMENTUM).optimiser, 8};
    assert_fails(begin(it, before, other), STATUS_REJECTED, "does not show");

    // A restart cannot pass for going on, nor plain SGD bring in a state.
    it->claim.tuning.steps_before = 0;
    assert_fails(begin(it, before, published(it, 2, 9, 8)), STATUS_REJECTED, "does not show");
    it->claim.tuning = (Tuning){0};
    assert_fails(begin(it, before, published(it, 2, 9, 8)), STATUS_REJECTED, "does not show");
    assert_fails(begin(it, before, published(it, 2, 9, 0)), STATUS_REJECTED, "needs an optimizer");
}

static void training_goes_on_only_from_the_models_own_state(void **state) {
    (void)state;
    const Case *it = new_case();
    const PublicModel *after = published(it, 2, 9, 8);
    assert_fails(begin(it, published(it, 1, 9, 0), after), STATUS_REJECTED, "does not have");
    assert_fails(begin(it, published(it, 1, 9, 6), after), STATUS_REJECTED, "does not have");
    PublicModel *other = published(it, 1, 9, 7);
    other->state.progress.optimiser.beta2 = 0.5;
    assert_fails(begin(it, other, after), STATUS_REJECTED, "does not have");
}

static void an_id_covers_the_base_and_the_state(void **state) {
    (void)state;
    const Case *it = new_case();
    PublicModel *model = published(it, 1, 9, 7);
    const Digest id = model->editions->id;
    assert_false(digest_equal(id, published(it, 1, 10, 7)->editions->id));
    assert_false(digest_equal(id, published(it, 1, 9, 6)->editions->id));
    assert_false(digest_equal(id, published(it, 1, 9, 0)->editions->id));
    model->state.binding.root = id;
    assert_false(digest_equal(id, edition_id(model, 0)));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_steps_must_be_those_that_are_told),
        cmocka_unit_test(wrong_update),
        cmocka_unit_test(the_new_model_keeps_the_base_and_shows_the_true_state),
        cmocka_unit_test(training_goes_on_only_from_the_models_own_state),
        cmocka_unit_test(an_id_covers_the_base_and_the_state),
    };
    return RUN_ON_BACKEND(tests);
}
