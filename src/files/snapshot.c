// The parent's side of a snapshot. A file may have taken the child over, so the stream is checked
// like any other input, and memory that it asks for may be refused.
#include "files/snapshot.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/child.h"
#include "kernels/arith/scalar.h"

// A graph has 2^16 tensors. The largest proof file holds 3 GiB, and a graph's constants 512 MiB,
// which may compress to almost nothing.
enum { MAX_ENTRIES = 1 << 17, BUDGET_A_BYTE = 64, MAX_SECONDS = 120 };
#define LEAST_BUDGET ((size_t)528 << 20)
#define MOST_BUDGET ((size_t)4 << 30)
#define SPARE_BYTES ((size_t)256 << 20)

// One allocation: this, the values, and the texts, each with a NUL after it.
typedef struct Entry {
    ArraySource source;
    struct Entry *older;
    RecordKind kind;
    const char *texts[RECORD_TEXTS];
    Array array; // of a number, only `element`
    bool was_read, mistyped;
    _Alignas(long double) char values[];
} Entry;

typedef struct Snapshot {
    Entry *newest, **sorted;
    size_t count;
} Snapshot;

static void release(void *object) {
    Snapshot *snapshot = object;
    for (Entry *entry = snapshot->newest, *older; entry; entry = older) {
        older = entry->older;
        free(entry);
    }
    free((void *)snapshot->sorted);
}

static Status fetch(const Array *array, size_t first, size_t count, void *to) {
    const Entry *entry = (const Entry *)array->source;
    const size_t width = element_bytes(array->element);
    if (*entry->texts[TEXT_ABSENCE])
        return FAIL(STATUS_BAD_INPUT, "%s", entry->texts[TEXT_ABSENCE]);
    memcpy(to, entry->values + first * width, count * width);
    return STATUS_OK;
}

// ---- Receiving ----

static Status broken(const char *path) {
    return FAIL(STATUS_BAD_INPUT,
                "%s is damaged: the HDF5 library crashed on it, or ran out of time or memory. "
                "Get a fresh copy",
                path);
}

static Status no_memory(const char *path) {
    return FAIL(STATUS_BAD_INPUT, "%s is too large to load here", path);
}

static bool is_bounded(const Record *record) {
    for (int i = 0; i < RECORD_TEXTS; i++)
        if (record->text_bytes[i] > STATUS_MESSAGE_BYTES)
            return false;
    return record->kind <= RECORD_NUMBER && record->element <= ELEMENT_LONG_DOUBLE &&
           record->rank <= ARRAY_MAX_RANK && record->value_bytes <= MOST_BUDGET;
}

// Whether the values are as many as the entry's readers will take.
static bool take_shape(const Record *record, Entry *entry) {
    Array *array = &entry->array;
    *array = (Array){.name = entry->texts[TEXT_NAME],
                     .element = (Element)record->element,
                     .rank = (unsigned)record->rank,
                     .hollow = record->hollow != 0,
                     .source = &entry->source};
    for (unsigned axis = 0; axis < array->rank; axis++)
        array->dims[axis] = record->dims[axis];
    if (entry->kind == RECORD_NUMBER)
        return record->value_bytes == sizeof(long double);
    return array_measure(array) == STATUS_OK &&
           (entry->kind != RECORD_DATASET || *entry->texts[TEXT_FAULT] ||
            *entry->texts[TEXT_ABSENCE] ||
            record->value_bytes == array->count * element_bytes(array->element));
}

static Status receive_entry(Child *child, const char *path, size_t *budget, Snapshot *snapshot) {
    Record record;
    if (!child_receive(child, &record, sizeof record) || !is_bounded(&record))
        return broken(path);
    size_t bytes = sizeof(Entry) + record.value_bytes + 1;
    for (int i = 0; i < RECORD_TEXTS; i++)
        bytes += record.text_bytes[i] + 1;
    Entry *entry = bytes <= *budget ? calloc(1, bytes) : NULL;
    if (!entry)
        return no_memory(path);
    *budget -= bytes;
    entry->source.fetch = fetch;
    entry->kind = (RecordKind)record.kind;
    entry->older = snapshot->newest;
    snapshot->newest = entry;
    bool whole = child_receive(child, entry->values, record.value_bytes);
    char *text = entry->values + record.value_bytes + 1;
    for (int i = 0; i < RECORD_TEXTS; text += record.text_bytes[i++] + 1) {
        entry->texts[i] = text;
        whole = whole && child_receive(child, text, record.text_bytes[i]);
    }
    return whole && take_shape(&record, entry) ? STATUS_OK : broken(path);
}

static Status receive_all(Child *child, const ListingRequest *request, Snapshot *snapshot) {
    for (size_t budget = request->budget + SPARE_BYTES;; snapshot->count++) {
        if (snapshot->count > MAX_ENTRIES)
            return FAIL(STATUS_BAD_INPUT, "%s holds over %d objects and attributes", request->path,
                        MAX_ENTRIES);
        TRY(receive_entry(child, request->path, &budget, snapshot));
        if (snapshot->newest->kind == RECORD_END)
            break;
    }
    if (child_receive(child, &(char){0}, 1))
        return broken(request->path);
    const char *fault = snapshot->newest->texts[TEXT_FAULT];
    return *fault ? FAIL(STATUS_BAD_INPUT, "%s", fault) : STATUS_OK;
}

static const char *attribute_name(const Entry *entry) {
    return entry->kind == RECORD_TEXT || entry->kind == RECORD_NUMBER ? entry->texts[TEXT_NAME]
                                                                      : NULL;
}

static const char *without_slash(const char *path) {
    return path + (*path == '/');
}

// An object comes before its attributes.
static int compare_to(const char *path, const char *attribute, const Entry *entry) {
    const int order = strcmp(without_slash(path), without_slash(entry->texts[TEXT_PATH]));
    const char *other = attribute_name(entry);
    if (order)
        return order;
    return attribute && other ? strcmp(attribute, other) : (attribute != NULL) - (other != NULL);
}

static int compare_entries(const void *a, const void *b) {
    const Entry *first = *(Entry *const *)a;
    return compare_to(first->texts[TEXT_PATH], attribute_name(first), *(Entry *const *)b);
}

static Status sort_entries(const char *path, Snapshot *snapshot) {
    Entry **sorted = snapshot->sorted = (Entry **)calloc(snapshot->count + 1, sizeof(Entry *));
    if (!sorted)
        return no_memory(path);
    size_t count = 0;
    for (Entry *entry = snapshot->newest->older; entry; entry = entry->older)
        sorted[count++] = entry;
    qsort((void *)sorted, count, sizeof(Entry *), compare_entries);
    for (size_t i = 1; i < count; i++)
        if (compare_entries((const void *)&sorted[i - 1], (const void *)&sorted[i]) == 0)
            return FAIL(STATUS_BAD_INPUT, "%s:%s is damaged: a name is there twice", path,
                        sorted[i]->texts[TEXT_PATH]);
    return STATUS_OK;
}

static Status take_snapshot(Arena *arena, ListingRequest request, Status (*send)(void *),
                            Snapshot **taken) {
    size_t file_bytes;
    TRY(store_require_file(request.path, &file_bytes));
    Snapshot *snapshot = *taken = ARENA_ALLOC(arena, Snapshot, 1);
    arena_defer(arena, release, snapshot);
    request.budget =
        min_size(LEAST_BUDGET + BUDGET_A_BYTE * min_size(file_bytes, MOST_BUDGET), MOST_BUDGET);
    // HDF5 holds a chunk twice while it decodes it, beside the values.
    const ChildLimits limits = {(unsigned)min_size(3 + (file_bytes >> 20), MAX_SECONDS),
                                3 * request.budget};
    Child child;
    TRY(child_start(limits, send, &request, &child));
    const Status status = receive_all(&child, &request, snapshot);
    child_finish(&child);
    TRY(status);
    return sort_entries(request.path, snapshot);
}

static Status open_file(Arena *arena, ListingRequest request, StoreFile *file) {
    *file =
        (StoreFile){.path = arena_printf(arena, "%s", request.path), .arena = arena, .handle = -1};
    TRY(take_snapshot(arena, request, listing_send_file, &file->snapshot));
    if (request.wants && file->snapshot->count == 0)
        return STATUS_OK;
    return store_read_format(file, request.format, request.max_version);
}

Status store_open_untrusted(Arena *arena, const char *path, const char *format,
                            unsigned max_version, StoreFile *file) {
    return open_file(
        arena, (ListingRequest){.path = path, .format = format, .max_version = max_version}, file);
}

Status store_inspect(Arena *arena, const char *path, StoreWants wants, StoreFile *file) {
    return open_file(arena, (ListingRequest){.path = path, .wants = wants}, file);
}

Status array_open_untrusted(Arena *arena, const char *spec, const char *name, bool any_name,
                            size_t max_count, Array *array) {
    const ListingRequest request = {.path = array_spec_file(arena, spec),
                                    .spec = spec,
                                    .name = name,
                                    .any_name = any_name,
                                    .max_count = max_count};
    size_t bytes;
    TRY(store_require_file(request.path, &bytes));
    if (npy_is(request.path))
        return npy_open_spec(arena, spec, request.path, name, any_name, array);
    Snapshot *snapshot;
    TRY(take_snapshot(arena, request, listing_send_array, &snapshot));
    const Entry *entry = snapshot->sorted[0];
    if (!entry || entry->kind != RECORD_DATASET || *entry->texts[TEXT_FAULT])
        return broken(request.path);
    *array = entry->array;
    return STATUS_OK;
}

// ---- Reading ----

static Entry *find(const StoreFile *file, const char *object, const char *attribute) {
    for (size_t low = 0, high = file->snapshot->count; low < high;) {
        const size_t middle = (low + high) / 2;
        const int order = compare_to(object, attribute, file->snapshot->sorted[middle]);
        if (order == 0)
            return file->snapshot->sorted[middle];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

// A group counts as read once something in it is, so an empty one never does.
static Status mark_read(const StoreFile *file, Entry *entry) {
    char path[STATUS_MESSAGE_BYTES + 1];
    memcpy(path, entry->texts[TEXT_PATH], strlen(entry->texts[TEXT_PATH]) + 1);
    entry->was_read = true;
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        *end = '\0';
        Entry *holder = find(file, path, NULL);
        if (holder && holder->kind == RECORD_GROUP)
            holder->was_read = true;
    }
    const char *fault = entry->texts[TEXT_FAULT];
    return *fault ? FAIL(STATUS_BAD_INPUT, "%s", fault) : STATUS_OK;
}

bool snapshot_has(const StoreFile *file, const char *object, const char *attribute) {
    return find(file, object, attribute) != NULL;
}

Status snapshot_list(const StoreFile *file, const char *group, bool datasets, const char ***found,
                     size_t *count) {
    const Entry *holder = find(file, group, NULL);
    if (!holder || holder->kind != RECORD_GROUP)
        return FAIL(STATUS_BAD_INPUT, "%s has no readable group %s", file->path, group);
    const bool is_root = !*without_slash(group);
    const char *prefix = is_root ? "" : holder->texts[TEXT_PATH];
    *found = ARENA_ALLOC(file->arena, const char *, file->snapshot->count);
    *count = 0;
    for (size_t i = 0; i < file->snapshot->count; i++) {
        const Entry *entry = file->snapshot->sorted[i];
        const char *path = entry->texts[TEXT_PATH];
        if (entry == holder || attribute_name(entry) || !store_path_is_in(path, prefix))
            continue;
        const char *name = without_slash(path + strlen(prefix));
        if (!datasets && !strchr(name, '/'))
            (*found)[(*count)++] = name;
        if (datasets && entry->kind == RECORD_DATASET &&
            !(is_root && store_path_is_in(path, "/run")))
            (*found)[(*count)++] = path;
    }
    return STATUS_OK;
}

Status snapshot_array(const StoreFile *file, const char *dataset, Array *array) {
    Entry *entry = find(file, dataset, NULL);
    if (!entry || entry->kind != RECORD_DATASET)
        return FAIL(STATUS_BAD_INPUT, "%s:/%s is missing or unreadable", file->path,
                    without_slash(dataset));
    *array = entry->array;
    return mark_read(file, entry);
}

void snapshot_expect_vector(const Array *array, Element element) {
    ((Entry *)array->source)->mistyped |= array->rank != 1 || array->element != element;
}

static Status find_attribute(const StoreFile *file, const char *object, const char *name,
                             RecordKind kind, Entry **entry) {
    if (!(*entry = find(file, object, name)))
        return store_refuse_attribute(file, object, name, "is missing");
    if ((*entry)->kind != kind)
        return store_refuse_attribute(
            file, object, name, kind == RECORD_TEXT ? "is not a short text" : "is not a number");
    return mark_read(file, *entry);
}

Status snapshot_text(const StoreFile *file, const char *object, const char *name,
                     const char **text) {
    Entry *entry;
    TRY(find_attribute(file, object, name, RECORD_TEXT, &entry));
    *text = entry->values;
    return STATUS_OK;
}

Status snapshot_number(const StoreFile *file, const char *object, const char *name,
                       Element expected, long double *value) {
    Entry *entry;
    TRY(find_attribute(file, object, name, RECORD_NUMBER, &entry));
    entry->mistyped |= entry->array.element != expected;
    memcpy(value, entry->values, sizeof *value);
    return isfinite(*value) ? STATUS_OK
                            : store_refuse_attribute(file, object, name, "is not finite");
}

Status store_require_exact(const StoreFile *file) {
    for (size_t i = 0; i < file->snapshot->count; i++) {
        const Entry *entry = file->snapshot->sorted[i];
        const char *path = entry->texts[TEXT_PATH], *name = attribute_name(entry);
        const char *fault = !entry->was_read  ? "is no part of this file's format"
                            : entry->mistyped ? "has another type or shape than its format gives it"
                                              : entry->texts[TEXT_BLEMISH];
        if (!*fault || store_path_is_in(path, "/run"))
            continue;
        return name ? store_refuse_attribute(file, path, name, fault)
                    : FAIL(STATUS_BAD_INPUT, "%s:%s %s", file->path, path, fault);
    }
    return STATUS_OK;
}
