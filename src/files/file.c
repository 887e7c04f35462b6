// Opening HDF5 files, and reading their groups and attributes.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/watchdog.h"
#include "files/checksums.h"
#include "files/snapshot.h"

static const char *what_else(const char *path) {
    if (npy_is(path))
        return "a plain array, where a file written by tessera is needed";
    if (file_starts_with(path, "PK"))
        return "a zip archive, such as .npz, which only `import` reads; save arrays with "
               "numpy.save or h5py";
    if (file_starts_with(path, "MATLAB 5"))
        return "a MATLAB file before version 7.3; save it with -v7.3";
    if (file_starts_with(path, "CDF"))
        return "a classic netCDF file; convert it with `nccopy -k nc4`";
    return "neither an HDF5 nor a .npy file; save arrays with numpy.save or h5py";
}

Status store_open_any(Arena *arena, const char *path, StoreFile *file) {
    size_t bytes;
    TRY(store_require_file(path, &bytes));
    const hid_t access = hdf5_keep(arena, hdf5_file_access());
    *file = (StoreFile){.path = arena_printf(arena, "%s", path),
                        .arena = arena,
                        .handle = hdf5_keep(arena, H5Fopen(path, H5F_ACC_RDONLY, access))};
    if (file->handle >= 0)
        return STATUS_OK;
    const char *cause = hdf5_cause();
    if (strstr(cause, "signature"))
        return FAIL(STATUS_BAD_INPUT, "%s is %s", path, what_else(path));
    if (strstr(cause, "version"))
        return FAIL(
            STATUS_BAD_INPUT,
            "%s is damaged, or too new for this HDF5 (%s); save it with libver=\"earliest\"", path,
            cause);
    return FAIL(STATUS_BAD_INPUT, "%s is truncated, damaged or still being written: %s", path,
                cause);
}

static herr_t refuse_traversal(const char *parent_file, const char *parent_group, const char *file,
                               const char *object, unsigned *flags, hid_t access, void *data) {
    (void)parent_file, (void)parent_group, (void)file, (void)object;
    (void)flags, (void)access, (void)data;
    return -1;
}

hid_t hdf5_object(const StoreFile *file, const char *object) {
    const hid_t access = H5Pcreate(H5P_LINK_ACCESS);
    H5Pset_elink_cb(access, refuse_traversal, NULL);
    const hid_t id = H5Oopen(file->handle, object, access);
    H5Pclose(access);
    return id;
}

bool store_path_is_in(const char *path, const char *group) {
    const size_t length = strlen(group);
    return strncmp(path, group, length) == 0 && (!path[length] || path[length] == '/');
}

bool store_has(const StoreFile *file, const char *object) {
    if (file->snapshot)
        return snapshot_has(file, object, NULL);
    const hid_t id = hdf5_object(file, object);
    return id >= 0 && H5Oclose(id) >= 0;
}

static herr_t refuse_link(hid_t group, const char *name, const H5L_info_t *link, void *path) {
    (void)group;
    if (strlen(name) >
        MAX_PATH_BYTES) { // HDF5 recurses, and takes quadratic time, on nested groups
        status_describe("%s holds a path of over %d bytes", (const char *)path, MAX_PATH_BYTES);
        return 1;
    }
    if (link->type == H5L_TYPE_HARD)
        return 0;
    status_describe("%s:/%s is a link, which tessera never writes", (const char *)path, name);
    return 1;
}

Status store_read_format(StoreFile *file, const char *format, unsigned max_version) {
    if (!store_has_attribute(file, "/", "format"))
        return FAIL(STATUS_BAD_INPUT, "%s was not written by tessera: it has no 'format' attribute",
                    file->path);
    int64_t version, seeded = 0;
    TRY(store_text(file, "/", "format", &file->format));
    TRY(store_integer(file, "/", "format_version", 1, INT32_MAX, &version));
    if (store_has_attribute(file, "/", "seeded"))
        TRY(store_integer(file, "/", "seeded", 0, 1, &seeded));
    file->version = (unsigned)version;
    file->seeded = seeded;
    if (format && strcmp(format, file->format) != 0)
        return FAIL(STATUS_BAD_INPUT, "%s is a '%.64s' file, where a '%s' file is needed",
                    file->path, file->format, format);
    if (max_version && file->version > max_version)
        return FAIL(STATUS_BAD_INPUT,
                    "%s has format version %u, and this tessera reads up to %u; use a newer one",
                    file->path, file->version, max_version);
    return STATUS_OK;
}

static Status open_checked(Arena *arena, const char *path, const char *format, unsigned max_version,
                           StoreFile *file) {
    TRY(store_open_any(arena, path, file));
    TRY(store_read_format(file, format, max_version));
    const herr_t found =
        H5Lvisit(file->handle, H5_INDEX_NAME, H5_ITER_NATIVE, refuse_link, (void *)path);
    if (found < 0)
        return FAIL(STATUS_BAD_INPUT, "%s is damaged: %s", path, hdf5_cause());
    return found ? STATUS_BAD_INPUT : checksum_check_layout(file);
}

Status store_open(Arena *arena, const char *path, const char *format, unsigned max_version,
                  StoreFile *file) {
    watchdog_begin(path);
    const Status status = open_checked(arena, path, format, max_version, file);
    watchdog_end();
    return status;
}

const char *store_peek_format(Arena *arena, const char *path) {
    Arena own = {0};
    StoreFile file;
    const char *format = NULL;
    watchdog_begin(path);
    if (store_open_any(&own, path, &file) == STATUS_OK &&
        store_text(&file, "/", "format", &format) == STATUS_OK)
        format = arena_printf(arena, "%s", format);
    arena_free(&own);
    watchdog_end();
    return format ? format : "";
}

typedef struct {
    Arena *arena;
    LIST(const char *) names;
} Listing;

static herr_t collect_name(hid_t group, const char *name, const H5L_info_t *link, void *data) {
    (void)group, (void)link;
    Listing *listing = data;
    LIST_PUSH(listing->names, arena_printf(listing->arena, "%s", name));
    return 0;
}

Status store_list(const StoreFile *file, const char *group, const char ***names, size_t *count) {
    if (file->snapshot)
        return snapshot_list(file, group, false, names, count);
    Listing listing = {.arena = file->arena};
    const hid_t id = hdf5_keep(file->arena, hdf5_object(file, group));
    const bool listed =
        H5Iget_type(id) == H5I_GROUP &&
        H5Literate(id, H5_INDEX_NAME, H5_ITER_INC, NULL, collect_name, &listing) >= 0;
    arena_defer(file->arena, free, listing.names.items);
    *names = listing.names.items;
    *count = listing.names.count;
    return listed ? STATUS_OK
                  : FAIL(STATUS_BAD_INPUT, "%s has no readable group %s", file->path, group);
}

// Our files have no links, so a path cannot lead out of the file.
bool store_has_attribute(const StoreFile *file, const char *object, const char *name) {
    if (file->snapshot)
        return snapshot_has(file, object, name);
    return H5Aexists_by_name(file->handle, object, name, H5P_DEFAULT) > 0;
}

typedef struct {
    const StoreFile *file;
    const char *object, *name;
    hid_t id, type;
} Attribute;

Status store_refuse_attribute(const StoreFile *file, const char *object, const char *name,
                              const char *fault) {
    return FAIL(STATUS_BAD_INPUT, "%s:%s: the attribute '%s' %s", file->path, object, name, fault);
}

static Status refuse_attribute(const Attribute *attribute, const char *fault) {
    return store_refuse_attribute(attribute->file, attribute->object, attribute->name, fault);
}

static Status open_attribute(const StoreFile *file, const char *object, const char *name,
                             Attribute *attribute) {
    Arena *arena = file->arena;
    const hid_t id =
        hdf5_keep(arena, H5Aopen_by_name(file->handle, object, name, H5P_DEFAULT, H5P_DEFAULT));
    *attribute = (Attribute){file, object, name, id, hdf5_keep(arena, H5Aget_type(id))};
    if (id < 0)
        return refuse_attribute(attribute, "is missing");
    if (H5Sget_simple_extent_npoints(hdf5_keep(arena, H5Aget_space(id))) != 1)
        return refuse_attribute(attribute, "is not a single value");
    return STATUS_OK;
}

Status store_text(const StoreFile *file, const char *object, const char *name, const char **text) {
    if (file->snapshot)
        return snapshot_text(file, object, name, text);
    Attribute attribute;
    TRY(open_attribute(file, object, name, &attribute));
    const size_t bytes = H5Tget_size(attribute.type);
    if (H5Tget_class(attribute.type) != H5T_STRING || bytes > MAX_TEXT_BYTES)
        return refuse_attribute(&attribute, "is not a short text");
    const bool variable = H5Tis_variable_str(attribute.type) > 0;
    char *held = NULL, *fixed = arena_alloc(file->arena, bytes + 1, 1);
    if (H5Aread(attribute.id, attribute.type, variable ? (void *)&held : fixed) < 0)
        return refuse_attribute(&attribute, "is damaged");
    *text = held ? arena_printf(file->arena, "%s", held) : fixed;
    H5free_memory(held);
    return STATUS_OK;
}

static Status read_number(const Attribute *attribute, long double *value) {
    Element element;
    union {
        uint64_t u64;
        int64_t i64;
        double f64;
    } stored;
    if (!hdf5_classify(attribute->type, &element))
        return refuse_attribute(attribute, "is not a number");
    element = element <= ELEMENT_U64   ? ELEMENT_U64
              : element <= ELEMENT_I64 ? ELEMENT_I64
                                       : ELEMENT_F64;
    if (H5Aread(attribute->id, hdf5_native_type(element), &stored) < 0)
        return refuse_attribute(attribute, "is damaged");
    *value = element == ELEMENT_U64   ? (long double)stored.u64
             : element == ELEMENT_I64 ? (long double)stored.i64
                                      : stored.f64;
    return isfinite(*value) ? STATUS_OK : refuse_attribute(attribute, "is not finite");
}

Status hdf5_number(const StoreFile *file, const char *object, const char *name,
                   long double *value) {
    Attribute attribute;
    TRY(open_attribute(file, object, name, &attribute));
    return read_number(&attribute, value);
}

static Status get_number(const StoreFile *file, const char *object, const char *name,
                         Element expected, long double *value) {
    return file->snapshot ? snapshot_number(file, object, name, expected, value)
                          : hdf5_number(file, object, name, value);
}

Status store_integer(const StoreFile *file, const char *object, const char *name, int64_t min,
                     int64_t max, int64_t *value) {
    long double number = 0;
    TRY(get_number(file, object, name, ELEMENT_I64, &number));
    if (number < min || number > max || number != floorl(number))
        return FAIL(STATUS_BAD_INPUT,
                    "%s:%s: the attribute '%s' is %.20Lg, not a whole number from %" PRId64
                    " to %" PRId64,
                    file->path, object, name, number, min, max);
    *value = (int64_t)number;
    return STATUS_OK;
}

Status store_real(const StoreFile *file, const char *object, const char *name, double *value) {
    long double number = 0;
    TRY(get_number(file, object, name, ELEMENT_F64, &number));
    *value = (double)number;
    return STATUS_OK;
}
