// Where an array's elements come from, and what the readers and the writer share. For this folder.
#pragma once

#include <hdf5.h>

#include "files/store.h"

#if H5_VERSION_GE(1, 12, 0)
#define hdf5_object_info H5Oget_info3
#else
#define hdf5_object_info H5Oget_info2
#endif

typedef struct ArraySource {
    const Array *stored; // for a view, the array under it; otherwise NULL
    // Gives elements in C order, in this machine's form of `array->element`.
    Status (*fetch)(const Array *array, size_t first, size_t count, void *to);
    // May be NULL. Whether `fetch` is safe in several threads at once from now on.
    bool (*allow_threads)(const Array *array);
} ArraySource;

// Exactly `bytes` of the array's file, from any thread.
Status array_read_stored(const Array *array, int descriptor, size_t offset, size_t bytes, void *to);

// Fills in the counts from `rank` and `dims`, and refuses sizes that no file could hold.
Status array_measure(Array *array);

// Elements from `first` on, as `fetch` gave them, in another type, as `array_read` describes.
Status array_convert(const Array *array, size_t first, size_t count, const void *from, Element as,
                     void *to);

typedef struct {
    size_t start[ARRAY_MAX_RANK], lengths[ARRAY_MAX_RANK], count;
} ArrayBox;
// The longest that starts at element `first`, and stays within `count`.
ArrayBox array_longest_box(const Array *array, size_t first, size_t count);

bool file_starts_with(const char *path, const char *magic);
bool npy_is(const char *path);
Status npy_open(Arena *arena, const char *path, Array *array);
// Refuses a spec or a name that only an HDF5 file could answer. `path` is the spec's file.
Status npy_open_spec(Arena *arena, const char *spec, const char *path, const char *name,
                     bool any_name, Array *array);

// Fills in `format`, `version` and `seeded`, with the checks that `store_open` describes.
Status store_read_format(StoreFile *file, const char *format, unsigned max_version);
Status store_refuse_attribute(const StoreFile *file, const char *object, const char *name,
                              const char *fault);

// Silences the library, and gives access properties without file locks; the caller closes them.
hid_t hdf5_file_access(void);
// The cause of the library's last failure.
const char *hdf5_cause(void);
hid_t hdf5_native_type(Element element);
// The element that holds every value of a stored type; false if the type is not a real number.
bool hdf5_classify(hid_t type, Element *element);
// Closes the identifier, if it is one, when the arena is freed.
hid_t hdf5_keep(Arena *arena, hid_t id);

// Opens a group or dataset without leaving the file; negative if there is none.
hid_t hdf5_object(const StoreFile *file, const char *object);
Status hdf5_number(const StoreFile *file, const char *object, const char *name, long double *value);
// Of an array in an open HDF5 file. One that is not chunked counts as one chunk.
hid_t hdf5_dataset(const Array *array);
size_t hdf5_chunk_count(const Array *array);
bool hdf5_is_hollow(const StoreFile *file, const Array *array);
// `to` must hold zeros, for any part that was never written.
Status hdf5_read_box(const Array *array, const ArrayBox *box, void *to);
// Makes a dataset's array give what the program that saved it shows: MATLAB, or a netCDF library.
Status view_as_saved(const StoreFile *file, const char *path, Array *array);
// Resolves the part of an array's spec that follows the file's name.
Status hdf5_find_array(const StoreFile *file, const char *object, const char *name, bool any_name,
                       Array *array);
