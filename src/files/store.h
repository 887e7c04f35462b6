// Reading users' arrays, and the files that Tessera writes. Writing is in output.h.
//
// Nothing here is collective: where ranks read different parts, follow with `cluster_agree`.
// Every failure is STATUS_BAD_INPUT, with a message that names the file and the dataset.
// Links, external storage and virtual datasets are refused, but only the calls for files from
// anyone survive a file on which HDF5 itself crashes or loops. For the others, see base/watchdog.h.
// Handles and results belong to the arena that the file was opened with.
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "base/status.h"

enum { ARRAY_MAX_RANK = 8 };

typedef enum {
    ELEMENT_U8,
    ELEMENT_U16,
    ELEMENT_U32,
    ELEMENT_U64,
    ELEMENT_I8,
    ELEMENT_I16,
    ELEMENT_I32,
    ELEMENT_I64,
    ELEMENT_F32,
    ELEMENT_F64,
    ELEMENT_LONG_DOUBLE,
} Element;

size_t element_bytes(Element element);
// As NumPy names it.
const char *element_name(Element element);
static inline bool element_is_integer(Element element) {
    return element < ELEMENT_F32;
}

// An array in a file, seen in C order however it is stored.
typedef struct {
    const char *name; // for messages: FILE or FILE:/path
    Element element;  // holds the stored values exactly
    unsigned rank;    // 0 for a scalar, which is one row
    size_t dims[ARRAY_MAX_RANK];
    size_t count;            // below 2^48; may be zero
    size_t rows, row_length; // the first axis, and the product of the others
    bool hollow;             // in one of our files, which is far too small to hold it
    struct ArraySource *source;
} Array;

// `spec` is FILE.npy, FILE.h5 or FILE.h5:/path. A bare HDF5 file, or a group, gives the dataset
// called `name` (which may be NULL) at any depth, or else its only dataset outside /run. Arrays
// from MATLAB and netCDF have the shape and the values that those show.
Status array_open(Arena *arena, const char *spec, const char *name, Array *array);
// For one of several inputs: nothing but a dataset called `name` will do.
Status array_open_named(Arena *arena, const char *spec, const char *name, Array *array);
// As one of those two, for an array from anyone: HDF5 runs only in a child process. The values of
// an HDF5 dataset can be read if it has at most `max_count`.
Status array_open_untrusted(Arena *arena, const char *spec, const char *name, bool any_name,
                            size_t max_count, Array *array);
// For values that must outlive it. The caller sets the name, the element and the shape.
Status array_in_memory(Arena *arena, const void *values, Array *array);
// Puts an axis of size 1 in front, if there is room for one.
void array_as_one_sample(Arena *arena, Array *array);
// The FILE part of a spec.
const char *array_spec_file(Arena *arena, const char *spec);

// Elements [first, first + count) in C order. Refuses, naming the element, NaN and infinity, and
// any value that `as` cannot hold exactly; only from one real type to another is a value rounded.
Status array_read(const Array *array, Element as, size_t first, size_t count, void *to);
Status array_read_rows(const Array *array, Element as, size_t first, size_t rows, void *to);
// For reading in bulk. If it returns true, several threads may read the array at once from now on.
bool array_allow_threads(const Array *array);
// The whole array, in new memory; refused before allocating if it has over `max_count` elements, or
// is hollow.
// `values` is the address of a pointer.
Status array_load(Arena *arena, const Array *array, Element as, size_t max_count, void *values);
// Such as "[3, 4]".
const char *dims_text(Arena *arena, unsigned rank, const size_t *dims);

// Refuses all but a readable regular file with something in it.
Status store_require_file(const char *path, size_t *bytes);
const char *store_library_version(Arena *arena);

// A file that Tessera wrote.
typedef struct {
    const char *path;
    const char *format;
    unsigned version;
    bool seeded;      // written under --seed, and so not secret
    bool checksummed; // what is read from it is checked, as checksums.h says
    Arena *arena;
    int64_t handle;
    struct Snapshot *snapshot; // in place of the handle, for a file from anyone
} StoreFile;

// Refuses another format, or a version past `max_version`. A NULL `format` takes any format, and a
// `max_version` of 0 any version.
Status store_open(Arena *arena, const char *path, const char *format, unsigned max_version,
                  StoreFile *file);
// Any HDF5 file; `format` stays NULL.
Status store_open_any(Arena *arena, const char *path, StoreFile *file);
// The format that a file claims, however damaged the rest is; "" for a plain array or nothing.
const char *store_peek_format(Arena *arena, const char *path);

// As `store_open`, for a file from anyone. HDF5 reads it once, in a child process, where a crash,
// a loop or a huge allocation ends as STATUS_BAD_INPUT. The calls below then answer from a copy in
// memory, which leaves out /run.
Status store_open_untrusted(Arena *arena, const char *path, const char *format,
                            unsigned max_version, StoreFile *file);
// Likewise for a file of any format and size, with /run, and with only the values that are wanted.
// `format` stays NULL if the file is not ours.
typedef bool (*StoreWants)(const char *format, const char *dataset, size_t bytes);
Status store_inspect(Arena *arena, const char *path, StoreWants wants, StoreFile *file);
// For a file from those two, once all that its format has was read. Refuses anything else outside
// /run, and anything not stored in full, in the plain type that it was read as: int64, float64,
// UTF-8 text, or for `store_read` and `store_load` a vector of `as`. Whoever calls `store_array`
// checks the element and the shape.
Status store_require_exact(const StoreFile *file);

// Whether the path is the group's, or one below it.
bool store_path_is_in(const char *path, const char *group);
bool store_has(const StoreFile *file, const char *object);
// The names in a group, sorted.
Status store_list(const StoreFile *file, const char *group, const char ***names, size_t *count);
// The paths of the datasets in a group, at any depth, sorted. From "/" it leaves out /run.
Status store_datasets(const StoreFile *file, const char *group, const char ***paths, size_t *count);
Status store_array(const StoreFile *file, const char *dataset, Array *array);
// A dataset of exactly `count` elements.
Status store_read(const StoreFile *file, const char *dataset, Element as, size_t count, void *to);
// `store_array`, then `array_load`.
Status store_load(const StoreFile *file, const char *dataset, Element as, size_t max_count,
                  void *values, size_t *count);

// Attributes of a group or dataset; "/" is the root.
bool store_has_attribute(const StoreFile *file, const char *object, const char *name);
Status store_text(const StoreFile *file, const char *object, const char *name, const char **text);
// Refuses a value outside [min, max]. Keep 64-bit words, such as moduli, in datasets.
Status store_integer(const StoreFile *file, const char *object, const char *name, int64_t min,
                     int64_t max, int64_t *value);
Status store_real(const StoreFile *file, const char *object, const char *name, double *value);
