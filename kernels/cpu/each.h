// The CPU's loop around an operation that is written element by element.
#pragma once

#include "kernels/arith/simd.h"

#define CPU_EACH_KERNEL(operation, Job)                                                            \
    static void cpu_##operation(Device *device, const Job *shared_job) {                           \
        (void)device;                                                                              \
        _Pragma("omp parallel if (shared_job->count >= PARALLEL_WORDS)") {                         \
            const Job job = *shared_job; /* a private copy, which no store can alias */            \
            _Pragma("omp for") for (size_t i = 0; i < job.count; i++) operation##_at(&job, i);     \
        }                                                                                          \
    }
#define CPU_EACH_ENTRY(operation, Job) cpu_##operation,
