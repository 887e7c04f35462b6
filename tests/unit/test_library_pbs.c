#include "tessera.h"
#include "tests/support/tfhe_rig.h"
#include "tfhe/files.h"

#define assert_refused(call, text) assert_fails((Status)(call), STATUS_BAD_INPUT, text)

enum { SAMPLES = 3, EACH = 1537, WORDS = SAMPLES * EACH };

static void write_keys(Rig *rig) {
    const Run run = {.cluster = test_cluster()};
    const char *paths[] = {test_path("sk.h5"), test_path("ek.h5")};
    const Fingerprint fingerprint = fingerprint_of_seed(&rig->seed);
    Output *outputs[2];
    assert_ok(tfhe_keys_create(&rig->arena, &run, paths, &fingerprint, outputs));
    tfhe_keys_put(outputs, rig->secret, &rig->seeded);
    assert_ok(output_commit_all(outputs, 2));
}

static void assert_messages(const Rig *rig, const uint64_t *ciphertexts, const uint64_t *expected) {
    for (size_t s = 0; s < SAMPLES; s++)
        assert_int_equal(tfhe_decode(rig->params, tfhe_big_phase(rig->secret, ciphertexts, s)),
                         expected[s]);
}

static void check_refusals(const TesseraPbsKey *key, uint64_t *words) {
    const uint64_t entries[] = {0, 1, 1, 2}, index[] = {0, 1, 0};
    const TesseraTables one = {entries, 2};
    assert_refused(tessera_pbs(key, one, words, words, WORDS - 1, NULL, 0, 0, NULL),
                   "expected 3074");
    assert_refused(tessera_pbs(key, one, words, words + 1, EACH, NULL, 0, 0, NULL), "overlaps");
    const struct {
        TesseraTables tables;
        const char *message;
    } cases[] = {{{entries, 3}, "expected 2"},
                 {{entries, 4}, "tables.index"},
                 {{entries, 4, index, SAMPLES}, "table 1, entry 1 is 2"},
                 {{entries, 2, index, SAMPLES}, "sample 1 picks table 1"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(tessera_pbs(key, cases[i].tables, words, words, WORDS, NULL, 0, 0, NULL),
                       cases[i].message);
}

static void bootstraps_host_and_device_arrays(void **state) {
    (void)state;
    Device *device = test_device();
    Rig rig = rig_open(tfhe_params_named("1bit-classic"));
    write_keys(&rig);
    TesseraContext *context;
    TesseraPbsKey *key;
    TesseraPbsShape shape;
    assert_ok((Status)tessera_open(device->backend == BACKEND_CUDA ? device->ordinal : TESSERA_CPU,
                                   &context));
    assert_refused(tessera_pbs_key(context, test_path("sk.h5"), &key, NULL), "evaluation-key");
    assert_ok((Status)tessera_pbs_key(context, test_path("ek.h5"), &key, &shape));
    assert_int_equal(shape.ciphertext_words, EACH);
    assert_int_equal(shape.table_words, 2);

    const uint64_t entries[] = {1, 0, 0, 1}, index[SAMPLES] = {0, 1, 0};
    uint64_t *input = rig_encrypt(&rig, (uint64_t[]){0, pow2(62), pow2(62)}, SAMPLES),
             output[WORDS];
    check_refusals(key, input);
    assert_ok((Status)tessera_pbs(key, (TesseraTables){entries, 4, index, SAMPLES}, input, output,
                                  WORDS, NULL, 0, 0, NULL));
    assert_messages(&rig, output, (uint64_t[]){1, 1, 0});

    size_t room;
    assert_ok((Status)tessera_pbs_scratch(key, SAMPLES, &room));
    uint64_t *scratch = DEVICE_ALLOC(device, uint64_t, room);
    uint64_t *resident = device_alloc_copy(device, output, sizeof output);
    const TesseraTables negation = {entries, 2};
    assert_refused(
        tessera_pbs(key, negation, resident, resident, WORDS, scratch, room - 1, 0, device->stream),
        "at least");
    assert_ok((Status)tessera_pbs(key, negation, resident, resident, WORDS, scratch, room,
                                  TESSERA_ASYNC, device->stream));
    device_download(device, output, resident, sizeof output);
    assert_messages(&rig, output, (uint64_t[]){0, 0, 1});
    tessera_close(context);
    free(input);
    rig_close(&rig);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(bootstraps_host_and_device_arrays)};
    return RUN_ON_BACKEND(tests);
}
