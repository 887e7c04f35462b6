// Commits to a model, proves two samples with weights that stay on the device, and verifies both.
// usage: example_prover MODEL.h5 PUBLIC.h5 PROOF.h5 WIDTH [gpu]
// The model has one input, of WIDTH real numbers.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tessera.h"

static void check(TesseraStatus status) {
    if (status == TESSERA_OK)
        return;
    (void)fprintf(stderr, "%s\n", tessera_error());
    exit((int)status);
}

static void show_progress(const TesseraProgress *progress, void *stream) {
    if (!isnan(progress->share))
        (void)fprintf(stream, "%s: %.0f%%\n", progress->task, 100 * progress->share);
}

static void verify(const char *proof, const char *model, const char *model_id) {
    const TesseraCheck demands = {.size = sizeof demands,
                                  .files = {.proof = proof, .model = model, .expect = model_id}};
    TesseraClaim *claim;
    check(tessera_claim(&demands, &claim));
    const TesseraArray *output = &claim->outputs[0];
    printf("%s[0] = %.17g\n", output->name,
           output->is_integer ? (double)*(const int64_t *)output->values
                              : *(const double *)output->values);
    tessera_claim_free(claim);
}

int main(int argc, char **argv) {
    if (argc < 5)
        return TESSERA_BAD_INPUT;
    TesseraContext *context;
    check(tessera_open(argc > 5 ? 0 : TESSERA_CPU, &context));
    tessera_listen(context, show_progress, stderr);

    const TesseraCommit commit = {.size = sizeof commit, .model = argv[1], .public_model = argv[2]};
    uint8_t id[32];
    char id_text[2 * sizeof id + 1];
    check(tessera_commit(context, &commit, id));
    for (size_t i = 0; i < sizeof id; i++)
        (void)snprintf(id_text + 2 * i, 3, "%02x", id[i]);

    TesseraProver *prover;
    check(tessera_prover(context, argv[1], NULL, &prover));
    const size_t width = strtoul(argv[4], NULL, 10);
    double *sample = calloc(width + 1, sizeof *sample);
    for (int i = 0; sample && i < 2; i++) {
        sample[i] = 0.5;
        const TesseraArray input = {.values = sample, .rank = 2, .shape = {1, width}};
        const TesseraProve job = {
            .size = sizeof job, .output = argv[3], .inputs = &input, .input_count = 1};
        check(tessera_prove(prover, &job));
        verify(argv[3], argv[2], id_text);
    }
    printf("%zu proofs left\n", tessera_proofs_left(prover));
    free(sample);
    tessera_prover_free(prover);
    tessera_close(context);
    return 0;
}
