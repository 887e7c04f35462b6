#include "proving/key.h"

#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "output/key_set.h"
#include "proving/write.h"

static const char TOP_FORMAT[] = "tessera-commitment-top";
enum { TOP_VERSION = 1, MAX_TOP_BLOCKS = 1 << 26 };

bool key_hides(const CommitmentKey *key) {
    return key->budget > 0 && !key->seeded && !key->exposed;
}

static Status top_read(const StoreFile *file, const char *group, CommitmentTop *top) {
    const Digest *blocks;
    size_t bytes;
    TRY(digest_read(file, arena_printf(file->arena, "%s/top/fingerprint", group),
                    &top->fingerprint));
    TRY(store_load(file, arena_printf(file->arena, "%s/top/blocks", group), ELEMENT_U8,
                   MAX_TOP_BLOCKS * sizeof(Digest), (void *)&blocks, &bytes));
    top->blocks = blocks;
    top->count = bytes / sizeof(Digest);
    return STATUS_OK;
}

static void top_write(Arena *arena, Output *output, const char *group, CommitmentTop top) {
    write_digest(output, arena_printf(arena, "%s/top/fingerprint", group), top.fingerprint);
    output_put_vector(output, arena_printf(arena, "%s/top/blocks", group), ELEMENT_U8,
                      top.count * sizeof(Digest), top.blocks);
}

static const char *cache_path(Arena *arena, const CommitmentKey *key) {
    return arena_printf(arena, "%s.top", key->path);
}

// The root tells a cache that is left from an earlier key of the same name.
static Status read_cached_top(Arena *arena, CommitmentKey *key) {
    StoreFile file;
    Digest root;
    TRY(store_open(arena, cache_path(arena, key), TOP_FORMAT, TOP_VERSION, &file));
    TRY(digest_read(&file, "/root", &root));
    return digest_equal(root, key->binding.root) ? top_read(&file, "", &key->top) : STATUS_OK;
}

static Status write_cached_top(Arena *arena, const Run *run, const CommitmentKey *key,
                               const Commitment *commitment) {
    const OutputSpec spec = {.path = cache_path(arena, key),
                             .format = TOP_FORMAT,
                             .version = TOP_VERSION,
                             .audience = AUDIENCE_SECRET};
    Output *output;
    TRY(output_create(arena, run, spec, &output));
    write_digest(output, "/root", key->binding.root);
    top_write(arena, output, "", commitment_top(arena, commitment));
    return output_commit(output);
}

void key_cache_top(const Run *run, const CommitmentKey *key, const Commitment *commitment) {
    // Under this, committing again takes no longer than reading a file.
    enum { MIN_CELLS = 1 << 22 };
    const bool is_wanted = key->binding.format == &FORMAT_1 && !key->top.blocks &&
                           commitment_length(commitment) >= MIN_CELLS;
    if (!cluster_any(run->cluster, is_wanted))
        return;
    Arena arena = {0};
    Touched *touched = touched_watch(NULL); // the cache is no result of the command
    if (write_cached_top(&arena, run, key, commitment) != STATUS_OK)
        log_warning("%s; so the next proof will commit to the model again", status_message());
    touched_watch(touched);
    arena_free(&arena);
}

static Status read_group(const StoreFile *file, const char *group, CommitmentKey *key) {
    Arena *arena = file->arena;
    const char *object = *group ? group : "/";
    *key = (CommitmentKey){
        .path = file->path, .seeded = file->seeded, .checksummed = file->checksummed};
    TRY(binding_read(file, arena_printf(arena, "%s/commitment", group), &key->binding));
    key->exposed = store_has_attribute(file, object, "exposed") || key_has_exposed_mark(key);
    TRY(digest_read(file, arena_printf(arena, "%s/id", group), &key->id));
    TRY(digest_read(file, "/graph_digest", &key->graph));
    TRY(store_read(file, arena_printf(arena, "%s/seed", group), ELEMENT_U8, sizeof key->seed,
                   &key->seed));
    const int64_t openings = key->binding.openings;
    return size_read(file, object, "budget", openings > 0,
                     openings ? openings - RESERVED_OPENINGS : 0, &key->budget);
}

Status key_read(const StoreFile *file, CommitmentKey *key) {
    return read_group(file, "", key);
}

Status key_read_whole(const StoreFile *file, const char *group, CommitmentKey *key) {
    TRY(read_group(file, group, key));
    return key->binding.format == &FORMAT_1 ? STATUS_OK : top_read(file, group, &key->top);
}

Status key_open(Arena *arena, const Run *run, const char *path, CommitmentKey *key) {
    StoreFile file;
    const Status status = store_open(arena, path, KEY_FORMAT, KEY_VERSION, &file);
    if (status != STATUS_OK)
        return FAIL(status, "%s; `tessera commit` makes the key", status_message());
    TRY(key_read_whole(&file, "", key));
    TRY(key_read_parts(&file, key));
    if (key->binding.format == &FORMAT_1) {
        // No result depends on the cache: without it, the commitment is made again.
        Touched *touched = touched_watch(NULL);
        (void)read_cached_top(arena, key);
        touched_watch(touched);
    }
    const bool has_secret =
        key->budget || (key->base && key->base->budget) || (key->state && key->state->budget);
    return has_secret ? key_set_allow_seed(run, &file) : STATUS_OK;
}

void key_keep_top(Arena *arena, CommitmentKey *key, const Commitment *commitment) {
    if (key->binding.format != &FORMAT_1)
        key->top = commitment_top(arena, commitment);
}

void key_write_group(Output *output, const char *group, const CommitmentKey *key) {
    Arena arena = {0};
    const char *object = *group ? group : "/";
    write_binding(output, arena_printf(&arena, "%s/commitment", group), key->binding);
    write_digest(output, arena_printf(&arena, "%s/id", group), key->id);
    output_put_vector(output, arena_printf(&arena, "%s/seed", group), ELEMENT_U8, sizeof key->seed,
                      &key->seed);
    output_integer(output, object, "budget", (int64_t)key->budget);
    if (key->exposed)
        output_integer(output, object, "exposed", 1);
    if (key->binding.format != &FORMAT_1)
        top_write(&arena, output, group, key->top);
    arena_free(&arena);
}

void key_write(Output *output, const CommitmentKey *key, const PublicModel *shown) {
    write_digest(output, "/graph_digest", key->graph);
    key_write_group(output, "", key);
    key_write_parts(output, key, shown);
}

void key_lend(const CommitmentKey *key, Role role, const char *mismatch, Openers *openers) {
    openers->seeds[role] = key->seed;
    openers->tops[role] = key->top;
    openers->mismatch[role] = mismatch;
}

const char *sibling_path(Arena *arena, const char *path, const char *kind) {
    static const char *const endings[] = {".h5", ".pub"};
    size_t length = strlen(path);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const size_t ending = strlen(endings[i]);
        if (length > ending && strncmp(path + length - ending, endings[i], ending) == 0)
            length -= ending;
    }
    return arena_printf(arena, "%.*s.%s.h5", (int)length, path, kind);
}

// A key without checksums has only its public file to vouch for its id, if that is at hand.
static Status check_id(const Model *model, const CommitmentKey *key) {
    Arena arena = {0};
    StoreFile file;
    PublicModel shown;
    Touched *touched = touched_watch(NULL); // the result does not depend on it
    const char *path = sibling_path(&arena, model->file.path, "pub");
    bool is_wrong = false;
    if (store_open(&arena, path, PUBLIC_MODEL_FORMAT, PUBLIC_MODEL_VERSION, &file) == STATUS_OK &&
        public_model_read(&file, &shown) == STATUS_OK &&
        edition_find(&shown, key->id) == shown.count)
        for (size_t i = 0; i < shown.count; i++)
            is_wrong |=
                key->budget && digest_equal(shown.editions[i].binding.root, key->binding.root);
    touched_watch(touched);
    const Status status =
        is_wrong ? FAIL(STATUS_BAD_INPUT,
                        "%s is damaged: its id is not the one that %s gives its commitment; "
                        "restore it from a copy",
                        key->path, path)
                 : STATUS_OK;
    arena_free(&arena);
    return status;
}

Status key_open_for_model(Arena *arena, const Run *run, const Model *model, const char *path,
                          CommitmentKey *key, Openers *openers) {
    TRY(key_open(arena, run, path ? path : sibling_path(arena, model->file.path, "key"), key));
    const char *mismatch =
        arena_printf(arena,
                     "%s is not the model that %s was made for; name the right key with --key, or "
                     "commit to this model",
                     model->file.path, key->path);
    REQUIRE(digest_equal(key->graph, model->digest) && !key->base == !model->graph.base, "%s",
            mismatch);
    if (!key->checksummed && run->cluster->rank == 0)
        TRY(check_id(model, key));
    key_lend(key, ROLE_MODEL, mismatch, openers);
    if (key->base)
        key_lend(key->base, ROLE_BASE, mismatch, openers);
    if (key->state)
        key_lend(key->state, ROLE_STATE,
                 arena_printf(arena,
                              "%s does not hold the optimizer's state that %s was made for; "
                              "restore it, or give --restart",
                              model->file.path, key->path),
                 openers);
    return STATUS_OK;
}

static Status check_key_name(const CommitmentKey *key, KeyFiles files) {
    REQUIRE(files.replace_key || files.renewed || access(key->path, F_OK) != 0,
            "%s exists, and without it nothing more can be proved of what it published; "
            "--force replaces it",
            key->path);
    return STATUS_OK;
}

Status key_create_files(Arena *arena, const Run *run, const CommitmentKey *key, KeyFiles files,
                        Output *outputs[2]) {
    TRY(output_recover(run, key->path));
    TRY(output_recover(run, files.public_path));
    TRY(cluster_agree(run->cluster,
                      run->cluster->rank == 0 ? check_key_name(key, files) : STATUS_OK));
    Run marked = *run;
    marked.seeded = key->seeded;
    // These files first held a commitment of format N in their version N.
    const unsigned version = key->binding.format->version;
    const OutputSpec secret = {.path = key->path,
                               .format = KEY_FORMAT,
                               .version = version,
                               .audience = AUDIENCE_SECRET,
                               .keep_existing = !files.replace_key,
                               .replace_like = true,
                               .succeeds = files.renewed ? &files.renewed[KEY_FILE] : NULL};
    TRY(output_create(arena, &marked, secret, &outputs[KEY_FILE]));
    const OutputSpec shown = {.path = files.public_path,
                              .format = files.public_format,
                              .version = version,
                              .audience = AUDIENCE_HIDING,
                              .replace_like = true,
                              .succeeds = files.renewed ? &files.renewed[PUBLIC_FILE] : NULL};
    return output_create(arena, &marked, shown, &outputs[PUBLIC_FILE]);
}
