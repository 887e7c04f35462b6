// Sums and digits, which are most of a circuit's tensors. One pass makes a sum and all its digits,
// and a sum that nothing else uses is never written out. A cheating prover, whose faults change
// single tensors, makes them one by one.
#include "executor/compute.h"

_Static_assert((int)LINEAR_JOB_TERMS == (int)LINEAR_MAX_TERMS, "a sum takes one launch");

// A number's digits are made one soon after another.
enum { DIGITS_WITHIN = 12 };

typedef struct {
    Executor *executor;
    LinearJob job;
    Tensor terms[LINEAR_JOB_TERMS];
} Sum;

static bool is_pending_sum(const Executor *executor, Tensor tensor) {
    return executor_is_honest(executor) && !executor->states[tensor].ready &&
           tensor_info(executor->circuit, tensor)->kind == TENSOR_LINEAR;
}

static void add_term(Sum *sum, Tensor tensor, uint64_t factor) {
    const int term = sum->job.term_count++;
    sum->terms[term] = tensor;
    sum->job.terms[term] = executor_compute(sum->executor, tensor);
    sum->job.coefficients[term] = (int64_t)factor;
}

// Adds `factor` x the terms of a sum, which leave the job with at most `room` of them.
static void add_terms(Sum *sum, Tensor tensor, uint64_t factor, int room) {
    Executor *executor = sum->executor;
    const TensorInfo *info = tensor_info(executor->circuit, tensor);
    sum->job.constant =
        (int64_t)((uint64_t)sum->job.constant + factor * (uint64_t)info->as.linear.constant);
    for (int i = 0; i < info->input_count; i++) {
        const Tensor input = info->inputs[i];
        const uint64_t product = factor * (uint64_t)info->as.linear.coefficients[i];
        const int own_room = room - (info->input_count - 1 - i);
        if (is_pending_sum(executor, input) && executor->states[input].uses == 1 &&
            sum->job.term_count + tensor_info(executor->circuit, input)->input_count <= own_room) {
            add_terms(sum, input, product, own_room);
            executor_release(executor, input);
        } else {
            add_term(sum, input, product);
        }
    }
}

// Padding is zero, which a copy's bounds need not allow.
static Digit place_digit(Executor *executor, Tensor tensor) {
    const TensorInfo *info = tensor_info(executor->circuit, tensor);
    const bool honest = executor_is_honest(executor);
    const bool masked = info->as.digit.masked && (info->kind == TENSOR_CELLS || honest);
    return (Digit){
        .out = executor_place(executor, tensor),
        .shift = info->as.digit.shift,
        .mask = masked ? info->bounds.high : -1,
        .low = info->bounds.low < 0 ? info->bounds.low : 0,
        .high = info->bounds.high > 0 ? info->bounds.high : 0,
        .misfit = {honest ? executor->misfit_record : NULL, (uint64_t)tensor << LG_MAX_POSITIONS}};
}

// The digits of `source` from `first` on that are wanted, and not yet made.
static int list_digits(const Executor *executor, Tensor source, Tensor first,
                       Tensor digits[LINEAR_JOB_DIGITS]) {
    const size_t end = min_size(executor->circuit->tensors.count,
                                (size_t)first + (executor_is_honest(executor) ? DIGITS_WITHIN : 1));
    int count = 0;
    for (Tensor t = first; (size_t)t < end && count < LINEAR_JOB_DIGITS; t++) {
        const TensorInfo *info = tensor_info(executor->circuit, t);
        if (tensor_is_digit(info) && executor_input(executor, info, 0) == source &&
            executor->states[t].uses > 0 && !executor->states[t].ready)
            digits[count++] = t;
    }
    return count;
}

void executor_compute_sum(Executor *executor, Tensor tensor) {
    const TensorInfo *info = tensor_info(executor->circuit, tensor);
    const Shard shard = shard_of(executor->cluster, &info->shape);
    const Tensor source = tensor_is_digit(info) ? executor_input(executor, info, 0) : tensor;
    const bool makes_source = source == tensor || is_pending_sum(executor, source);
    Sum sum = {executor, {.count = shard.count, .shard = shard}};
    if (makes_source)
        add_terms(&sum, source, 1, LINEAR_JOB_TERMS);
    else
        add_term(&sum, source, 1);

    Tensor digits[LINEAR_JOB_DIGITS];
    sum.job.digit_count = source == tensor ? 0 : list_digits(executor, source, tensor, digits);
    if (makes_source && executor->states[source].uses > sum.job.digit_count)
        sum.job.out = executor_place(executor, source);
    for (int i = 0; i < sum.job.digit_count; i++)
        sum.job.digits[i] = place_digit(executor, digits[i]);
    KERNEL(executor->cluster->device, tensor, linear, &sum.job);

    for (int i = 0; makes_source && i < sum.job.term_count; i++)
        executor_release(executor, sum.terms[i]);
    for (int i = 0; i < sum.job.digit_count; i++)
        executor_release(executor, source);
}
