// Reading a network's file, which docs/tfhe-networks.md describes, onto a device.
#include "tfhe/network.h"

enum { MOST_LAYERS = 256, MOST_NEURONS = 1 << 18, MOST_WORDS = 1 << 27 };

// One group of the file.
typedef struct {
    const TfheFile *file;
    Device *device;
    Arena *passing; // for the host's copies
    const char *group;
} Reader;

// Takes the matrix's rows, if `*rows` is zero, and insists on them otherwise; likewise its columns.
static Status load(const Reader *reader, const char *name, Element element, size_t *rows,
                   size_t *columns, void *values) {
    Array array;
    TRY(store_array(&reader->file->store,
                    arena_printf(reader->passing, "%s/%s", reader->group, name), &array));
    if (array.count == 0 || (*rows && array.rows != *rows) ||
        (*columns && array.row_length != *columns))
        return FAIL(STATUS_BAD_INPUT,
                    "%s has the shape %s, which does not fit its layer; import the model again",
                    array.name, dims_text(reader->passing, array.rank, array.dims));
    *rows = array.rows;
    *columns = array.row_length;
    return array_load(reader->passing, &array, element, MOST_WORDS, values);
}

static Status load_vector(const Reader *reader, const char *name, Element element, size_t *count,
                          void *values) {
    return load(reader, name, element, count, &(size_t){1}, values);
}

static const void *upload(const Reader *reader, const void *values, size_t bytes) {
    return device_keep(reader->device, reader->file->store.arena,
                       device_alloc_copy(reader->device, values, bytes));
}

#define UPLOAD(reader, pointer, count)                                                             \
    ((pointer) = upload(reader, pointer, (count) * sizeof *(pointer)))

static Status refuse_damaged(const Reader *reader, const char *fault) {
    return FAIL(STATUS_BAD_INPUT, "%s:%s is damaged: %s; import the model again",
                reader->file->store.path, reader->group, fault);
}

static bool stays_inside(Arena *arena, const TfheStencils *term, size_t stencils, size_t taps) {
    size_t *reach = ARENA_ALLOC(arena, size_t, stencils);
    for (size_t s = 0; s < stencils; s++) {
        if (term->starts[s] > term->starts[s + 1] || term->starts[s + 1] > taps)
            return false;
        for (size_t tap = term->starts[s]; tap < term->starts[s + 1]; tap++)
            reach[s] = max_size(reach[s], term->offsets[tap]);
    }
    for (size_t o = 0; o < term->outputs; o++)
        if (term->stencil[o] >= stencils ||
            term->origin[o] + reach[term->stencil[o]] >= term->inputs)
            return false;
    return true;
}

static Status read_stencils(const Reader *reader, TfheStencils *term) {
    size_t bounds = 0, taps = 0;
    TRY(load_vector(reader, "stencil", ELEMENT_U32, &term->outputs, &term->stencil));
    TRY(load_vector(reader, "origin", ELEMENT_U32, &term->outputs, &term->origin));
    TRY(load_vector(reader, "starts", ELEMENT_U32, &bounds, &term->starts));
    TRY(load_vector(reader, "offsets", ELEMENT_U32, &taps, &term->offsets));
    TRY(load_vector(reader, "weights", ELEMENT_I64, &taps, &term->weights));
    if (!stays_inside(reader->passing, term, bounds - 1, taps))
        return refuse_damaged(reader, "a stencil reaches outside its source");
    UPLOAD(reader, term->stencil, term->outputs);
    UPLOAD(reader, term->origin, term->outputs);
    UPLOAD(reader, term->starts, bounds);
    UPLOAD(reader, term->offsets, taps);
    UPLOAD(reader, term->weights, taps);
    return STATUS_OK;
}

static Status read_terms(const Reader *reader, const TfheNetwork *network, size_t number,
                         TfheLayer *layer) {
    const StoreFile *store = &reader->file->store;
    int64_t count, source;
    TRY(store_integer(store, reader->group, "terms", 1, (int64_t)number + 1, &count));
    layer->term_count = (size_t)count;
    layer->terms = ARENA_ALLOC(store->arena, TfheTerm, layer->term_count);
    for (size_t i = 0; i < layer->term_count; i++) {
        Reader inner = *reader;
        inner.group = arena_printf(reader->passing, "%s/terms/%zu", reader->group, i);
        TRY(store_integer(store, inner.group, "source", 0, (int64_t)number, &source));
        layer->terms[i] = (TfheTerm){
            (size_t)source,
            {.inputs = tfhe_source_width(network, (size_t)source), .outputs = layer->width}};
        TRY(read_stencils(&inner, &layer->terms[i].stencils));
    }
    return STATUS_OK;
}

static Status read_tables(const Reader *reader, TfheLayer *layer) {
    TfheTables *tables = &layer->tables;
    size_t boxes = 0;
    TRY(load(reader, "tables", ELEMENT_U64, &tables->count, &boxes, &tables->values));
    if (layer->width % tables->count || !is_pow2(boxes) ||
        boxes > pow2(reader->file->params->shape.lg_degree))
        return refuse_damaged(reader, "its tables do not fit it");
    tables->lg_boxes = lg_ceil(boxes);
    UPLOAD(reader, tables->values, tables->count * boxes);
    return STATUS_OK;
}

static Status read_layer(const Reader *reader, const TfheNetwork *network, size_t number,
                         TfheLayer *layer) {
    const StoreFile *store = &reader->file->store;
    TRY(load_vector(reader, "bias", ELEMENT_U64, &layer->width, &layer->bias));
    if (layer->width > MOST_NEURONS)
        return refuse_damaged(reader, "it has too many neurons");
    UPLOAD(reader, layer->bias, layer->width);
    if (store_has(store, arena_printf(reader->passing, "%s/tables", reader->group)))
        TRY(read_tables(reader, layer));
    if (store_has_attribute(store, reader->group, "terms"))
        return read_terms(reader, network, number, layer);
    size_t inputs = tfhe_source_width(network, number);
    TRY(load(reader, "weights", ELEMENT_I64, &layer->width, &inputs, &layer->dense));
    UPLOAD(reader, layer->dense, layer->width * inputs);
    return STATUS_OK;
}

// Each layer's results go to the first gap among those that it, or a later layer, still reads.
static void place_layers(TfheNetwork *network) {
    TfheLayer *layers = network->layers;
    size_t last_reader[MOST_LAYERS + 1] = {0}; // of each source
    for (size_t i = 0; i < network->layer_count; i++) {
        last_reader[i] = i;
        for (size_t t = 0; t < layers[i].term_count; t++)
            last_reader[layers[i].terms[t].source] = i;
    }
    for (size_t i = 0; i + 1 < network->layer_count; i++) {
        for (size_t other = 0; other < i;) {
            const size_t end = layers[other].place + layers[other].width;
            const bool clashes = last_reader[other + 1] >= i && layers[i].place < end &&
                                 layers[other].place < layers[i].place + layers[i].width;
            layers[i].place = clashes ? end : layers[i].place;
            other = clashes ? 0 : other + 1;
        }
        network->held = max_size(network->held, layers[i].place + layers[i].width);
    }
}

Status tfhe_network_open(Arena *arena, Device *device, const char *path, TfheNetwork *network) {
    *network = (TfheNetwork){0};
    const StoreFile *store = &network->file.store;
    int64_t count;
    TRY(tfhe_file_open(arena, path, TFHE_MODEL_FORMAT, &network->file));
    TRY(tfhe_encoding_read(store, "/input", &network->input));
    TRY(tfhe_encoding_read(store, "/output", &network->output));
    TRY(store_integer(store, "/layers", "count", 1, MOST_LAYERS, &count));
    network->layer_count = (size_t)count;
    network->layers = ARENA_ALLOC(arena, TfheLayer, network->layer_count);
    Arena *passing = arena_child(arena);
    for (size_t i = 0; i < network->layer_count; i++) {
        TfheLayer *layer = &network->layers[i];
        const Reader reader = {&network->file, device, passing,
                               arena_printf(arena, "/layers/%zu", i)};
        TRY(read_layer(&reader, network, i, layer));
        arena_free(passing);
        network->widest = max_size(network->widest, layer->width);
        if (!network->narrowest || (layer->tables.count && layer->width < network->narrowest))
            network->narrowest = layer->width;
        network->bootstraps += layer->tables.count ? layer->width : 0;
    }
    if (tfhe_source_width(network, network->layer_count) !=
            tfhe_sample_ciphertexts(&network->output) ||
        !network->input.model_id || !network->output.scale)
        return FAIL(STATUS_BAD_INPUT, "%s: /input or /output is damaged; import the model again",
                    path);
    place_layers(network);
    return STATUS_OK;
}
