#include "proving/write.h"

#include <stdlib.h>
#include <string.h>

#include "files/samples.h"
#include "output/port_writer.h"
#include "proving/write_tuned.h"

void write_digest(Output *output, const char *dataset, Digest digest) {
    output_put_vector(output, dataset, ELEMENT_U8, sizeof digest, &digest);
}

void write_format(Output *output, const char *object, const Format *format) {
    if (format != &FORMAT_1)
        output_integer(output, object, "proof_format", format->version);
}

void write_binding(Output *output, const char *group, Binding binding) {
    Arena arena = {0};
    write_digest(output, arena_printf(&arena, "%s/root", group), binding.root);
    output_integer(output, group, "openings", binding.openings);
    write_format(output, group, binding.format);
    arena_free(&arena);
}

void write_prompt(Output *output, size_t tokens) {
    if (tokens)
        output_integer(output, "/", "prompt", (int64_t)tokens);
}

void write_data_commitment(Output *output, const DataCommitment *data) {
    write_binding(output, "/data", data->binding);
    write_digest(output, "/data/graph", data->graph);
    output_integer(output, "/data", "samples", (int64_t)data->samples);
    output_integer(output, "/data", "labelled", data->labelled);
    if (data->lines)
        output_put_vector(output, "/data/lines", ELEMENT_U32, 2 * data->samples, data->lines);
}

void write_integers(Output *output, const char *dataset, const Node *node, const int64_t *values) {
    size_t dims[ARRAY_MAX_RANK];
    const unsigned rank = port_dims(node, 0, dims) - 1;
    const size_t count = node_elements(node);
    int32_t *narrow = HOST_ALLOC(int32_t, count);
    bool fits = true;
    for (size_t i = 0; i < count; i++) {
        narrow[i] = (int32_t)values[i];
        fits &= narrow[i] == values[i];
    }
    output_put(output, dataset, fits ? ELEMENT_I32 : ELEMENT_I64, rank, dims + 1,
               fits ? (const void *)narrow : values);
    free(narrow);
}

static void write_lexicon(Output *output, const Lexicon *lexicon) {
    if (lexicon->stop_count)
        output_put_vector(output, "/text/stop_tokens", ELEMENT_I64, lexicon->stop_count,
                          lexicon->stop_tokens);
    if (lexicon->tokenizer_bytes)
        output_put_vector(output, "/text/tokenizer", ELEMENT_U8, lexicon->tokenizer_bytes,
                          lexicon->tokenizer);
    if (lexicon->chat_template_bytes)
        output_put_vector(output, "/text/chat_template", ELEMENT_U8, lexicon->chat_template_bytes,
                          lexicon->chat_template);
}

void write_graph(Output *output, const Graph *graph, const char *text, size_t bytes,
                 bool is_public) {
    Arena arena = {0};
    output_put_vector(output, "/graph", ELEMENT_U8, bytes, text);
    write_lexicon(output, &graph->lexicon);
    for (size_t i = 0; i < graph->constants.count; i++) {
        const Node *node = graph->constants.at[i];
        const char *name = is_public ? node_public_spelling(&arena, node) : node->spelling;
        write_integers(output, arena_printf(&arena, "/constants/%s", name), node, node->values);
    }
    arena_free(&arena);
}

void write_editions(Output *output, const char *parent, const PublicModel *model) {
    Arena arena = {0};
    for (size_t i = 0; i < model->count; i++) {
        const Edition *edition = &model->editions[i];
        const char *group = arena_printf(&arena, "%s/commitments/%zu", parent, i);
        write_binding(output, group, edition->binding);
        output_integer(output, group, "segment_cells", (int64_t)edition->segment_cells);
        if (model->base)
            output_integer(output, group, "base_edition", (int64_t)edition->base_edition);
        output_put_vector(output, arena_printf(&arena, "%s/proof", group), ELEMENT_U8,
                          edition->proof_bytes, edition->proof);
    }
    arena_free(&arena);
}

void write_public_model(Output *output, const PublicModel *model) {
    Arena arena = {0};
    const char *text = graph_text(&arena, model->graph);
    write_graph(output, model->graph, text, strlen(text), true);
    if (model->exposed)
        output_integer(output, "/", "exposed", 1);
    write_editions(output, "", model);
    if (model->base)
        write_editions(output, "/base", model->base);
    if (model->state.binding.present) {
        write_binding(output, "/state", model->state.binding);
        write_progress(output, "/state", model->state.progress);
    }
    arena_free(&arena);
}

void write_proof(Output *output, const Claim *claim, Digest graph, const Bytes *proof) {
    output_text(output, "/", "kind", claim->kind == CLAIM_TRAINING ? "training" : "inference");
    output_integer(output, "/", "segment_cells", (int64_t)claim->segment_cells);
    if (claim->format->has_forks)
        output_integer(output, "/", "fork_cells", (int64_t)claim->fork_cells);
    output_integer(output, "/", "samples", (int64_t)claim->samples);
    output_integer(output, "/", "batch", (int64_t)claim->batch);
    if (claim->kind == CLAIM_TRAINING) {
        output_integer(output, "/", "steps", (int64_t)claim->steps);
        output_real(output, "/", "learning_rate", claim->learning_rate);
        output_text(output, "/", "loss", LOSS_NAMES[claim->loss]);
        write_tuning(output, &claim->tuning);
    }
    write_format(output, "/", claim->format);
    write_prompt(output, claim_prompt(claim));
    if (claim->generated)
        output_integer(output, "/", "generated", (int64_t)claim->generated);
    write_digest(output, "/model_id", claim->subject);
    if (claim->bindings[ROLE_DATA].present) {
        const DataCommitment data = data_commitment_of(claim, graph);
        write_data_commitment(output, &data);
    }
    write_public_ports(output, claim);
    output_put_vector(output, "/proof", ELEMENT_U8, proof->count, proof->items);
}
