// The executor's steps for one tensor, for this folder alone.
#pragma once

#include "executor/executor.h"

static inline bool executor_is_honest(const Executor *executor) {
    return executor->faults == executor->faults_end;
}

// A cheating prover's remainder is whatever its other digits leave.
static inline Tensor executor_input(const Executor *executor, const TensorInfo *info, int input) {
    return info->kind == TENSOR_REMAINDER && executor_is_honest(executor) ? info->as.digit.source
                                                                          : info->inputs[input];
}

static inline bool tensor_is_digit(const TensorInfo *info) {
    return info->kind == TENSOR_CELLS || info->kind == TENSOR_REMAINDER;
}

// Of a tensor whose use has been announced.
Values executor_compute(Executor *executor, Tensor tensor);
// Gives a tensor its memory, unless it is stored, and counts it as ready.
Values executor_place(Executor *executor, Tensor tensor);

// sums.c: computes a sum or a digit, and with it whatever the same pass can.
void executor_compute_sum(Executor *executor, Tensor tensor);
