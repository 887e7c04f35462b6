// When runs of words are dealt out to the P ranks in turn, a transform's levels down to blocks of P
// runs pair only words of one rank, and are the first levels of that rank's own transform with
// root^P. An all-to-all then brings each block together, and its rank finishes it.
#include "ntt/ntt.h"

#include "kernels/ntt.h"

// Rows are exchanged in groups of about this many words a rank, which bounds the scratch.
#define GROUP_WORDS ((size_t)1 << 26)

// Too few points to give every pair of ranks one: every rank does it all, and keeps its block.
static void transform_gathered(Cluster *cluster, NttRows rows, size_t nonzero, uint64_t root) {
    Device *device = cluster->device;
    const size_t ranks = (size_t)cluster->size, m = pow2(rows.lg_n), count = rows.count * m;
    uint64_t *gathered = DEVICE_ALLOC(device, uint64_t, ranks * count);
    const NttRows whole = {.words = DEVICE_ALLOC(device, uint64_t, ranks * count),
                           .count = rows.count,
                           .lg_n = rows.lg_n + cluster->lg_size};
    cluster_all_gather(cluster, gathered, rows.words, count * sizeof *gathered);
    KERNEL(device, ntt, move, whole.words, gathered, ntt_interleave(ranks, count));
    KERNEL(device, ntt, transform, whole, nonzero, root, 0);
    const NttMove keep = {.extent = {1, rows.count, m}, .to = {0, m, 1}, .from = {0, ranks * m, 1}};
    KERNEL(device, ntt, move, rows.words, whole.words + (size_t)cluster->rank * m, keep);
    device_free(device, whole.words);
    device_free(device, gathered);
}

static void transform_sharded(Cluster *cluster, NttRows rows, size_t nonzero, uint64_t root) {
    Device *device = cluster->device;
    const size_t ranks = (size_t)cluster->size, rank = (size_t)cluster->rank;
    const size_t m = pow2(rows.lg_n), piece = m / ranks, block = rows.count * piece;
    KERNEL(device, ntt, transform, rows, (nonzero + ranks - 1 - rank) / ranks, gl_pow(root, ranks),
           0);

    uint64_t *scratch = DEVICE_ALLOC(device, uint64_t, ranks * block);
    uint64_t *outgoing = rows.words, *incoming = scratch;
    if (rows.count > 1) { // one row is in the order of its destinations already
        const NttMove pack = {
            .extent = {ranks, rows.count, piece}, .to = {block, piece, 1}, .from = {piece, m, 1}};
        KERNEL(device, ntt, move, scratch, rows.words, pack);
        outgoing = scratch;
        incoming = rows.words;
    }
    cluster_all_to_all(cluster, incoming, outgoing, block * sizeof *scratch);
    KERNEL(device, ntt, join, (NttRows){.words = outgoing, .count = rows.count, .lg_n = rows.lg_n},
           incoming, (NttPlace){.lg_ranks = cluster->lg_size, .rank = rank, .root = root});
    if (outgoing == scratch)
        device_copy(device, rows.words, scratch, ranks * block * sizeof *scratch);
    device_free(device, scratch);
}

void ntt_with_root(Cluster *cluster, uint64_t *words, size_t rows, unsigned lg_n, size_t nonzero,
                   uint64_t root) {
    if (cluster->size == 1) {
        KERNEL(cluster->device, ntt, transform,
               (NttRows){.words = words, .count = rows, .lg_n = lg_n}, nonzero, root, 0);
        return;
    }
    const unsigned lg_m = lg_n - cluster->lg_size;
    const size_t most = max_size(1, GROUP_WORDS >> lg_m);
    for (size_t row = 0; row < rows; row += most) {
        const NttRows group = {
            .words = words + (row << lg_m), .count = min_size(most, rows - row), .lg_n = lg_m};
        if (lg_m < cluster->lg_size)
            transform_gathered(cluster, group, nonzero, root);
        else
            transform_sharded(cluster, group, nonzero, root);
    }
}

// With runs of n/P^2 words, dealing is an all-to-all of the input as it lies.
void ntt_from_blocks(Cluster *cluster, uint64_t *words, unsigned lg_n, unsigned lg_blowup,
                     uint64_t root) {
    Device *device = cluster->device;
    const unsigned lg_block = lg_n - cluster->lg_size, lg_run = lg_block - cluster->lg_size;
    const size_t ranks = (size_t)cluster->size, run = pow2(lg_run), blowup = pow2(lg_blowup);
    const size_t block = pow2(lg_block), piece = blowup * run;
    uint64_t *scratch = DEVICE_ALLOC(device, uint64_t, blowup * block);
    uint64_t *blocks = words, *runs = scratch;
    if (blowup > 1) { // only a single block's runs come back in order
        device_copy(device, scratch, words, block * sizeof *words);
        blocks = scratch;
        runs = words;
    }
    cluster_all_to_all(cluster, runs, blocks, run * sizeof *words);
    KERNEL(device, ntt, transform,
           (NttRows){.words = runs, .count = 1, .lg_n = lg_block + lg_blowup}, block,
           gl_pow(root, ranks), lg_run);
    cluster_all_to_all(cluster, blocks, runs, piece * sizeof *words);
    if (blocks == scratch) {
        const NttMove unpack = {
            .extent = {blowup, ranks, run}, .to = {block, run, 1}, .from = {run, piece, 1}};
        KERNEL(device, ntt, move, words, scratch, unpack);
    }
    device_free(device, scratch);
    KERNEL(device, ntt, finish, (NttRows){.words = words, .count = blowup, .lg_n = lg_block},
           (NttPlace){.lg_ranks = cluster->lg_size, .rank = (size_t)cluster->rank, .root = root});
}

void ntt_forward(Cluster *cluster, uint64_t *words, size_t rows, unsigned lg_n, size_t nonzero) {
    ntt_with_root(cluster, words, rows, lg_n, nonzero, gl_root_of_unity(GL_GENERATOR, lg_n));
}
