#include "files/checksums.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/watchdog.h"
#include "files/source.h"
#include "kernels/arith/scalar.h"

enum { BLOCK = CHECKSUM_BLOCK_BYTES, BLOCKS_WORTH_THREADS = 8 };

// ---- Sums ----

typedef uint64_t Lanes __attribute__((vector_size(16)));
enum { STRIDE = sizeof(Lanes), STRIDE_WORDS = STRIDE / 4 };

// Without multiplications: after n strides, a lane that has added up its own running total holds
// the sum of (n - s) w[s] over the strides s. A lane of `both` is low + 2^32 high, so the low
// words' sums follow from a subtraction, modulo 2^64.
static void add_strides(BlockSum *sum, size_t first_word, const uint8_t *data, size_t strides) {
    Lanes both = {0}, both_totals = {0}, high = {0}, high_totals = {0};
#pragma GCC unroll 4
    for (size_t s = 0; s < strides; s++) {
        Lanes words;
        memcpy(&words, data + s * STRIDE, STRIDE);
        both_totals += both += words;
        high_totals += high += words >> 32;
    }
    const Lanes low = both - (high << 32), low_totals = both_totals - (high_totals << 32);
    for (size_t k = 0; k < STRIDE_WORDS; k++) {
        const uint64_t plain = k % 2 ? high[k / 2] : low[k / 2];
        const uint64_t totals = k % 2 ? high_totals[k / 2] : low_totals[k / 2];
        sum->plain += plain;
        sum->weighted +=
            (first_word + k + 1 + STRIDE_WORDS * strides) * plain - STRIDE_WORDS * totals;
    }
}

static void add_bytes(BlockSum *sum, size_t at, const uint8_t *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) {
        const uint64_t part = (uint64_t)data[i] << 8 * ((at + i) % 4);
        sum->plain += part;
        sum->weighted += ((at + i) / 4 + 1) * part;
    }
}

static void add_within_block(BlockSum *sum, size_t at, const uint8_t *data, size_t bytes) {
    const size_t head = min_size(bytes, (4 - at % 4) % 4), strides = (bytes - head) / STRIDE;
    const size_t done = head + strides * STRIDE;
    add_bytes(sum, at, data, head);
    add_strides(sum, (at + head) / 4, data + head, strides);
    add_bytes(sum, at + done, data + done, bytes - done);
}

size_t checksum_blocks(size_t offset, size_t bytes) {
    return bytes ? div_ceil(offset + bytes, BLOCK) - offset / BLOCK : 0;
}

void checksum_add(BlockSum *sums, size_t offset, const void *data, size_t bytes) {
    const size_t blocks = checksum_blocks(offset, bytes), lead = offset % BLOCK;
#pragma omp parallel for if (blocks >= BLOCKS_WORTH_THREADS)
    for (size_t i = 0; i < blocks; i++) {
        const size_t from = i ? i * BLOCK - lead : 0, to = min_size((i + 1) * BLOCK - lead, bytes);
        add_within_block(&sums[i], i ? 0 : lead, (const uint8_t *)data + from, to - from);
    }
}

// ---- The layout ----

typedef struct {
    StoreFile file;
    const char *object;
    uLong crc;
} Layout;

static void absorb(Layout *layout, const void *data, size_t bytes) {
    layout->crc = crc32_z(layout->crc, data, bytes);
}

static void absorb_text(Layout *layout, const char *text) {
    absorb(layout, text, strlen(text) + 1);
}

static herr_t absorb_attribute(hid_t owner, const char *name, const H5A_info_t *info, void *data) {
    (void)owner, (void)info;
    Layout *layout = data;
    const char *text;
    long double number;
    absorb_text(layout, name);
    if (store_text(&layout->file, layout->object, name, &text) == STATUS_OK) {
        absorb_text(layout, text);
        return 0;
    }
    if (hdf5_number(&layout->file, layout->object, name, &number) != STATUS_OK)
        return 1;
    // Two doubles hold any 64-bit integer, and are the same bytes on every machine.
    const double parts[] = {(double)number, (double)(number - (double)number)};
    absorb(layout, parts, sizeof parts);
    return 0;
}

static herr_t absorb_object(Layout *layout, const char *path) {
    Array array;
    absorb_text(layout, layout->object = path);
    const hid_t id = hdf5_keep(layout->file.arena, hdf5_object(&layout->file, path));
    if (H5Iget_type(id) == H5I_DATASET) {
        if (store_array(&layout->file, path, &array) != STATUS_OK)
            return 1;
        absorb_text(layout, element_name(array.element));
        absorb_text(layout, dims_text(layout->file.arena, array.rank, array.dims));
    }
    return H5Aiterate2(id, H5_INDEX_NAME, H5_ITER_INC, NULL, absorb_attribute, layout) != 0;
}

static herr_t absorb_member(hid_t root, const char *name, const H5L_info_t *link, void *data) {
    (void)root, (void)link;
    Layout *layout = data;
    const char *path = arena_printf(layout->file.arena, "/%s", name);
    return store_path_is_in(path, "/run") ? 0 : absorb_object(layout, path);
}

static Status damaged(const char *name, const char *what) {
    return FAIL(STATUS_BAD_INPUT,
                "%s is damaged: %s not match the checksum that it was written with; restore the "
                "file from a copy, or make it again",
                name, what);
}

Status checksum_layout(const StoreFile *file, int64_t *value) {
    Arena arena = {0};
    Layout layout = {.file = {.path = file->path, .arena = &arena, .handle = file->handle}};
    const bool whole =
        absorb_object(&layout, "/") == 0 &&
        H5Lvisit(file->handle, H5_INDEX_NAME, H5_ITER_INC, absorb_member, &layout) == 0;
    arena_free(&arena);
    *value = (int64_t)layout.crc;
    return whole ? STATUS_OK : damaged(file->path, "its names, shapes and attributes do");
}

Status checksum_check_layout(StoreFile *file) {
    int64_t found, stored;
    file->checksummed = store_has(file, CHECKSUMS_GROUP);
    if (!file->checksummed)
        return STATUS_OK;
    TRY(checksum_layout(file, &found));
    if (store_integer(file, CHECKSUMS_GROUP, "layout", 0, UINT32_MAX, &stored) != STATUS_OK ||
        stored != found)
        return damaged(file->path, "its names, shapes and attributes do");
    return STATUS_OK;
}

// ---- Reading ----

struct BlockChecker {
    Array array;
    FetchUnchecked fetch;
    const BlockSum *stored;
    atomic_bool *confirmed;
};

Status checker_open(const StoreFile *file, const char *dataset, const Array *array,
                    FetchUnchecked fetch, BlockChecker **checker) {
    Arena *arena = file->arena;
    const char *path = arena_printf(arena, "/%s", dataset + (*dataset == '/'));
    *checker = NULL;
    if (!file->checksummed || store_path_is_in(path, "/run"))
        return STATUS_OK;
    const size_t blocks = checksum_blocks(0, array->count * element_bytes(array->element));
    const BlockSum *stored;
    size_t words;
    watchdog_begin(file->path); // `store_open` has not looked at the datasets in /run
    const Status loaded = store_load(file, arena_printf(arena, CHECKSUMS_GROUP "%s", path),
                                     ELEMENT_U64, 2 * blocks, (void *)&stored, &words);
    watchdog_end();
    if (loaded != STATUS_OK || words != 2 * blocks)
        return damaged(array->name, "its size does");
    *checker = ARENA_ALLOC(arena, BlockChecker, 1);
    **checker = (BlockChecker){.array = *array,
                               .fetch = fetch,
                               .stored = stored,
                               .confirmed = ARENA_ALLOC(arena, atomic_bool, blocks)};
    return STATUS_OK;
}

// Bytes [from, to), which are whole elements of one block.
static Status add_unread(const BlockChecker *checker, size_t from, size_t to, BlockSum *sum) {
    if (from >= to)
        return STATUS_OK;
    const size_t width = element_bytes(checker->array.element), bytes = to - from;
    void *values = host_alloc(bytes, 1);
    const Status status = checker->fetch(&checker->array, from / width, bytes / width, values);
    checksum_add(sum, from, values, bytes);
    explicit_bzero(values, bytes); // it may be part of a key
    free(values);
    return status;
}

// `sum` is that of the block's share of the bytes [from, to).
static Status confirm_block(BlockChecker *checker, size_t block, size_t from, size_t to,
                            BlockSum sum) {
    const Array *array = &checker->array;
    const size_t start = block * BLOCK;
    const size_t end = min_size(start + BLOCK, array->count * element_bytes(array->element));
    if (atomic_load(&checker->confirmed[block]) && (from > start || to < end))
        return STATUS_OK;
    TRY(add_unread(checker, start, from, &sum));
    TRY(add_unread(checker, to, end, &sum));
    const BlockSum stored = checker->stored[block];
    if (stored.plain != BLOCK_SUM_START.plain + sum.plain || stored.weighted != sum.weighted)
        return damaged(array->name, "its values do");
    atomic_store(&checker->confirmed[block], true);
    return STATUS_OK;
}

Status checker_confirm(BlockChecker *checker, size_t first, size_t count, const void *values) {
    if (!checker)
        return STATUS_OK;
    const size_t width = element_bytes(checker->array.element);
    const size_t from = first * width, bytes = count * width, blocks = checksum_blocks(from, bytes);
    BlockSum *sums = HOST_ALLOC(BlockSum, blocks);
    checksum_add(sums, from, values, bytes);
    Status status = STATUS_OK;
    for (size_t i = 0; i < blocks && status == STATUS_OK; i++)
        status = confirm_block(checker, from / BLOCK + i, from, from + bytes, sums[i]);
    free(sums);
    return status;
}
