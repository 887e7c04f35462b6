// HDF5 datasets as arrays.
#include <stdlib.h>
#include <string.h>

#include "files/checksums.h"
#include "files/snapshot.h"
#include "kernels/arith/scalar.h"

// The cache fills only as far as it is used. It spares inflating a chunk again for each range.
enum { CHUNK_CACHE_BYTES = 256 << 20, CHUNK_CACHE_SLOTS = 10007 };
enum { CHUNK_ALLOWANCE = 1 << 24 };
enum { MAX_INFLATION = 2048 }; // twice what gzip can reach

typedef struct {
    ArraySource source;
    hid_t dataset, space;
    size_t chunks;
    bool may_have_gaps;
    BlockChecker *checker;
    // Once threads are allowed, its bytes are read from the file, past HDF5.
    const int *descriptor;
    size_t offset;
} Dataset;

static const Dataset *dataset_of(const Array *array) {
    return array->source->stored ? dataset_of(array->source->stored)
                                 : (const Dataset *)array->source;
}

hid_t hdf5_dataset(const Array *array) {
    return dataset_of(array)->dataset;
}

size_t hdf5_chunk_count(const Array *array) {
    return dataset_of(array)->chunks;
}

ArrayBox array_longest_box(const Array *array, size_t first, size_t count) {
    ArrayBox box = {.count = 1};
    bool whole = true; // the box spans every axis so far
    for (unsigned axis = array->rank; axis-- > 0; first /= array->dims[axis]) {
        box.start[axis] = first % array->dims[axis];
        box.lengths[axis] =
            whole ? min_size(array->dims[axis] - box.start[axis], count / box.count) : 1;
        box.count *= box.lengths[axis];
        whole = whole && box.lengths[axis] == array->dims[axis];
    }
    return box;
}

Status hdf5_read_box(const Array *array, const ArrayBox *box, void *to) {
    const Dataset *source = (const Dataset *)array->source;
    hsize_t start[ARRAY_MAX_RANK], lengths[ARRAY_MAX_RANK];
    for (unsigned axis = 0; axis < array->rank; axis++) {
        start[axis] = box->start[axis];
        lengths[axis] = box->lengths[axis];
    }
    const hid_t memory = H5Screate_simple((int)array->rank, lengths, NULL);
    Status status = STATUS_OK;
    if ((array->rank &&
         H5Sselect_hyperslab(source->space, H5S_SELECT_SET, start, NULL, lengths, NULL) < 0) ||
        H5Dread(source->dataset, hdf5_native_type(array->element), memory, source->space,
                H5P_DEFAULT, to) < 0)
        status = FAIL(STATUS_BAD_INPUT, "cannot read %s, which may be damaged: %s", array->name,
                      hdf5_cause());
    H5Sclose(memory);
    return status;
}

static Status fetch_box(const Array *array, size_t first, size_t count, void *to, size_t *taken) {
    const ArrayBox box = array_longest_box(array, first, count);
    *taken = box.count;
    return hdf5_read_box(array, &box, to);
}

static Status fetch_unchecked(const Array *array, size_t first, size_t count, void *to) {
    const Dataset *source = (const Dataset *)array->source;
    const size_t width = element_bytes(array->element);
    if (source->descriptor)
        return array_read_stored(array, *source->descriptor, source->offset + first * width,
                                 count * width, to);
    // Where nothing was written and the fill time is "never", HDF5 leaves the buffer as it was.
    if (source->may_have_gaps)
        memset(to, 0, count * width);
    for (size_t done = 0, taken; done < count; done += taken)
        TRY(fetch_box(array, first + done, count - done, (char *)to + done * width, &taken));
    return STATUS_OK;
}

static Status fetch(const Array *array, size_t first, size_t count, void *to) {
    TRY(fetch_unchecked(array, first, count, to));
    return checker_confirm(((const Dataset *)array->source)->checker, first, count, to);
}

// HDF5 takes one thread at a time. Only a contiguous dataset has an offset, and if it is whole and
// in this machine's type, its bytes there are its elements.
static bool allow_threads(const Array *array) {
    Dataset *source = (Dataset *)array->source;
    if (source->descriptor)
        return true;
    Arena arena = {0};
    const hid_t type = hdf5_keep(&arena, H5Dget_type(source->dataset));
    const hid_t file = hdf5_keep(&arena, H5Iget_file_id(source->dataset));
    const hid_t access = hdf5_keep(&arena, H5Fget_access_plist(file));
    const haddr_t offset = H5Dget_offset(source->dataset);
    void *descriptor = NULL;
    if (offset != HADDR_UNDEF && H5Tequal(type, hdf5_native_type(array->element)) > 0 &&
        H5Dget_storage_size(source->dataset) == array->count * element_bytes(array->element) &&
        H5Pget_driver(access) == H5FD_SEC2)
        H5Fget_vfd_handle(file, access, &descriptor);
    arena_free(&arena);
    source->descriptor = descriptor;
    source->offset = offset;
    return descriptor != NULL;
}

static Status check_chunks(const Array *array, hid_t creation) {
    hsize_t chunk[ARRAY_MAX_RANK] = {0};
    double elements = 1;
    H5Pget_chunk(creation, ARRAY_MAX_RANK, chunk);
    for (unsigned axis = 0; axis < array->rank; axis++)
        elements *= (double)chunk[axis];
    if (elements > (double)(array->count + CHUNK_ALLOWANCE))
        return FAIL(STATUS_BAD_INPUT, "%s has chunks far larger than itself; save it again",
                    array->name);
    H5Z_filter_t filters[H5Z_MAX_NFILTERS];
    for (int i = 0; i < H5Pget_nfilters(creation) && i < H5Z_MAX_NFILTERS; i++) {
        char name[64] = "";
        const H5Z_filter_t filter = filters[i] =
            H5Pget_filter2(creation, (unsigned)i, NULL, NULL, NULL, sizeof name - 1, name, NULL);
        for (int earlier = 0; earlier < i; earlier++)
            if (filters[earlier] == filter) // HDF5 inflates without a limit, and layers multiply
                return FAIL(STATUS_BAD_INPUT, "%s goes through filter %d twice; save it again",
                            array->name, filter);
        if (H5Zfilter_avail(filter) <= 0)
            return FAIL(
                STATUS_BAD_INPUT,
                "%s is compressed with filter %d (%s), which this HDF5 lacks; save it again "
                "with compression=\"gzip\", or with none",
                array->name, filter, name);
    }
    return STATUS_OK;
}

static Status check_storage(const Array *array, hid_t creation) {
    const H5D_layout_t layout = H5Pget_layout(creation);
    if (layout == H5D_VIRTUAL || H5Pget_external_count(creation) != 0)
        return FAIL(STATUS_BAD_INPUT,
                    "%s keeps its data in other files; save it as a plain dataset", array->name);
    return layout == H5D_CHUNKED ? check_chunks(array, creation) : STATUS_OK;
}

static size_t count_chunks(const Array *array, hid_t creation) {
    hsize_t chunk[ARRAY_MAX_RANK];
    size_t chunks = 1;
    const int rank = H5Pget_chunk(creation, ARRAY_MAX_RANK, chunk); // negative if it has none
    for (int axis = 0; axis < rank && axis < (int)array->rank; axis++)
        chunks *= div_ceil(array->dims[axis], max_size(chunk[axis], 1));
    return chunks;
}

// What was never written reads as zeros, and HDF5 takes memory for each chunk that it reads,
// whether that exists or not. A chunk that does exist takes at least a byte of the file.
bool hdf5_is_hollow(const StoreFile *file, const Array *array) {
    hsize_t file_bytes = 0;
    H5Fget_filesize(file->handle, &file_bytes);
    return hdf5_chunk_count(array) > file_bytes ||
           array->count / MAX_INFLATION > file_bytes / element_bytes(array->element);
}

static Status read_shape(hid_t space, Array *array) {
    hsize_t dims[ARRAY_MAX_RANK];
    const int rank = H5Sget_simple_extent_ndims(space);
    if (rank < 0 || H5Sget_simple_extent_type(space) == H5S_NULL)
        return FAIL(STATUS_BAD_INPUT, "%s has no shape", array->name);
    if (rank > ARRAY_MAX_RANK)
        return FAIL(STATUS_BAD_INPUT, "%s has more than %d axes", array->name, ARRAY_MAX_RANK);
    H5Sget_simple_extent_dims(space, dims, NULL);
    for (; array->rank < (unsigned)rank; array->rank++)
        array->dims[array->rank] = dims[array->rank];
    return array_measure(array);
}

Status store_array(const StoreFile *file, const char *dataset, Array *array) {
    if (file->snapshot)
        return snapshot_array(file, dataset, array);
    Arena *arena = file->arena;
    Dataset *source = ARENA_ALLOC(arena, Dataset, 1);
    source->source = (ArraySource){.fetch = fetch, .allow_threads = allow_threads};
    *array =
        (Array){.source = &source->source,
                .name = arena_printf(arena, "%s:/%s", file->path, dataset + (*dataset == '/'))};
    if (!store_has(file, dataset))
        return FAIL(STATUS_BAD_INPUT, "%s is missing or unreadable", array->name);
    const hid_t access = hdf5_keep(arena, H5Pcreate(H5P_DATASET_ACCESS));
    H5Pset_chunk_cache(access, CHUNK_CACHE_SLOTS, CHUNK_CACHE_BYTES, 1);
    if ((source->dataset = hdf5_keep(arena, H5Dopen2(file->handle, dataset, access))) < 0)
        return FAIL(STATUS_BAD_INPUT, "cannot open %s: %s", array->name, hdf5_cause());
    const hid_t creation = hdf5_keep(arena, H5Dget_create_plist(source->dataset));
    if (H5Pget_layout(creation) != H5D_VIRTUAL) { // whose extent is found by opening other files
        source->space = hdf5_keep(arena, H5Dget_space(source->dataset));
        TRY(read_shape(source->space, array));
    }
    TRY(check_storage(array, creation));
    if (!hdf5_classify(hdf5_keep(arena, H5Dget_type(source->dataset)), &array->element))
        return FAIL(STATUS_BAD_INPUT,
                    "%s does not hold real numbers; save it in an integer or floating-point type",
                    array->name);
    source->chunks = count_chunks(array, creation);
    source->may_have_gaps =
        H5Pget_layout(creation) == H5D_CHUNKED || H5Dget_storage_size(source->dataset) == 0;
    array->hollow = file->format && hdf5_is_hollow(file, array);
    return checker_open(file, dataset, array, fetch_unchecked, &source->checker);
}

static Status open_vector(const StoreFile *file, const char *dataset, Element as, Array *array) {
    TRY(store_array(file, dataset, array));
    if (file->snapshot)
        snapshot_expect_vector(array, as);
    return STATUS_OK;
}

Status store_read(const StoreFile *file, const char *dataset, Element as, size_t count, void *to) {
    Array array;
    TRY(open_vector(file, dataset, as, &array));
    if (array.count != count)
        return FAIL(STATUS_BAD_INPUT, "%s has %zu elements, where %zu are expected", array.name,
                    array.count, count);
    return array_read(&array, as, 0, count, to);
}

Status store_load(const StoreFile *file, const char *dataset, Element as, size_t max_count,
                  void *values, size_t *count) {
    Array array;
    TRY(open_vector(file, dataset, as, &array));
    if (count)
        *count = array.count;
    return array_load(file->arena, &array, as, max_count, values);
}

static bool is_dataset(const StoreFile *file, const char *path) {
    const hid_t object = hdf5_object(file, path);
    const bool dataset = object >= 0 && H5Iget_type(object) == H5I_DATASET;
    if (object >= 0)
        H5Oclose(object);
    return dataset;
}

typedef struct {
    const StoreFile *file;
    const char *group;
    LIST(const char *) paths;
} Walk;

static herr_t collect_dataset(hid_t group, const char *name, const H5L_info_t *link, void *data) {
    (void)group;
    Walk *walk = data;
    const char *path = arena_printf(walk->file->arena, "%s/%s", walk->group, name);
    if (link->type == H5L_TYPE_HARD && (*walk->group || strncmp(name, "run/", 4) != 0) &&
        is_dataset(walk->file, path))
        LIST_PUSH(walk->paths, path);
    return 0;
}

Status store_datasets(const StoreFile *file, const char *group, const char ***paths,
                      size_t *count) {
    if (file->snapshot)
        return snapshot_list(file, group, true, paths, count);
    Walk walk = {.file = file, .group = strcmp(group, "/") == 0 ? "" : group};
    const hid_t start = hdf5_keep(file->arena, hdf5_object(file, group));
    const bool listed = H5Lvisit(start, H5_INDEX_NAME, H5_ITER_INC, collect_dataset, &walk) >= 0;
    arena_defer(file->arena, free, walk.paths.items);
    *paths = walk.paths.items;
    *count = walk.paths.count;
    return listed
               ? STATUS_OK
               : FAIL(STATUS_BAD_INPUT, "cannot list %s:%s: %s", file->path, group, hdf5_cause());
}
