#include "tfhe/files.h"

#include <stdlib.h>
#include <string.h>

#include "output/stream.h"

enum {
    VERSION = 1,
    NETWORK_VERSION = 2,
    REFINED_VERSION = 2,
    MOST_COPIES = 16,
    SLAB_WORDS = 1 << 22
};
static const char *const body_datasets[TFHE_KEY_PARTS] = {"/keyswitch_bodies", "/bootstrap_bodies"};

bool tfhe_format(const StoreFile *store) {
    const char prefix[] = "tessera-tfhe-";
    return strncmp(store->format, prefix, strlen(prefix)) == 0;
}

Status tfhe_file_read(const StoreFile *store, TfheFile *file) {
    const char *name;
    TRY(store_text(store, "/", "params", &name));
    *file = (TfheFile){*store, tfhe_params_named(name)};
    if (!file->params)
        return FAIL(STATUS_BAD_INPUT,
                    "%s uses the parameters '%s', which `tessera keygen --list` does not have",
                    store->path, name);
    return STATUS_OK;
}

Status tfhe_file_open(Arena *arena, const char *path, const char *format, TfheFile *file) {
    StoreFile store;
    const bool network = !strcmp(format, TFHE_MODEL_FORMAT) || !strcmp(format, TFHE_CLIENT_FORMAT);
    const unsigned plain = strcmp(format, TFHE_CIPHERTEXTS_FORMAT) ? VERSION : REFINED_VERSION;
    TRY(store_open(arena, path, format, network ? NETWORK_VERSION : plain, &store));
    return tfhe_file_read(&store, file);
}

Status tfhe_same_params(const TfheFile *file, const TfheFile *key) {
    if (file->params != key->params)
        return FAIL(STATUS_BAD_INPUT,
                    "%s is for the parameters %s, and %s has %s; use keys from "
                    "`tessera keygen tfhe --params %s`",
                    file->store.path, file->params->name, key->store.path, key->params->name,
                    file->params->name);
    return STATUS_OK;
}

Status tfhe_keys_create(Arena *arena, const Run *run, const char *const paths[2],
                        const Fingerprint *fingerprint, Output *outputs[2]) {
    const char *const formats[] = {TFHE_SECRET_FORMAT, TFHE_PUBLIC_FORMAT};
    for (int key = KEY_SECRET; key <= KEY_PUBLIC; key++) {
        const OutputSpec spec = key_file_spec(paths[key], formats[key], VERSION, key == KEY_SECRET);
        TRY(output_create(arena, run, spec, &outputs[key]));
        fingerprint_write(outputs[key], fingerprint);
    }
    return STATUS_OK;
}

void tfhe_keys_put(Output *const outputs[2], const TfheSecret *secret,
                   const TfheSeededKey *seeded) {
    const TfheShape *shape = &secret->params->shape;
    for (int key = KEY_SECRET; key <= KEY_PUBLIC; key++)
        output_text(outputs[key], "/", "params", secret->params->name);
    output_put_vector(outputs[KEY_SECRET], "/glwe_key", ELEMENT_U64, tfhe_big_words(shape) - 1,
                      secret->glwe_key);
    output_put_vector(outputs[KEY_SECRET], "/lwe_key", ELEMENT_U64, shape->lwe_dimension,
                      secret->lwe_key);
    output_put_vector(outputs[KEY_PUBLIC], "/mask_seed", ELEMENT_U8, sizeof seeded->mask_seed,
                      &seeded->mask_seed);
    for (TfheKeyPart part = 0; part < TFHE_KEY_PARTS; part++) {
        const SeededRows rows = tfhe_key_rows(shape, &seeded->mask_seed, part);
        output_put(outputs[KEY_PUBLIC], body_datasets[part], ELEMENT_U64, 2,
                   (size_t[]){rows.count, rows.body_words}, seeded->bodies[part]);
    }
}

// The small key is left out: only making an evaluation key needs it.
Status tfhe_secret_read(const TfheFile *file, const TfheSecret **secret) {
    TfheSecret *read = tfhe_secret_alloc(file->store.arena, file->params);
    const size_t count = tfhe_big_words(&file->params->shape) - 1;
    TRY(store_read(&file->store, "/glwe_key", ELEMENT_U64, count, read->glwe_key));
    uint64_t all = 0;
    for (size_t i = 0; i < count; i++)
        all |= read->glwe_key[i];
    if (all != 1)
        return FAIL(STATUS_BAD_INPUT, "%s:/glwe_key is damaged: it is not a mix of 0 and 1",
                    file->store.path);
    *secret = read;
    return STATUS_OK;
}

static Status open_rows(const StoreFile *file, const char *dataset, size_t row_words,
                        Array *array) {
    TRY(store_array(file, dataset, array));
    if (array->rank != 2 || array->row_length != row_words || !element_is_integer(array->element))
        return FAIL(STATUS_BAD_INPUT, "%s is %s %s, and its parameters need rows of %zu uint64",
                    array->name, element_name(array->element),
                    dims_text(file->arena, array->rank, array->dims), row_words);
    return STATUS_OK;
}

static Status open_bodies(const TfheFile *file, TfheKeyPart part, const SeededRows *rows,
                          Array *array) {
    TRY(open_rows(&file->store, body_datasets[part], rows->body_words, array));
    REQUIRE(array->rows == rows->count, "%s has %zu rows, and its parameters need %zu", array->name,
            array->rows, rows->count);
    return STATUS_OK;
}

static Status check_bodies(void *store, const void *words, size_t first, size_t count) {
    (void)first;
    return key_refuse_zeros(store, words, count);
}

// Only the bodies cross the bus: each device expands the masks from their seed.
static Status share_part(Arena *arena, Cluster *cluster, Stream *stream, const TfheFile *file,
                         const TfheKey *key, TfheKeyPart part, SeededRows slab) {
    Device *device = cluster->device;
    const size_t rows = slab.count, slab_rows = min_size(rows, SLAB_WORDS / slab.body_words);
    Array array;
    const StreamSource source = {
        .array = &array, .as = ELEMENT_U64, .check = check_bodies, .context = (void *)&file->store};
    TRY(cluster_agree(cluster,
                      cluster->rank == 0 ? open_bodies(file, part, &slab, &array) : STATUS_OK));
    uint64_t *bodies =
        device_keep(device, arena, DEVICE_ALLOC(device, uint64_t, slab_rows * slab.body_words));
    slab.bodies = bodies;
    for (; slab.first < rows; slab.first += slab_rows) {
        slab.count = min_size(slab_rows, rows - slab.first);
        const Range words = {slab.first * slab.body_words, slab.count * slab.body_words};
        TRY(cluster_agree(cluster, cluster->rank == 0 ? stream_read(stream, &source, words, bodies)
                                                      : STATUS_OK));
        cluster_broadcast(cluster, bodies, words.count * sizeof *bodies);
        tfhe_key_load(device, key, part, &slab);
    }
    return STATUS_OK;
}

Status tfhe_key_read(Arena *arena, Cluster *cluster, const TfheFile *file, TfheKey *key) {
    const TfheShape *shape = &file->params->shape;
    Seed seed;
    TRY(cluster_agree(cluster,
                      store_read(&file->store, "/mask_seed", ELEMENT_U8, sizeof seed, &seed)));
    *key = tfhe_key_alloc(arena, cluster->device, shape);
    TRY(cluster_agree(cluster, device_wait(cluster->device)));
    Arena *passing = arena_child(arena);
    Stream *stream = stream_open(passing, cluster, "key");
    for (TfheKeyPart part = 0; part < TFHE_KEY_PARTS; part++)
        TRY(share_part(passing, cluster, stream, file, key, part,
                       tfhe_key_rows(shape, &seed, part)));
    arena_free(passing);
    return cluster_agree(cluster, device_wait(cluster->device));
}

static Status read_sample_shape(const StoreFile *file, const char *dataset,
                                TfheEncoding *encoding) {
    const uint32_t *dims;
    size_t rank;
    TRY(store_load(file, dataset, ELEMENT_U32, ARRAY_MAX_RANK - 1, &dims, &rank));
    *encoding = (TfheEncoding){.rank = (unsigned)rank, .width = 1};
    for (size_t axis = 0; axis < rank; axis++) {
        encoding->width *= encoding->dims[axis] = dims[axis];
        if (encoding->width == 0 || encoding->width > TFHE_MOST_WIDTH)
            return FAIL(STATUS_BAD_INPUT, "%s:%s: a sample must hold from 1 to %d values",
                        file->path, dataset, TFHE_MOST_WIDTH);
    }
    return STATUS_OK;
}

static Status read_wrap_around(const StoreFile *file, const char *group, TfheWrapAround *found) {
    const char *verdict;
    int64_t held_out;
    TRY(store_text(file, group, "wrap_around", &verdict));
    TRY(store_integer(file, group, "held_out_samples", 1, INT64_MAX, &held_out));
    *found = (TfheWrapAround){!strcmp(verdict, "excluded"), .held_out = (size_t)held_out};
    return store_real(file, group, "wrap_rate", &found->rate);
}

static void write_wrap_around(Output *output, const char *group, const TfheWrapAround *found) {
    output_text(output, group, "wrap_around", found->excluded ? "excluded" : "possible");
    output_integer(output, group, "held_out_samples", (int64_t)found->held_out);
    output_real(output, group, "wrap_rate", found->rate);
}

static Status read_refinement(const StoreFile *file, const char *group, TfheEncoding *encoding) {
    const char *dataset = arena_printf(file->arena, "%s/period", group);
    if (!store_has(file, dataset))
        return STATUS_OK;
    double *period = ARENA_ALLOC(file->arena, double, encoding->width);
    int64_t copies, alarms;
    TRY(store_read(file, dataset, ELEMENT_F64, encoding->width, period));
    for (size_t i = 0; i < encoding->width; i++)
        REQUIRE(period[i] > 0, "%s:%s is damaged: a period is not positive", file->path, dataset);
    TRY(store_integer(file, group, "alarms", 1, TFHE_MOST_WIDTH, &alarms));
    TRY(store_integer(file, group, "copies", 1, MOST_COPIES, &copies));
    encoding->period = period;
    encoding->copies = (size_t)copies;
    encoding->alarms = (size_t)alarms;
    return store_real(file, group, "refined_tie_margin", &encoding->refined_tie_margin);
}

static void write_refinement(Output *output, const TfheEncoding *encoding) {
    output_put_vector(output, "/encoding/period", ELEMENT_F64, encoding->width, encoding->period);
    output_integer(output, "/encoding", "copies", (int64_t)encoding->copies);
    output_integer(output, "/encoding", "alarms", (int64_t)encoding->alarms);
    output_real(output, "/encoding", "refined_tie_margin", encoding->refined_tie_margin);
}

Status tfhe_encoding_read(const StoreFile *file, const char *group, TfheEncoding *encoding) {
    Arena *arena = file->arena;
    TRY(read_sample_shape(file, arena_printf(arena, "%s/shape", group), encoding));
    if (store_has_attribute(file, group, "model_id"))
        TRY(store_text(file, group, "model_id", &encoding->model_id));
    if (store_has_attribute(file, group, "wrap_around"))
        TRY(read_wrap_around(file, group, &encoding->wrap_around));
    const char *scales = arena_printf(arena, "%s/scale", group);
    if (!store_has(file, scales))
        return STATUS_OK;
    if (store_has_attribute(file, group, "tie_margin"))
        TRY(store_real(file, group, "tie_margin", &encoding->tie_margin));
    TRY(read_refinement(file, group, encoding));
    double *scale = ARENA_ALLOC(arena, double, 2 * encoding->width);
    encoding->scale = scale;
    encoding->offset = scale + encoding->width;
    TRY(store_read(file, scales, ELEMENT_F64, encoding->width, scale));
    return store_read(file, arena_printf(arena, "%s/offset", group), ELEMENT_F64, encoding->width,
                      scale + encoding->width);
}

Status tfhe_ciphertexts_open(Arena *arena, const char *path, const TfheFile *key,
                             TfheCiphertexts *ciphertexts) {
    const TfheFile *file = &ciphertexts->file;
    TRY(tfhe_file_open(arena, path, TFHE_CIPHERTEXTS_FORMAT, &ciphertexts->file));
    TRY(key_set_match(&file->store, &key->store));
    TRY(tfhe_same_params(file, key));
    TRY(tfhe_encoding_read(&file->store, "/encoding", &ciphertexts->encoding));
    TRY(open_rows(&file->store, "/ciphertexts", tfhe_big_words(&file->params->shape),
                  &ciphertexts->words));
    const size_t count = ciphertexts->words.rows;
    const size_t width = tfhe_sample_ciphertexts(&ciphertexts->encoding);
    if (count % width)
        return FAIL(STATUS_BAD_INPUT,
                    "%s holds %zu ciphertexts, which are not whole samples of %zu", path, count,
                    width);
    ciphertexts->samples = count / width;
    return STATUS_OK;
}

Status tfhe_ciphertexts_create(Arena *arena, const Run *run, const char *path, const TfheFile *key,
                               const TfheEncoding *encoding, size_t samples, OutputArray *words) {
    Fingerprint fingerprint;
    Output *output;
    TRY(fingerprint_read(&key->store, &fingerprint));
    TRY(output_create(arena, run,
                      (OutputSpec){path, TFHE_CIPHERTEXTS_FORMAT,
                                   encoding->period ? REFINED_VERSION : VERSION, AUDIENCE_OTHERS},
                      &output));
    fingerprint_write(output, &fingerprint);
    output_text(output, "/", "params", key->params->name);
    output_put_vector(output, "/encoding/shape", ELEMENT_U64, encoding->rank, encoding->dims);
    if (encoding->scale) {
        output_put_vector(output, "/encoding/scale", ELEMENT_F64, encoding->width, encoding->scale);
        output_put_vector(output, "/encoding/offset", ELEMENT_F64, encoding->width,
                          encoding->offset);
    }
    if (encoding->model_id)
        output_text(output, "/encoding", "model_id", encoding->model_id);
    if (encoding->wrap_around.held_out)
        write_wrap_around(output, "/encoding", &encoding->wrap_around);
    if (encoding->tie_margin > 0)
        output_real(output, "/encoding", "tie_margin", encoding->tie_margin);
    if (encoding->period)
        write_refinement(output, encoding);
    const size_t dims[] = {samples * tfhe_sample_ciphertexts(encoding),
                           tfhe_big_words(&key->params->shape)};
    *words = output_declare(output, "/ciphertexts", ELEMENT_U64, 2, dims);
    return STATUS_OK;
}
