#include "hash/merkle_paths.h"

#include <inttypes.h>

#include "kernels/merkle.h"

enum { MOST_WORDS_A_LEAF = 1 << 28 }; // that --check will load

Status paths_begin(Arena *arena, const MerkleRequest *request, TreeShape shape, size_t width,
                   Paths *paths) {
    *paths = (Paths){
        .shape = shape, .width = width, .count = request->open_count, .indices = request->open};
    for (size_t i = 0; i < paths->count; i++)
        if (paths->indices[i] >= pow2(shape.lg_leaves))
            return FAIL(STATUS_BAD_INPUT, "--open names leaf %" PRIu64 ", but the last is %zu",
                        paths->indices[i], pow2(shape.lg_leaves) - 1);
    paths->own = ARENA_ALLOC(arena, bool, paths->count);
    paths->leaves = ARENA_ALLOC(arena, uint64_t, paths->count * width);
    paths->siblings = ARENA_ALLOC(arena, Digest, paths->count * shape.lg_leaves);
    return STATUS_OK;
}

void paths_take_piece(Paths *paths, Cluster *alone, const MerkleTree *tree, Leaves leaves,
                      size_t piece) {
    for (size_t i = 0; i < paths->count; i++) {
        if (paths->indices[i] / leaves.count != piece)
            continue;
        const size_t index = paths->indices[i] % leaves.count;
        merkle_open(alone, tree, leaves, &index, 1, paths->leaves + i * paths->width,
                    paths->siblings + i * paths->shape.lg_leaves);
        paths->own[i] = true;
    }
}

void paths_take_top(Paths *paths, TreeShape top, const Digest *digests) {
    const unsigned height = paths->shape.lg_leaves, below = height - top.lg_leaves;
    for (size_t i = 0; i < paths->count; i++)
        for (unsigned level = 0; level < tree_path_length(top); level++) {
            const size_t sibling = (paths->indices[i] >> (below + level)) ^ 1;
            paths->siblings[i * height + below + level] =
                digests[tree_digest_position(top, level, sibling)];
        }
}

Status paths_save(const Paths *paths, Output *output) {
    if (paths->count == 0)
        return STATUS_OK;
    const size_t width = paths->width, length = tree_path_length(paths->shape),
                 words = length * DIGEST_WORDS;
    output_put_vector(output, "/indices", ELEMENT_U64, paths->count, paths->indices);
    const OutputArray leaves =
        output_declare(output, "/leaves", ELEMENT_U64, 2, (size_t[]){paths->count, width});
    const OutputArray siblings = output_declare(output, "/paths", ELEMENT_U64, 3,
                                                (size_t[]){paths->count, length, DIGEST_WORDS});
    for (size_t i = 0; i < paths->count; i++) {
        TRY(output_write(&leaves, i * width, paths->own[i] ? width : 0, paths->leaves + i * width));
        TRY(output_write(&siblings, i * words, paths->own[i] ? words : 0,
                         paths->siblings + i * paths->shape.lg_leaves));
    }
    return STATUS_OK;
}

static Status read_shape(const StoreFile *file, TreeShape *shape, size_t *width) {
    int64_t leaves, cap_height, words;
    TRY(store_integer(file, "/", "leaves", 1, INT64_MAX, &leaves));
    TRY(store_integer(file, "/", "cap_height", 0, INT64_MAX, &cap_height));
    TRY(store_integer(file, "/", "width", 0, MOST_WORDS_A_LEAF, &words));
    *width = (size_t)words;
    return tree_shape((size_t)leaves, (uint64_t)cap_height, shape);
}

static Status open_rows(const StoreFile *file, const char *dataset, size_t rows, size_t length,
                        Array *array) {
    TRY(store_array(file, dataset, array));
    if (array->rows != rows || array->row_length != length)
        return FAIL(STATUS_BAD_INPUT, "%s has the shape %s; expected %zu rows of %zu words",
                    array->name, dims_text(file->arena, array->rank, array->dims), rows, length);
    return STATUS_OK;
}

Status merkle_check_file(Arena *arena, const char *file_path, MerkleResult *result) {
    StoreFile file;
    TreeShape shape;
    size_t width;
    TRY(store_open(arena, file_path, MERKLE_FORMAT, 1, &file));
    if (!store_has(&file, "/indices"))
        return FAIL(STATUS_BAD_INPUT, "%s holds no paths; build it with --open", file.path);
    TRY(read_shape(&file, &shape, &width));
    *result = (MerkleResult){.shape = shape, .width = width};
    Array indices, cap, leaves, siblings;
    TRY(store_array(&file, "/indices", &indices));
    TRY(open_rows(&file, "/cap", pow2(shape.cap_height), DIGEST_WORDS, &cap));
    TRY(open_rows(&file, "/leaves", indices.count, width, &leaves));
    TRY(open_rows(&file, "/paths", indices.count, tree_path_length(shape) * DIGEST_WORDS,
                  &siblings));
    uint64_t *leaf = ARENA_ALLOC(arena, uint64_t, width),
             *path = ARENA_ALLOC(arena, uint64_t, siblings.row_length);
    for (size_t i = 0; i < indices.count; i++) {
        uint64_t index, entry[DIGEST_WORDS];
        TRY(array_read(&indices, ELEMENT_U64, i, 1, &index));
        TRY(array_read_rows(&cap, ELEMENT_U64, (index >> tree_path_length(shape)) % cap.rows, 1,
                            entry));
        TRY(array_read_rows(&leaves, ELEMENT_U64, i, 1, leaf));
        TRY(array_read_rows(&siblings, ELEMENT_U64, i, 1, path));
        TRY(tree_check_path(shape, entry, index, leaf, width, path));
    }
    result->paths = indices.count;
    return STATUS_OK;
}
