#include "kernels/backends.h"
#include "kernels/cpu/each.h"
#include "kernels/cpu/matmul.h"
#include "kernels/cutoff_steps.h"

TENSOR_EACH_KERNELS(CPU_EACH_KERNEL)
CPU_EACH_KERNEL(linear, LinearJob)

static void cpu_view(Device *device, const ViewJob *shared_job) {
    (void)device;
#pragma omp parallel if (shared_job->count >= PARALLEL_WORDS)
    {
        const ViewJob job = *shared_job;
        const size_t run = min_size(view_row_length(&job), PARALLEL_WORDS);
#pragma omp for
        for (size_t i = 0; i < job.count; i += run)
            view_run(&job, i, 1, min_size(run, job.count - i));
    }
}

// By nested loops, since a division for each element would cost more than its copy.
static void cpu_restride(Device *device, const RestrideJob *shared_job) {
    (void)device;
#pragma omp parallel if (shared_job->count >= PARALLEL_WORDS)
    {
        const RestrideJob job = *shared_job;
        const size_t size_i = job.count ? job.count / job.size_j / job.size_k : 0;
#pragma omp for collapse(2)
        for (size_t i = 0; i < size_i; i++)
            for (size_t j = 0; j < job.size_j; j++)
                for (size_t k = 0; k < job.size_k; k++)
                    restride_element(&job, i, j, k);
    }
}

static void cpu_maximum(Device *device, const MaximumJob *job) {
    (void)device;
#pragma omp parallel for if (job->count * job->length >= PARALLEL_WORDS)
    for (size_t i = 0; i < job->count; i++)
        maximum_store(job, i, maximum_part(job, i, 0, 1));
}

static void cpu_cutoff(Device *device, const CutoffJob *job) {
    (void)device;
#pragma omp parallel for if (job->count * job->length >= PARALLEL_WORDS)
    for (size_t i = 0; i < job->count; i++) {
        uint128 order = 0;
        for (unsigned bit = cutoff_steps(job, i); bit-- > 0;) {
            const uint128 tried = order | (uint128)1 << bit;
            if (cutoff_amount_under(job, i, tried, 0, 1) < values_load(job->goals, i))
                order = tried;
        }
        cutoff_store(job, i, order);
    }
}

static void cpu_histogram(Device *device, const HistogramJob *job) {
    (void)device;
    for (const LookupKeys *lookup = job->lookups; lookup < job->lookups + job->lookup_count;
         lookup++)
        for (size_t i = 0; i < lookup->shard.count; i++) {
            const int64_t row = counted_row(lookup, i, values_load(lookup->keys, i), 0, job->rows);
            if (row >= 0)
                job->counts[row]++;
        }
}

const struct TensorKernels cpu_tensor_kernels = {TENSOR_EACH_KERNELS(CPU_EACH_ENTRY) cpu_linear,
                                                 cpu_view,
                                                 cpu_restride,
                                                 cpu_maximum,
                                                 cpu_cutoff,
                                                 cpu_histogram,
                                                 cpu_matmul};
