// Which dataset of a user's HDF5 file is meant. analysis/tessera/arrays.py has the same rules, and
// tests/files/test_finding_arrays.py holds both to them.
//
// Every name that is not known to be a group is a candidate, whether or not it can be read. So a
// dataset that cannot be opened is an error, and never a reason to take its neighbour.
#include <stdlib.h>
#include <string.h>

#include "files/source.h"
#include "kernels/arith/scalar.h"

#if H5_VERSION_GE(1, 12, 0)
#define OBJECT_PLACE token
#else
#define OBJECT_PLACE addr
#endif

enum { MAX_NAMES_SHOWN = 8 };
#define MAX_UNWRITTEN_BYTES ((size_t)1 << 32)

typedef struct {
    const char *path;
    bool opens;
    H5O_info_t info;
} Candidate;

typedef struct {
    const StoreFile *file;
    const char *group;
    LIST(Candidate) list;
} Candidates;

static Candidate look_at(const StoreFile *file, const char *path) {
    Candidate found = {.path = path};
    const hid_t id = hdf5_object(file, path);
    found.opens = id >= 0 && hdf5_object_info(id, &found.info, H5O_INFO_BASIC) >= 0;
    if (id >= 0)
        H5Oclose(id);
    return found;
}

// Our own record of the run, MATLAB's bookkeeping, and netCDF's dimensions without values.
static bool is_bookkeeping(const StoreFile *file, const Candidate *found, bool from_root) {
    static const char dimension[] = "This is a netCDF dimension but not a netCDF variable";
    const char *name;
    if (from_root &&
        (strncmp(found->path, "/run/", 5) == 0 || store_path_is_in(found->path, "/#refs#") ||
         store_path_is_in(found->path, "/#subsystem#")))
        return true;
    return found->opens && store_has_attribute(file, found->path, "NAME") &&
           store_text(file, found->path, "NAME", &name) == STATUS_OK &&
           strncmp(name, dimension, strlen(dimension)) == 0;
}

static herr_t collect(hid_t group, const char *name, const H5L_info_t *link, void *data) {
    (void)group, (void)link;
    Candidates *all = data;
    const Candidate found =
        look_at(all->file, arena_printf(all->file->arena, "%s/%s", all->group, name));
    if ((!found.opens || found.info.type == H5O_TYPE_DATASET) &&
        !is_bookkeeping(all->file, &found, !*all->group))
        LIST_PUSH(all->list, found);
    return 0;
}

static Status list_candidates(const StoreFile *file, const char *group, Candidates *all) {
    char *prefix = arena_printf(file->arena, "%s", group);
    for (size_t length = strlen(prefix); length && prefix[length - 1] == '/';)
        prefix[--length] = '\0';
    *all = (Candidates){.file = file, .group = prefix};
    const hid_t start = hdf5_keep(file->arena, hdf5_object(file, group));
    const bool listed = H5Lvisit(start, H5_INDEX_NAME, H5_ITER_INC, collect, all) >= 0;
    arena_defer(file->arena, free, all->list.items);
    REQUIRE(listed, "cannot list %s:%s: %s", file->path, group, hdf5_cause());
    return STATUS_OK;
}

// A name with slashes may have been saved with underscores, or as nested groups.
static bool has_name(const char *path, const char *name) {
    const size_t length = strlen(name), path_length = strlen(path);
    if (path_length < length)
        return false;
    const char *tail = path + path_length - length;
    for (size_t i = 0; i < length; i++)
        if (tail[i] != name[i] && !(name[i] == '/' && tail[i] == '_'))
            return false;
    return *tail == '/' || tail == path || tail[-1] == '/';
}

static bool are_one_dataset(const Candidate *a, const Candidate *b) {
    return a->opens && b->opens &&
           memcmp(&a->info.OBJECT_PLACE, &b->info.OBJECT_PLACE, sizeof a->info.OBJECT_PLACE) == 0;
}

// Counts up to 2 the datasets with this name, or with NULL all. Two links to one count once.
static size_t count_named(const Candidates *all, const char *name, const Candidate **first) {
    *first = NULL;
    for (size_t i = 0; i < all->list.count; i++) {
        const Candidate *at = &all->list.items[i];
        if (name && !has_name(at->path, name))
            continue;
        if (*first && !are_one_dataset(*first, at))
            return 2;
        *first = *first ? *first : at;
    }
    return *first != NULL;
}

static const char *some_names(const Candidates *all) {
    Arena *arena = all->file->arena;
    const size_t count = all->list.count;
    const char *text = count ? all->list.items[0].path : "no dataset";
    for (size_t i = 1; i < min_size(count, MAX_NAMES_SHOWN); i++)
        text = arena_printf(arena, "%s, %s", text, all->list.items[i].path);
    return count > MAX_NAMES_SHOWN ? arena_printf(arena, "%s and others", text) : text;
}

static Status refuse_unopened(const StoreFile *file, const char *path) {
    H5L_info_t link = {.type = H5L_TYPE_HARD};
    H5Lget_info(file->handle, path, &link, H5P_DEFAULT);
    REQUIRE(
        link.type != H5L_TYPE_SOFT,
        "%s:%s is a link to nothing, or to a dataset that cannot be read; name the dataset itself",
        file->path, path);
    REQUIRE(link.type == H5L_TYPE_HARD,
            "%s:%s is a link to another file, which is not followed; name that file", file->path,
            path);
    hdf5_keep(file->arena, H5Oopen(file->handle, path, H5P_DEFAULT));
    const char *cause = hdf5_cause();
    return FAIL(
        STATUS_BAD_INPUT,
        "%s:%s is damaged, or too new for HDF5 %s (%s); save it again with libver=\"earliest\"",
        file->path, path, store_library_version(file->arena), cause);
}

static Status open_candidate(const StoreFile *file, const Candidate *found, Array *array) {
    if (!found->opens)
        return refuse_unopened(file, found->path);
    TRY(store_array(file, found->path, array));
    REQUIRE(
        array->count * element_bytes(array->element) <= MAX_UNWRITTEN_BYTES ||
            !hdf5_is_hollow(file, array),
        "%s declares far more than its file holds: it has the shape %s, and was hardly written to",
        array->name, dims_text(file->arena, array->rank, array->dims));
    return view_as_saved(file, found->path, array);
}

// Whether the path's last link is there, without leaving the file on the way.
static bool link_exists(const StoreFile *file, const char *path) {
    const char *slash = strrchr(path, '/');
    const char *parent =
        slash ? arena_printf(file->arena, "%.*s/", (int)(slash - path), path) : "/";
    const hid_t group = hdf5_keep(file->arena, hdf5_object(file, parent));
    return group >= 0 && H5Lexists(group, slash ? slash + 1 : path, H5P_DEFAULT) > 0;
}

Status hdf5_find_array(const StoreFile *file, const char *object, const char *name, bool any_name,
                       Array *array) {
    Candidate named = look_at(file, object);
    Candidates all = {.file = file, .list = {.items = &named, .count = 1}};
    if (!named.opens && !link_exists(file, object)) {
        TRY(list_candidates(file, "/", &all));
        return FAIL(STATUS_BAD_INPUT, "%s has no %s; it holds %s", file->path, object,
                    some_names(&all));
    }
    if (named.opens && named.info.type == H5O_TYPE_GROUP) {
        REQUIRE(!store_has_attribute(file, object, "MATLAB_sparse"),
                "%s:%s is a sparse MATLAB matrix; save it after full()", file->path, object);
        TRY(list_candidates(file, object, &all));
    }
    const Candidate *match = NULL;
    size_t matches = name ? count_named(&all, name, &match) : 0;
    if (matches == 0 && any_name)
        matches = count_named(&all, NULL, &match);
    if (matches == 1)
        return open_candidate(file, match, array);
    REQUIRE(all.list.count > 0, "%s holds no dataset", file->path);
    REQUIRE(any_name, "%s needs exactly one dataset called '%s'; it holds %s", file->path, name,
            some_names(&all));
    return FAIL(STATUS_BAD_INPUT, "%s holds several datasets (%s); name one, as in %s:%s",
                file->path, some_names(&all), file->path, all.list.items[0].path);
}
