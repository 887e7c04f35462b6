// Weights and constants on the device.
#include <stdlib.h>

#include "decoder/builder.h"
#include "executor/misfit.h"
#include "kernels/decode_steps.h"
#include "verifier/circuit/parts.h"
#include "verifier/lowering/operator.h"

enum { PIECE_ELEMENTS = 1 << 22 }; // read at a time

// ---- Borrowing ----

// Adds the committed tensors that `tensor` rests on, in the order of their making, while there is
// room. Gives their count.
static size_t find_cells(const Circuit *circuit, Tensor tensor, Tensor *cells, size_t count) {
    const TensorInfo *info = tensor_info(circuit, tensor);
    if (info->kind != TENSOR_CELLS) {
        for (int i = 0; i < info->input_count; i++)
            count = find_cells(circuit, info->inputs[i], cells, count);
        return count;
    }
    size_t at = count;
    for (; count < TABLE_MAX_PIECES && at > 0 && cells[at - 1] > tensor; at--)
        cells[at] = cells[at - 1];
    if (count < TABLE_MAX_PIECES)
        cells[at] = tensor;
    return count + 1;
}

// A matrix of one digit lies as runs of its columns, from the left: see lowering/weights.c.
static PiecedMatrix find_matrix(const Circuit *circuit, const Node *weight, Tensor dense,
                                const StoredCells *stored) {
    Tensor cells[TABLE_MAX_PIECES];
    const size_t count = find_cells(circuit, dense, cells, 0);
    PiecedMatrix matrix = {.rows = (uint32_t)weight->dims[0], .bytes = sizeof(int16_t)};
    for (size_t p = 0; p < count && count <= TABLE_MAX_PIECES; p++) {
        const TensorInfo *info = tensor_info(circuit, cells[p]);
        if (info->stack != 0 || info->shape.rank != 2 || info->shape.dims[0] != weight->dims[0])
            break;
        matrix.pieces[p].data = values_from(stored->table, info->offset).data;
        matrix.pieces[p].stride = (uint32_t)pow2(shape_shift(&info->shape, 0));
        matrix.pieces[p].end = matrix.columns += (uint32_t)info->shape.dims[1];
    }
    return matrix.columns == weight->dims[1] ? matrix : (PiecedMatrix){0};
}

Status sources_borrow(Builder *builder, const StoredCells *stored) {
    const Claim *model = builder->model;
    const Graph *graph = model->graph->base ? model->graph->base : model->graph;
    const Claim range = claim_about(model->format, CLAIM_RANGE, graph, model->subject,
                                    model->bindings[model->graph->base ? ROLE_BASE : ROLE_MODEL]);
    Lowered lowered;
    TRY(claim_lower(builder->scratch, &range, &lowered));
    if (stored->starts || stored->table.type != VALUES_INT16 ||
        stored->length != lowered.statement.circuit->stacks.items[0].cells)
        return STATUS_OK;
    for (size_t i = 0; i < graph->weights.count; i++) {
        const Node *weight = graph->weights.at[i];
        if (weight->rank == 2 && weight->attributes.bits <= 16)
            builder->nodes[weight->index].borrowed =
                find_matrix(lowered.statement.circuit, weight, lowered.weights[i], stored);
    }
    return STATUS_OK;
}

// ---- Loading ----

static int width_of(int64_t value) {
    return (int)lg_ceil((uint64_t)(value < 0 ? ~value : value) + 1) + 1;
}

int node_width(const Builder *builder, const Node *node) {
    if (node->op == &constant_operator)
        return width_of(node->greatest > ~node->least ? node->greatest : node->least);
    return node->op == &weight_operator ? (int)node->attributes.bits
                                        : builder->nodes[node->index].array.width;
}

// Leaves the elements in `piece`, in `bytes` each. `read` has room for them as int64_t.
static Status read_piece(const Builder *builder, const Node *node, Range range, unsigned bytes,
                         void *read, void *piece) {
    const Secrets *weights = &builder->model->weights;
    const int width = node_width(builder, node);
    const bool narrow = !node->values && weights->read_narrow;
    if (narrow && width == 16)
        return weights->read_narrow(weights->source, node, range.first, range.count, piece);
    if (narrow)
        TRY(weights->read_narrow(weights->source, node, range.first, range.count, read));
    else if (!node->values)
        TRY(weights->read(weights->source, node, range.first, range.count, read));
    const void *values = node->values ? node->values + range.first : read;
    for (size_t i = 0; i < range.count; i++) {
        const int64_t value = narrow ? ((const int16_t *)values)[i] : ((const int64_t *)values)[i];
        REQUIRE(value >> (width - 1) == value >> 63, "weight \"%s\": %s", node->name,
                misfit_problem(RULE_STORED_WEIGHT));
        integer_store(piece, bytes, i, value);
    }
    return STATUS_OK;
}

// What lies past the node's last element is zero.
static Array load(Builder *builder, const Node *node, Range wanted) {
    Device *device = builder->device;
    const int width = node_width(builder, node);
    const uint8_t bytes = bytes_for_width(width);
    const size_t end = min_size(wanted.first + wanted.count, node_elements(node));
    char *memory = device_keep(device, builder->arena, device_alloc(device, wanted.count, bytes));
    if (end < wanted.first + wanted.count)
        device_zero(device, memory, wanted.count * bytes);
    void *read = host_alloc(min_size(wanted.count, PIECE_ELEMENTS), sizeof(int64_t));
    void *piece = host_alloc(min_size(wanted.count, PIECE_ELEMENTS), bytes);
    for (Range range = wanted; range.first < end && !builder->status && device_is_live(device);
         range.first += range.count) {
        range.count = min_size(end - range.first, PIECE_ELEMENTS);
        builder->status = read_piece(builder, node, range, bytes, read, piece);
        device_copy(device, memory + (range.first - wanted.first) * bytes, piece,
                    range.count * bytes);
    }
    free(read);
    free(piece);
    return (Array){{memory, .bytes = bytes}, width};
}

Array node_array(Builder *builder, const Node *node) {
    Array *array = &builder->nodes[node->index].array;
    if (!array->slot.bytes)
        *array = load(builder, node, (Range){0, node_elements(node)});
    return *array;
}

static PiecedMatrix dense_matrix(Array array, size_t rows, size_t columns) {
    const uint32_t width = (uint32_t)columns;
    return (PiecedMatrix){
        {{array.slot.memory, width, width}}, (uint32_t)rows, width, array.slot.bytes};
}

PiecedMatrix node_matrix(Builder *builder, const Node *node) {
    const size_t rows = (size_t)node->dims[0];
    return builder->nodes[node->index].borrowed.rows
               ? builder->nodes[node->index].borrowed
               : dense_matrix(node_array(builder, node), rows, node_elements(node) / rows);
}

PiecedMatrix weight_share(Builder *builder, const Node *weight) {
    const Cluster *team = builder->program->team;
    const size_t rows = div_ceil((size_t)weight->dims[0], (size_t)team->size);
    const size_t columns = (size_t)weight->dims[1];
    Array *share = &builder->nodes[weight->index].share;
    if (!share->slot.bytes)
        *share =
            load(builder, weight, (Range){(size_t)team->rank * rows * columns, rows * columns});
    return dense_matrix(*share, rows, columns);
}
