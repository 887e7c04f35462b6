// The tree is cut into pieces that each fit on a device. A rank builds its pieces in turn, and
// their roots are the leaves of the top, which every rank builds.
#include "hash/merkle_file.h"

#include "hash/merkle_paths.h"
#include "kernels/merkle.h"
#include "output/rows.h"

typedef struct {
    Arena *arena;
    Cluster *cluster;
    const MerkleRequest *request;
    Cluster alone;
    Array input;
    TreeShape shape, piece, top; // the cap lies in the pieces or in the top
    OutputArray cap, digests;
    Stream *stream;
    // On the device: the heap of the piece in hand, its digests in Plonky2's order, and the roots
    // of this rank's pieces.
    Digest *heap, *ordered, *roots;
    Paths paths;
} Job;

static Status prepare(Job *job) {
    Array *input = &job->input;
    TRY(array_open(job->arena, job->request->input, NULL, input));
    if (input->rank != 2)
        return FAIL(STATUS_BAD_INPUT, "%s has the shape %s; expected [leaves, width]", input->name,
                    dims_text(job->arena, input->rank, input->dims));
    const uint64_t cap_height = job->request->has_cap_height
                                    ? job->request->cap_height
                                    : min_size(job->cluster->lg_size, lg_ceil(input->rows));
    if (tree_shape(input->rows, cap_height, &job->shape) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "%s: %s", input->name, status_message());
    return paths_begin(job->arena, job->request, job->shape, input->row_length, &job->paths);
}

static Digest *room_for_digests(const Job *job, size_t count) {
    Device *device = job->cluster->device;
    return device_keep(device, job->arena, DEVICE_ALLOC(device, Digest, count));
}

static void cut_into_pieces(Job *job) {
    Cluster *cluster = job->cluster;
    const size_t a_leaf = job->input.row_length + 4 * DIGEST_WORDS; // with the heap and its export
    const size_t most =
        min_size(rows_a_chunk(cluster, a_leaf), max_size(1, job->input.rows >> cluster->lg_size));
    job->piece.lg_leaves = lg_ceil(most + 1) - 1;
    job->top.lg_leaves = job->shape.lg_leaves - job->piece.lg_leaves;
    job->top.cap_height = (unsigned)min_size(job->shape.cap_height, job->top.lg_leaves);
    job->piece.cap_height = job->shape.cap_height - job->top.cap_height;
    job->heap = room_for_digests(job, 2 * pow2(job->piece.lg_leaves));
    job->ordered = room_for_digests(job, job->request->digests ? tree_digest_count(job->piece) : 0);
    const size_t roots = div_ceil(pow2(job->top.lg_leaves), (size_t)cluster->size);
    job->roots = room_for_digests(job, roots);
    device_zero(cluster->device, job->roots, roots * sizeof *job->roots);
}

static Status write_digests(const OutputArray *array, size_t first, size_t count,
                            const Digest *digests) {
    return output_write(array, first * DIGEST_WORDS, count * DIGEST_WORDS, digests);
}

static Range words_of(size_t first, size_t count) {
    return (Range){first * DIGEST_WORDS, count * DIGEST_WORDS};
}

// Both parts of a piece are contiguous in the whole tree's order.
static Status save_piece(Job *job, Range pieces) {
    const size_t entries = pow2(job->piece.cap_height), count = tree_digest_count(job->piece);
    if (job->piece.cap_height)
        TRY(stream_write(job->stream, &job->cap,
                         words_of(pieces.first * entries, pieces.count * entries),
                         job->heap + entries));
    if (!job->request->digests || count == 0)
        return STATUS_OK;
    const size_t first =
        pieces.count ? tree_digest_position(job->shape, 0, pieces.first << job->piece.lg_leaves)
                     : 0;
    return stream_write(job->stream, &job->digests, words_of(first, pieces.count * count),
                        job->ordered);
}

// Only a piece with a leaf to open makes the host wait for the device.
static Status build_piece(void *context, uint64_t *words, Range pieces) {
    Job *job = context;
    Device *device = job->cluster->device;
    if (pieces.count) {
        const Range own = cluster_range(job->cluster, pow2(job->top.lg_leaves));
        const Leaves leaves =
            leaves_in_rows(words, pow2(job->piece.lg_leaves), job->input.row_length);
        const MerkleTree tree = {
            .hash = HASH_POSEIDON, .lg_leaves = job->piece.lg_leaves, .subtree = job->heap};
        KERNEL(device, merkle, build, tree.hash, job->heap, leaves);
        device_copy(device, job->roots + (pieces.first - own.first), job->heap + 1, sizeof(Digest));
        if (job->request->digests)
            KERNEL(device, merkle, unheap, job->ordered, job->heap, tree.lg_leaves,
                   job->piece.cap_height);
        paths_take_piece(&job->paths, &job->alone, &tree, leaves, pieces.first);
    }
    return save_piece(job, pieces);
}

// Pair k of one of the top's blocks stands between that block's pieces k and k + 1.
static Status save_top_digests(Job *job, const Digest *digests) {
    Cluster *cluster = job->cluster;
    const size_t pairs = tree_digest_count(job->top) / 2,
                 a_block = pow2(tree_path_length(job->top)) - 1;
    for (size_t turn = 0; turn < cluster_chunk_count(cluster, pairs, 1); turn++) {
        const Range pair = cluster_chunk(cluster, pairs, 1, turn);
        const size_t block = pair.first / a_block, pieces_before = pair.first + block + 1;
        const size_t position = 2 * ((pieces_before << job->piece.lg_leaves) - 1 - block);
        TRY(write_digests(&job->digests, pair.count ? position : 0, 2 * pair.count,
                          digests + 2 * pair.first));
    }
    return STATUS_OK;
}

static Status build_top(Job *job, Digest *root) {
    Device *device = job->cluster->device;
    const size_t pieces = pow2(job->top.lg_leaves), ranks = (size_t)job->cluster->size;
    const size_t a_rank = div_ceil(pieces, ranks), entries = pow2(job->top.cap_height);
    Digest *host = ARENA_ALLOC(job->arena, Digest, 2 * a_rank * ranks);
    Digest *mine = ARENA_ALLOC(job->arena, Digest, a_rank);
    device_download(device, mine, job->roots, a_rank * sizeof *mine);
    cluster_host_all_gather(job->cluster, host, mine, a_rank * sizeof *host);
    // Poseidon passes a leaf of a digest's width through as it is.
    const Leaves roots = leaves_in_rows(device_alloc_copy(device, host, pieces * sizeof *host),
                                        pieces, DIGEST_WORDS);
    MerkleTree tree = merkle_build(&job->alone, HASH_POSEIDON, roots);
    tree_export(device, &tree, job->top.cap_height, host, host + entries);
    *root = tree.root;
    merkle_free(&job->alone, &tree);
    device_free(device, roots.words);
    TRY(cluster_agree(job->cluster, device_wait(device)));
    paths_take_top(&job->paths, job->top, host + entries);
    cluster_phase(job->cluster, "write");
    if (!job->piece.cap_height)
        TRY(write_digests(&job->cap, 0, job->cluster->rank == 0 ? entries : 0, host));
    return job->request->digests ? save_top_digests(job, host + entries) : STATUS_OK;
}

static void declare(Job *job, Output *output) {
    output_integer(output, "/", "leaves", (int64_t)job->input.rows);
    output_integer(output, "/", "width", (int64_t)job->input.row_length);
    output_integer(output, "/", "cap_height", job->shape.cap_height);
    job->cap = output_declare(output, "/cap", ELEMENT_U64, 2,
                              (size_t[]){pow2(job->shape.cap_height), DIGEST_WORDS});
    if (job->request->digests)
        job->digests = output_declare(output, "/digests", ELEMENT_U64, 2,
                                      (size_t[]){tree_digest_count(job->shape), DIGEST_WORDS});
}

Status merkle_file(Arena *arena, const Run *run, const MerkleRequest *request,
                   MerkleResult *result) {
    Job job = {.arena = arena,
               .cluster = run->cluster,
               .request = request,
               .alone = cluster_alone(run->cluster->device)};
    TRY(cluster_agree(run->cluster, prepare(&job)));
    const OutputSpec spec = {.path = request->output, .format = MERKLE_FORMAT, .version = 1};
    Output *output;
    TRY(output_create(arena, run, spec, &output));
    declare(&job, output);
    cut_into_pieces(&job);
    job.stream = stream_open(arena, run->cluster, "compute");
    const RowJob pieces = {.what = "hashing",
                           .input = {.array = &job.input, .as = ELEMENT_U64},
                           .rows = pow2(job.top.lg_leaves),
                           .chunk_rows = 1,
                           .in_words = job.input.row_length << job.piece.lg_leaves,
                           .context = &job,
                           .work = build_piece};
    TRY(rows_stream(job.stream, run->cluster, &pieces, NULL));
    *result = (MerkleResult){.shape = job.shape, .width = job.input.row_length};
    TRY(build_top(&job, &result->root));
    TRY(paths_save(&job.paths, output));
    return output_commit(output);
}
