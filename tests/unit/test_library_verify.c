#include <string.h>

#include "kernels/arith/scalar.h"
#include "tessera.h"
#include "tests/support/harness.h"

#define FROZEN "tests/frozen/format-1/"
#define BASICS FROZEN "basics/"

static const TesseraProof INFERENCE = {.proof = BASICS "inference.h5",
                                       .model = BASICS "classifier.pub.h5",
                                       .input = BASICS "features.h5"};

static TesseraVerdict accepted(TesseraProof proof) {
    TesseraVerdict verdict = {.size = sizeof verdict};
    assert_ok((Status)tessera_verdict(&proof, &verdict));
    assert_int_equal(verdict.size, sizeof verdict);
    assert_true(verdict.verified.security_bits >= 128);
    return verdict;
}

// A verdict that held an accepted proof must keep nothing of it.
static void assert_not_accepted(TesseraProof proof, Status status, const char *text) {
    TesseraVerdict verdict = accepted(INFERENCE);
    assert_fails((Status)tessera_verdict(&proof, &verdict), status, text);
    assert_int_equal(verdict.size, sizeof verdict);
    assert_true(verdict.verified.security_bits == 0);
    assert_string_equal(verdict.statement, "");
}

static void an_inference_has_nothing_of_training(void **state) {
    (void)state;
    const TesseraVerdict verdict = accepted(INFERENCE);
    assert_non_null(strstr(verdict.statement, "exact result"));
    assert_true(verdict.secret_weights > 0);
    assert_int_equal(verdict.weights_reaching_an_output, verdict.secret_weights);
    assert_int_equal(verdict.samples_used + verdict.batch + verdict.trained_weights, 0);
    assert_int_equal(verdict.generated_tokens, 0);
    assert_null(verdict.loss);
    assert_false(verdict.hides_new_model || verdict.hides_data);

    TesseraVerified verified;
    assert_ok((Status)tessera_verify(&INFERENCE, &verified));
    assert_memory_equal(verified.model_id, verdict.verified.model_id, sizeof verified.model_id);
    assert_int_equal(verified.samples, verdict.verified.samples);
}

static void training_is_described(void **state) {
    (void)state;
    const TesseraVerdict verdict = accepted((TesseraProof){.proof = FROZEN "mse/proof.h5",
                                                           .model = FROZEN "mse/net.pub.h5",
                                                           .new_model = FROZEN "mse/new.pub.h5"});
    assert_int_equal(verdict.verified.steps, 2);
    assert_int_equal(verdict.batch, 2);
    assert_int_equal(verdict.samples_used, min_size(verdict.verified.samples, 4));
    assert_true(verdict.learning_rate == 0.125);
    assert_string_equal(verdict.loss, "mse");
    assert_in_range(verdict.trained_weights, 1, verdict.secret_weights);
    assert_false(verdict.hides_model || verdict.hides_new_model || verdict.hides_data);
    assert_false(verdict.verified.hiding);
    assert_non_null(
        strstr(verdict.statement, "2 steps of SGD (mse, batch 2, learning rate 0.125)"));
    assert_non_null(strstr(verdict.caveats, "\nthe trained weights are not hidden"));
}

static void tokens_are_accepted_only_from_a_causal_model(void **state) {
    (void)state;
    const TesseraProof honest = {.proof = FROZEN "gpt2-argmax/proof.h5",
                                 .model = FROZEN "gpt2-argmax/net.pub.h5"};
    assert_int_equal(accepted(honest).generated_tokens, 6);
    const TesseraProof forged = {.proof = "tests/forged/table.h5",
                                 .model = "tests/forged/table.pub.h5"};
    assert_not_accepted(forged, STATUS_REJECTED, "not causal");
}

static void other_demands_leave_no_verdict(void **state) {
    (void)state;
    TesseraProof strict = INFERENCE, other = INFERENCE, missing = INFERENCE;
    strict.min_bits = 200;
    other.model = BASICS "open.pub.h5";
    missing.proof = BASICS "missing.h5";
    assert_not_accepted(strict, STATUS_REJECTED, "bits");
    assert_not_accepted(other, STATUS_REJECTED, "speaks of model");
    assert_not_accepted(missing, STATUS_BAD_INPUT, "missing.h5");
}

static void the_size_is_required_and_respected(void **state) {
    (void)state;
    assert_fails((Status)tessera_verdict(&INFERENCE, NULL), STATUS_BAD_INPUT, "size");
    assert_fails((Status)tessera_verdict(&INFERENCE, &(TesseraVerdict){0}), STATUS_BAD_INPUT,
                 "size");
    struct {
        TesseraVerdict verdict;
        size_t later_field;
    } larger = {{.size = sizeof larger}, 7};
    assert_fails((Status)tessera_verdict(NULL, &larger.verdict), STATUS_BAD_INPUT, "file names");
    assert_ok((Status)tessera_verdict(&INFERENCE, &larger.verdict));
    assert_int_equal(larger.verdict.size, sizeof larger);
    assert_int_equal(larger.later_field, 7);

    TesseraVerdict smaller = {.size = offsetof(TesseraVerdict, statement), .statement = "kept"};
    assert_ok((Status)tessera_verdict(&INFERENCE, &smaller));
    assert_true(smaller.secret_weights > 0);
    assert_string_equal(smaller.statement, "kept");
}

static void a_check_of_another_release_is_read_as_far_as_it_is_known(void **state) {
    (void)state;
    struct {
        TesseraCheck check;
        size_t later_field;
    } later = {{sizeof later, INFERENCE}};
    TesseraClaim *claim;
    assert_ok((Status)tessera_claim(&later.check, &claim));
    assert_int_equal(claim->outputs[0].shape[0], claim->verdict->verified.samples);
    assert_non_null(strstr(claim->json, "\"verified\": true"));
    tessera_claim_free(claim);
    later.later_field = 1;
    assert_fails((Status)tessera_claim(&later.check, &claim), STATUS_BAD_INPUT, "newer library");
    assert_null(claim);

    const TesseraCheck earlier = {offsetof(TesseraCheck, outputs), INFERENCE, .outputs = "absent"};
    assert_ok((Status)tessera_claim(&earlier, &claim));
    tessera_claim_free(claim);
    assert_fails((Status)tessera_claim(&(TesseraCheck){0, INFERENCE}, &claim), STATUS_BAD_INPUT,
                 "size");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_inference_has_nothing_of_training),
        cmocka_unit_test(training_is_described),
        cmocka_unit_test(tokens_are_accepted_only_from_a_causal_model),
        cmocka_unit_test(other_demands_leave_no_verdict),
        cmocka_unit_test(the_size_is_required_and_respected),
        cmocka_unit_test(a_check_of_another_release_is_read_as_far_as_it_is_known),
    };
    return RUN_ON_HOST(tests);
}
