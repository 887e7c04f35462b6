// Rank 0 lays the file out with serial HDF5. Large datasets are contiguous and allocated early, so
// once HDF5 has closed the file every rank can write its bytes at a known offset. The file is
// open in one of the two ways at a time.
#include "output/output.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/signals.h"
#include "cluster/shared_file.h"
#include "files/kinds.h"
#include "files/source.h"
#include "output/ledger.h"
#include "output/run_group.h"
#include "output/together.h"

struct Output {
    Arena *arena;
    Run run;
    Audience audience;
    const char *path;
    struct {
        char temporary[PATH_MAX], lock[PATH_MAX];
    } names;              // known to all ranks, so that any survivor removes the files
    PendingFile *pending; // rank 0's
    hid_t file;           // rank 0's, or negative
    SharedFile shared;
    Ledger *ledger; // NULL if the file gets no checksums
    Status status;
    const char *failure;
};

Status run_seed(const Run *run, Seed *seed) {
    if (run->seeded) {
        *seed = seed_from_number(run->seed);
        return STATUS_OK;
    }
    TRY(cluster_agree(run->cluster, seed_from_system(seed)));
    cluster_host_broadcast(run->cluster, seed, sizeof *seed);
    return STATUS_OK;
}

static void keep_status(Output *output, Status status) {
    if (status == STATUS_OK || output->status != STATUS_OK)
        return;
    output->status = status;
    output->failure = arena_printf(output->arena, "%s", status_message());
}

static void keep_write_status(Output *output, Status status) {
    if (status != STATUS_OK)
        keep_status(output, FAIL(status, "cannot write %s: %s", output->path, status_message()));
}

static hid_t checked(Output *output, hid_t result) {
    if (result < 0)
        keep_write_status(output, FAIL(STATUS_FAILED, "%s", hdf5_cause()));
    return result;
}

static Status own_status(const Output *output) {
    return output->status == STATUS_OK ? STATUS_OK : FAIL(output->status, "%s", output->failure);
}

static Status agreed_status(Output *output) {
    keep_status(output, cluster_agree(output->run.cluster, own_status(output)));
    return own_status(output);
}

static void close_layout(Output *output) {
    if (output->file >= 0)
        checked(output, H5Fclose(output->file));
    output->file = -1;
}

// Collective. True on the rank that should go on to call HDF5.
static bool open_layout(Output *output, bool create) {
    keep_write_status(output, shared_file_close(&output->shared));
    if (output->run.cluster->rank != 0 || output->status != STATUS_OK)
        return false;
    if (output->file < 0) {
        const hid_t access = hdf5_file_access();
        output->file = checked(
            output, create ? H5Fcreate(output->names.temporary, H5F_ACC_TRUNC, H5P_DEFAULT, access)
                           : H5Fopen(output->names.temporary, H5F_ACC_RDWR, access));
        H5Pclose(access);
    }
    return output->file >= 0;
}

static void forget_names(const Output *output) {
    temporary_forget(output->names.temporary);
    temporary_forget(output->names.lock);
}

static void discard(void *object) {
    Output *output = object;
    shared_file_abandon(&output->shared);
    if (output->file >= 0)
        H5Fclose(output->file);
    forget_names(output);
}

// `status` is rank 0's. If it failed because the work was done already, all ranks learn that too.
static Status agree_on_recovery(const Run *run, Status status) {
    status = cluster_agree(run->cluster, status);
    if (status != STATUS_OK && run->completion)
        run->completion->found_done = cluster_any(run->cluster, run->completion->found_done);
    return status;
}

Status output_recover(const Run *run, const char *path) {
    return agree_on_recovery(run, run->cluster->rank == 0 ? together_tidy(path, run->completion)
                                                          : STATUS_OK);
}

static Status take_name(Output *output, OutputSpec spec) {
    const PendingSpec pending = {.path = spec.path,
                                 .format = spec.format,
                                 .replacing = {.keep_existing = spec.keep_existing,
                                               .replace_like = spec.replace_like,
                                               .force = output->run.force,
                                               .succeeds = spec.succeeds},
                                 .secret = spec.audience == AUDIENCE_SECRET,
                                 .unseen = spec.audience == AUDIENCE_HIDING,
                                 .scratch = spec.scratch};
    TRY(pending_name(output->arena, pending, output->run.completion, &output->pending));
    const PendingFile *file = output->pending;
    snprintf(output->names.temporary, PATH_MAX, "%s", file->temporary);
    snprintf(output->names.lock, PATH_MAX, "%s", file->lock_path ? file->lock_path : "");
    return STATUS_OK;
}

Status output_create(Arena *arena, const Run *run, OutputSpec spec, Output **created) {
    Output *output = *created = ARENA_ALLOC(arena, Output, 1);
    *output = (Output){.arena = arena,
                       .run = *run,
                       .audience = spec.audience,
                       .path = arena_printf(arena, "%s", spec.path),
                       .ledger = file_kind(spec.format).checksummed ? ledger_new(arena) : NULL,
                       .file = -1};
    const bool is_first = run->cluster->rank == 0;
    TRY(agree_on_recovery(run, is_first ? take_name(output, spec) : STATUS_OK));
    arena_defer(arena, discard, output);
    cluster_host_broadcast(run->cluster, &output->names, sizeof output->names);
    if (!is_first) {
        temporary_remember(output->names.temporary);
        temporary_remember(output->names.lock);
    }
    TRY(agreed_status(output)); // every rank has the name before there is a file
    if (is_first)
        keep_status(output, pending_touch(output->pending));
    open_layout(output, true);
    output_text(output, "/", "format", spec.format);
    output_integer(output, "/", "format_version", spec.version);
    if (run->seeded)
        output_integer(output, "/", "seeded", 1);
    return agreed_status(output);
}

static hid_t link_creation(Arena *arena) {
    const hid_t links = hdf5_keep(arena, H5Pcreate(H5P_LINK_CREATE));
    H5Pset_create_intermediate_group(links, true);
    H5Pset_char_encoding(links, H5T_CSET_UTF8);
    return links;
}

static hid_t create_dataset(Output *output, Arena *arena, const char *name, Element element,
                            unsigned rank, const size_t *dims) {
    hsize_t lengths[H5S_MAX_RANK];
    for (unsigned axis = 0; axis < rank; axis++)
        lengths[axis] = dims[axis];
    const hid_t space = hdf5_keep(arena, H5Screate_simple((int)rank, lengths, NULL));
    const hid_t creation = hdf5_keep(arena, H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
    H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
    H5Pset_obj_track_times(creation, false);
    return checked(output, H5Dcreate2(output->file, name, hdf5_native_type(element), space,
                                      link_creation(arena), creation, H5P_DEFAULT));
}

bool output_is_written_here(const Output *output) {
    return output->run.cluster->rank == 0;
}

void output_put(Output *output, const char *dataset, Element element, unsigned rank,
                const size_t *dims, const void *values) {
    const bool writes = open_layout(output, false);
    size_t bytes = writes ? element_bytes(element) : 0;
    for (unsigned axis = 0; writes && axis < rank; axis++)
        bytes *= dims[axis];
    ledger_record(output->ledger, ledger_declare(output->ledger, dataset, bytes), 0, values, bytes);
    if (!writes)
        return;
    Arena arena = {0};
    const hid_t id = create_dataset(output, &arena, dataset, element, rank, dims);
    if (id >= 0) {
        if (H5Dget_storage_size(id) > 0)
            checked(output,
                    H5Dwrite(id, hdf5_native_type(element), H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
        checked(output, H5Dclose(id));
    }
    arena_free(&arena);
}

void output_put_vector(Output *output, const char *dataset, Element element, size_t count,
                       const void *values) {
    output_put(output, dataset, element, 1, &count, values);
}

static void put_attribute(Output *output, const char *object, const char *name, hid_t type,
                          const void *value) {
    Arena arena = {0};
    hid_t owner = H5Oopen(output->file, object, H5P_DEFAULT);
    if (owner < 0)
        owner = H5Gcreate2(output->file, object, link_creation(&arena), H5P_DEFAULT, H5P_DEFAULT);
    if (hdf5_keep(&arena, checked(output, owner)) >= 0) {
        if (H5Aexists(owner, name) > 0)
            checked(output, H5Adelete(owner, name));
        const hid_t space = hdf5_keep(&arena, H5Screate(H5S_SCALAR));
        const hid_t id = H5Acreate2(owner, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
        if (hdf5_keep(&arena, checked(output, id)) >= 0)
            checked(output, H5Awrite(id, type, value));
    }
    arena_free(&arena);
}

void output_text(Output *output, const char *object, const char *name, const char *text) {
    if (!open_layout(output, false))
        return;
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    put_attribute(output, object, name, type, &text);
    H5Tclose(type);
}

void output_integer(Output *output, const char *object, const char *name, int64_t value) {
    if (open_layout(output, false))
        put_attribute(output, object, name, H5T_NATIVE_INT64, &value);
}

void output_real(Output *output, const char *object, const char *name, double value) {
    if (open_layout(output, false))
        put_attribute(output, object, name, H5T_NATIVE_DOUBLE, &value);
}

OutputArray output_declare(Output *output, const char *dataset, Element element, unsigned rank,
                           const size_t *dims) {
    OutputArray array = {.output = output, .element_bytes = element_bytes(element), .count = 1};
    for (unsigned axis = 0; axis < rank; axis++)
        array.count *= dims[axis];
    array.number = ledger_declare(output->ledger, dataset, array.count * array.element_bytes);
    if (open_layout(output, false)) {
        Arena arena = {0};
        const hid_t id = create_dataset(output, &arena, dataset, element, rank, dims);
        if (hdf5_keep(&arena, id) >= 0 && array.count)
            array.offset = H5Dget_offset(id);
        arena_free(&arena);
    }
    cluster_host_broadcast(output->run.cluster, &array.offset, sizeof array.offset);
    return array;
}

Status output_write(const OutputArray *array, size_t first, size_t count, const void *values) {
    Output *output = array->output;
    ENSURE(!count || (first <= array->count && count <= array->count - first),
           "a write would run into another dataset");
    if (!output->shared.cluster) {
        close_layout(output);
        TRY(agreed_status(output));
        keep_write_status(output, shared_file_open(output->run.cluster, output->names.temporary,
                                                   output->run.through_rank0, &output->shared));
    }
    TRY(own_status(output));
    ledger_record(output->ledger, array->number, first * array->element_bytes, values,
                  count * array->element_bytes);
    keep_write_status(output, shared_file_write(&output->shared,
                                                array->offset + first * array->element_bytes,
                                                values, count * array->element_bytes));
    return own_status(output);
}

static void write_checksums(Output *output, Ledger *ledger) {
    int64_t layout = 0;
    ledger_write(ledger, output->run.cluster, output);
    if (open_layout(output, false)) {
        const StoreFile file = {.path = output->path, .handle = output->file};
        keep_status(output,
                    checksum_layout(&file, &layout) == STATUS_OK ? STATUS_OK : STATUS_FAILED);
    }
    output_integer(output, CHECKSUMS_GROUP, "layout", layout);
}

static Status finish(Output *output) {
    keep_write_status(output, shared_file_close(&output->shared));
    Ledger *ledger = output->ledger;
    output->ledger = NULL; // /run has no checksums
    run_group_write(output, &output->run, output->audience);
    if (ledger)
        write_checksums(output, ledger);
    close_layout(output);
    if (output->run.cluster->rank == 0 && output->status == STATUS_OK)
        keep_status(output, pending_flush(output->pending));
    return agreed_status(output);
}

Status output_commit(Output *output) {
    Cluster *cluster = output->run.cluster;
    TRY(finish(output));
    forget_names(output);
    return cluster_agree(cluster,
                         cluster->rank == 0 ? pending_publish(output->pending) : STATUS_OK);
}

static Status publish_at_once(Completion *completion) {
    TRY(together_publish(completion));
    together_close(completion);
    return STATUS_OK;
}

Status output_commit_all(Output *const *outputs, size_t count) {
    if (count < 2)
        return count ? output_commit(outputs[0]) : STATUS_OK;
    const Run *run = &outputs[0]->run;
    Completion own = {.arena = outputs[0]->arena};
    Completion *completion = run->completion ? run->completion : &own;
    PendingFile **files = ARENA_ALLOC(completion->arena, PendingFile *, count);
    for (size_t i = 0; i < count; i++) {
        ENSURE(outputs[i]->arena == completion->arena && !completion->has_waiting,
               "files that belong together must last until the command ends");
        TRY(finish(outputs[i]));
        files[i] = outputs[i]->pending;
    }
    // Once any file has its name, no rank may remove the others.
    for (size_t i = 0; i < count; i++)
        forget_names(outputs[i]);
    cluster_any(run->cluster, false);
    completion->has_waiting = true;
    completion->waiting = files;
    completion->waiting_count = run->cluster->rank == 0 ? count : 0;
    return run->completion ? STATUS_OK : cluster_agree(run->cluster, publish_at_once(completion));
}
