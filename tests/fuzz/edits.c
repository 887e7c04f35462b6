// Changes to the datasets and attributes of an HDF5 file.
#include <hdf5.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/arith/scalar.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_EDITS = 4, MAX_OBJECTS = 64, MAX_RANK = 10, MAX_WRITTEN = 1 << 20 };

static const struct {
    const char *object, *name;
} ATTRIBUTES[] = {
    {"/", "format"},
    {"/", "format_version"},
    {"/", "seeded"},
    {"/", "kind"},
    {"/", "segment_cells"},
    {"/", "samples"},
    {"/", "batch"},
    {"/", "steps"},
    {"/", "learning_rate"},
    {"/", "loss"},
    {"/", "prompt"},
    {"/", "generated"},
    {"/data", "openings"},
    {"/data", "samples"},
    {"/data", "labelled"},
    {"/commitments/0", "openings"},
    {"/commitments/0", "segment_cells"},
    {"/commitments/1", "openings"},
    {"/commitments/1", "segment_cells"},
    {"/", "proof_format"},
    {"/", "fork_cells"},
    {"/", "exposed"},
    {"/", "optimizer"},
    {"/", "momentum"},
    {"/", "beta2"},
    {"/", "epsilon"},
    {"/", "weight_decay"},
    {"/", "clip"},
    {"/", "lg_loss_scale"},
    {"/", "start"},
    {"/", "steps_before"},
    {"/requests", "within_millionths"},
    {"/data", "proof_format"},
    {"/data", "seeded"},
    {"/commitments/0", "proof_format"},
    {"/commitments/0", "base_edition"},
    {"/base/commitments/0", "openings"},
    {"/base/commitments/0", "segment_cells"},
    {"/state", "openings"},
    {"/state", "optimizer"},
    {"/state", "momentum"},
    {"/state", "steps"},
    {"/state", "lg_loss_scale"},
};
static const char *const TEXTS[] = {"inference", "training", "mse", "cross-entropy",
                                    "sgd",       "adamw",    "",    "%n%s"};
static const char *const NEW_PATHS[] = {
    "/commitments/1", "/commitments/2",  "/data",           "/inputs",
    "/outputs",       "/outputs/tokens", "/inputs/x",       "/new_model_id",
    "/constants/:0",  "/requests",       "/nonce",          "/state",
    "/shuffle_seed",  "/data/lines",     "/text/tokenizer", "/base/commitments/1"};
#define CHOOSE(script, array) ((array)[script_take(script, 1) % COUNT_OF(array)])

typedef struct {
    Arena arena;
    Script *script;
    hid_t file;
    const char *paths[MAX_OBJECTS];
    size_t count;
} Editor;

static void release(void *id) {
    H5Idec_ref(*(hid_t *)id);
}

// An edit that the library refuses is simply not made, so no result is checked.
static hid_t keep(Editor *editor, hid_t id) {
    if (id >= 0)
        arena_defer(&editor->arena, release, arena_copy(&editor->arena, &id, sizeof id));
    return id;
}

// Mostly small, or next to a power of two.
static double take_number(Script *script) {
    static const double odd[] = {NAN, INFINITY, -0.0, 0.5, -1, 1e-320, 1e300};
    const uint64_t form = script_take(script, 1);
    if (form < 128)
        return (double)form;
    if (form < 224)
        return ldexp(1, (int)(script_take(script, 1) % 65)) + (double)(form % 3) - 1;
    return CHOOSE(script, odd);
}

static hid_t take_type(Script *script) {
    const hid_t types[] = {H5T_STD_I64LE, H5T_IEEE_F64LE, H5T_STD_U8LE,       H5T_STD_U64BE,
                           H5T_STD_I16BE, H5T_IEEE_F32BE, H5T_NATIVE_LDOUBLE, H5T_STD_B8LE};
    return CHOOSE(script, types);
}

static void edit_attribute(Editor *editor) {
    Script *script = editor->script;
    const size_t which = script_take(script, 1) % COUNT_OF(ATTRIBUTES);
    const uint64_t form = script_take(script, 1) % 8;
    const hid_t owner = keep(editor, H5Oopen(editor->file, ATTRIBUTES[which].object, H5P_DEFAULT));
    H5Adelete(owner, ATTRIBUTES[which].name);
    if (form == 7)
        return;
    const char *text = CHOOSE(script, TEXTS);
    const double numbers[2] = {take_number(script)};
    const bool is_text = form == 5 || form == 6;
    const hid_t type = is_text ? keep(editor, H5Tcopy(H5T_C_S1)) : take_type(script);
    if (is_text)
        H5Tset_size(type, form == 5 ? H5T_VARIABLE : strlen(text) + 1);
    const hid_t space = keep(editor, H5Screate_simple(form == 4, &(hsize_t){2}, NULL));
    H5Awrite(keep(editor,
                  H5Acreate2(owner, ATTRIBUTES[which].name, type, space, H5P_DEFAULT, H5P_DEFAULT)),
             is_text ? type : H5T_NATIVE_DOUBLE,
             form == 5 ? (const void *)&text
             : is_text ? (const void *)text
                       : numbers);
}

typedef struct {
    int rank;
    hsize_t dims[MAX_RANK];
    hid_t type;
    double *values;
    size_t count;
} Content;

static bool read_content(Editor *editor, const char *path, Content *content) {
    const hid_t dataset = keep(editor, H5Dopen2(editor->file, path, H5P_DEFAULT));
    const hid_t space = keep(editor, H5Dget_space(dataset));
    *content = (Content){.type = keep(editor, H5Dget_type(dataset)),
                         .count = (size_t)H5Sget_simple_extent_npoints(space)};
    content->rank = H5Sget_simple_extent_dims(space, content->dims, NULL);
    if (content->rank < 0 || content->count > MAX_WRITTEN || !H5Dget_storage_size(dataset))
        return false;
    content->values = ARENA_ALLOC(&editor->arena, double, content->count);
    return H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, content->values) >= 0;
}

static hid_t take_storage(Editor *editor, const Content *content, bool *writable) {
    const hid_t creation = keep(editor, H5Pcreate(H5P_DATASET_CREATE));
    const uint64_t form = script_take(editor->script, 1) % 8;
    hsize_t chunk[MAX_RANK];
    for (int axis = 0; axis < content->rank; axis++)
        chunk[axis] = form == 7 ? 1 : min_size(content->dims[axis], 4096);
    if (form >= 5)
        H5Pset_chunk(creation, content->rank, chunk);
    if (form == 6)
        H5Pset_deflate(creation, 1);
    if (form == 4)
        H5Pset_external(creation, "absent", 0, H5F_UNLIMITED);
    *writable = form != 4 && form != 7;
    return creation;
}

// A large dataset is declared, and left unwritten.
static void write_content(Editor *editor, const char *path, const Content *content) {
    bool writable;
    const hid_t creation = take_storage(editor, content, &writable);
    double count = 1;
    for (int axis = 0; axis < content->rank; axis++)
        count *= (double)max_size(content->dims[axis], 1);
    if (count > 0x1p56)
        return;
    const hid_t space = keep(editor, H5Screate_simple(content->rank, content->dims, NULL));
    H5Ldelete(editor->file, path, H5P_DEFAULT);
    const hid_t dataset = keep(editor, H5Dcreate2(editor->file, path, content->type, space,
                                                  H5P_DEFAULT, creation, H5P_DEFAULT));
    if (!writable || count > MAX_WRITTEN)
        return;
    double *values = ARENA_ALLOC(&editor->arena, double, (size_t)count);
    memcpy(values, content->values, min_size((size_t)count, content->count) * sizeof *values);
    H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
}

static void edit_dataset(Editor *editor, const char *path) {
    Script *script = editor->script;
    Content content;
    if (!read_content(editor, path, &content))
        return;
    const uint64_t form = script_take(script, 1) % 5, where = script_take(script, 3);
    const double number = take_number(script);
    if (form == 0 && content.count)
        content.values[where % content.count] = number;
    else if (form == 1)
        content.type = take_type(script);
    else if (form == 2 && content.rank && number >= 0 && number < 0x1p56)
        content.dims[where % (size_t)content.rank] = (hsize_t)number;
    else if (form == 3)
        while (content.rank <= (int)(where % MAX_RANK))
            content.dims[content.rank++] = 1;
    write_content(editor, path, &content);
}

static void edit_link(Editor *editor, const char *path) {
    const uint64_t form = script_take(editor->script, 1) % 5;
    const char *other = CHOOSE(editor->script, NEW_PATHS);
    H5Ldelete(editor->file, form == 0 ? other : path, H5P_DEFAULT);
    if (form == 0)
        H5Lcreate_hard(editor->file, path, editor->file, other, H5P_DEFAULT, H5P_DEFAULT);
    else if (form == 1)
        keep(editor, H5Gcreate2(editor->file, path, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    else if (form == 2)
        H5Lcreate_soft(other, editor->file, path, H5P_DEFAULT, H5P_DEFAULT);
    else if (form == 3)
        H5Lcreate_external("absent", path, editor->file, path, H5P_DEFAULT, H5P_DEFAULT);
}

static herr_t collect(hid_t group, const char *name, const H5L_info_t *link, void *data) {
    (void)group, (void)link;
    Editor *editor = data;
    if (strncmp(name, "run", 3) != 0 && editor->count < MAX_OBJECTS)
        editor->paths[editor->count++] = arena_printf(&editor->arena, "/%s", name);
    return 0;
}

static const char *take_path(Editor *editor) {
    return editor->paths[script_take(editor->script, 1) % editor->count];
}

static const char *plain_copy(Arena *arena, const char *path) {
    size_t bytes = 0;
    FILE *file = fopen(path, "rb");
    fuzz_require(file && store_require_file(path, &bytes) == STATUS_OK, "an example is missing");
    void *image = arena_alloc(arena, bytes, 1);
    fuzz_require(fread(image, 1, bytes, file) == bytes && fclose(file) == 0, "cannot read it");
    return scratch_file(arena, image, bytes);
}

const char *edited_copy(Arena *arena, const char *path, Script *script) {
    const char *copy = plain_copy(arena, path);
    Editor editor = {.script = script};
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL); // refused edits would fill the log
    editor.file = keep(&editor, H5Fopen(copy, H5F_ACC_RDWR, H5P_DEFAULT));
    H5Lvisit(editor.file, H5_INDEX_NAME, H5_ITER_INC, collect, &editor);
    fuzz_require(editor.count > 0, "cannot open an example's copy");
    for (int edit = 0; edit < MAX_EDITS && script->left; edit++) {
        const uint64_t kind = script_take(script, 1) % 5;
        if (kind < 2)
            edit_attribute(&editor);
        else if (kind < 4)
            edit_dataset(&editor, take_path(&editor));
        else
            edit_link(&editor, take_path(&editor));
    }
    arena_free(&editor.arena);
    return copy;
}
