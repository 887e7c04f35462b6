// The keys within a model's key: those of its frozen base, and of its optimiser's state.
#include <string.h>

#include "files/frozen_base.h"
#include "files/tuning.h"
#include "proving/key.h"
#include "proving/write_tuned.h"

// Whether the base's proofs are counted beside `base->path`. The file there may have been renewed
// since, but the count stays, and has at least the proof that made this model.
static bool is_counted_there(const CommitmentKey *base) {
    if (key_slots_spent(base))
        return true;
    Arena arena = {0};
    StoreFile file;
    Binding binding;
    const bool is_its_key =
        store_open(&arena, base->path, KEY_FORMAT, KEY_VERSION, &file) == STATUS_OK &&
        binding_read(&file, "/base/commitment", &binding) == STATUS_OK &&
        digest_equal(binding.root, base->binding.root) &&
        !store_has_attribute(&file, "/base", "key");
    arena_free(&arena);
    return is_its_key;
}

static Status find_count(const StoreFile *file, CommitmentKey *base) {
    if (!base->budget || !store_has_attribute(file, "/base", "key"))
        return STATUS_OK;
    const char *paths[2];
    TRY(reference_read(file, "/base", "key", paths));
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        base->path = paths[i];
        if (is_counted_there(base))
            return STATUS_OK;
    }
    return FAIL(STATUS_BAD_INPUT,
                "%s counts its proofs with its base's key, which is no longer at %s; put that key "
                "and its .spent directory there, or a symbolic link to the key",
                file->path, paths[0]);
}

Status key_read_parts(const StoreFile *file, CommitmentKey *key) {
    if (store_has(file, "/base")) {
        key->base = ARENA_ALLOC(file->arena, CommitmentKey, 1);
        TRY(key_read_whole(file, "/base", key->base));
        TRY(find_count(file, key->base));
    }
    if (store_has(file, "/state")) {
        key->state = ARENA_ALLOC(file->arena, CommitmentKey, 1);
        TRY(key_read_whole(file, "/state", key->state));
        TRY(progress_read(file, "/state", &key->progress));
    }
    return STATUS_OK;
}

void key_write_parts(Output *output, const CommitmentKey *key, const PublicModel *shown) {
    if (key->base) {
        key_write_group(output, "/base", key->base);
        write_editions(output, "/base", shown->base);
        if (key->base->budget && strcmp(key->base->path, key->path) != 0)
            write_reference(output, key->path, "/base", "key", key->base->path);
    }
    if (key->state) {
        key_write_group(output, "/state", key->state);
        write_progress(output, "/state", key->progress);
    }
}

Status key_read_base_editions(Arena *arena, const CommitmentKey *key, PublicModel *shown) {
    if (!key->base)
        return STATUS_OK;
    StoreFile file;
    TRY(store_open(arena, key->path, KEY_FORMAT, KEY_VERSION, &file));
    TRY(public_base_read(&file, shown));
    REQUIRE(edition_find(shown->base, key->base->id) + 1 == shown->base->count,
            "%s is damaged: it does not show the base that it opens; restore it from a copy",
            key->path);
    return STATUS_OK;
}

static size_t own_proofs_left(const CommitmentKey *key) {
    return key->budget - min_size(key_slots_spent(key), key->budget);
}

const CommitmentKey *key_nearest_its_end(const CommitmentKey *key) {
    const CommitmentKey *base = key->base;
    return base && base->budget && (!key->budget || own_proofs_left(base) < own_proofs_left(key))
               ? base
               : key;
}

size_t key_proofs_left(const CommitmentKey *key, size_t *budget) {
    key = key_nearest_its_end(key);
    *budget = key->budget;
    return own_proofs_left(key);
}
