// The count of a key's proofs; key.h says how it is kept.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "output/name_lock.h"
#include "proving/key.h"

struct BudgetSlot {
    const char *path; // on rank 0, while the slot may be given back
};

size_t budget_chosen(BudgetChoice choice, size_t by_default) {
    return choice.no_hiding ? 0 : choice.proofs ? choice.proofs : by_default;
}

Binding binding_for_budget(const Format *format, size_t budget) {
    return (Binding){.present = true,
                     .openings = budget ? (uint32_t)budget + RESERVED_OPENINGS : 0,
                     .format = format};
}

Binding binding_for_one_proof(const Format *format) {
    return (Binding){.present = true, .openings = 1, .format = format};
}

// Beside the file itself, so that every link to a key shares one count.
static const char *slot_directory(Arena *arena, const CommitmentKey *key) {
    char *real = realpath(key->path, NULL);
    const char *directory = arena_printf(arena, "%s.spent", real ? real : key->path);
    free(real);
    return directory;
}

// Slots are named after the commitment, so a key that replaces another starts afresh.
static const char *slot_prefix(Arena *arena, const CommitmentKey *key) {
    return arena_printf(arena, "%.16s-", digest_text(arena, key->binding.root));
}

size_t key_slots_spent(const CommitmentKey *key) {
    Arena arena = {0};
    const char *prefix = slot_prefix(&arena, key);
    DIR *directory = opendir(slot_directory(&arena, key));
    size_t spent = 0;
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        spent += strncmp(entry->d_name, prefix, strlen(prefix)) == 0 &&
                 !strstr(entry->d_name, PARTIAL_INFIX);
    if (directory)
        closedir(directory);
    arena_free(&arena);
    return spent;
}

static bool flush_and_close(int descriptor) {
    const bool flushed = descriptor >= 0 && fsync(descriptor) == 0;
    if (descriptor >= 0)
        close(descriptor);
    return flushed;
}

static Status cannot_count(const char *directory) {
    return FAIL(errno == ENOSPC || errno == EDQUOT ? STATUS_FAILED : STATUS_BAD_INPUT,
                "cannot count this proof in %s: %s; keep the key where you can write", directory,
                strerror(errno));
}

// Starts at the first slot that is likely to be free, and goes round, since slots given back
// leave gaps.
static Status create_slot(Arena *arena, const CommitmentKey *key, const char **path) {
    const size_t slots = key->budget;
    const char *directory = slot_directory(arena, key), *prefix = slot_prefix(arena, key);
    if (mkdir(directory, S_IRWXU) != 0 && errno != EEXIST)
        return cannot_count(directory);
    const size_t spent = key_slots_spent(key);
    for (size_t i = 0; i < slots && spent < slots; i++) {
        const char *name = arena_printf(arena, "%s/%s%zu", directory, prefix, (spent + i) % slots);
        const int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
        if (descriptor < 0 && errno == EEXIST)
            continue;
        if (descriptor >= 0)
            *path = name; // which is given back if the rest fails
        if (!flush_and_close(descriptor) || !flush_and_close(open(directory, O_RDONLY)) ||
            !flush_and_close(open(arena_printf(arena, "%s/..", directory), O_RDONLY)))
            return cannot_count(directory);
        return STATUS_OK;
    }
    return FAIL(STATUS_BAD_INPUT,
                "%s has spent its budget of %zu proofs, and more would leak what it hides; "
                "renew a model with `tessera commit --renew`, or commit to data again",
                key->path, key->budget);
}

static const char *exposed_mark(Arena *arena, const CommitmentKey *key) {
    return arena_printf(arena, "%s/exposed-%s", slot_directory(arena, key),
                        slot_prefix(arena, key));
}

Status key_mark_exposed(Cluster *cluster, const CommitmentKey *key) {
    Arena arena = {0};
    const char *mark = exposed_mark(&arena, key);
    const bool failed =
        cluster->rank == 0 && !flush_and_close(open(mark, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR));
    const Status status = failed ? cannot_count(slot_directory(&arena, key)) : STATUS_OK;
    arena_free(&arena);
    return cluster_agree(cluster, status);
}

bool key_has_exposed_mark(const CommitmentKey *key) {
    Arena arena = {0};
    const bool marked = access(exposed_mark(&arena, key), F_OK) == 0;
    arena_free(&arena);
    return marked;
}

void slot_give_back(BudgetSlot *slot) {
    if (slot && slot->path)
        unlink(slot->path);
    slot_keep(slot);
}

static void give_back(void *slot) {
    slot_give_back(slot);
}

// A second name of the file would have a count of its own.
static Status check_one_name(const CommitmentKey *key) {
    struct stat facts;
    if (stat(key->path, &facts) == 0 && facts.st_nlink > 1)
        return FAIL(STATUS_BAD_INPUT,
                    "%s has other hard links, whose proofs it cannot count; use a symbolic link. "
                    "Remove them, and if any has made a proof, renew the key",
                    key->path);
    return STATUS_OK;
}

Status slot_take(Arena *arena, Cluster *cluster, const CommitmentKey *key, BudgetSlot **slot) {
    *slot = ARENA_ALLOC(arena, BudgetSlot, 1);
    Status status = STATUS_OK;
    const bool counts = cluster->rank == 0 && key->budget;
    if (counts)
        status = check_one_name(key);
    if (counts && status == STATUS_OK)
        status = create_slot(arena, key, &(*slot)->path);
    arena_defer(arena, give_back, *slot);
    return cluster_agree(cluster, status);
}

void slot_keep(BudgetSlot *slot) {
    if (slot)
        slot->path = NULL;
}

// Only a key that was restored from a backup can be renewed more than once.
static Status name_renewal_slot(Arena *arena, const CommitmentKey *key, const char **path) {
    const char *directory = slot_directory(arena, key);
    if (mkdir(directory, S_IRWXU) != 0 && errno != EEXIST)
        return cannot_count(directory);
    REQUIRE(key_slots_spent(key) < key->budget + RENEWAL_SLOTS,
            "%s has spent its budget of %zu proofs and its renewals, and more would leak what it "
            "hides; commit again with --force",
            key->path, key->budget);
    for (size_t i = 0; i == 0 || access(*path, F_OK) == 0; i++)
        *path = arena_printf(arena, "%s/%srenewal-%zu", directory, slot_prefix(arena, key), i);
    return STATUS_OK;
}

Status slot_for_renewal(Arena *arena, const Run *run, const CommitmentKey *key, Output **slot) {
    OutputSpec spec = {.path = "",
                       .format = "tessera-slot",
                       .version = 1,
                       .audience = AUDIENCE_SECRET,
                       .keep_existing = true};
    *slot = NULL;
    if (!key->budget)
        return STATUS_OK;
    TRY(cluster_agree(run->cluster, run->cluster->rank == 0
                                        ? name_renewal_slot(arena, key, &spec.path)
                                        : STATUS_OK));
    return output_create(arena, run, spec, slot);
}
