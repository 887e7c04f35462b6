// The child's side of a snapshot: the only code that gives a stranger's file to HDF5.
#include <stdlib.h>
#include <string.h>

#include "base/child.h"
#include "files/snapshot.h"
#include "kernels/arith/scalar.h"

// Processor time. An object takes under a millisecond, and the other two are ten times the need.
static const double OBJECT_S = 1.5, BYTE_S = 1e-7, CHUNK_S = 2e-4;
// HDF5 takes kilobytes for each chunk that one read touches.
enum { CHUNKS_A_READ = 1 << 12 };

typedef struct {
    Record record;
    const char *texts[RECORD_TEXTS];
    const void *values;
} Item;

typedef struct {
    const ListingRequest *request;
    StoreFile file;
    size_t budget;
} Lister;

static void send_item(Item *item) {
    for (int i = 0; i < RECORD_TEXTS; i++)
        item->record.text_bytes[i] =
            item->texts[i] ? strnlen(item->texts[i], STATUS_MESSAGE_BYTES) : 0;
    child_send(&item->record, sizeof item->record);
    child_send(item->values, item->record.value_bytes);
    for (int i = 0; i < RECORD_TEXTS; i++)
        child_send(item->texts[i], item->record.text_bytes[i]);
}

static Status send_end(Status status) {
    send_item(&(Item){.texts[TEXT_FAULT] = status == STATUS_OK ? NULL : status_message()});
    return status;
}

static const char *kept_message(Arena *arena) {
    return arena_printf(arena, "%s", status_message());
}

static bool is_plain_type(hid_t type, Element element) {
    return H5Tcommitted(type) == 0 && H5Tequal(type, hdf5_native_type(element)) > 0;
}

static Status load_values(Arena *arena, const Array *array, bool is_ours, size_t *budget,
                          Item *item) {
    const size_t width = element_bytes(array->element), bytes = array->count * width;
    if (array->hollow)
        return FAIL(STATUS_BAD_INPUT, "%s declares far more than its file holds", array->name);
    char *values = bytes <= *budget ? malloc(bytes + 1) : NULL;
    if (!values)
        return FAIL(STATUS_BAD_INPUT, "%s is too large to load: it has %zu bytes", array->name,
                    bytes);
    arena_defer(arena, free, values);
    *budget -= bytes;
    const size_t chunks = hdf5_chunk_count(array);
    child_allow(OBJECT_S + BYTE_S * (double)bytes + CHUNK_S * (double)chunks);
    if (is_ours)
        item->texts[TEXT_BLEMISH] = storage_blemish(arena, array);
    const size_t piece = div_ceil(array->count, max_size(1, div_ceil(chunks, CHUNKS_A_READ)));
    for (size_t done = 0; done < array->count; done += piece)
        TRY(array->source->fetch(array, done, min_size(piece, array->count - done),
                                 values + done * width));
    item->values = values;
    item->record.value_bytes = bytes;
    return STATUS_OK;
}

static void describe_array(Arena *arena, const Array *array, bool wanted, size_t *budget,
                           Item *item) {
    item->record = (Record){RECORD_DATASET, array->element, array->rank, array->hollow};
    for (unsigned axis = 0; axis < array->rank; axis++)
        item->record.dims[axis] = array->dims[axis];
    item->texts[TEXT_NAME] = array->name;
    if (!wanted)
        item->texts[TEXT_ABSENCE] = arena_printf(arena, "%s is too large to load", array->name);
    else if (load_values(arena, array, item->texts[TEXT_PATH] != NULL, budget, item) != STATUS_OK)
        item->texts[TEXT_ABSENCE] = kept_message(arena);
}

static void describe_dataset(Lister *lister, const StoreFile *file, hid_t id, Item *item) {
    const char *path = item->texts[TEXT_PATH];
    const StoreWants wants = lister->request->wants;
    Array array;
    item->record.kind = RECORD_DATASET;
    if (store_array(file, path, &array) != STATUS_OK) {
        item->texts[TEXT_FAULT] = kept_message(file->arena);
        return;
    }
    const size_t bytes = array.count * element_bytes(array.element);
    describe_array(file->arena, &array, !wants || wants(file->format, path, bytes), &lister->budget,
                   item);
    if (!is_plain_type(hdf5_keep(file->arena, H5Dget_type(id)), array.element))
        item->texts[TEXT_BLEMISH] = "is not of a plain little-endian type";
}

static void send_attribute(const StoreFile *file, hid_t owner, const char *path, const char *name) {
    Arena *arena = file->arena;
    const hid_t id = hdf5_keep(arena, H5Aopen(owner, name, H5P_DEFAULT));
    const hid_t type = hdf5_keep(arena, H5Aget_type(id));
    Item item = {.texts = {path, name}};
    long double number;
    memset(&number, 0, sizeof number); // its padding is sent too
    Status status;
    bool plain;
    if (H5Tget_class(type) == H5T_STRING) {
        const char *text = "";
        status = store_text(file, path, name, &text);
        item.record = (Record){RECORD_TEXT, .value_bytes = strlen(text)};
        item.values = text;
        plain = H5Tis_variable_str(type) > 0 && H5Tget_cset(type) == H5T_CSET_UTF8 &&
                H5Tcommitted(type) == 0;
    } else {
        Element element = ELEMENT_U8;
        status = hdf5_number(file, path, name, &number);
        plain = hdf5_classify(type, &element) && is_plain_type(type, element);
        item.record = (Record){RECORD_NUMBER, element, .value_bytes = sizeof number};
        item.values = &number;
    }
    if (status != STATUS_OK)
        item.texts[TEXT_FAULT] = status_message();
    if (!plain || H5Sget_simple_extent_type(hdf5_keep(arena, H5Aget_space(id))) != H5S_SCALAR)
        item.texts[TEXT_BLEMISH] = "is not a scalar of the type that its format gives it";
    send_item(&item);
}

typedef struct {
    const char *name;
    bool is_link; // soft, external or user-defined
} Member;

typedef struct {
    Arena *arena;
    LIST(Member) list;
} Members;

static herr_t collect_attribute(hid_t owner, const char *name, const H5A_info_t *info, void *data) {
    (void)owner, (void)info;
    Members *members = data;
    LIST_PUSH(members->list, (Member){arena_printf(members->arena, "%s", name), false});
    return 0;
}

static herr_t collect_member(hid_t group, const char *name, const H5L_info_t *link, void *data) {
    (void)group;
    Members *members = data;
    LIST_PUSH(members->list,
              (Member){arena_printf(members->arena, "%s", name), link->type != H5L_TYPE_HARD});
    return 0;
}

static Status damaged(const StoreFile *file, const char *path) {
    return FAIL(STATUS_BAD_INPUT, "%s:%s is damaged: %s", file->path, path, hdf5_cause());
}

static Status send_attributes(const StoreFile *file, hid_t id, const char *path) {
    Members found = {file->arena};
    const herr_t listed =
        H5Aiterate2(id, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, collect_attribute, &found);
    arena_defer(file->arena, free, found.list.items);
    if (listed < 0)
        return damaged(file, path);
    for (size_t i = 0; i < found.list.count; i++)
        send_attribute(file, id, path, found.list.items[i].name);
    return STATUS_OK;
}

static Status send_object(Lister *lister, const char *path);

static Status send_member(Lister *lister, const char *path, Member member) {
    const char *file = lister->file.path;
    if (strlen(path) > MAX_PATH_BYTES) // which also ends a cycle of groups
        return FAIL(STATUS_BAD_INPUT, "%s holds a path of over %d bytes", file, MAX_PATH_BYTES);
    if (member.is_link)
        return FAIL(STATUS_BAD_INPUT, "%s:%s is a link, which tessera never writes", file, path);
    if (!*member.name || strchr(member.name, '/') || strcmp(member.name, ".") == 0)
        return FAIL(STATUS_BAD_INPUT, "%s:%s is damaged: no object has such a name", file, path);
    return send_object(lister, path);
}

static Status send_members(Lister *lister, const StoreFile *file, hid_t id, const char *group) {
    Members found = {file->arena};
    const herr_t listed =
        H5Literate(id, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, collect_member, &found);
    arena_defer(file->arena, free, found.list.items);
    if (listed < 0)
        return damaged(file, group);
    for (size_t i = 0; i < found.list.count; i++) {
        const Member member = found.list.items[i];
        const char *path = arena_printf(file->arena, "%s/%s", group[1] ? group : "", member.name);
        if (!store_path_is_in(path, "/run"))
            TRY(send_member(lister, path, member));
        else if (lister->request->wants) // what is wrong in there is only left out
            (void)send_member(lister, path, member);
    }
    return STATUS_OK;
}

// Opens by name, as any other reader does, whatever the listing of its group said.
static Status send_opened(Lister *lister, const StoreFile *file, const char *path) {
    const hid_t id = hdf5_keep(file->arena, hdf5_object(file, path));
    H5O_info_t info;
    if (id < 0 || hdf5_object_info(id, &info, H5O_INFO_BASIC) < 0)
        return damaged(file, path);
    if (info.rc != 1)
        return FAIL(STATUS_BAD_INPUT,
                    "%s:%s is a link, or has one to it, which tessera never writes", file->path,
                    path);
    if (info.type != H5O_TYPE_GROUP && info.type != H5O_TYPE_DATASET)
        return FAIL(STATUS_BAD_INPUT, "%s:%s is neither a group nor a dataset", file->path, path);
    Item item = {.record.kind = RECORD_GROUP, .texts = {path}};
    if (info.type == H5O_TYPE_DATASET)
        describe_dataset(lister, file, id, &item);
    if (H5Oget_comment(id, NULL, 0) > 0)
        item.texts[TEXT_BLEMISH] = "has a comment";
    send_item(&item);
    child_allow(OBJECT_S);
    TRY(send_attributes(file, id, path));
    return info.type == H5O_TYPE_GROUP ? send_members(lister, file, id, path) : STATUS_OK;
}

static Status send_object(Lister *lister, const char *path) {
    Arena arena = {0};
    StoreFile file = lister->file;
    file.arena = &arena;
    const Status status = send_opened(lister, &file, path);
    arena_free(&arena);
    return status;
}

static Status send_file(Arena *arena, const ListingRequest *request) {
    Lister lister = {.request = request, .budget = request->budget};
    const Status opened = store_open_any(arena, request->path, &lister.file);
    if (request->wants &&
        (opened != STATUS_OK || !store_has_attribute(&lister.file, "/", "format")))
        return STATUS_OK;
    TRY(opened);
    TRY(store_read_format(&lister.file, request->format, request->max_version));
    return send_object(&lister, "/");
}

// Neither closes its file: the process ends, and closing is one more chance to crash.
Status listing_send_file(void *request) {
    Arena arena = {0};
    child_allow(OBJECT_S);
    return send_end(send_file(&arena, request));
}

Status listing_send_array(void *context) {
    const ListingRequest *request = context;
    Arena arena = {0};
    Array array;
    child_allow(2 * OBJECT_S); // it may have to search the file
    const Status status = (request->any_name ? array_open : array_open_named)(
        &arena, request->spec, request->name, &array);
    if (status == STATUS_OK) {
        Item item = {0};
        size_t budget = request->budget;
        describe_array(&arena, &array, array.count <= request->max_count, &budget, &item);
        send_item(&item);
    }
    return send_end(status);
}
