#include "output/key_set.h"

#include "base/log.h"

#include <stdio.h>
#include <string.h>

#include "base/random.h"

Fingerprint fingerprint_of_seed(const Seed *seed) {
    const Seed digest = seed_derive(seed, "key set fingerprint", "", 0);
    Fingerprint fingerprint;
    snprintf(fingerprint.text, sizeof fingerprint.text, "%08x%08x%08x%08x", digest.words[0],
             digest.words[1], digest.words[2], digest.words[3]);
    return fingerprint;
}

Status fingerprint_read(const StoreFile *file, Fingerprint *fingerprint) {
    const char *text;
    TRY(store_text(file, "/", "fingerprint", &text));
    const size_t digits = strspn(text, "0123456789abcdef");
    if (digits + 1 != sizeof fingerprint->text || text[digits])
        return FAIL(STATUS_BAD_INPUT, "%s: the key fingerprint is damaged", file->path);
    memcpy(fingerprint->text, text, sizeof fingerprint->text);
    return STATUS_OK;
}

void fingerprint_write(Output *output, const Fingerprint *fingerprint) {
    output_text(output, "/", "fingerprint", fingerprint->text);
}

Status key_set_match(const StoreFile *file, const StoreFile *key) {
    Fingerprint found, wanted;
    TRY(fingerprint_read(file, &found));
    TRY(fingerprint_read(key, &wanted));
    if (strcmp(found.text, wanted.text) != 0)
        return FAIL(STATUS_BAD_INPUT,
                    "%s belongs to another key set (fingerprint %s) than %s (fingerprint %s); "
                    "use the keys that it was encrypted with",
                    file->path, found.text, key->path, wanted.text);
    return STATUS_OK;
}

Status key_set_allow_seed(const Run *run, const StoreFile *key) {
    if (run->seeded && !key->seeded)
        return FAIL(STATUS_BAD_INPUT,
                    "%s was made without --seed, and predictable noise would give it away; "
                    "drop --seed, or make test keys with `keygen --seed`",
                    key->path);
    return STATUS_OK;
}

Status key_refuse_zeros(const StoreFile *key, const uint64_t *words, size_t count) {
    enum { RUN = 8 }; // which has a chance of 2^-128, even modulo a prime of 16 bits
    for (size_t at = 0; !key->checksummed && at + RUN <= count; at += RUN) {
        uint64_t any = 0;
        for (size_t i = 0; i < RUN; i++)
            any |= words[at + i];
        REQUIRE(any, "%s is damaged: part of the key is all zeros; restore it from a copy",
                key->path);
    }
    return STATUS_OK;
}

OutputSpec key_file_spec(const char *path, const char *format, unsigned version, bool secret) {
    return (OutputSpec){path, format, version, secret ? AUDIENCE_SECRET : AUDIENCE_OTHERS,
                        .keep_existing = true};
}

void run_inherit_seeded(const StoreFile *input, Run *marked) {
    if (!input->seeded || marked->seeded)
        return;
    marked->seeded = true;
    log_warning("%s goes back to --seed, so it is not secret, and nor is this result", input->path);
    if (marked->rests_on_seed)
        *marked->rests_on_seed = true;
}
