#include "files/models.h"

#include <string.h>

#include "files/frozen_base.h"
#include "files/tuning.h"

Status digest_read(const StoreFile *file, const char *dataset, Digest *digest) {
    return store_read(file, dataset, ELEMENT_U8, sizeof *digest, digest);
}

Status size_read(const StoreFile *file, const char *object, const char *name, int64_t min,
                 int64_t max, size_t *value) {
    int64_t number;
    TRY(store_integer(file, object, name, min, max, &number));
    *value = (size_t)number;
    return STATUS_OK;
}

Status format_read(const StoreFile *file, const char *object, const Format **format) {
    size_t version = 1;
    if (store_has_attribute(file, object, "proof_format"))
        TRY(size_read(file, object, "proof_format", 1, file->version, &version));
    *format = format_of((unsigned)version);
    REQUIRE(*format, "%s needs a newer tessera", file->path);
    return STATUS_OK;
}

Status binding_read(const StoreFile *file, const char *group, Binding *binding) {
    size_t openings;
    TRY(size_read(file, group, "openings", 0, CLAIM_MAX_OPENINGS, &openings));
    *binding = (Binding){.present = true, .openings = (uint32_t)openings};
    TRY(format_read(file, group, &binding->format));
    return digest_read(file, arena_printf(file->arena, "%s/root", group), &binding->root);
}

// ---- Models ----

static Status open_tensor(const StoreFile *file, const char *group, const Node *node,
                          Array *array) {
    TRY(store_array(file, arena_printf(file->arena, "/%s/%s", group, node->spelling), array));
    bool matches = node->rank ? array->rank == (unsigned)node->rank : array->count == 1;
    for (int axis = 0; matches && axis < node->rank; axis++)
        matches = array->dims[axis] == (size_t)node->dims[axis];
    REQUIRE(matches, "%s has the shape %s, which is not what the graph declares", array->name,
            dims_text(file->arena, array->rank, array->dims));
    return STATUS_OK;
}

static Status read_constant(void *file, const Node *constant, const int64_t **values) {
    Array array;
    TRY(open_tensor(file, "constants", constant, &array));
    return array_load(((StoreFile *)file)->arena, &array, ELEMENT_I64, GRAPH_MAX_CONSTANTS,
                      (void *)values);
}

static Status read_public_constant(void *file, const Node *constant, const int64_t **values) {
    Array array;
    TRY(open_tensor(file, "constants", constant, &array));
    REQUIRE(array.rank == (unsigned)constant->rank &&
                (array.element == ELEMENT_I32 || array.element == ELEMENT_I64),
            "%s should be int32 or int64, in the shape that the graph declares", array.name);
    return read_constant(file, constant, values);
}

// It may be absent, but not empty, so that each lexicon has one form.
static Status read_lexicon_part(const StoreFile *file, const char *dataset, Element as, size_t most,
                                void *values, size_t *count) {
    if (!store_has(file, dataset))
        return STATUS_OK;
    TRY(store_load(file, dataset, as, most, values, count));
    REQUIRE(*count, "%s:%s is empty", file->path, dataset);
    return STATUS_OK;
}

static Status lexicon_read(const StoreFile *file, Graph *graph) {
    Lexicon *lexicon = &graph->lexicon;
    TRY(read_lexicon_part(file, "/text/stop_tokens", ELEMENT_I64, LEXICON_MAX_STOP_TOKENS,
                          (void *)&lexicon->stop_tokens, &lexicon->stop_count));
    TRY(read_lexicon_part(file, "/text/tokenizer", ELEMENT_U8, LEXICON_MAX_BYTES,
                          (void *)&lexicon->tokenizer, &lexicon->tokenizer_bytes));
    TRY(read_lexicon_part(file, "/text/chat_template", ELEMENT_U8, LEXICON_MAX_BYTES,
                          (void *)&lexicon->chat_template, &lexicon->chat_template_bytes));
    for (size_t i = 0; i < lexicon->stop_count; i++)
        REQUIRE(lexicon->stop_tokens[i] >= 0 &&
                    lexicon->stop_tokens[i] < graph->tokens->attributes.vocabulary,
                "%s:/text/stop_tokens holds a token outside the vocabulary", file->path);
    return STATUS_OK;
}

// All but the weights.
static Status graph_read(const StoreFile *file, ConstantReader read, Model *model) {
    model->file = *file;
    TRY(store_load(file, "/graph", ELEMENT_U8, GRAPH_MAX_TEXT_BYTES, (void *)&model->text,
                   &model->text_bytes));
    const Status status =
        graph_parse(file->arena, model->text, model->text_bytes, read, &model->file, &model->graph);
    if (status != STATUS_OK)
        return FAIL(status, "%s: %s", file->path, status_message());
    REQUIRE(model->graph.first_format <= file->version,
            "%s is of version %u, and uses an operator that came with version %u", file->path,
            file->version, model->graph.first_format);
    if (model->graph.tokens)
        TRY(lexicon_read(file, &model->graph));
    model->digest = graph_digest(file->arena, &model->graph);
    return STATUS_OK;
}

Status model_read_graph(const StoreFile *file, Model *model) {
    return graph_read(file, read_constant, model);
}

static const StoreFile *file_of_weight(const Model *model, const Node *weight) {
    return weight->attributes.trainable ? &model->file : &model->base;
}

Status model_read(const StoreFile *file, Model *model) {
    TRY(model_read_graph(file, model));
    TRY(base_open(model));
    model->narrow = true;
    for (size_t i = 0; i < model->graph.weights.count; i++) {
        Array array;
        const Node *weight = model->graph.weights.at[i];
        TRY(open_tensor(file_of_weight(model, weight), "weights", weight, &array));
        model->narrow &= array.element == ELEMENT_I16;
    }
    return STATUS_OK;
}

Status model_open(Arena *arena, const char *path, Model *model) {
    StoreFile file;
    TRY(store_open(arena, path, MODEL_FORMAT, MODEL_VERSION, &file));
    return model_read(&file, model);
}

// With an arena of its own, since it is called for every piece of every weight.
Status tensor_read(const StoreFile *file, const char *group, const Node *node, Element as,
                   Range range, void *values) {
    Arena arena = {0};
    StoreFile own = *file;
    own.arena = &arena;
    Array array;
    Status status = open_tensor(&own, group, node, &array);
    if (status == STATUS_OK)
        status = array_read(&array, as, range.first, range.count, values);
    arena_free(&arena);
    return status;
}

static Status read_weight(const void *model, const Node *weight, size_t first, size_t count,
                          int64_t *values) {
    return tensor_read(file_of_weight(model, weight), "weights", weight, ELEMENT_I64,
                       (Range){first, count}, values);
}

static Status read_narrow_weight(const void *model, const Node *weight, size_t first, size_t count,
                                 int16_t *values) {
    return tensor_read(file_of_weight(model, weight), "weights", weight, ELEMENT_I16,
                       (Range){first, count}, values);
}

Secrets model_weights(const Model *model) {
    return (Secrets){.read = read_weight,
                     .source = model,
                     .read_narrow = model->narrow ? read_narrow_weight : NULL};
}

// ---- Public models ----

static Status edition_read(const StoreFile *file, const char *group, size_t *bytes_left,
                           Edition *edition) {
    size_t segment_cells;
    TRY(binding_read(file, group, &edition->binding));
    TRY(size_read(file, group, "segment_cells", 1, MAX_SEGMENT_CELLS, &segment_cells));
    edition->segment_cells = segment_cells;
    TRY(store_load(file, arena_printf(file->arena, "%s/proof", group), ELEMENT_U8, *bytes_left,
                   (void *)&edition->proof, &edition->proof_bytes));
    *bytes_left -= edition->proof_bytes;
    return STATUS_OK;
}

static Status editions_read(const StoreFile *file, const char *parent, PublicModel *model) {
    const char **names;
    TRY(store_list(file, parent, &names, &model->count));
    REQUIRE(model->count >= 1 && model->count <= MAX_EDITIONS, "%s must hold 1 to %d commitments",
            model->path, MAX_EDITIONS);
    model->editions = ARENA_ALLOC(file->arena, Edition, model->count + 1);
    size_t bytes_left = MAX_PROOF_BYTES;
    for (size_t i = 0; i < model->count; i++) {
        const char *group = arena_printf(file->arena, "%s/%zu", parent, i);
        TRY(edition_read(file, group, &bytes_left, &model->editions[i]));
        if (model->base)
            TRY(size_read(file, group, "base_edition", 0, (int64_t)model->base->count - 1,
                          &model->editions[i].base_edition));
        model->editions[i].id = edition_id(model, i);
    }
    return STATUS_OK;
}

Status public_base_read(const StoreFile *file, PublicModel *model) {
    model->base = public_base_begin(file->arena, model, 0);
    return model->base ? editions_read(file, "/base/commitments", model->base) : STATUS_OK;
}

Status public_model_read(const StoreFile *file, PublicModel *model) {
    Model *shown = ARENA_ALLOC(file->arena, Model, 1);
    TRY(graph_read(file, read_public_constant, shown));
    const char *canonical = graph_text(file->arena, &shown->graph);
    REQUIRE(shown->text_bytes == strlen(canonical) &&
                memcmp(shown->text, canonical, shown->text_bytes) == 0,
            "%s:/graph is not the canonical text of its graph", file->path);
    *model = (PublicModel){.path = file->path,
                           .graph = &shown->graph,
                           .digest = shown->digest,
                           .seeded = file->seeded};
    size_t exposed = 0;
    if (store_has_attribute(file, "/", "exposed"))
        TRY(size_read(file, "/", "exposed", 1, 1, &exposed));
    model->exposed = exposed;
    TRY(public_base_read(file, model));
    TRY(state_read(file, &model->state));
    return editions_read(file, "/commitments", model);
}

Status public_model_open(Arena *arena, const char *path, PublicModel *model) {
    StoreFile file;
    TRY(store_open_untrusted(arena, path, PUBLIC_MODEL_FORMAT, PUBLIC_MODEL_VERSION, &file));
    TRY(public_model_read(&file, model));
    return store_require_exact(&file);
}

// ---- Data ----

Status data_commitment_read(const StoreFile *file, DataCommitment *data) {
    size_t labelled, seeded = 0;
    *data = (DataCommitment){0};
    TRY(binding_read(file, "/data", &data->binding));
    TRY(digest_read(file, "/data/graph", &data->graph));
    TRY(size_read(file, "/data", "samples", 1, CLAIM_MAX_VALUES, &data->samples));
    TRY(size_read(file, "/data", "labelled", 0, 1, &labelled));
    data->labelled = labelled;
    if (store_has_attribute(file, "/data", "seeded"))
        TRY(size_read(file, "/data", "seeded", 1, 1, &seeded));
    data->seeded = seeded || file->seeded;
    if (file->version < 2 || !store_has(file, "/data/lines"))
        return STATUS_OK;
    size_t count;
    TRY(store_load(file, "/data/lines", ELEMENT_U32, 2 * data->samples, (void *)&data->lines,
                   &count));
    REQUIRE(count == 2 * data->samples, "%s:/data/lines must hold two lengths for each sample",
            file->path);
    return STATUS_OK;
}

Status published_data_read(const StoreFile *file, DataCommitment *data) {
    TRY(data_commitment_read(file, data));
    if (file->version >= 2 && store_has_attribute(file, "/", "prompt"))
        TRY(size_read(file, "/", "prompt", 1, CLAIM_MAX_VALUES, &data->prompt));
    return STATUS_OK;
}

Status data_commitment_open(Arena *arena, const char *path, DataCommitment *data) {
    StoreFile file;
    TRY(store_open_untrusted(arena, path, DATA_FORMAT, DATA_VERSION, &file));
    TRY(published_data_read(&file, data));
    return store_require_exact(&file);
}
