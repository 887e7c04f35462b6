#include "cli/describe_model.h"

#include "cli/command.h"
#include "describe/requests.h"
#include "files/proved_requests.h"
#include <math.h>
#include <string.h>

#include "describe/tuning.h"
#include "files/frozen_base.h"
#include "files/ordinals.h"
#include "files/samples.h"
#include "files/tuning.h"
#include "verifier/statement.h"

static void summarise_ports(Summary *summary, const char *key, Nodes ports, bool has_tokens) {
    summary_begin_object(summary, key);
    for (size_t i = 0; i < ports.count; i++) {
        size_t dims[ARRAY_MAX_RANK];
        const unsigned rank = port_dims(ports.at[i], 0, dims);
        const char *steps =
            port_takes_ordinals(ports.at[i])
                ? "as float32"
                : arena_printf(summary->arena, "in steps of 2^%d", -ports.at[i]->scale);
        summary_text(summary, ports.at[i]->name, "%s per %s, %s",
                     dims_text(summary->arena, rank - 1, dims + 1), has_tokens ? "token" : "sample",
                     steps);
    }
    summary_end(summary);
}

static void summarise_graph(Summary *summary, const Graph *graph) {
    summarise_ports(summary, "inputs", graph->inputs, graph->tokens != NULL);
    summarise_ports(summary, "outputs", graph->outputs, graph->tokens != NULL);
    summary_count(summary, "nodes", graph->nodes.count);
    summary_count(summary, "secret_weights", nodes_elements(graph->weights));
    summary_count(summary, "weights_reaching_an_output",
                  graph_influence(summary->arena, graph).reaching_weights);
    summary_count(summary, "public_constants", nodes_elements(graph->constants));
}

void summarise_public_model(Summary *summary, const PublicModel *model) {
    const Edition *latest = &model->editions[model->count - 1];
    summary_hex(summary, "model_id", &latest->id, sizeof latest->id);
    if (model->count > 1) {
        summary_begin_list(summary, "renews");
        for (size_t i = model->count - 1; i-- > 0;)
            summary_hex(summary, NULL, &model->editions[i].id, sizeof(Digest));
        summary_end(summary);
    }
    summary_text(
        summary, "publishes",
        "the operators with their shapes, scales and widths, the names of inputs and "
        "outputs, constants and tables, and a commitment to the weights with its range proof");
    summarise_graph(summary, model->graph);
    summarise_model_parts(summary, model);
    summary_bytes(summary, "range_proof_bytes", latest->proof_bytes);
}

void summarise_data_commitment(Summary *summary, const DataCommitment *data) {
    const Digest id = data_commitment_id(data);
    summary_hex(summary, "data_id", &id, sizeof id);
    summary_count(summary, "private_samples", data->samples);
    summary_flag(summary, "labelled", data->labelled);
}

static Status check_version(const StoreFile *file, unsigned latest) {
    if (file->version > latest)
        return FAIL(STATUS_BAD_INPUT, "%s needs a newer tessera", file->path);
    return STATUS_OK;
}

Status describe_model(const StoreFile *file, Summary *summary) {
    Model model;
    TRY(check_version(file, MODEL_VERSION));
    TRY(model_read(file, &model));
    summarise_graph(summary, &model.graph);
    size_t trainable = 0;
    for (size_t i = 0; i < model.graph.weights.count; i++)
        if (model.graph.weights.at[i]->attributes.trainable)
            trainable += node_elements(model.graph.weights.at[i]);
    summary_count(summary, "trainable_weights", trainable);
    if (model_refers_to_base(file))
        summary_text(summary, "base", "%s", model.base.path);
    return STATUS_OK;
}

Status describe_public_model(const StoreFile *file, Summary *summary) {
    PublicModel model;
    TRY(check_version(file, PUBLIC_MODEL_VERSION));
    TRY(public_model_read(file, &model));
    TRY(store_require_exact(file));
    // Anyone can put another's commitment before their own, so renewals are checked before they
    // are shown.
    double bits = INFINITY;
    const bool holds =
        model.count == 1 || editions_verify(&model, DEFAULT_MIN_BITS, &bits) == STATUS_OK;
    PublicModel shown = model;
    if (!holds) {
        summary_text(summary, "warning",
                     "it claims to renew other models, and does not prove it: %s",
                     status_message());
        shown.editions += model.count - 1;
        shown.count = 1;
    }
    summarise_public_model(summary, &shown);
    summary_flag(summary, "hiding",
                 public_model_hides(&model) && (!model.base || public_model_hides(model.base)));
    return STATUS_OK;
}

static void list_sources(Summary *summary, const char *key, Nodes sources,
                         const Influence *influence) {
    summary_begin_object(summary, key);
    for (size_t i = 0; i < sources.count; i++) {
        const Node *node = sources.at[i];
        const bool reaches = influence->reaches_output[node->index];
        summary_text(summary, node_public_spelling(summary->arena, node), "%s%s",
                     reaches ? "reaches an output" : "reaches NO output",
                     influence->trained[node->index] ? ", and trains" : "");
    }
    summary_end(summary);
}

Status describe_graph(const StoreFile *file, Summary *summary) {
    Model model;
    PublicModel shown = {.graph = &model.graph};
    const bool is_public = strcmp(file->format, PUBLIC_MODEL_FORMAT) == 0;
    REQUIRE(is_public || strcmp(file->format, MODEL_FORMAT) == 0,
            "%s holds no graph; name a model or a public model", file->path);
    TRY(check_version(file, is_public ? PUBLIC_MODEL_VERSION : MODEL_VERSION));
    TRY(is_public ? public_model_read(file, &shown) : model_read(file, &model));
    if (is_public)
        TRY(store_require_exact(file));
    const Influence influence = graph_influence(summary->arena, shown.graph);
    summary_begin_list(summary, "graph");
    char *text = arena_printf(summary->arena, "%s", graph_text(summary->arena, shown.graph));
    for (size_t i = 0; i < shown.graph->nodes.count; i++)
        summary_text(summary, NULL, "%s", strsep(&text, "\n"));
    summary_end(summary);
    list_sources(summary, "inputs", shown.graph->inputs, &influence);
    list_sources(summary, "weights", shown.graph->weights, &influence);
    return STATUS_OK;
}

Status describe_data_commitment(const StoreFile *file, Summary *summary) {
    DataCommitment data;
    TRY(check_version(file, DATA_VERSION));
    TRY(published_data_read(file, &data));
    TRY(store_require_exact(file));
    summarise_data_commitment(summary, &data);
    summary_flag(summary, "hiding", data_commitment_hides(&data));
    return STATUS_OK;
}

// Without the model, nothing says which names and shapes these should have.
static Status open_ports(const StoreFile *file, const char *group) {
    const char **names;
    size_t count = 0;
    if (store_has(file, group))
        TRY(store_list(file, group, &names, &count));
    for (size_t i = 0; i < count; i++)
        TRY(store_array(file, arena_printf(file->arena, "%s/%s", group, names[i]), &(Array){0}));
    return STATUS_OK;
}

static Status describe_id(const StoreFile *file, const char *name, Summary *summary) {
    Digest id;
    TRY(digest_read(file, name, &id));
    summary_hex(summary, name, &id, sizeof id);
    return STATUS_OK;
}

static Status describe_count(const StoreFile *file, const char *name, Summary *summary) {
    size_t count;
    TRY(size_read(file, "/", name, 0, INT64_MAX, &count));
    summary_count(summary, name, count);
    return STATUS_OK;
}

// Reads what a proof of its kind has, so that nothing else can pass for part of the statement.
Status describe_proof(const StoreFile *file, Summary *summary) {
    const char *kind, *loss;
    size_t prompt = 0;
    TRY(check_version(file, PROOF_VERSION));
    TRY(store_text(file, "/", "kind", &kind));
    summary_text(summary, "kind", "%s", kind);
    const bool trains = strcmp(kind, "training") == 0;
    const Format *format;
    TRY(format_read(file, "/", &format));
    summary_count(summary, "proof_format", format->version);
    TRY(describe_id(file, "model_id", summary));
    if (trains)
        TRY(describe_id(file, "new_model_id", summary));
    TRY(describe_count(file, "samples", summary));
    TRY(describe_count(file, "batch", summary));
    if (trains) {
        TRY(describe_count(file, "steps", summary));
        TRY(store_real(file, "/", "learning_rate", &(double){0}));
        TRY(store_text(file, "/", "loss", &loss));
        Tuning tuning;
        TRY(tuning_read(file, &tuning));
        summarise_tuning(summary, &tuning);
    } else if (store_has(file, PROVED_REQUESTS)) {
        ProofHeader header = {0};
        TRY(proved_requests_read(file, &header));
        summary_count(summary, "requests", header.requests.count);
        summarise_request_counts(summary, header.requests, header.within);
    } else if (store_has_attribute(file, "/", "generated")) {
        TRY(describe_count(file, "generated", summary));
        TRY(size_read(file, "/", "prompt", 1, CLAIM_MAX_VALUES, &prompt));
    } else if (file->version >= 2 && store_has_attribute(file, "/", "prompt")) {
        TRY(size_read(file, "/", "prompt", 1, CLAIM_MAX_VALUES, &prompt));
    }
    if (prompt)
        summary_count(summary, "prompt", prompt);
    TRY(describe_count(file, "segment_cells", summary));
    if (format->has_forks)
        TRY(describe_count(file, "fork_cells", summary));
    if (store_has(file, "/data")) {
        DataCommitment data;
        TRY(data_commitment_read(file, &data));
        data.prompt = prompt;
        summarise_data_commitment(summary, &data);
    } else {
        TRY(open_ports(file, "/inputs"));
    }
    if (!trains)
        TRY(open_ports(file, "/outputs"));
    TRY(store_array(file, "/proof", &(Array){0}));
    return store_require_exact(file);
}
