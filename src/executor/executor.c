#include "executor/executor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "executor/compute.h"
#include "executor/evaluate.h"
#include "executor/misfit.h"
#include "executor/transfer.h"
#include "verifier/protocol/public_values.h"

void executor_open(Executor *executor, Cluster *cluster, const Circuit *circuit) {
    *executor = (Executor){.cluster = cluster,
                           .circuit = circuit,
                           .states = HOST_ALLOC(TensorState, circuit->tensors.count),
                           .misfit_record = values_zeros(cluster->device, VALUES_INT64, 1).data};
}

static bool goes_to_host(const TensorInfo *info) {
    return tensor_is_output(info) || info->kind == TENSOR_NOTE;
}

void executor_end_segments(Executor *executor) {
    executor->segments_begun = 0;
    while (executor->held.count)
        executor_release(executor, executor->held.items[--executor->held.count]);
}

void executor_close(Executor *executor) {
    executor_end_segments(executor);
    free(executor->held.items);
    device_free(executor->cluster->device, executor->misfit_record);
    free(executor->agenda.items);
    free(executor->states);
}

// Announces one use of a tensor and, if it is not at hand, the uses that computing it will make.
// Cells go on the agenda with a use of their own. Taken in order, they keep the computation from
// recursing further than the circuit's limit on nesting.
static void expect(Executor *executor, Tensor tensor) {
    LIST(Tensor) waiting = {0};
    LIST_PUSH(waiting, tensor);
    while (waiting.count) {
        const Tensor next = waiting.items[--waiting.count];
        const TensorInfo *info = tensor_info(executor->circuit, next);
        TensorState *state = &executor->states[next];
        if (state->uses++ > 0 || state->ready)
            continue;
        if (tensor_is_digit(info) || goes_to_host(info)) {
            LIST_PUSH(executor->agenda, next);
            state->uses++;
        }
        for (int i = 0; i < info->input_count; i++)
            LIST_PUSH(waiting, executor_input(executor, info, i));
    }
    free(waiting.items);
}

void executor_release(Executor *executor, Tensor tensor) {
    TensorState *state = &executor->states[tensor];
    if (--state->uses > 0 || state->stored)
        return;
    device_free(executor->cluster->device, state->values.data);
    *state = (TensorState){0};
}

void executor_schedule(Executor *executor, Tensor tensor) {
    expect(executor, tensor);
    executor->states[tensor].uses--;
}

void executor_begin_segments(Executor *executor, int first, int last) {
    if (executor->segments_begun == last + 1)
        return;
    executor_end_segments(executor);
    executor->segments_begun = last + 1;
    const Circuit *circuit = executor->circuit;
    for (Tensor t = circuit->segments.items[first].first_tensor; t < segment_end(circuit, last);
         t++)
        if (tensor_info(circuit, t)->kind == TENSOR_REMAINDER) {
            expect(executor, t);
            LIST_PUSH(executor->held, t);
        }
    if (circuit->format->has_forks)
        executor_schedule_outputs(executor, first, last);
}

void executor_schedule_outputs(Executor *executor, int first, int last) {
    const Circuit *circuit = executor->circuit;
    for (Tensor t = circuit->segments.items[first].first_tensor; t < segment_end(circuit, last);
         t++)
        if (tensor_is_output(tensor_info(circuit, t)))
            executor_schedule(executor, t);
}

void executor_schedule_notes(Executor *executor) {
    for (Tensor t = 1; (size_t)t < executor->circuit->tensors.count; t++)
        if (tensor_info(executor->circuit, t)->kind == TENSOR_NOTE)
            executor_schedule(executor, t);
}

static void keep(Executor *executor, size_t stack, StoredCells cells, bool filled) {
    const Stack *layout = &executor->circuit->stacks.items[stack];
    for (size_t i = 0; i < layout->tensors.count; i++) {
        const Tensor tensor = layout->tensors.items[i];
        const TensorInfo *info = tensor_info(executor->circuit, tensor);
        const size_t start = cells.starts ? cells.starts[i] : info->offset;
        if (start == NOT_HELD)
            continue;
        TensorState *state = &executor->states[tensor];
        state->values = values_from(cells.table, start >> executor->cluster->lg_size);
        state->stored = true;
        state->ready = filled || info->kind == TENSOR_COUNTS;
        executor_schedule(executor, tensor);
    }
}

void executor_fill(Executor *executor, size_t stack, StoredCells cells) {
    keep(executor, stack, cells, false);
}

void executor_take(Executor *executor, size_t stack, StoredCells cells) {
    keep(executor, stack, cells, true);
}

Status executor_take_statement(Executor *executor, const StoredCells *stored) {
    const Circuit *circuit = executor->circuit;
    Cluster *cluster = executor->cluster;
    for (int id = 0; stored && id < circuit->named_stacks; id++) {
        if (!stored[id].table.data)
            continue;
        if (stored[id].length != circuit->stacks.items[id].cells)
            return FAIL(STATUS_BAD_INPUT, "a commitment was made for other tensors");
        executor_take(executor, (size_t)id, stored[id]);
    }
    const Portion own = {(size_t)cluster->rank, (size_t)cluster->size};
    return cluster_agree(cluster, cluster->device->dry
                                      ? STATUS_OK
                                      : public_values_check(circuit, own, false, STATUS_BAD_INPUT));
}

void executor_forget(Executor *executor, size_t stack) {
    const Stack *layout = &executor->circuit->stacks.items[stack];
    for (size_t i = 0; i < layout->tensors.count; i++)
        executor->states[layout->tensors.items[i]] = (TensorState){0};
}

static void apply_faults(const Executor *executor, Tensor tensor) {
    Cluster *cluster = executor->cluster;
    const Shape *shape = &tensor_info(executor->circuit, tensor)->shape;
    for (const Fault *fault = executor->faults; fault != executor->faults_end; fault++) {
        if (fault->tensor != tensor)
            continue;
        size_t position = 0, rest = fault->index;
        for (int axis = shape->rank - 1; axis >= 0; rest /= (size_t)shape->dims[axis--])
            position |= rest % (size_t)shape->dims[axis] << shape_shift(shape, axis);
        if (position % (size_t)cluster->size != (size_t)cluster->rank)
            continue;
        const Values element =
            values_from(executor->states[tensor].values, position >> cluster->lg_size);
        const Values copy = {host_alloc(1, sizeof(int64_t)), element.type};
        device_download(cluster->device, copy.data, element.data, value_bytes(element.type));
        values_store(copy, 0, values_load(copy, 0) + fault->delta);
        device_copy(cluster->device, element.data, copy.data, value_bytes(element.type));
        free(copy.data);
    }
}

// A cheating prover's values may leave their bounds.
static ValueType type_of(const Executor *executor, const TensorInfo *info) {
    if (!executor_is_honest(executor))
        return tensor_is_digit(info) ? VALUES_INT32 : VALUES_INT64;
    if (info->kind == TENSOR_PRIVATE)
        return info->as.loader.load_narrow ? VALUES_INT16 : VALUES_INT64;
    if (info->kind == TENSOR_VIEW && info->is_hint)
        return type_of(executor, tensor_info(executor->circuit, info->inputs[0]));
    if (info->kind == TENSOR_TABLE_HINT) // the table fits
        return VALUES_INT32;
    if (bounds_fit_int16(info->bounds) && info->kind != TENSOR_PRODUCT)
        return VALUES_INT16;
    return bounds_fit_int32(info->bounds) ? VALUES_INT32 : VALUES_INT64;
}

// The first format's opening reads cells as int32.
ValueType executor_stack_type(const Executor *executor, size_t stack) {
    const Circuit *circuit = executor->circuit;
    const Stack *layout = &circuit->stacks.items[stack];
    bool narrow = circuit->format->reduces_claims && stack < (size_t)circuit->named_stacks;
    for (size_t i = 0; narrow && i < layout->tensors.count; i++)
        narrow = type_of(executor, tensor_info(circuit, layout->tensors.items[i])) == VALUES_INT16;
    return narrow ? VALUES_INT16 : VALUES_INT32;
}

Values executor_place(Executor *executor, Tensor tensor) {
    const TensorInfo *info = tensor_info(executor->circuit, tensor);
    TensorState *state = &executor->states[tensor];
    if (!state->stored && !goes_to_host(info))
        state->values = values_alloc(executor->cluster->device, type_of(executor, info),
                                     share_count(executor->cluster, shape_size(&info->shape)));
    state->ready = true;
    return state->values;
}

Values executor_compute(Executor *executor, Tensor tensor) {
    Cluster *cluster = executor->cluster;
    const TensorInfo *info = tensor_info(executor->circuit, tensor);
    TensorState *state = &executor->states[tensor];
    if (state->ready)
        return state->values;
    if (info->kind == TENSOR_LINEAR || tensor_is_digit(info)) {
        executor_compute_sum(executor, tensor);
        apply_faults(executor, tensor);
        return state->values;
    }
    Values inputs[LINEAR_MAX_TERMS] = {0};
    for (int i = 0; i < info->input_count; i++)
        inputs[i] = executor_compute(executor, info->inputs[i]);
    executor_place(executor, tensor);
    if (goes_to_host(info))
        transfer_download(cluster, inputs[0], &info->shape, info->as.values);
    else if (info->kind == TENSOR_PUBLIC || info->kind == TENSOR_PRIVATE)
        transfer_upload(cluster, info, state->values, &executor->status);
    else
        evaluate_tensor(cluster, executor->circuit, tensor, inputs, state->values,
                        executor_is_honest(executor) ? executor->misfit_record : NULL);
    apply_faults(executor, tensor);
    if (info->kind == TENSOR_PUBLIC && !tensor_is_output(info) &&
        info->segment < executor->segments_begun) {
        state->uses++;
        LIST_PUSH(executor->held, tensor);
    }
    for (int i = 0; i < info->input_count; i++)
        executor_release(executor, info->inputs[i]);
    return state->values;
}

static int compare_tensors(const void *left, const void *right) {
    return *(const Tensor *)left - *(const Tensor *)right;
}

static void work_through_agenda(Executor *executor) {
    if (executor->agenda.count)
        qsort(executor->agenda.items, executor->agenda.count, sizeof(Tensor), compare_tensors);
    for (size_t i = 0; i < executor->agenda.count; i++) {
        executor_compute(executor, executor->agenda.items[i]);
        executor_release(executor, executor->agenda.items[i]);
    }
    executor->agenda.count = 0;
}

Values executor_acquire(Executor *executor, Tensor tensor) {
    expect(executor, tensor);
    work_through_agenda(executor);
    return executor_compute(executor, tensor);
}

void executor_download(Executor *executor, Tensor tensor, int64_t *values) {
    transfer_download(executor->cluster, executor_acquire(executor, tensor),
                      &tensor_info(executor->circuit, tensor)->shape, values);
    executor_release(executor, tensor);
}

Status executor_run(Executor *executor) {
    Cluster *cluster = executor->cluster;
    work_through_agenda(executor);
    uint64_t mine, earliest = 0;
    device_download(cluster->device, &mine, executor->misfit_record, sizeof mine);
    TRY(cluster_agree(cluster, executor->status ? executor->status : device_wait(cluster->device)));
    uint64_t *records = HOST_ALLOC(uint64_t, (size_t)cluster->size);
    cluster_host_all_gather(cluster, records, &mine, sizeof mine);
    for (int rank = 0; rank < cluster->size; rank++)
        earliest = records[rank] > earliest ? records[rank] : earliest;
    free(records);
    const bool honest = executor_is_honest(executor) && !cluster_is_simulated(cluster);
    if (!earliest || !honest)
        return STATUS_OK;
    return refuse_misfit(executor->circuit, (Tensor)(~earliest >> LG_MAX_POSITIONS),
                         ~earliest & (pow2(LG_MAX_POSITIONS) - 1));
}

static void count_keys(Executor *executor, const Segment *segment, size_t table, int32_t *counts) {
    Cluster *cluster = executor->cluster;
    const Lookup *first = segment->lookups.items, *end = first + segment->lookups.count;
    HistogramJob job = {.rows = segment->tables.items[table].rows, .counts = counts};
    LIST(LookupKeys) keys = {0};
    for (const Lookup *lookup = first; lookup < end; lookup++) {
        if (lookup->table != table)
            continue;
        const Shape *shape = &tensor_info(executor->circuit, lookup->key)->shape;
        const Shard shard = shard_of(cluster, shape);
        LIST_PUSH(keys,
                  (LookupKeys){.first_tile = job.tiles,
                               .shard = shard,
                               .padded = shard.count << cluster->lg_size != shape_elements(shape),
                               .keys = executor_acquire(executor, lookup->key),
                               .offset = lookup->key_offset});
        job.tiles += div_ceil(shard.count, KEY_TILE);
    }
    job.lookup_count = keys.count;
    job.lookups = device_alloc_copy(cluster->device, keys.items, keys.count * sizeof *keys.items);
    KERNEL(cluster->device, tensor, histogram, &job);
    device_free(cluster->device, job.lookups);
    free(keys.items);
    for (const Lookup *lookup = first; lookup < end; lookup++)
        if (lookup->table == table)
            executor_release(executor, lookup->key);
}

void executor_count_lookups(Executor *executor, const Segment *segment) {
    Cluster *cluster = executor->cluster;
    for (size_t t = 0; t < segment->tables.count; t++) {
        const Table *table = &segment->tables.items[t];
        const size_t count = share_count(cluster, (size_t)table->rows);
        const Values counts =
            values_zeros(cluster->device, VALUES_INT32, count << cluster->lg_size);
        count_keys(executor, segment, t, counts.data);
        share_sum(cluster, executor->states[table->counts].values, counts, count);
        device_free(cluster->device, counts.data);
        apply_faults(executor, table->counts);
    }
}
