// Making a key set, and its two files.
#include <string.h>

#include "tfhe/tfhe.h"

Status tfhe_keygen_files(Arena *arena, const Run *run, const TfheKeygenRequest *request,
                         Fingerprint *fingerprint) {
    const TfheParams *set = request->params;
    Seed seed;
    TRY(run_seed(run, &seed));
    seed = seed_derive(&seed, "tfhe keys", set->name, strlen(set->name));
    *fingerprint = fingerprint_of_seed(&seed);
    const char *paths[] = {request->secret, request->public_file};
    Output *outputs[2];
    TRY(tfhe_keys_create(arena, run, paths, fingerprint, outputs));

    cluster_phase(run->cluster, "generate");
    const TfheSecret *secret = tfhe_secret_generate(arena, set, &seed);
    const TfheSeededKey seeded = tfhe_seeded_key_generate(arena, secret, &seed);
    explicit_bzero(&seed, sizeof seed);
    cluster_phase(run->cluster, "write");
    tfhe_keys_put(outputs, secret, &seeded);
    return output_commit_all(outputs, COUNT_OF(outputs));
}
