#include <inttypes.h>

#include "api/context.h"
#include "tfhe/files.h"

struct TesseraPbsKey {
    TesseraContext *context;
    const TfheParams *params;
    TfheKey key;
    Arena arena;
};

static void release_key(void *key) {
    arena_free(&((TesseraPbsKey *)key)->arena);
}

static Status read_key(Arena *passing, const char *path, TesseraPbsKey *key) {
    Cluster alone = cluster_alone(&key->context->device);
    TfheFile file;
    TRY(tfhe_file_open(passing, path, TFHE_PUBLIC_FORMAT, &file));
    key->params = file.params;
    return tfhe_key_read(&key->arena, &alone, &file, &key->key);
}

static Status open_key(TesseraContext *context, const char *path, TesseraPbsKey **key,
                       TesseraPbsShape *shape) {
    TRY(context_enter(context, 0, 0, NULL));
    if (!path || !key)
        return FAIL(STATUS_BAD_INPUT, "path or key is NULL; expected a file and a pointer to fill");
    TesseraPbsKey made = {.context = context};
    Arena passing = {0};
    const Status status = read_key(&passing, path, &made);
    arena_free(&passing);
    if (status != STATUS_OK) {
        release_key(&made);
        return status;
    }
    *key = arena_copy(&context->arena, &made, sizeof made);
    arena_defer(&context->arena, release_key, *key);
    if (shape)
        *shape = (TesseraPbsShape){tfhe_big_words(&made.key.shape), pow2(made.params->bits),
                                   tfhe_wave(&context->device, &made.key.shape)};
    return STATUS_OK;
}

TesseraStatus tessera_pbs_key(TesseraContext *context, const char *path, TesseraPbsKey **key,
                              TesseraPbsShape *shape) {
    return (TesseraStatus)open_key(context, path, key, shape);
}

static size_t scratch_words_for(const TesseraPbsKey *key, size_t samples) {
    return div_ceil(tfhe_scratch_bytes(&key->context->device, &key->key.shape, samples),
                    sizeof(uint64_t));
}

TesseraStatus tessera_pbs_scratch(const TesseraPbsKey *key, size_t samples, size_t *words) {
    if (!key || !words)
        return (TesseraStatus)FAIL(STATUS_BAD_INPUT,
                                   "key or words is NULL; expected a key and a pointer to fill");
    *words = scratch_words_for(key, samples);
    return TESSERA_OK;
}

static Status check_tables(const TfheParams *params, TesseraTables tables, size_t samples) {
    const size_t messages = pow2(params->bits);
    const size_t count = max_size(1, tables.entry_words / messages);
    TRY(expect_words("tables.entries", tables.entries, tables.entry_words, count, messages));
    if (tables.index || count > 1)
        TRY(expect_words("tables.index", tables.index, tables.index_words, samples, 1));
    for (size_t i = 0; i < tables.entry_words; i++)
        if (tables.entries[i] >= messages)
            return FAIL(STATUS_BAD_INPUT,
                        "table %zu, entry %zu is %" PRIu64 "; expected one under %zu", i / messages,
                        i % messages, tables.entries[i], messages);
    for (size_t s = 0; tables.index && s < samples; s++)
        if (tables.index[s] >= min_size(count, UINT32_MAX))
            return FAIL(STATUS_BAD_INPUT,
                        "sample %zu picks table %" PRIu64 "; expected one under %zu", s,
                        tables.index[s], count);
    return STATUS_OK;
}

static Status check_memory(const TesseraPbsKey *key, TesseraTables tables, const uint64_t *scratch,
                           size_t scratch_words, size_t samples) {
    TesseraContext *context = key->context;
    TRY(expect_on_host(context, "tables.entries", tables.entries));
    TRY(expect_on_host(context, "tables.index", tables.index));
    if (scratch && ((uintptr_t)scratch % 16 != 0 || !resident(context, scratch)))
        return FAIL(STATUS_BAD_INPUT,
                    "scratch is at %p; expected the device's memory, at a multiple of 16 bytes",
                    (const void *)scratch);
    if (scratch && scratch_words < scratch_words_for(key, samples))
        return FAIL(STATUS_BAD_INPUT, "scratch has %zu words; expected at least %zu", scratch_words,
                    scratch_words_for(key, samples));
    return STATUS_OK;
}

static TfheTables upload_tables(Arena *arena, const TesseraPbsKey *key, TesseraTables tables) {
    Device *device = &key->context->device;
    uint64_t *values = ARENA_ALLOC(arena, uint64_t, tables.entry_words);
    for (size_t i = 0; i < tables.entry_words; i++)
        values[i] = tfhe_encode(key->params, tables.entries[i]);
    const size_t picks = tables.index ? tables.index_words : 0;
    uint32_t *index = ARENA_ALLOC(arena, uint32_t, picks);
    for (size_t s = 0; s < picks; s++)
        index[s] = (uint32_t)tables.index[s];
    values = device_keep(device, arena,
                         device_alloc_copy(device, values, tables.entry_words * sizeof *values));
    index =
        picks ? device_keep(device, arena, device_alloc_copy(device, index, picks * sizeof *index))
              : NULL;
    return (TfheTables){.values = values,
                        .index = index,
                        .count = tables.entry_words >> key->params->bits,
                        .lg_boxes = key->params->bits};
}

static Status pbs(const TesseraPbsKey *key, TesseraTables tables, const uint64_t *input,
                  uint64_t *output, size_t words, uint64_t *scratch, size_t scratch_words,
                  unsigned flags, void *stream) {
    if (!key)
        return FAIL(STATUS_BAD_INPUT, "key is NULL; expected one from tessera_pbs_key");
    TesseraContext *context = key->context;
    Device *device = &context->device;
    const size_t each = tfhe_big_words(&key->key.shape), samples = words / each;
    TRY(context_enter(context, flags, TESSERA_ASYNC, stream));
    TRY(expect_words("input", input, words, samples, each));
    TRY(expect_words("output", output, words, samples, each));
    if (input != output)
        TRY(expect_apart("input", input, words, "output", output, words));
    TRY(expect_resident(context, "input", input, flags));
    TRY(expect_resident(context, "output", output, flags));
    TRY(check_memory(key, tables, scratch, scratch_words, samples));
    TRY(check_tables(key->params, tables, samples));

    Arena arena = {0};
    const TfheTables uploaded = upload_tables(&arena, key, tables);
    if (!scratch)
        scratch = device_keep(device, &arena,
                              DEVICE_ALLOC(device, uint64_t, scratch_words_for(key, samples)));
    const Staged staged = stage(context, output, words, 0);
    if (staged.words != input)
        device_copy(device, staged.words, input, words * sizeof *input);
    tfhe_bootstrap(device, &key->key, staged.words, staged.words, &uploaded, samples, scratch);
    unstage(context, staged, words);
    arena_free(&arena);
    return context_leave(context, flags);
}

TesseraStatus tessera_pbs(const TesseraPbsKey *key, TesseraTables tables, const uint64_t *input,
                          uint64_t *output, size_t words, uint64_t *scratch, size_t scratch_words,
                          unsigned flags, void *stream) {
    return (TesseraStatus)pbs(key, tables, input, output, words, scratch, scratch_words, flags,
                              stream);
}
