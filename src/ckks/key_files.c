// What all CKKS files share, and the files of keys.
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "ckks/files.h"

static Status blame(const CkksFile *file, Status status) {
    return status == STATUS_OK ? status
                               : FAIL(status, "%s: %s", file->store.path, status_message());
}

bool ckks_file_is(const CkksFile *file, const char *format) {
    return strcmp(file->store.format, format) == 0;
}

Status ckks_file_read(const StoreFile *store, CkksFile *file) {
    *file = (CkksFile){.store = *store};
    if (!ckks_file_is(file, CKKS_SECRET_FORMAT) && !ckks_file_is(file, CKKS_PUBLIC_FORMAT) &&
        !ckks_file_is(file, CKKS_CIPHERTEXTS_FORMAT))
        return FAIL(STATUS_BAD_INPUT, "%s is a %s file, not a CKKS key or CKKS ciphertexts",
                    store->path, store->format);
    int64_t degree;
    uint64_t *primes;
    size_t count;
    TRY(store_integer(store, "/", "degree", 0, INT32_MAX, &degree));
    TRY(store_load(store, "/primes", ELEMENT_U64, CKKS_MAX_PRIMES, &primes, &count));
    file->parameters = (CkksParameters){.degree = (size_t)degree, .prime_count = (unsigned)count};
    memcpy(file->parameters.primes, primes, count * sizeof *primes);
    TRY(blame(file, ckks_check_parameters(&file->parameters)));
    return store_has_attribute(store, "/", "fingerprint")
               ? fingerprint_read(store, &file->fingerprint)
               : STATUS_OK;
}

Status ckks_file_open(Arena *arena, const char *path, CkksFile *file) {
    StoreFile store;
    TRY(store_open(arena, path, NULL, CKKS_FORMAT_VERSION, &store));
    return ckks_file_read(&store, file);
}

Status ckks_file_match(const CkksFile *file, const CkksFile *other) {
    Arena *arena = file->store.arena;
    if (!ckks_same_parameters(&file->parameters, &other->parameters))
        return FAIL(STATUS_BAD_INPUT, "wrong key: %s (%s) and %s (%s) have different parameters",
                    file->store.path, ckks_parameters_text(arena, &file->parameters),
                    other->store.path, ckks_parameters_text(arena, &other->parameters));
    return *file->fingerprint.text && *other->fingerprint.text
               ? key_set_match(&file->store, &other->store)
               : STATUS_OK;
}

void ckks_file_begin(Output *output, const CkksParameters *parameters, Fingerprint key) {
    output_integer(output, "/", "degree", (int64_t)parameters->degree);
    output_put_vector(output, "/primes", ELEMENT_U64, parameters->prime_count, parameters->primes);
    if (*key.text)
        fingerprint_write(output, &key);
}

Status ckks_key_open(Arena *arena, const char *path, CkksFile *file) {
    TRY(ckks_file_open(arena, path, file));
    if (ckks_file_is(file, CKKS_CIPHERTEXTS_FORMAT))
        return FAIL(STATUS_BAD_INPUT, "%s holds ciphertexts, not a key", path);
    return STATUS_OK;
}

static void wipe(void *memory, size_t bytes) {
    explicit_bzero(memory, bytes);
    free(memory);
}

static Status load_key(Arena *arena, const CkksFile *file, const CkksContext *context,
                       const char *dataset, size_t count, unsigned parts, RnsBatch *key) {
    *key = rns_keep(arena, context, count, parts, file->parameters.prime_count);
    const size_t bytes = rns_bytes(context, *key);
    RnsBatch host = *key;
    host.words = host_alloc(bytes, 1);
    Status status = store_read(&file->store, dataset, ELEMENT_U64, bytes / 8, host.words);
    if (status == STATUS_OK)
        status = blame(file, rns_check(&file->parameters, host));
    if (status == STATUS_OK)
        status = key_refuse_zeros(&file->store, host.words, bytes / 8);
    device_copy(context->device, key->words, host.words, bytes);
    wipe(host.words, bytes);
    return status;
}

Status ckks_keys_load(Arena *arena, const CkksFile *file, const CkksContext *context,
                      CkksKeys *keys) {
    *keys = (CkksKeys){0};
    if (ckks_file_is(file, CKKS_SECRET_FORMAT)) {
        Fingerprint id;
        TRY(load_key(arena, file, context, "/secret_key", 1, 1, &keys->secret));
        TRY(blame(file, ckks_identify_secret(context, keys->secret, &id)));
        REQUIRE(!*file->fingerprint.text || strcmp(id.text, file->fingerprint.text) == 0,
                "%s is damaged: the secret key is not the one of its fingerprint",
                file->store.path);
        return STATUS_OK;
    }
    if (store_has(&file->store, "/public_key"))
        TRY(load_key(arena, file, context, "/public_key", 1, 2, &keys->public_key));
    if (store_has(&file->store, "/relinearisation_key") &&
        ckks_has_special_prime(&file->parameters))
        TRY(load_key(arena, file, context, "/relinearisation_key", file->parameters.prime_count - 1,
                     2, &keys->relinearisation));
    return STATUS_OK;
}

// A small integer's lowest digit is the integer, and its others are zero.
Status ckks_identify_secret(const CkksContext *context, RnsBatch secret, Fingerprint *id) {
    const size_t n = context->parameters.degree, bytes = rns_bytes(context, secret);
    Arena arena = {0};
    const RnsBatch digits = rns_keep(&arena, context, 1, 1, secret.limbs);
    uint64_t *words = host_alloc(bytes, 1), excess = 0;
    device_copy(context->device, digits.words, secret.words, bytes);
    rns_to_digits(context, digits);
    device_download(context->device, words, digits.words, bytes);
    arena_free(&arena);
    for (size_t i = 0; i < n; i++) {
        words[i] = mod_add(words[i], 1, context->parameters.primes[0]);
        excess |= words[i] > 2;
    }
    for (size_t i = n; i < n * secret.limbs; i++)
        excess |= words[i];
    const Seed digest = seed_derive(&(Seed){{0}}, "ckks secret key", words, n * sizeof *words);
    *id = fingerprint_of_seed(&digest);
    wipe(words, bytes);
    TRY(device_wait(context->device));
    return excess ? FAIL(STATUS_BAD_INPUT, "it is damaged: the secret key is not ternary")
                  : STATUS_OK;
}

Status ckks_key_create(Arena *arena, const Run *run, const char *path, bool secret,
                       Output **output) {
    const char *format = secret ? CKKS_SECRET_FORMAT : CKKS_PUBLIC_FORMAT;
    return output_create(arena, run, key_file_spec(path, format, CKKS_FORMAT_VERSION, secret),
                         output);
}

// With the last `rank` of the batch's four axes.
static void put_key(Output *output, const CkksContext *context, const char *dataset, unsigned rank,
                    RnsBatch key) {
    if (!key.words)
        return;
    const size_t dims[] = {key.count, key.parts, key.limbs, context->parameters.degree};
    const size_t bytes = rns_bytes(context, key);
    uint64_t *words = host_alloc(bytes, 1);
    device_download(context->device, words, key.words, bytes);
    output_put(output, dataset, ELEMENT_U64, rank, dims + COUNT_OF(dims) - rank, words);
    wipe(words, bytes);
}

void ckks_keys_put(Output *output, const CkksContext *context, Fingerprint id,
                   const CkksKeys *keys) {
    ckks_file_begin(output, &context->parameters, id);
    put_key(output, context, "/secret_key", 2, keys->secret);
    put_key(output, context, "/public_key", 3, keys->public_key);
    put_key(output, context, "/relinearisation_key", 4, keys->relinearisation);
}
