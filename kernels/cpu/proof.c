#include "base/blake2s_lanes.h"
#include "kernels/backends.h"
#include "kernels/cpu/chacha.h"
#include "kernels/cpu/each.h"
#include "kernels/cpu/tally.h"
#include "kernels/proof_steps.h"

PROOF_EACH_KERNELS(CPU_EACH_KERNEL)

enum { CHUNK = 1024 }; // elements that a thread sums before it reduces

// A block at a time, since its powers cost several times as much as a word.
static void cpu_block_remainders(Device *device, const BlockRemaindersJob *shared_job) {
    (void)device;
    const size_t size = pow2(shared_job->take.lg_block);
#pragma omp parallel for if (shared_job->count >= PARALLEL_WORDS)
    for (size_t first = 0; first < shared_job->count; first += size) {
        const BlockRemaindersJob job = *shared_job;
        const BlockRemainder remainder = block_remainder_of(&job, first);
        uint64_t twist = 1;
        for (size_t j = 0; j < size; j++, twist = gl_mul(twist, remainder.z))
            remainder.out[j] = gl_mul(block_remainder_word(&job, &remainder, j), twist);
    }
}

static void cpu_random(Device *device, const RandomJob *job) {
    (void)device;
#pragma omp parallel for collapse(2) if (job->count >= PARALLEL_WORDS)
    for (size_t group = 0; group < div_ceil(job->rows, RANDOM_GROUP_ROWS); group++)
        for (size_t first = 0; first < job->columns; first += CHACHA_LANES) {
            RandomBlock blocks[CHACHA_LANES];
            chacha_blocks(blocks, &job->seed, job->first_stream + group,
                          (first << job->lg_ranks) + job->first, job->lg_ranks);
            for (size_t i = 0; i < min_size(CHACHA_LANES, job->columns - first); i++)
                random_store(job, group, first + i, blocks[i]);
        }
}

static void cross_tile(const CrossPartsJob *job, size_t part, size_t first) {
    const TableForm *weights = &job->weights;
    const size_t index = part * weights->part_length + first;
    const size_t count = min_size(CLAIM_TILE, weights->part_length - first);
    const ClaimSpan span = span_at(weights, index);
    if (span.first_term == span.end_term)
        return;
    Ext tile[CLAIM_TILE];
    for (size_t i = 0; i < count; i += CLAIM_RUN)
        weights_of_run(weights, span, index + i, 1, tile + i);
    for (size_t other = 0; other < weights->parts; other++) {
        const size_t start = other * weights->part_length + first;
        ExtSum sum = {0};
        for (size_t i = 0; i < count && start + i < job->length; i++)
            ext_sum_add_scaled(&sum, tile[i], gl_from_signed(job->cells[start + i]));
        tally_add_shared(&job->tallies[part * weights->parts + other], ext_sum_reduce(sum));
    }
}

static void cpu_cross_parts(Device *device, const CrossPartsJob *job) {
    (void)device;
#pragma omp parallel for collapse(2) schedule(dynamic, 4) if (job->length > PARALLEL_WORDS)
    for (size_t first = 0; first < job->weights.part_length; first += CLAIM_TILE)
        for (size_t part = 0; part < job->weights.parts; part++)
            cross_tile(job, part, first);
}

static void cpu_fold_parts(Device *device, const FoldPartsJob *job) {
    (void)device;
    const size_t count = job->weights.part_length;
#pragma omp parallel for schedule(dynamic, CLAIM_TILE / CLAIM_RUN) if (count > CLAIM_TILE)
    for (size_t i = 0; i < count; i += CLAIM_RUN)
        fold_parts_run(job, i, 1);
}

// Neighbouring columns go together, a row at a time, so that each line of the cache is read once.
enum { BIND_COLUMNS = 64 };

static void bind_columns(BindJob job, size_t batch, size_t first) {
    const size_t count = min_size(BIND_COLUMNS, job.kept - first);
    ExtSum sums[BIND_COLUMNS] = {0};
    for (size_t f = 0; f < job.free; f++) {
        const Values row =
            values_from(job.source, batch * job.batch_stride + f * job.free_stride + first);
        for (size_t k = 0; k < count; k++)
            ext_sum_add_scaled(&sums[k], job.weights[f], values_load_field(row, k));
    }
    for (size_t k = 0; k < count; k++)
        job.out[batch * job.out_stride + first + k] = ext_sum_reduce(sums[k]);
}

static void cpu_bind(Device *device, const BindJob *job) {
    (void)device;
    const size_t count = job->batches * job->kept;
    if (job->kept_stride == 1 && job->kept >= BIND_COLUMNS / 4) {
#pragma omp parallel for collapse(2) if (count * job->free >= PARALLEL_WORDS)
        for (size_t batch = 0; batch < job->batches; batch++)
            for (size_t first = 0; first < job->kept; first += BIND_COLUMNS)
                bind_columns(*job, batch, first);
        return;
    }
#pragma omp parallel for if (count * job->free >= PARALLEL_WORDS)
    for (size_t i = 0; i < count; i++)
        bind_store(job, i, bind_part(job, i, 0, 1));
}

static void cpu_bind_many(Device *device, const BindJob *jobs, size_t count) {
    for (size_t i = 0; i < count; i++)
        cpu_bind(device, &jobs[i]);
}

static void cpu_dot(Device *device, const DotJob *job) {
    (void)device;
#pragma omp parallel for if (job->count >= PARALLEL_WORDS)
    for (size_t first = 0; first < job->count; first += CHUNK) {
        ExtSum sum = {0};
        for (size_t i = first; i < min_size(job->count, first + CHUNK); i++)
            ext_sum_add_product(&sum, job->a[i], job->b[i]);
        tally_add_shared(job->tally, ext_sum_reduce(sum));
    }
}

static void cpu_product_pass(Device *device, const ProductPassJob *shared_job) {
    (void)device;
    const size_t count = shared_job->pass.count;
#pragma omp parallel for if (count >= PARALLEL_WORDS)
    for (size_t first = 0; first < count; first += CHUNK) {
        const ProductPassJob job = *shared_job;
        ExtSum sums[3] = {0};
        for (size_t i = first; i < min_size(count, first + CHUNK); i++)
            product_step(&job, job.at_one, i, sums);
        for (size_t at = 0; at < 2U + job.at_one && job.pass.evaluate; at++)
            tally_add_shared(&job.pass.tallies[at], ext_sum_reduce(sums[at]));
    }
}

enum { NONCES_A_TASK = 32 * BLAKE2S_LANES };

// The first of a task's nonces that passes `grind_succeeds`, or else UINT64_MAX.
static uint64_t least_nonce(const GrindJob *job, uint64_t first) {
    const Digest initial = blake2s_initial();
    Blake2sLanes start = {0}, lanes = {0};
    for (size_t i = 0; i < 8; i++)
        for (size_t lane = 0; lane < BLAKE2S_LANES; lane++) {
            start.state[i][lane] = initial.words[i];
            lanes.block[i][lane] = job->state.words[i];
        }
    for (const uint64_t end = first + NONCES_A_TASK; first < end; first += BLAKE2S_LANES) {
        memcpy(lanes.state, start.state, sizeof lanes.state);
        for (size_t lane = 0; lane < BLAKE2S_LANES; lane++) {
            lanes.block[8][lane] = (uint32_t)(first + lane);
            lanes.block[9][lane] = (uint32_t)((first + lane) >> 32);
        }
        blake2s_compress_lanes(&lanes, sizeof job->state + sizeof first, true);
        for (size_t lane = 0; lane < BLAKE2S_LANES; lane++)
            if ((lanes.state[0][lane] & (pow2(job->bits) - 1)) == 0)
                return first + lane;
    }
    return UINT64_MAX;
}

static void cpu_grind(Device *device, const GrindJob *job) {
    (void)device;
    enum { A_WAVE = 4 * PARALLEL_WORDS };
    uint64_t least = UINT64_MAX;
    for (uint64_t start = 0; least == UINT64_MAX; start += A_WAVE) {
#pragma omp parallel for reduction(min : least)
        for (uint64_t first = start; first < start + A_WAVE; first += NONCES_A_TASK)
            if (first < least)
                least = min_size(least, least_nonce(job, first));
    }
    *job->nonce = least;
}

const struct ProofKernels cpu_proof_kernels = {PROOF_EACH_KERNELS(CPU_EACH_ENTRY)
                                                   cpu_block_remainders,
                                               cpu_random,
                                               cpu_cross_parts,
                                               cpu_fold_parts,
                                               cpu_bind,
                                               cpu_bind_many,
                                               cpu_dot,
                                               cpu_product_pass,
                                               cpu_grind};
