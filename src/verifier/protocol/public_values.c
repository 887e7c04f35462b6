#include "verifier/protocol/public_values.h"

#include "base/blake2s_leaves.h"
#include "kernels/arith/simd.h"
#include "verifier/circuit/parts.h"
#include "verifier/circuit/shape.h"

// A plan has no values.
static size_t value_count(const TensorInfo *info) {
    return info->kind == TENSOR_PUBLIC && info->as.values ? shape_elements(&info->shape) : 0;
}

// The tensors among which to look for those that are absorbed at this moment.
static Tensor first_tensor(const Circuit *circuit, int fork) {
    return fork == IN_HEADER ? 1 : fork_first_tensor(circuit, &circuit->forks.items[fork]);
}

static Tensor end_tensor(const Circuit *circuit, int fork) {
    return fork == IN_HEADER ? (Tensor)circuit->tensors.count
                             : segment_end(circuit, circuit->forks.items[fork].last_segment);
}

// An output's one relation is in the fork that makes it. So the output is fixed in time if that
// fork absorbs it first, and the prover need not run the whole model before any fork can start.
static size_t values_absorbed(const Circuit *circuit, int fork, Tensor tensor) {
    const TensorInfo *info = tensor_info(circuit, tensor);
    const bool is_late = circuit->format->has_forks && tensor_is_output(info);
    return is_late == (fork != IN_HEADER) ? value_count(info) : 0;
}

static bool all_within(const int64_t *values, size_t count, Bounds bounds) {
    const uint64_t span = (uint64_t)bounds.high - (uint64_t)bounds.low;
    int outside = 0;
#pragma omp parallel for reduction(| : outside) if (count > 64 * (size_t)PARALLEL_WORDS)
    for (size_t i = 0; i < count; i++)
        outside |= (uint64_t)values[i] - (uint64_t)bounds.low > span;
    return !outside;
}

Status public_values_check(const Circuit *circuit, Portion part, bool outputs, Status failure) {
    for (size_t t = 1; t < circuit->tensors.count; t++) {
        const TensorInfo *info = &circuit->tensors.items[t];
        const size_t count = info->input_count && !outputs ? 0 : value_count(info);
        const size_t first = count * part.index / part.count;
        const size_t end = count * (part.index + 1) / part.count;
        if (first < end && !all_within(info->as.values + first, end - first, info->bounds))
            return FAIL(failure, "%s: a public value is past its width",
                        circuit->labels.items[info->label].name);
    }
    return STATUS_OK;
}

size_t public_values_chunks(const Circuit *circuit, int fork, size_t parts) {
    size_t chunks = 0;
    for (Tensor t = first_tensor(circuit, fork); t < end_tensor(circuit, fork); t++)
        chunks += div_ceil(values_absorbed(circuit, fork, t), circuit->format->chunk_values);
    return div_ceil(chunks, parts);
}

static void hash_chunks(size_t chunk, Digest *digests, const int64_t *values, size_t count) {
    const size_t whole = count / chunk, rest = count % chunk;
    blake2s_leaves(digests, leaves_in_rows((const uint64_t *)values, whole, chunk));
    if (rest)
        digests[whole] = blake2s(values + whole * chunk, rest * sizeof *values);
}

Digest *public_values_hash(Arena *arena, const Circuit *circuit, int fork, Portion part) {
    const size_t chunk = circuit->format->chunk_values;
    const size_t own = public_values_chunks(circuit, fork, part.count), first = part.index * own;
    Digest *digests = ARENA_ALLOC(arena, Digest, own);
    size_t before = 0;
    for (Tensor t = first_tensor(circuit, fork); t < end_tensor(circuit, fork); t++) {
        const size_t count = values_absorbed(circuit, fork, t);
        const size_t after = before + div_ceil(count, chunk);
        const size_t from = max_size(first, before), to = min_size(first + own, after);
        if (from < to) {
            const size_t skipped = (from - before) * chunk;
            hash_chunks(chunk, digests + (from - first),
                        tensor_info(circuit, t)->as.values + skipped,
                        min_size(count - skipped, (to - from) * chunk));
        }
        before = after;
    }
    return digests;
}

bool public_values_digest(const Circuit *circuit, int fork, Tensor tensor, const Digest **chunks,
                          Digest *digest) {
    const size_t count =
        div_ceil(values_absorbed(circuit, fork, tensor), circuit->format->chunk_values);
    if (count == 0)
        return false;
    *digest = blake2s(*chunks, count * sizeof **chunks);
    *chunks += count;
    return true;
}

void public_values_absorb(const Circuit *circuit, int fork, const Digest *chunks,
                          Blake2s *transcript) {
    Digest digest;
    for (Tensor t = first_tensor(circuit, fork); t < end_tensor(circuit, fork); t++)
        if (public_values_digest(circuit, fork, t, &chunks, &digest))
            blake2s_update(transcript, &digest, sizeof digest);
}
