#include "proving/write_tuned.h"

#include <stdlib.h>
#include <string.h>

#include "files/frozen_base.h"
#include "files/samples.h"
#include "verifier/lowering/tune.h"

// Up to this many frozen weights, a file that stands alone is worth a copy of them.
enum { MAX_COPIED_WEIGHTS = 1 << 26 };

static void write_optimiser(Output *output, const char *object, Optimiser optimiser,
                            int lg_loss_scale) {
    output_text(output, object, "optimizer", OPTIMISER_NAMES[optimiser.kind]);
    output_real(output, object, "momentum", optimiser.momentum);
    output_real(output, object, "beta2", optimiser.beta2);
    output_integer(output, object, "lg_loss_scale", lg_loss_scale);
}

void write_progress(Output *output, const char *object, Progress progress) {
    write_optimiser(output, object, progress.optimiser, progress.lg_loss_scale);
    output_integer(output, object, "steps", (int64_t)progress.steps);
}

void write_tuning(Output *output, const Tuning *tuning) {
    if (!tuning->present)
        return;
    write_optimiser(output, "/", tuning->optimiser, tuning->lg_loss_scale);
    output_real(output, "/", "epsilon", tuning->epsilon);
    output_real(output, "/", "weight_decay", tuning->weight_decay);
    output_real(output, "/", "clip", tuning->clip);
    output_integer(output, "/", "start", (int64_t)tuning->start);
    output_integer(output, "/", "steps_before", (int64_t)tuning->steps_before);
    if (tuning->shuffled)
        output_put_vector(output, "/shuffle_seed", ELEMENT_U64, 1, &tuning->shuffle_seed);
}

// Both are absolute, with links followed.
static const char *relative_path(Arena *arena, const char *from, const char *target) {
    size_t shared = 0;
    for (size_t i = 0; from[i] && from[i] == target[i]; i++)
        shared = from[i] == '/' ? i + 1 : shared;
    const char *path = target + shared;
    for (const char *rest = from + shared; (rest = strchr(rest, '/')); rest++)
        path = arena_printf(arena, "../%s", path);
    return path;
}

void write_reference(Output *output, const char *own, const char *object, const char *name,
                     const char *target) {
    Arena arena = {0};
    target = path_resolve(&arena, target);
    output_text(output, object, name, relative_path(&arena, path_resolve(&arena, own), target));
    output_text(output, object, arena_printf(&arena, "%s_path", name), target);
    arena_free(&arena);
}

// ---- The model's file ----

// A model whose weights are all int16 is read four times as fast, and so stays that way.
static void write_weight(Output *output, const char *dataset, const Node *node,
                         const int64_t *values, bool keeps_narrow) {
    if (!keeps_narrow || node->attributes.bits > 16) {
        write_integers(output, dataset, node, values);
        return;
    }
    size_t dims[ARRAY_MAX_RANK];
    const unsigned rank = port_dims(node, 0, dims) - 1;
    int16_t *narrow = HOST_ALLOC(int16_t, node_elements(node));
    for (size_t i = 0; i < node_elements(node); i++)
        narrow[i] = (int16_t)values[i];
    output_put(output, dataset, ELEMENT_I16, rank, dims + 1, narrow);
    free(narrow);
}

// The weights of `graph`, which are those of the commitment.
static Status write_committed(Arena *arena, Output *output, Cluster *team, const char *group,
                              const Graph *graph, Binding binding, Commitment *commitment,
                              bool keeps_narrow) {
    const Claim claim = claim_about(binding.format, CLAIM_RANGE, graph, (Digest){{0}}, binding);
    Lowered lowered;
    TRY(claim_lower(arena, &claim, &lowered));
    const StoredCells stored = commitment_cells(commitment);
    Status status = STATUS_OK;
    for (size_t i = 0; i < claim.graph->weights.count && status == STATUS_OK; i++) {
        const Node *node = claim.graph->weights.at[i];
        int64_t *values = HOST_ALLOC(int64_t, node_elements(node));
        status = circuit_read(team, lowered.statement.circuit, &stored, lowered.weights[i], values);
        write_weight(output, arena_printf(arena, "/%s/%s", group, node->spelling), node, values,
                     keeps_narrow);
        free(values);
    }
    return status;
}

static Status copy_dataset(Output *output, Cluster *cluster, const StoreFile *from,
                           const char *dataset) {
    Arena arena = {0};
    StoreFile file = *from;
    file.arena = &arena;
    Array array = {0};
    void *values = NULL;
    Status status = store_array(&file, dataset, &array);
    if (status == STATUS_OK && cluster->rank == 0)
        status = array_load(&arena, &array, array.element, SIZE_MAX, (void *)&values);
    status = cluster_agree(cluster, status);
    if (status == STATUS_OK)
        output_put(output, dataset, array.element, array.rank, array.dims, values);
    arena_free(&arena);
    return status;
}

// What `export` needs of the model's origin.
static Status copy_source(Arena *arena, Output *output, Cluster *cluster, const StoreFile *from) {
    StoreFile file = *from;
    file.arena = arena;
    const char **datasets = NULL;
    size_t count = 0;
    if (store_has(&file, "/source"))
        TRY(cluster_agree(cluster, store_datasets(&file, "/source", &datasets, &count)));
    for (size_t i = 0; i < count; i++)
        TRY(copy_dataset(output, cluster, from, datasets[i]));
    return STATUS_OK;
}

static Status refer_to_base(Output *output, Cluster *cluster, const TrainedModel *trained) {
    const Model *model = trained->before;
    Digest checksum = {{0}};
    Status status = STATUS_OK;
    if (cluster->rank == 0)
        status = model_refers_to_base(&model->file)
                     ? digest_read(&model->file, "/base_checksum", &checksum)
                     : base_checksum(model, &checksum);
    TRY(cluster_agree(cluster, status));
    write_reference(output, trained->path, "/", "base", model->base.path);
    output_integer(output, "/", "base_bytes", model->base_state.bytes);
    output_integer(output, "/", "base_modified", model->base_state.modified);
    write_digest(output, "/base_checksum", checksum);
    return STATUS_OK;
}

static Status write_base(Arena *arena, Output *output, Cluster *cluster,
                         const TrainedModel *trained) {
    const Nodes frozen = trained->before->graph.base->weights;
    const bool is_large = nodes_elements(frozen) > MAX_COPIED_WEIGHTS;
    if (trained->base == BASE_REFER || (trained->base == BASE_AUTO && is_large))
        return refer_to_base(output, cluster, trained);
    for (size_t i = 0; i < frozen.count; i++)
        TRY(copy_dataset(output, cluster, &trained->before->base,
                         arena_printf(arena, "/weights/%s", frozen.at[i]->spelling)));
    return STATUS_OK;
}

static Status write_parts(Arena *arena, Output *output, Cluster *cluster, Cluster *team,
                          const TrainedModel *trained) {
    const Model *model = trained->before;
    const Claim *claim = trained->claim;
    write_graph(output, &model->graph, model->text, model->text_bytes, false);
    TRY(write_committed(arena, output, team, "weights", &model->graph,
                        claim->bindings[ROLE_NEW_MODEL], trained->weights,
                        claim->tuning.present && model->narrow));
    if (trained->state) {
        const Progress progress = tuning_progress(&claim->tuning, claim->steps);
        write_progress(output, "/state", progress);
        TRY(write_committed(arena, output, team, "state",
                            state_graph(arena, &model->graph, progress),
                            claim->bindings[ROLE_NEW_STATE], trained->state, true));
    }
    if (model->graph.base)
        TRY(write_base(arena, output, cluster, trained));
    return copy_source(arena, output, cluster, &model->file);
}

Status write_trained_model(Output *output, Cluster *cluster, Cluster *team,
                           const TrainedModel *trained) {
    Arena arena = {0};
    const Status status = write_parts(&arena, output, cluster, team, trained);
    arena_free(&arena);
    return status;
}
