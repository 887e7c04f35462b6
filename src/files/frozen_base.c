#include "files/frozen_base.h"

#include <string.h>
#include <unistd.h>

#include "files/checksums.h"

Status reference_read(const StoreFile *file, const char *object, const char *name,
                      const char *paths[2]) {
    const char *relative, *own = path_resolve(file->arena, file->path), *slash = strrchr(own, '/');
    TRY(store_text(file, object, name, &relative));
    paths[0] =
        path_resolve(file->arena, arena_printf(file->arena, "%.*s%s",
                                               slash ? (int)(slash + 1 - own) : 0, own, relative));
    return store_text(file, object, arena_printf(file->arena, "%s_path", name), &paths[1]);
}

bool model_refers_to_base(const StoreFile *file) {
    return file->version >= 2 && store_has_attribute(file, "/", "base");
}

static Status add_weight(const StoreFile *file, const Node *weight, void *buffer, size_t bytes,
                         Blake2s *hash) {
    const Element as = weight->attributes.bits <= 16 ? ELEMENT_I16 : ELEMENT_I64;
    const size_t each = element_bytes(as), total = node_elements(weight);

    for (size_t first = 0; first < total; first += bytes / each) {
        const Range piece = {first, min_size(bytes / each, total - first)};
        TRY(tensor_read(file, "weights", weight, as, piece, buffer));
        for (size_t at = 0; at < piece.count * each; at += CHECKSUM_BLOCK_BYTES) {
            BlockSum sum = {0};
            checksum_add(&sum, 0, (const uint8_t *)buffer + at,
                         min_size(CHECKSUM_BLOCK_BYTES, piece.count * each - at));
            blake2s_update(hash, &sum, sizeof sum);
        }
    }
    return STATUS_OK;
}

Status base_checksum(const Model *model, Digest *checksum) {
    enum { BUFFER_BYTES = 64 * CHECKSUM_BLOCK_BYTES };
    const Nodes weights = model->graph.base->weights;
    Arena arena = {0};
    void *buffer = arena_alloc(&arena, BUFFER_BYTES, 1);
    Blake2s hash = blake2s_begin();
    Status status = STATUS_OK;
    for (size_t i = 0; i < weights.count && status == STATUS_OK; i++)
        status = add_weight(&model->base, weights.at[i], buffer, BUFFER_BYTES, &hash);
    arena_free(&arena);
    *checksum = blake2s_end(&hash);
    return status;
}

static Status try_base(Model *model, const char *path) {
    const StoreFile *file = &model->file;
    int64_t bytes, modified;
    Digest recorded, found;
    TRY(store_integer(file, "/", "base_bytes", 0, INT64_MAX, &bytes));
    TRY(store_integer(file, "/", "base_modified", INT64_MIN, INT64_MAX, &modified));
    TRY(digest_read(file, "/base_checksum", &recorded));
    TRY(store_open(file->arena, path, MODEL_FORMAT, MODEL_VERSION, &model->base));
    const FileState state = model->base_state = file_state(path);
    if (state.bytes == bytes && state.modified == modified)
        return STATUS_OK;
    TRY(base_checksum(model, &found));
    REQUIRE(digest_equal(found, recorded), "%s now holds other weights", path);
    return STATUS_OK;
}

Status base_open(Model *model) {
    model->base = model->file;
    model->base_state = file_state(model->file.path);
    if (!model_refers_to_base(&model->file))
        return STATUS_OK;
    const char *paths[2];
    REQUIRE(model->graph.base, "%s names a base, but its graph has none", model->file.path);
    TRY(reference_read(&model->file, "/", "base", paths));
    Status status = try_base(model, paths[0]);
    if (status != STATUS_OK && strcmp(paths[0], paths[1]) != 0 && access(paths[1], F_OK) == 0)
        status = try_base(model, paths[1]);
    return status == STATUS_OK
               ? STATUS_OK
               : FAIL(status,
                      "%s takes its frozen weights from another file: %s; put the model "
                      "that it was tuned from there, or a link to it",
                      model->file.path, status_message());
}
