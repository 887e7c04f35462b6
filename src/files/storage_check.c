// Whether a file holds every byte of a dataset. HDF5 does not ask: for a chunk that is missing, or
// that inflates to too little, it gives whatever its memory held, which differs between readers.
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "files/snapshot.h"
#include "kernels/arith/scalar.h"

#if H5_VERSION_GE(2, 0, 0)
#define read_raw_chunk H5Dread_chunk1
#else
#define read_raw_chunk H5Dread_chunk
#endif

enum { CHECKSUM_BYTES = 4, MAX_FILTERS = 3 };
static const char UNWRITTEN[] = "was never written, or not in full";

typedef struct {
    hid_t dataset;
    int filter_count;
    H5Z_filter_t filters[MAX_FILTERS];
    size_t width, bytes; // of an element, and of a chunk
    size_t room;         // of each buffer
    uint8_t *buffers[2];
} Chunks;

static void unshuffle(const uint8_t *from, size_t bytes, size_t width, uint8_t *to) {
    const size_t count = bytes / width;
    for (size_t i = 0; i < bytes; i++)
        to[i] = i < count * width ? from[i % width * count + i / width] : from[i];
}

// HDF5 tells the size that such a chunk should have, so the test is whether it brings a last byte.
static bool unfiltered_chunk_is_whole(const Chunks *chunks, const hsize_t *offset) {
    uint8_t *held = chunks->buffers[0], *last = held + chunks->bytes - 1;
    for (uint8_t mark = 1; mark <= 2; mark++) {
        *last = mark;
        if (read_raw_chunk(chunks->dataset, H5P_DEFAULT, offset, &(uint32_t){0}, held) < 0)
            return false;
        if (*last != mark)
            return true;
    }
    return false;
}

static bool chunk_is_whole(const Chunks *chunks, const hsize_t *offset) {
    uint8_t *held = chunks->buffers[0], *spare = chunks->buffers[1];
    hsize_t stored = 0;
    uint32_t skipped = 0;
    if (H5Dget_chunk_storage_size(chunks->dataset, offset, &stored) < 0 || stored == 0 ||
        stored > chunks->room)
        return false;
    if (chunks->filter_count == 0)
        return unfiltered_chunk_is_whole(chunks, offset);
    if (read_raw_chunk(chunks->dataset, H5P_DEFAULT, offset, &skipped, held) < 0)
        return false;
    uLongf bytes = stored;
    for (int i = chunks->filter_count; i-- > 0;) {
        if (skipped >> i & 1)
            continue;
        if (chunks->filters[i] == H5Z_FILTER_FLETCHER32) {
            bytes -= min_size(bytes, CHECKSUM_BYTES);
            continue;
        }
        const uLong before = bytes;
        if (chunks->filters[i] == H5Z_FILTER_SHUFFLE) {
            unshuffle(held, bytes, chunks->width, spare);
        } else {
            bytes = chunks->room;
            if (uncompress(spare, &bytes, held, before) != Z_OK)
                return false;
        }
        uint8_t *const decoded = spare;
        spare = held;
        held = decoded;
    }
    return bytes == chunks->bytes;
}

static bool read_filters(hid_t creation, Chunks *chunks) {
    unsigned options = 0; // the only one leaves the chunks at the edges unfiltered
    chunks->filter_count = H5Pget_nfilters(creation);
    if (chunks->filter_count < 0 || chunks->filter_count > MAX_FILTERS ||
        H5Pget_chunk_opts(creation, &options) < 0 || options)
        return false;
    for (int i = 0; i < chunks->filter_count; i++) {
        unsigned parameter = 0;
        const H5Z_filter_t filter = chunks->filters[i] =
            H5Pget_filter2(creation, (unsigned)i, NULL, &(size_t){1}, &parameter, 0, NULL, NULL);
        if (filter != H5Z_FILTER_DEFLATE && filter != H5Z_FILTER_FLETCHER32 &&
            (filter != H5Z_FILTER_SHUFFLE || parameter != chunks->width))
            return false;
    }
    return true;
}

static const char *chunks_blemish(Arena *arena, const Array *array, hid_t creation) {
    Chunks chunks = {.dataset = hdf5_dataset(array), .width = element_bytes(array->element)};
    if (!read_filters(creation, &chunks))
        return "is filtered by something other than gzip, shuffle and fletcher32";
    hsize_t lengths[ARRAY_MAX_RANK], offset[ARRAY_MAX_RANK] = {0};
    if (H5Pget_chunk(creation, ARRAY_MAX_RANK, lengths) != (int)array->rank)
        return "has chunks of another rank than its own";
    chunks.bytes = chunks.width;
    for (unsigned axis = 0; axis < array->rank; axis++)
        chunks.bytes *= lengths[axis];
    chunks.room = chunks.bytes + chunks.bytes / 4 + 1024; // gzip makes random bytes longer
    if (chunks.filter_count == 0) {
        chunks.room = H5Dget_storage_size(chunks.dataset); // no chunk claims more than all do
        if (chunks.room != hdf5_chunk_count(array) * chunks.bytes)
            return UNWRITTEN;
    }
    if (!(chunks.buffers[0] = calloc(2, chunks.room + 1)))
        return "has chunks that are too large to check";
    arena_defer(arena, free, chunks.buffers[0]);
    chunks.buffers[1] = chunks.buffers[0] + chunks.room;
    for (size_t left = hdf5_chunk_count(array); left > 0; left--) {
        if (!chunk_is_whole(&chunks, offset))
            return UNWRITTEN;
        for (unsigned axis = array->rank;
             axis-- > 0 && (offset[axis] += lengths[axis]) >= array->dims[axis];)
            offset[axis] = 0;
    }
    return NULL;
}

const char *storage_blemish(Arena *arena, const Array *array) {
    const hid_t dataset = hdf5_dataset(array);
    const hid_t creation = hdf5_keep(arena, H5Dget_create_plist(dataset));
    if (H5Pget_layout(creation) == H5D_CHUNKED)
        return chunks_blemish(arena, array, creation);
    return H5Dget_storage_size(dataset) == array->count * element_bytes(array->element) ? NULL
                                                                                        : UNWRITTEN;
}
