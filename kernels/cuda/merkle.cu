#include "kernels/merkle.h"

#include "kernels/cuda/launch.cuh"

// A block climbs from 2 * BLOCK_THREADS nodes: while the level is wide, only as far as its warps
// stay full; near the top, where launches cost more than idle lanes, all the way.
constexpr unsigned WIDE_LEVELS = 3, NARROW_LEVELS = 9;
constexpr size_t WIDE_NODES = 1 << 17;

struct alignas(16) AlignedDigest {
    Digest digest;
};

template <HashKind hash> __global__ void hash_leaves(AlignedDigest *digests, Leaves leaves) {
    const size_t j = thread_index();
    if (j < leaves.count)
        digests[j] = {hash_leaf(hash, &leaves, j)};
}

// Fills `levels` levels, from the one of `count` nodes upward.
template <HashKind hash> __global__ void climb(AlignedDigest *heap, size_t count, unsigned levels) {
    size_t first = count + (size_t)blockIdx.x * BLOCK_THREADS;
    unsigned active = (unsigned)min_size(count, BLOCK_THREADS);
    NO_UNROLL
    for (; levels > 0; levels--, first /= 2, active /= 2) {
        if (threadIdx.x < active) {
            const size_t i = first + threadIdx.x;
            const AlignedDigest left = heap[2 * i], right = heap[2 * i + 1];
            const Digest children[2] = {left.digest, right.digest};
            heap[i] = {hash_node(hash, children)};
        }
        __syncthreads();
    }
}

template <HashKind hash>
static void climb_from(Device *device, AlignedDigest *heap, size_t leaves) {
    for (size_t count = leaves / 2; count > 0;) {
        const unsigned levels = count > WIDE_NODES ? WIDE_LEVELS : NARROW_LEVELS;
        LAUNCH_EACH(device, climb<hash>, count, heap, count, levels);
        count >>= levels;
    }
}

template <HashKind hash> static void build(Device *device, AlignedDigest *heap, Leaves leaves) {
    LAUNCH_EACH(device, hash_leaves<hash>, leaves.count, heap + leaves.count, leaves);
    climb_from<hash>(device, heap, leaves.count);
}

static __global__ void hash_leaf_parts(AlignedDigest *states, Leaves leaves, LeafPart part) {
    const size_t j = thread_index();
    if (j < leaves.count)
        states[j] = {blake2s_leaf_part(part.before ? states[j].digest : blake2s_initial(), part,
                                       leaves.words + j * leaves.leaf_stride, leaves.width,
                                       leaves.word_stride)};
}

static void cuda_build_in_parts(Device *device, Digest *heap, Leaves leaves, LeafPart part) {
    LAUNCH_EACH(device, hash_leaf_parts, leaves.count, (AlignedDigest *)heap + leaves.count, leaves,
                part);
    if (!part.more)
        climb_from<HASH_BLAKE2S>(device, (AlignedDigest *)heap, leaves.count);
}

static void cuda_build(Device *device, HashKind hash, Digest *heap, Leaves leaves) {
    if (hash == HASH_BLAKE2S)
        build<HASH_BLAKE2S>(device, (AlignedDigest *)heap, leaves);
    else
        build<HASH_POSEIDON>(device, (AlignedDigest *)heap, leaves);
}

static __global__ void gather(uint64_t *to, MerklePicks picks) {
    if (thread_index() < merkle_picked_words(&picks))
        to[thread_index()] = merkle_picked_word(&picks, thread_index());
}

static void cuda_gather(Device *device, uint64_t *to, MerklePicks picks) {
    LAUNCH_EACH(device, gather, merkle_picked_words(&picks), to, picks);
}

static __global__ void unheap(AlignedDigest *to, const AlignedDigest *heap, size_t count,
                              unsigned lg_leaves, unsigned cap_height) {
    if (thread_index() < count)
        to[thread_index()] = heap[merkle_node_at(thread_index(), lg_leaves, cap_height)];
}

static void cuda_unheap(Device *device, Digest *to, const Digest *heap, unsigned lg_leaves,
                        unsigned cap_height) {
    const size_t count = 2 * (pow2(lg_leaves) - pow2(cap_height));
    LAUNCH_EACH(device, unheap, count, (AlignedDigest *)to, (const AlignedDigest *)heap, count,
                lg_leaves, cap_height);
}

extern "C" const MerkleKernels cuda_merkle_kernels = {cuda_build, cuda_build_in_parts, cuda_gather,
                                                      cuda_unheap};
