#include "proving/key.h"

#include <string.h>
#include <unistd.h>

#include "output/key_set.h"
#include "output/precious.h"
#include "proving/write.h"

bool key_hides(const CommitmentKey *key) {
    return key->budget > 0 && !key->seeded && !key->exposed;
}

Status key_read(const StoreFile *file, CommitmentKey *key) {
    key->path = file->path;
    key->seeded = file->seeded;
    TRY(binding_read(file, "/commitment", &key->binding));
    key->exposed = store_has_attribute(file, "/", "exposed") || key_has_exposed_mark(key);
    TRY(digest_read(file, "/id", &key->id));
    TRY(digest_read(file, "/graph_digest", &key->graph));
    TRY(store_read(file, "/seed", ELEMENT_U8, sizeof key->seed, &key->seed));
    const int64_t openings = key->binding.openings;
    return size_read(file, "/", "budget", openings > 0, openings ? openings - RESERVED_OPENINGS : 0,
                     &key->budget);
}

Status key_open(Arena *arena, const Run *run, const char *path, CommitmentKey *key) {
    StoreFile file;
    const Status status = store_open(arena, path, KEY_FORMAT, KEY_VERSION, &file);
    if (status != STATUS_OK)
        return FAIL(status, "%s; `tessera commit` makes the key", status_message());
    TRY(key_read(&file, key));
    return key->budget ? key_set_allow_seed(run, &file) : STATUS_OK;
}

void key_write(Output *output, const CommitmentKey *key) {
    write_binding(output, "/commitment", key->binding);
    write_digest(output, "/id", key->id);
    write_digest(output, "/graph_digest", key->graph);
    output_put_vector(output, "/seed", ELEMENT_U8, sizeof key->seed, &key->seed);
    output_integer(output, "/", "budget", (int64_t)key->budget);
    if (key->exposed)
        output_integer(output, "/", "exposed", 1);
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

Status key_open_for_model(Arena *arena, const Run *run, const Model *model, const char *path,
                          CommitmentKey *key, Openers *openers) {
    TRY(key_open(arena, run, path ? path : sibling_path(arena, model->file.path, "key"), key));
    const char *mismatch =
        arena_printf(arena,
                     "%s is not the model that %s was made for; name the right key with --key, or "
                     "commit to this model",
                     model->file.path, key->path);
    REQUIRE(digest_equal(key->graph, model->digest), "%s", mismatch);
    openers->seeds[ROLE_MODEL] = key->seed;
    openers->mismatch[ROLE_MODEL] = mismatch;
    return STATUS_OK;
}

static Status check_names(const CommitmentKey *key, bool replace_key, const char *public_path) {
    REQUIRE(strcmp(public_path, key->path) != 0, "%s cannot be both public and the key", key->path);
    REQUIRE(replace_key || access(key->path, F_OK) != 0,
            "%s exists, and without it nothing more can be proved of what it published; "
            "--force replaces it",
            key->path);
    return STATUS_OK;
}

Status key_create_files(Arena *arena, const Run *run, const CommitmentKey *key, bool replace_key,
                        const char *public_path, const char *public_format, Output *outputs[2]) {
    TRY(cluster_agree(run->cluster, check_names(key, replace_key, public_path)));
    TRY(check_replaceable(run->cluster, public_path, public_format));
    TRY(check_replaceable(run->cluster, key->path, KEY_FORMAT));
    Run marked = *run;
    marked.seeded = key->seeded;
    // These files first held a commitment of format N in their version N.
    const unsigned version = key->binding.format->version;
    const OutputSpec secret = {.path = key->path,
                               .format = KEY_FORMAT,
                               .version = version,
                               .audience = AUDIENCE_SECRET,
                               .keep_existing = !replace_key};
    TRY(output_create(arena, &marked, secret, &outputs[KEY_FILE]));
    const OutputSpec shown = {.path = public_path,
                              .format = public_format,
                              .version = version,
                              .audience = AUDIENCE_HIDING};
    return output_create(arena, &marked, shown, &outputs[PUBLIC_FILE]);
}
