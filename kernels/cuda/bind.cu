// Sums of integers under weights in the extension field.
//
// Integers of up to 32 bits go through the 8-bit tensor cores, which leaves only the time to read
// them. A cell is the sum of its bytes c_j 256^j, so w c is the sum of c_j (w 256^j). The cell's
// register is thus four places of a byte product's summed axis as it stands, and the other operand
// has the 24 bytes of each w 256^j. Cells are raised to be unsigned, and the same product of the
// raise alone is taken off.
#include "kernels/cuda/bind.cuh"

#include <stdlib.h>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/multiply_bytes.cuh"
#include "kernels/proof_steps.h"

// A warp makes OUTPUTS sums, in stages of STAGE terms. A term adds under 2^18 to an accumulator.
constexpr unsigned OUTPUTS = 64, STAGE = 32, MAX_WARP_TERMS = 1 << 13;
constexpr unsigned LG_WARPS = 3, WARPS = 1 << LG_WARPS, WEIGHT_BYTES = sizeof(Ext);
static_assert(WARPS == BLOCK_THREADS / 32);

// 2^lg_split warps of a block share their outputs, and so do `shares` blocks. These take the stages
// in turn. With several shares, the blocks add to the outputs.
struct Plan {
    BindJob job;
    unsigned first_block, lg_split, shares;
    bool in_fours; // four cells at a time can be loaded along the contiguous axis
};

union WarpRoom {
    uint4 weights[STAGE][WEIGHT_BYTES / 4]; // word b of a term has byte b of each w 256^j
    int64_t sums[OUTPUTS][EXT_DEGREE][2];   // the second weighs 2^32
};

static __device__ uint4 transpose_bytes(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
    const uint32_t ab_low = __byte_perm(a, b, 0x5140), ab_high = __byte_perm(a, b, 0x7362);
    const uint32_t cd_low = __byte_perm(c, d, 0x5140), cd_high = __byte_perm(c, d, 0x7362);
    return {__byte_perm(ab_low, cd_low, 0x5410), __byte_perm(ab_low, cd_low, 0x7632),
            __byte_perm(ab_high, cd_high, 0x5410), __byte_perm(ab_high, cd_high, 0x7632)};
}

static __device__ void stage_weight(uint4 *bytes, Ext weight) {
#pragma unroll
    for (unsigned word = 0; word < EXT_DEGREE; word++) {
        uint64_t w[4] = {weight.c[word]};
#pragma unroll
        for (unsigned j = 1; j < 4; j++)
            w[j] = gl_reduce(w[0] << 8 * j, w[0] >> (64 - 8 * j), 0);
        bytes[2 * word] = transpose_bytes(w[0], w[1], w[2], w[3]);
        bytes[2 * word + 1] = transpose_bytes(w[0] >> 32, w[1] >> 32, w[2] >> 32, w[3] >> 32);
    }
}

// Of 16 terms and the warp's outputs, lane 4g + t has 4 terms of 8 outputs. They are chosen so that
// it loads four neighbours at a time: terms if the summed axis is contiguous, and else outputs.
template <bool ALONG> struct Lane {
    unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    __device__ unsigned output(unsigned o) const {
        return ALONG ? 8 * o + g : o / 4 * 32 + 4 * g + o % 4;
    }
    static __device__ unsigned term(unsigned t, unsigned q) {
        return ALONG ? 4 * t + q : t + 4 * q;
    }
};

template <typename Cell> constexpr uint32_t RAISE = 1U << (8 * sizeof(Cell) - 1);

static __device__ uint4 load_raised(const int32_t *cells) {
    const uint4 four = __ldg((const uint4 *)cells);
    constexpr uint32_t raise = RAISE<int32_t>;
    return {four.x ^ raise, four.y ^ raise, four.z ^ raise, four.w ^ raise};
}

static __device__ uint4 load_raised(const int16_t *cells) {
    const uint2 four = __ldg((const uint2 *)cells);
    const uint32_t x = four.x ^ 0x80008000, y = four.y ^ 0x80008000;
    return {x & 0xffff, x >> 16, y & 0xffff, y >> 16};
}

// Past the end of an axis it loads the last cells again. Their weight is zero, or their sum unused.
template <typename Cell, bool ALONG, bool IN_FOURS>
static __device__ __forceinline__ void load_cells(uint32_t cells[8][4], const Plan &plan,
                                                  const Cell *source, size_t output, size_t term) {
    const BindJob &job = plan.job;
    const Lane<ALONG> lane;
    const auto at = [&](unsigned o, unsigned q, unsigned outputs, unsigned terms) {
        return source +
               min_size(output + lane.output(o), job.kept - outputs) *
                   (IN_FOURS && !ALONG ? 1 : job.kept_stride) +
               min_size(term + lane.term(lane.t, q), job.free - terms) *
                   (ALONG ? 1 : job.free_stride);
    };
    if constexpr (IN_FOURS) {
#pragma unroll
        for (unsigned i = 0; i < 8; i++) {
            const uint4 four = load_raised(ALONG ? at(i, 0, 1, 4) : at(i / 4 * 4, i % 4, 4, 1));
            const uint32_t each[] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (unsigned k = 0; k < 4; k++)
                (ALONG ? cells[i][k] : cells[i / 4 * 4 + k][i % 4]) = each[k];
        }
    } else {
#pragma unroll
        for (unsigned i = 0; i < 32; i++)
            cells[i / 4][i % 4] = (uint32_t)*at(i / 4, i % 4, 1, 1) + RAISE<Cell>;
    }
}

// Leaves in `room` the sums of the outputs from `output` on, over every `step`-th stage.
template <typename Cell, bool ALONG, bool IN_FOURS>
static __device__ __forceinline__ void warp_sums(WarpRoom &room, const Plan &plan,
                                                 const Cell *source, size_t output, size_t stage,
                                                 size_t step) {
    const Lane<ALONG> lane;
    const unsigned slot = threadIdx.x % 32,
                   own_term = slot / 16 * 16 + lane.term(slot % 4, slot % 16 / 4);
    int sums[4][EXT_DEGREE][4] = {}, excess[EXT_DEGREE][4] = {};
    for (size_t first = stage * STAGE; first < plan.job.free; first += step * STAGE) {
        uint32_t cells[8][4];
        const Ext weight =
            first + own_term < plan.job.free ? plan.job.weights[first + own_term] : ext_of(0);
        load_cells<Cell, ALONG, IN_FOURS>(cells, plan, source, output, first);
        stage_weight(room.weights[slot], weight);
        __syncwarp();
#pragma unroll
        for (unsigned q = 0; q < 8; q += 2) {
            if (q == 4)
                load_cells<Cell, ALONG, IN_FOURS>(cells, plan, source, output, first + 16);
#pragma unroll
            for (unsigned word = 0; word < EXT_DEGREE; word++) {
                const uint32_t low = ((uint32_t *)room.weights[lane.t + 4 * q])[8 * word + lane.g];
                const uint32_t high =
                    ((uint32_t *)room.weights[lane.t + 4 * q + 4])[8 * word + lane.g];
                constexpr uint32_t raise = RAISE<Cell>;
                multiply_bytes(excess[word], {raise, raise, raise, raise}, false, low, high, false);
#pragma unroll
                for (unsigned o = 0; o < 8; o += 2)
                    multiply_bytes(sums[o / 2][word],
                                   {cells[o][q % 4], cells[o + 1][q % 4], cells[o][q % 4 + 1],
                                    cells[o + 1][q % 4 + 1]},
                                   false, low, high, false);
            }
        }
        __syncwarp();
    }
    // The lane has bytes 2t and 2t + 1 of each word.
#pragma unroll
    for (unsigned i = 0; i < 8 * EXT_DEGREE; i++) {
        const unsigned o = i / EXT_DEGREE, word = i % EXT_DEGREE;
        const int *own = &sums[o / 2][word][o % 2 * 2];
        const int64_t pair = own[0] - excess[word][0] + 256 * (int64_t)(own[1] - excess[word][1]);
        const int64_t next = __shfl_down_sync(~0U, pair, 1);
        if (lane.t % 2 == 0)
            room.sums[lane.output(o)][word][lane.t / 2] = pair + 65536 * next;
    }
}

static __device__ void add_atomically(uint64_t *word, uint64_t value) {
    for (unsigned long long expected = 0, found;; expected = found) {
        found = atomicCAS((unsigned long long *)word, expected, gl_add(expected, value));
        if (found == expected)
            return;
    }
}

static __host__ __device__ size_t blocks_across(const Plan &plan) {
    return div_ceil(plan.job.kept, OUTPUTS * WARPS >> plan.lg_split);
}

template <typename Cell, bool ALONG>
static __device__ __forceinline__ void bind_block(const Plan &plan, unsigned block) {
    __shared__ WarpRoom rooms[WARPS];
    const BindJob &job = plan.job;
    const unsigned across = (unsigned)blocks_across(plan), split = 1U << plan.lg_split;
    const unsigned share = block / across % plan.shares, batch = block / across / plan.shares;
    const unsigned warp = threadIdx.x / 32, outputs = OUTPUTS * WARPS >> plan.lg_split;
    const size_t first = (size_t)(block % across) * outputs;
    const size_t own = first + (warp >> plan.lg_split) * OUTPUTS;
    const Cell *source = (const Cell *)job.source.data + batch * job.batch_stride;
    const unsigned stage = share * split + warp % split, step = plan.shares * split;
    if (own < job.kept && plan.in_fours)
        warp_sums<Cell, ALONG, true>(rooms[warp], plan, source, own, stage, step);
    else if (own < job.kept)
        warp_sums<Cell, ALONG, false>(rooms[warp], plan, source, own, stage, step);
    __syncthreads();
    uint64_t *out = job.out[batch * job.out_stride + first].c;
    const unsigned words = EXT_DEGREE * (unsigned)min_size(outputs, job.kept - first);
    for (unsigned i = threadIdx.x; i < words; i += BLOCK_THREADS) {
        const unsigned output = i / EXT_DEGREE;
        int64_t low = 0, high = 0;
        for (unsigned part = 0; part < split; part++) {
            const int64_t *sum =
                rooms[output / OUTPUTS * split + part].sums[output % OUTPUTS][i % EXT_DEGREE];
            low += sum[0];
            high += sum[1];
        }
        const uint64_t word = gl_add(gl_from_signed(low), gl_mul(gl_from_signed(high), 1ULL << 32));
        if (plan.shares > 1)
            add_atomically(out + i, word);
        else
            out[i] = word;
    }
}

template <typename Cell, bool ALONG>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    bind_cells_kernel(const __grid_constant__ Plan plan) {
    bind_block<Cell, ALONG>(plan, blockIdx.x);
}

template <typename Cell>
static __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    bind_many_kernel(const Plan *plans, unsigned count) {
    __shared__ Plan plan;
    if (threadIdx.x == 0) {
        for (; count > 1; count -= count / 2)
            if (plans[count / 2].first_block <= blockIdx.x)
                plans += count / 2;
        plan = *plans;
    }
    __syncthreads();
    bind_block<Cell, false>(plan, blockIdx.x - plan.first_block);
}

// A warp gets about `terms` of them. More than MAX_SHARES blocks would queue at the outputs.
static Plan make_plan(const BindJob &job, bool along, size_t terms) {
    constexpr size_t MAX_SHARES = 32;
    const size_t warps = div_ceil(job.free, min_size(round_up(terms, STAGE), MAX_WARP_TERMS));
    const size_t four_bytes = 4 * value_bytes(job.source.type);
    const size_t strides = job.batch_stride | (along ? job.kept_stride : job.free_stride);
    Plan plan = {.job = job};
    // Warps that would have no outputs of their own share those of others.
    plan.lg_split =
        min(LG_WARPS,
            max(lg_ceil(warps), LG_WARPS - min(LG_WARPS, lg_ceil(div_ceil(job.kept, OUTPUTS)))));
    plan.shares = (unsigned)max_size(min_size(div_ceil(warps, WARPS), MAX_SHARES),
                                     div_ceil(job.free, WARPS * MAX_WARP_TERMS));
    plan.in_fours = (along || job.kept_stride == 1) &&
                    (strides | (along ? job.free : job.kept)) % 4 == 0 &&
                    (uintptr_t)job.source.data % four_bytes == 0;
    return plan;
}

static unsigned plan_blocks(const Plan &plan) {
    return (unsigned)(plan.job.batches * plan.shares * blocks_across(plan));
}

// The terms per warp that would give each multiprocessor `warps` of them.
static size_t terms_per_warp(const Device *device, size_t cells, size_t warps) {
    return max_size(2 * STAGE, cells / (OUTPUTS * warps * device->multiprocessors));
}

void cuda_bind_many(Device *device, const BindJob *jobs, size_t count) {
    size_t cells = 0;
    for (size_t i = 0; i < count; i++)
        cells += jobs[i].kept * jobs[i].free;
    Plan *plans = HOST_ALLOC(Plan, count), *listed = nullptr;
    unsigned blocks = 0;
    for (size_t i = 0; i < count; i++) {
        plans[i] = make_plan(jobs[i], false, min_size(512, terms_per_warp(device, cells, 64)));
        plans[i].first_block = blocks;
        blocks += plan_blocks(plans[i]);
    }
    if (blocks &&
        CUDA_CHECK(device, cudaMallocAsync(&listed, count * sizeof *plans, stream_of(device)))) {
        device_copy(device, listed, plans, count * sizeof *plans);
        const auto kernel = jobs->source.type == VALUES_INT16 ? bind_many_kernel<int16_t>
                                                              : bind_many_kernel<int32_t>;
        LAUNCH(device, kernel, blocks, BLOCK_THREADS, 0, listed, (unsigned)count);
        CUDA_CHECK(device, cudaFreeAsync(listed, stream_of(device)));
    }
    free(plans);
}

static void bind_cells(Device *device, const BindJob &job) {
    static void (*const kernels[][2])(Plan) = {
        {bind_cells_kernel<int16_t, false>, bind_cells_kernel<int16_t, true>},
        {bind_cells_kernel<int32_t, false>, bind_cells_kernel<int32_t, true>}};
    const bool along = job.free_stride == 1;
    const Plan plan =
        make_plan(job, along, terms_per_warp(device, job.batches * job.kept * job.free, 64));
    const size_t row_bytes = job.kept * sizeof(Ext);
    if (plan.shares > 1)
        CUDA_CHECK(device,
                   cudaMemset2DAsync(job.out, max_size(job.out_stride * sizeof(Ext), row_bytes), 0,
                                     row_bytes, job.batches, stream_of(device)));
    LAUNCH(device, kernels[job.source.type == VALUES_INT32][along], plan_blocks(plan),
           BLOCK_THREADS, 0, plan);
}

// For wider integers, field elements and short sums. 2^lg_lanes threads share an output.
// Neighbouring threads read neighbouring memory.
static __global__ void bind_kernel(const __grid_constant__ BindJob job, unsigned lg_lanes) {
    __shared__ Ext parts[BLOCK_THREADS];
    const unsigned lanes = 1U << lg_lanes, outputs = BLOCK_THREADS >> lg_lanes;
    // Threads that are neighbours run along whichever axis is contiguous: the summed or the kept.
    const bool lanes_first = job.free_stride == 1;
    const unsigned lane = lanes_first ? threadIdx.x % lanes : threadIdx.x / outputs;
    const size_t index =
        (size_t)blockIdx.x * outputs + (lanes_first ? threadIdx.x / lanes : threadIdx.x % outputs);
    const bool live = index < job.batches * job.kept;
    Ext sum = live ? bind_part(&job, index, lane, lanes) : ext_of(0);
    // A tree sum, in which the upper half of the lanes hands its sums to the lower half.
    for (unsigned half = lanes / 2; half > 0; half /= 2) {
        if (lane >= half && lane < 2 * half)
            parts[threadIdx.x] = sum;
        __syncthreads();
        if (lane < half)
            sum = ext_add(sum, parts[threadIdx.x + half * (lanes_first ? 1 : outputs)]);
    }
    if (live && lane == 0)
        bind_store(&job, index, sum);
}

void cuda_bind(Device *device, const BindJob *job) {
    BindJob flat = *job;
    if (job->kept == 1 && job->out_stride == 1) { // the batches can be the outputs of one
        flat.kept = job->batches;
        flat.kept_stride = job->batch_stride;
        flat.batches = 1;
    }
    if (job->source.type <= VALUES_INT32 && flat.batches && flat.kept >= OUTPUTS / 4 &&
        flat.free >= STAGE / 2)
        return bind_cells(device, flat);
    const size_t count = job->batches * job->kept;
    const size_t enough = 2048 * (size_t)device->multiprocessors;
    const size_t wanted = job->free_stride == 1 ? BLOCK_THREADS : div_ceil(enough, count + 1);
    const unsigned most = job->free_stride == 1 ? 8 : 5;
    const unsigned lg_lanes = (unsigned)min_size(most, lg_ceil(min_size(wanted, job->free / 16)));
    LAUNCH(device, bind_kernel, (unsigned)max_size(1, div_ceil(count << lg_lanes, BLOCK_THREADS)),
           BLOCK_THREADS, 0, *job, lg_lanes);
}
