// A stranger's file as a flat listing. A child process makes it with HDF5 (listing.c), and the
// parent receives it and answers the calls of store.h from it (snapshot.c). For this folder.
#pragma once

#include "files/source.h"

enum { MAX_PATH_BYTES = 1024, MAX_TEXT_BYTES = 1 << 20 };

typedef enum { RECORD_END, RECORD_GROUP, RECORD_DATASET, RECORD_TEXT, RECORD_NUMBER } RecordKind;

// The texts of a record. Any may be empty.
typedef enum {
    TEXT_PATH,    // "/" for the root
    TEXT_NAME,    // an attribute's; for a dataset, what messages call it
    TEXT_FAULT,   // why it cannot be opened; for RECORD_END, why the file cannot
    TEXT_ABSENCE, // why a dataset's values do not follow
    TEXT_BLEMISH, // how it differs from all that Tessera writes
    RECORD_TEXTS,
} RecordText;

// On the stream, the values follow, and then the texts. A number's value is a long double.
typedef struct {
    uint64_t kind, element, rank, hollow;
    uint64_t dims[ARRAY_MAX_RANK];
    uint64_t value_bytes, text_bytes[RECORD_TEXTS];
} Record;

typedef struct {
    const char *path;
    size_t budget; // of all values together, in bytes
    // For a file of ours.
    const char *format;
    unsigned max_version;
    StoreWants wants; // if not NULL, /run is listed too, and a file need not be ours
    // For one array.
    const char *spec, *name;
    bool any_name;
    size_t max_count;
} ListingRequest;

// The child's work. Each takes a ListingRequest.
Status listing_send_file(void *request);
Status listing_send_array(void *request);
// Why another reader might get other values from the dataset; NULL if there is no such reason.
// It must come before any read, since HDF5 counts a chunk in its cache as stored.
const char *storage_blemish(Arena *arena, const Array *array);

bool snapshot_has(const StoreFile *file, const char *object, const char *attribute);
// The names in a group, or else the paths of all datasets below it.
Status snapshot_list(const StoreFile *file, const char *group, bool datasets, const char ***found,
                     size_t *count);
Status snapshot_array(const StoreFile *file, const char *dataset, Array *array);
// Notes for `store_require_exact` that the array should be a vector of this type.
void snapshot_expect_vector(const Array *array, Element element);
Status snapshot_text(const StoreFile *file, const char *object, const char *name,
                     const char **text);
Status snapshot_number(const StoreFile *file, const char *object, const char *name,
                       Element expected, long double *value);
