#include "verifier/protocol/public_values.h"

#include "base/blake2s_leaves.h"
#include "kernels/arith/simd.h"
#include "verifier/circuit/parts.h"
#include "verifier/circuit/shape.h"

// A plan has no values.
static size_t value_count(const TensorInfo *info) {
    return info->kind == TENSOR_PUBLIC && info->as.values ? shape_elements(&info->shape) : 0;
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

size_t public_values_chunks(const Circuit *circuit, size_t parts) {
    size_t chunks = 0;
    for (size_t t = 1; t < circuit->tensors.count; t++)
        chunks += div_ceil(value_count(&circuit->tensors.items[t]), circuit->format->chunk_values);
    return div_ceil(chunks, parts);
}

static void hash_chunks(size_t chunk, Digest *digests, const int64_t *values, size_t count) {
    const size_t whole = count / chunk, rest = count % chunk;
    blake2s_leaves(digests, leaves_in_rows((const uint64_t *)values, whole, chunk));
    if (rest)
        digests[whole] = blake2s(values + whole * chunk, rest * sizeof *values);
}

Digest *public_values_hash(const Circuit *circuit, Portion part) {
    const size_t own = public_values_chunks(circuit, part.count), first = part.index * own;
    Digest *digests = HOST_ALLOC(Digest, own);
    for (size_t t = 1, before = 0; t < circuit->tensors.count; t++) {
        const TensorInfo *info = &circuit->tensors.items[t];
        const size_t count = value_count(info),
                     after = before + div_ceil(count, circuit->format->chunk_values);
        const size_t from = max_size(first, before), to = min_size(first + own, after);
        if (from < to) {
            const size_t skipped = (from - before) * circuit->format->chunk_values;
            hash_chunks(circuit->format->chunk_values, digests + (from - first),
                        info->as.values + skipped,
                        min_size(count - skipped, (to - from) * circuit->format->chunk_values));
        }
        before = after;
    }
    return digests;
}

void public_values_absorb(const Circuit *circuit, const Digest *chunks, Blake2s *transcript) {
    for (size_t t = 1; t < circuit->tensors.count; t++) {
        const size_t count =
            div_ceil(value_count(&circuit->tensors.items[t]), circuit->format->chunk_values);
        if (count == 0)
            continue;
        const Digest digest = blake2s(chunks, count * sizeof *chunks);
        blake2s_update(transcript, &digest, sizeof digest);
        chunks += count;
    }
}
