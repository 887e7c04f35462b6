#include "executor/evaluate.h"

typedef struct {
    Cluster *cluster;
    const Circuit *circuit;
    const TensorInfo *info;
    const Values *inputs;
    Values out;
    Shard shard;
    Misfit misfit;
} Task;

static const Shape *input_shape(const Task *task, int input) {
    return &tensor_info(task->circuit, task->info->inputs[input])->shape;
}

// An input as a kernel reads it: this rank's share where that is enough, and otherwise whole.
typedef struct {
    Values values;
    unsigned lg_ranks;
} Operand;

static Operand operand_of(const Task *task, int input, bool share_is_enough) {
    Cluster *cluster = task->cluster;
    if (share_is_enough)
        return (Operand){task->inputs[input], cluster->lg_size};
    const size_t count = share_count(cluster, shape_size(input_shape(task, input)));
    return (Operand){share_gather(cluster, task->inputs[input], count), 0};
}

// Some rows of the first input, whole. The result leaves out the first `skipped` positions.
static Operand operand_rows(const Task *task, Rows rows, size_t *skipped) {
    Cluster *cluster = task->cluster;
    const unsigned shift = shape_shift(input_shape(task, 0), 0);
    const size_t first = (size_t)rows.first << shift >> cluster->lg_size;
    const size_t end = share_count(cluster, (size_t)(rows.first + rows.count) << shift);
    *skipped = first << cluster->lg_size;
    return (Operand){share_gather(cluster, values_from(task->inputs[0], first), end - first), 0};
}

static void operand_release(const Task *task, Operand operand) {
    if (operand.lg_ranks == 0)
        share_release(task->cluster, operand.values);
}

static bool last_axis_spans_ranks(const Cluster *cluster, const Shape *shape) {
    return shape->rank == 1 || share_keeps(cluster, pow2(shape_shift(shape, shape->rank - 2)));
}

// Whether every element of the view comes from the rank that holds it.
static bool view_keeps_ranks(const Cluster *cluster, const View *view, const Shape *source) {
    const int last = source->rank - 1;
    if (view_sole_driver(view, last) != view->shape.rank - 1 ||
        !last_axis_spans_ranks(cluster, &view->shape) || !last_axis_spans_ranks(cluster, source) ||
        !share_keeps(cluster, (size_t)view->source[last].offset))
        return false;
    const int32_t *index = view->source[last].index;
    for (size_t i = 0; index && i < view->source[last].index_count; i++)
        if (index[i] >= 0 && !share_keeps(cluster, (size_t)index[i] - i))
            return false;
    return true;
}

static void evaluate_view(const Task *task) {
    Device *device = task->cluster->device;
    const View *view = task->info->as.view;
    const Shape *shape = input_shape(task, 0);
    Operand source = operand_of(task, 0, true);
    size_t skipped = 0;
    if (!view_keeps_ranks(task->cluster, view, shape))
        source = operand_rows(task, view_source_rows(view, shape), &skipped);
    ViewJob job = {.count = task->shard.count,
                   .shard = task->shard,
                   .out = task->out,
                   .source = source.values,
                   .source_axes = shape->rank,
                   .source_lg_ranks = source.lg_ranks,
                   .source_skipped = skipped};
    for (int axis = 0; axis < view->shape.rank; axis++) {
        job.drives[axis] = (int8_t)view->axes[axis].source_axis;
        job.steps[axis] = view->axes[axis].stride;
    }
    for (int s = 0; s < shape->rank; s++) {
        job.axes[s].offset = view->source[s].offset;
        job.axes[s].size = shape->dims[s];
        job.axes[s].stride = (int64_t)pow2(shape_shift(shape, s));
        job.axes[s].index_count = (int64_t)view->source[s].index_count;
        if (view->source[s].index)
            job.axes[s].index = device_alloc_copy(device, view->source[s].index,
                                                  view->source[s].index_count * sizeof(int32_t));
    }
    KERNEL(device, tensor, view, &job);
    for (int s = 0; s < shape->rank; s++)
        device_free(device, job.axes[s].index);
    operand_release(task, source);
}

static void evaluate_pairwise(const Task *task, PairOperation operation) {
    KERNEL(task->cluster->device, tensor, pairwise,
           &(PairwiseJob){.count = task->shard.count,
                          .operation = operation,
                          .out = task->out,
                          .a = task->inputs[0],
                          .b = task->inputs[1]});
}

static void evaluate_maximum(const Task *task) {
    const Shape *shape = input_shape(task, 0);
    const int axis = task->info->as.maximum.axis;
    const Operand source =
        operand_of(task, 0, share_keeps(task->cluster, pow2(shape_shift(shape, axis))));
    MaximumJob job = {.count = task->shard.count,
                      .shard = task->shard,
                      .out = task->out,
                      .source = source.values,
                      .source_lg_ranks = source.lg_ranks,
                      .axis = axis,
                      .length = (size_t)shape->dims[axis],
                      .position = task->info->as.maximum.position};
    for (int a = 0; a < shape->rank; a++)
        job.source_shifts[a] = (uint8_t)shape_shift(shape, a);
    KERNEL(task->cluster->device, tensor, maximum, &job);
    operand_release(task, source);
}

static void evaluate_cutoff(const Task *task) {
    const TensorInfo *keys = tensor_info(task->circuit, task->info->inputs[0]);
    const size_t length = (size_t)keys->shape.dims[keys->shape.rank - 1];
    const Operand whole[] = {operand_of(task, 0, false), operand_of(task, 1, false)};
    KERNEL(task->cluster->device, tensor, cutoff,
           &(CutoffJob){.count = task->shard.count,
                        .shard = task->shard,
                        .out = task->out,
                        .goals = task->inputs[2],
                        .keys = whole[0].values,
                        .amounts = whole[1].values,
                        .length = length,
                        .lg_length = lg_ceil(length),
                        .key_bits = lg_ceil((uint64_t)keys->bounds.high + 1)});
    operand_release(task, whole[1]);
    operand_release(task, whole[0]);
}

// Only the first axis and the last may be padded without moving an element.
static bool pads_within(const Shape *shape) {
    for (int axis = 1; axis + 1 < shape->rank; axis++)
        if (!is_pow2((uint64_t)shape->dims[axis]))
            return true;
    return false;
}

static bool keeps_positions(const Shape *a, const Shape *b) {
    return a->rank > 1 && b->rank > 1 && a->dims[a->rank - 1] == b->dims[b->rank - 1] &&
           !pads_within(a) && !pads_within(b);
}

static void evaluate_reshape(const Task *task) {
    if (keeps_positions(input_shape(task, 0), &task->info->shape)) {
        KERNEL(task->cluster->device, tensor, linear,
               &(LinearJob){.count = task->shard.count,
                            .shard = task->shard,
                            .out = task->out,
                            .terms = {task->inputs[0]},
                            .coefficients = {1},
                            .term_count = 1});
        return;
    }
    const Operand source = operand_of(task, 0, false);
    const Values dense = tensor_compact(task->cluster->device, source.values, input_shape(task, 0));
    operand_release(task, source);
    share_from_dense(task->cluster, task->out, dense, &task->info->shape);
    device_free(task->cluster->device, dense.data);
}

static void evaluate_table(const Task *task) {
    const Shape *rows = input_shape(task, 0);
    const unsigned lg_keys = shape_shift(input_shape(task, 1), -1);
    const Operand table = operand_of(task, 0, false);
    const Operand keys =
        operand_of(task, 1, rows->rank == 1 || share_keeps(task->cluster, pow2(lg_keys)));
    KERNEL(task->cluster->device, tensor, table,
           &(TableJob){.count = task->shard.count,
                       .shard = task->shard,
                       .out = task->out,
                       .table = table.values,
                       .keys = keys.values,
                       .lg_keys = lg_keys,
                       .lg_columns = shape_shift(rows, 0),
                       .keys_lg_ranks = keys.lg_ranks,
                       .rows = rows->dims[0],
                       .misfit = task->misfit});
    operand_release(task, keys);
    operand_release(task, table);
}

void evaluate_tensor(Cluster *cluster, const Circuit *circuit, Tensor tensor, const Values *inputs,
                     Values out, uint64_t *misfit_record) {
    static const PairOperation hints[] = {[HINT_QUOTIENT] = PAIR_QUOTIENT,
                                          [HINT_ROOT] = PAIR_ROOT,
                                          [HINT_LESS] = PAIR_LESS,
                                          [HINT_GREATER] = PAIR_GREATER};
    const TensorInfo *info = tensor_info(circuit, tensor);
    const Misfit misfit = {misfit_record, (uint64_t)tensor << LG_MAX_POSITIONS};
    const Task task = {cluster, circuit, info, inputs, out, shard_of(cluster, &info->shape),
                       misfit};
    switch (info->kind) {
    case TENSOR_VIEW:
        evaluate_view(&task);
        break;
    case TENSOR_PRODUCT:
        if (info->as.contraction.batch_axes == input_shape(&task, 0)->rank &&
            info->as.contraction.batch_axes == input_shape(&task, 1)->rank)
            evaluate_pairwise(&task, PAIR_PRODUCT);
        else
            evaluate_contraction(cluster, circuit, info, inputs, out);
        break;
    case TENSOR_PAIR_HINT:
        evaluate_pairwise(&task, hints[info->as.hint]);
        break;
    case TENSOR_MAXIMUM_HINT:
        evaluate_maximum(&task);
        break;
    case TENSOR_CUTOFF_HINT:
        evaluate_cutoff(&task);
        break;
    case TENSOR_RESHAPE_HINT:
        evaluate_reshape(&task);
        break;
    default:
        ASSERT(info->kind == TENSOR_TABLE_HINT);
        evaluate_table(&task);
    }
}
