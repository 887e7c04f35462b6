// Making a key set, and its two files.
#include <string.h>

#include "base/log.h"
#include "ckks/ckks.h"

// Under this scale, the noise of a fresh ciphertext reaches a thousandth of a unit vector.
enum { LEAST_SCALE_BITS = 18 };

Status ckks_keygen_files(Arena *arena, const Run *run, const CkksKeygenRequest *request,
                         Fingerprint *fingerprint) {
    const unsigned scale_bits = ckks_default_scale_bits(&request->parameters);
    if (scale_bits < LEAST_SCALE_BITS)
        log_warning("these primes leave a scale of only 2^%u, so scores will be mostly noise; "
                    "ciphertexts use all primes but the last",
                    scale_bits);
    Seed seed;
    TRY(run_seed(run, &seed));
    seed = seed_derive(&seed, "ckks keys", "", 0);
    const CkksContext *context = ckks_open(arena, run->cluster->device, &request->parameters);
    CkksKeys keys = ckks_generate_keys(arena, context, &seed);
    explicit_bzero(&seed, sizeof seed);

    Output *outputs[2];
    TRY(ckks_identify_secret(context, keys.secret, fingerprint));
    TRY(ckks_key_create(arena, run, request->secret, true, &outputs[KEY_SECRET]));
    TRY(ckks_key_create(arena, run, request->public_file, false, &outputs[KEY_PUBLIC]));
    ckks_keys_put(outputs[KEY_SECRET], context, *fingerprint, &(CkksKeys){.secret = keys.secret});
    keys.secret.words = NULL;
    ckks_keys_put(outputs[KEY_PUBLIC], context, *fingerprint, &keys);
    TRY(device_wait(context->device));
    return output_commit_all(outputs, COUNT_OF(outputs));
}
