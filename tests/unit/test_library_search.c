#include <math.h>
#include <string.h>

#include "ckks/ckks.h"
#include "tessera.h"
#include "tests/support/harness.h"

#define assert_done(call) assert_ok((Status)(call))
#define assert_refused(call, text) assert_fails((Status)(call), STATUS_BAD_INPUT, text)

static const double VECTORS[] = {0.6, 0.8, 1, 0, -0.8, 0.6}, QUERY[] = {0, 1};
static const TesseraVectors gallery_vectors = {VECTORS, 3, 2}, one_query = {QUERY, 1, 2};

typedef struct {
    TesseraContext *context;
    TesseraCkksKey *secret, *public_key;
    TesseraCiphertexts *gallery;
} Service;

static Service open_service(const char *secret, const char *public_file) {
    Arena arena = {0};
    CkksKeygenRequest request = {.secret = test_path(secret),
                                 .public_file = test_path(public_file)};
    assert_ok(ckks_choose_primes(4096, (uint64_t[]){54, 52}, 2, &request.parameters));
    assert_ok(
        ckks_keygen_files(&arena, &(Run){.cluster = test_cluster()}, &request, &(Fingerprint){0}));
    arena_free(&arena);
    Service service;
    const Device *device = test_device();
    assert_done(tessera_open(device->backend == BACKEND_CUDA ? device->ordinal : TESSERA_CPU,
                             &service.context));
    assert_done(tessera_ckks_key(service.context, request.secret, &service.secret));
    assert_done(tessera_ckks_key(service.context, request.public_file, &service.public_key));
    assert_done(
        tessera_encrypt(service.secret, gallery_vectors, TESSERA_GALLERY, 0, &service.gallery));
    return service;
}

static void close_service(const Service *service) {
    tessera_ciphertexts_free(service->gallery);
    tessera_ckks_key_free(service->secret);
    tessera_ckks_key_free(service->public_key);
    tessera_close(service->context);
}

// Frees the scores.
static void assert_scores(const Service *service, TesseraCiphertexts *scores) {
    double values[3];
    int64_t best[2];
    assert_done(tessera_decrypt(service->secret, scores, 0, values, NULL, 3));
    for (size_t i = 0; i < 3; i++)
        assert_true(fabs(values[i] - VECTORS[2 * i + 1]) < 1e-3);
    assert_done(tessera_decrypt(service->secret, scores, 2, NULL, best, 2));
    assert_memory_equal(best, ((int64_t[]){0, 2}), sizeof best);
    tessera_ciphertexts_free(scores);
}

static void scores_pass_through_files_and_words(void **state) {
    (void)state;
    const Service service = open_service("sk.h5", "ek.h5");
    TesseraCiphertexts *queries, *scores, *copy;
    TesseraQueries asked = {.clear = one_query, .key = service.public_key};
    assert_done(tessera_score(service.gallery, asked, TESSERA_HIDE_QUERIES, &scores));
    assert_done(tessera_ciphertexts_save(scores, test_path("scores.h5")));
    assert_done(tessera_ciphertexts_load(service.context, test_path("scores.h5"), &copy));
    assert_scores(&service, scores);
    assert_scores(&service, copy);

    assert_done(tessera_encrypt(service.public_key, one_query, TESSERA_QUERIES, 0, &queries));
    asked = (TesseraQueries){.encrypted = queries, .key = service.public_key};
    assert_done(tessera_score(service.gallery, asked, 0, &scores));
    TesseraCkksShape shape;
    assert_done(tessera_ciphertexts_export(scores, &shape, NULL, 0));
    assert_int_equal(shape.words, 2 * 4096);
    uint64_t *words = ARENA_ALLOC(test_arena(), uint64_t, shape.words);
    assert_done(tessera_ciphertexts_export(scores, NULL, words, shape.words));
    assert_done(tessera_ciphertexts_import(service.secret, &shape, words, shape.words, &copy));
    assert_scores(&service, copy);
    memset(shape.fingerprint, 'a', sizeof shape.fingerprint);
    assert_refused(tessera_ciphertexts_import(service.secret, &shape, words, shape.words, &copy),
                   "not valid");
    tessera_ciphertexts_free(scores);
    tessera_ciphertexts_free(queries);
    close_service(&service);
}

static void misuse_is_refused_and_leaves_nothing_behind(void **state) {
    (void)state;
    const Service service = open_service("sk1.h5", "ek1.h5"),
                  other = open_service("sk2.h5", "ek2.h5");
    const TesseraQueries asked = {.clear = one_query};
    TesseraCiphertexts *made = service.gallery;
    double values[6];
    assert_refused(tessera_score(NULL, asked, 0, &made), "gallery is NULL");
    assert_null(made);
    assert_refused(tessera_score(service.gallery, asked, 0, NULL), "result is NULL");
    assert_refused(tessera_score(service.gallery, asked, TESSERA_ASYNC, &made), "flags");
    assert_refused(tessera_score(service.gallery, (TesseraQueries){0}, 0, &made), "empty");
    assert_refused(
        tessera_score(service.gallery, (TesseraQueries){one_query, service.gallery}, 0, &made),
        "both");
    assert_refused(tessera_encrypt(service.secret, one_query, TESSERA_SCORES, 0, &made), "content");
    assert_refused(tessera_ciphertexts_load(NULL, test_path("sk1.h5"), &made), "context is NULL");
    assert_refused(tessera_ciphertexts_load(service.context, test_path("sk1.h5"), &made),
                   "holds a key");
    assert_refused(tessera_decrypt(service.secret, service.gallery, 0, values, NULL, 5),
                   "expected 3 x 2");
    assert_refused(tessera_decrypt(service.secret, service.gallery, 0, NULL, NULL, 6),
                   "expected values");
    assert_refused(tessera_decrypt(other.secret, service.gallery, 0, values, NULL, 6),
                   "different contexts");
    assert_done(tessera_score(service.gallery, asked, 0, &made));
    assert_scores(&service, made);
    close_service(&other);
    close_service(&service);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scores_pass_through_files_and_words),
        cmocka_unit_test(misuse_is_refused_and_leaves_nothing_behind)};
    return RUN_ON_BACKEND(tests);
}
