// Small proofs all have 128 bits, so a weaker one is stood in for by an edition that is known.
#include "files/lineage.h"
#include "tests/support/harness.h"

#define MSE "tests/frozen/format-1/mse/"

static Status check(double min_bits, bool knows_the_base, double *security_bits) {
    Arena arena = {0};
    PublicModel base, tuned;
    assert_ok(public_model_open(&arena, MSE "net.pub.h5", &base));
    assert_ok(public_model_open(&arena, MSE "new.pub.h5", &tuned));
    KnownEdition weak = {base.editions[0].id, 100};
    weak.id.words[7] ^= !knows_the_base;
    const Expected expected = {
        .model = &tuned, .min_bits = min_bits, .known = &(KnownEditions){&arena, &weak}};
    const VerifyRequest request = {.lineage = (const char *[]){MSE "proof.h5", MSE "net.pub.h5"},
                                   .lineage_count = 2};
    Verified verified = {.security_bits = DEFAULT_MIN_BITS};
    const Status status = lineage_verify(&arena, &request, &expected, &verified);
    *security_bits = verified.security_bits;
    arena_free(&arena);
    return status;
}

static void a_verdict_has_the_security_of_its_weakest_proof(void **state) {
    (void)state;
    double bits;
    assert_ok(check(90, true, &bits));
    assert_true(bits == 100);
    assert_ok(check(90, false, &bits));
    assert_true(bits == DEFAULT_MIN_BITS);
}

static void every_link_must_have_the_least_security(void **state) {
    (void)state;
    double bits;
    assert_fails(check(200, false, &bits), STATUS_REJECTED, "bits");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_verdict_has_the_security_of_its_weakest_proof),
        cmocka_unit_test(every_link_must_have_the_least_security),
    };
    return RUN_ON_HOST(tests);
}
