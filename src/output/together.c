#include "output/together.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/signals.h"

enum { MAX_MEMBERS = 64 };
static const char PLAN_FORMAT[] = "tessera plan 1";

typedef struct {
    const char *target, *temporary;
    unsigned mode;
    FileState before, after;
} Member;

typedef struct {
    Member members[MAX_MEMBERS];
    size_t count;
    Fields report; // what only the same command needs
} RenamePlan;

// ---- The plan as bytes ----

// From the directory of `from`, so that the plan holds where the files are mounted elsewhere.
static const char *relative_path(Arena *arena, const char *from, const char *to) {
    size_t shared = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        shared = from[i] == '/' ? i + 1 : shared;
    const char *path = to + shared;
    for (const char *slash = from + shared; (slash = strchr(slash, '/')); slash++)
        path = arena_printf(arena, "../%s", path);
    return path;
}

static void put_report(Bytes *note, const Completion *completion) {
    for (size_t i = 0; i < COUNT_OF(completion->command.words); i++)
        fields_put_number(note, completion->command.words[i]);
    fields_put_text(note, completion->checkpoint ? completion->checkpoint : "");
    fields_put_number(note, completion->touched ? (int64_t)completion->touched->count : 0);
    for (size_t i = 0; completion->touched && i < completion->touched->count; i++)
        touch_put(note, &completion->touched->items[i]);
    if (completion->summary)
        summary_put_fields(completion->summary, note);
}

// It ends with its own digest, since a kill may cut it short.
static Bytes *plan_note(const RenamePlan *plan, const char *holder, const Completion *completion) {
    Bytes *note = arena_bytes(completion->arena);
    fields_put_text(note, PLAN_FORMAT);
    fields_put_number(note, (int64_t)plan->count);
    for (const Member *member = plan->members; member < plan->members + plan->count; member++) {
        fields_put_text(note, relative_path(completion->arena, holder, member->target));
        fields_put_text(note, strrchr(member->temporary, '-') + 1);
        fields_put_number(note, member->mode);
        file_state_put(note, member->before);
        file_state_put(note, member->after);
    }
    put_report(note, completion);
    const Digest digest = blake2s(note->items, note->count);
    bytes_append(note, &digest, sizeof digest);
    return note;
}

static bool plan_read(Arena *arena, Bytes note, const char *holder, RenamePlan *plan) {
    if (note.count < sizeof(Digest))
        return false;
    note.count -= sizeof(Digest);
    const Digest digest = blake2s(note.items, note.count);
    Fields fields = fields_of(&note);
    if (memcmp(&digest, note.items + note.count, sizeof digest) != 0 ||
        strcmp(fields_text(&fields), PLAN_FORMAT) != 0 ||
        (plan->count = (size_t)fields_number(&fields)) > MAX_MEMBERS)
        return false;
    const char *slash = strrchr(holder, '/');
    const int directory = slash ? (int)(slash + 1 - holder) : 0;
    for (Member *member = plan->members; member < plan->members + plan->count; member++) {
        member->target = arena_printf(arena, "%.*s%s", directory, holder, fields_text(&fields));
        member->temporary =
            arena_printf(arena, "%s" PARTIAL_INFIX "%s", member->target, fields_text(&fields));
        member->mode = (unsigned)fields_number(&fields);
        member->before = file_state_take(&fields);
        member->after = file_state_take(&fields);
    }
    plan->report = fields;
    return !fields.overrun;
}

// ---- Carrying it out ----

// A copy of the directory has other inodes, and is as good.
static bool is_version(const char *path, FileState state) {
    const FileState found = file_state(path);
    return found.bytes == state.bytes && found.modified == state.modified;
}

static bool is_waiting(const Member *member) {
    return access(member->temporary, F_OK) == 0;
}

static Status rename_all(const RenamePlan *plan) {
    for (const Member *member = plan->members; member < plan->members + plan->count; member++) {
        if (!is_waiting(member))
            continue;
        if ((member->mode && chmod(member->temporary, member->mode) != 0) ||
            rename(member->temporary, member->target) != 0)
            return FAIL(
                STATUS_FAILED,
                "cannot give %s its name: %s. The results are whole; keep the *" PARTIAL_INFIX
                "* files, and run the same command again to complete it",
                member->target, strerror(errno));
        flush_directory_of(member->target);
    }
    return STATUS_OK;
}

static Status write_plan(const RenamePlan *plan, Completion *completion) {
    for (size_t i = 0; i < plan->count; i++) {
        const PendingFile *file = completion->waiting[i];
        if (!name_lock_write_note(file->lock, plan_note(plan, plan->members[i].target, completion)))
            return FAIL(STATUS_FAILED, "cannot write %s: %s", file->spec.path, strerror(errno));
        flush_directory_of(file->target);
    }
    for (size_t i = 0; i < plan->count; i++)
        if (!is_waiting(&plan->members[i]))
            return FAIL(STATUS_FAILED,
                        "another command has begun to write %s, and this one gives way",
                        completion->waiting[i]->spec.path);
    for (size_t i = 0; i < plan->count; i++)
        pending_settle(completion->waiting[i]);
    return STATUS_OK;
}

Status together_publish(Completion *completion) {
    RenamePlan plan = {.count = completion->waiting_count};
    ENSURE(plan.count <= MAX_MEMBERS, "too many files belong together");
    for (size_t i = 0; i < plan.count; i++) {
        const PendingFile *file = completion->waiting[i];
        TRY(pending_approve(file));
        plan.members[i] = (Member){.target = path_resolve(completion->arena, file->target),
                                   .temporary = file->temporary,
                                   .mode = file->mode,
                                   .before = file_state(file->target),
                                   .after = file_state(file->temporary)};
    }
    signals_hold();
    Status status = write_plan(&plan, completion);
    if (status == STATUS_OK)
        status = rename_all(&plan);
    signals_release();
    return status;
}

// The first name goes last, since a rerun looks there first.
static void remove_plans(const char *const *targets, size_t count) {
    for (size_t i = count; i-- > 0;) {
        Arena arena = {0};
        NameLock *lock;
        if (name_lock_take(&arena, targets[i], targets[i], false, &lock) == STATUS_OK) {
            name_lock_sweep(lock);
            name_lock_remove(lock);
        }
        arena_free(&arena);
    }
}

void together_close(Completion *completion) {
    for (size_t i = completion->waiting_count; i-- > 0;)
        name_lock_remove(completion->waiting[i]->lock);
    remove_plans(completion->planned, completion->planned_count);
}

// ---- Finding a plan ----

// Whether every file can still get its name. If not, and none has, the plan is void.
static Status check_plan(const RenamePlan *plan, bool *is_sound) {
    const Member *named = NULL, *waiting = NULL, *changed = NULL;
    for (const Member *member = plan->members; member < plan->members + plan->count; member++) {
        if (is_waiting(member))
            waiting = member;
        if (!is_waiting(member) && is_version(member->target, member->after))
            named = member;
        else if (!is_waiting(member) || !is_version(member->target, member->before))
            changed = member;
    }
    *is_sound = !changed;
    REQUIRE(!changed || !named || !waiting,
            "an interrupted command wrote %s, but cannot be completed, since %s has changed. Its "
            "other results, such as %s, are whole: give them their names, or remove them",
            named->target, changed->target, waiting->temporary);
    return STATUS_OK;
}

// If it is the same command on the same inputs, takes over what the first run knew.
static bool adopt_report(Fields report, Completion *completion) {
    Arena *arena = completion->arena;
    bool same = completion->touched && completion->summary;
    for (size_t i = 0; i < COUNT_OF(completion->command.words); i++)
        same &= fields_number(&report) == completion->command.words[i];
    const char *checkpoint = fields_text(&report);
    Touched *touched = touched_new(arena);
    for (int64_t left = fields_number(&report); same && left > 0 && !report.overrun; left--) {
        Touch touch = touch_take(&report);
        touch.path = arena_printf(arena, "%s", touch.path);
        same = touch.written || is_version(touch.path, touch.before);
        LIST_PUSH(*touched, touch);
    }
    if (!same)
        return false;
    completion->checkpoint = *checkpoint ? arena_printf(arena, "%s", checkpoint) : NULL;
    completion->touched = touched;
    summary_take_fields(completion->summary, &report);
    return true;
}

static Status recover(Arena *arena, NameLock *lock, const char *target, Completion *completion) {
    RenamePlan plan;
    bool is_sound = false;
    if (!plan_read(arena, *name_lock_read_note(arena, lock), target, &plan))
        return STATUS_OK;
    TRY(check_plan(&plan, &is_sound));
    if (is_sound)
        TRY(rename_all(&plan));
    const bool is_own = is_sound && completion && adopt_report(plan.report, completion);
    Arena *keeper = is_own ? completion->arena : arena;
    const char **targets = ARENA_ALLOC(keeper, const char *, plan.count);
    for (size_t i = 0; i < plan.count; i++)
        targets[i] = arena_printf(keeper, "%s", plan.members[i].target);
    if (is_own) {
        log_note("an interrupted run of this command had done its work, which is now complete");
        completion->found_done = true;
        completion->planned = targets;
        completion->planned_count = plan.count;
        name_lock_give_up(lock);
        return FAIL(STATUS_FAILED, "%s was already made", target);
    }
    if (is_sound)
        log_note("completed an interrupted command, which wrote %s", target);
    remove_plans(targets, plan.count);
    return name_lock_write_note(lock, &(Bytes){0}) ? STATUS_OK : cannot_write(target);
}

Status together_recover(NameLock *lock, const char *target, Completion *completion) {
    Arena arena = {0};
    const Status status = recover(&arena, lock, target, completion);
    arena_free(&arena);
    return status;
}

static Status tidy(Arena *arena, const char *path, Completion *completion) {
    const char *target = path_resolve(arena, path);
    NameLock *lock;
    if (access(arena_printf(arena, "%s" LOCK_SUFFIX, target), F_OK) != 0)
        return STATUS_OK;
    TRY(name_lock_take(arena, target, path, true, &lock));
    TRY(together_recover(lock, target, completion));
    name_lock_sweep(lock);
    name_lock_remove(lock);
    return STATUS_OK;
}

Status together_tidy(const char *path, Completion *completion) {
    Arena arena = {0};
    const Status status = tidy(&arena, path, completion);
    arena_free(&arena);
    return status;
}
