// A timeline in a result: /run/forks has a dataset for each figure of the forks, and an attribute
// for each figure of the whole proof. All are real numbers, which hold the counts exactly.
#include <math.h>
#include <stddef.h>

#include "proving/projection.h"

#define GROUP "/run/forks"

typedef struct {
    const char *name;
    size_t offset;
    bool is_count;
} Figure;

static const Figure OF_FORKS[] = {
    {"team", offsetof(ForkRecord, team), true},
    {"cells", offsetof(ForkRecord, size.cells), true},
    {"named_cells", offsetof(ForkRecord, size.named_cells), true},
    {"segments", offsetof(ForkRecord, size.segments), true},
    {"tensors", offsetof(ForkRecord, size.tensors), true},
    {"started", offsetof(ForkRecord, times.started)},
    {"received", offsetof(ForkRecord, times.received)},
    {"computed", offsetof(ForkRecord, times.computed)},
    {"finished", offsetof(ForkRecord, times.finished)},
    {"lag", offsetof(ForkRecord, lag)},
};

static const Figure OF_PROOF[] = {
    {"teams", offsetof(Timeline, teams), true},
    {"team_size", offsetof(Timeline, team_size), true},
    {"lowered_tensors", offsetof(Timeline, lowered_tensors), true},
    {"closed_cells", offsetof(Timeline, closing_size.cells), true},
    {"closed_columns", offsetof(Timeline, closing_size.columns), true},
    {"closed_rows", offsetof(Timeline, closing_size.rows), true},
    {"lowering", offsetof(Timeline, lowering)},
    {"loading", offsetof(Timeline, loading)},
    {"statement", offsetof(Timeline, statement)},
    {"closing_claims", offsetof(Timeline, closing[CLOSING_CLAIMS])},
    {"closing_cells", offsetof(Timeline, closing[CLOSING_CELLS])},
    {"closing_rest", offsetof(Timeline, closing[CLOSING_REST])},
};

static double get(const void *record, const Figure *figure) {
    const void *at = (const char *)record + figure->offset;
    return figure->is_count ? (double)*(const int64_t *)at : *(const double *)at;
}

static Status set(const StoreFile *file, void *record, const Figure *figure, double value) {
    REQUIRE(value >= 0 && value < 0x1p53, "%s: " GROUP " has an impossible %s", file->path,
            figure->name);
    void *at = (char *)record + figure->offset;
    if (figure->is_count)
        *(int64_t *)at = llrint(value);
    else
        *(double *)at = value;
    return STATUS_OK;
}

void timeline_write(Output *output, const Timeline *timeline) {
    Arena arena = {0};
    double *values = ARENA_ALLOC(&arena, double, timeline->count);
    for (const Figure *figure = OF_FORKS; figure < OF_FORKS + COUNT_OF(OF_FORKS); figure++) {
        for (size_t f = 0; f < timeline->count; f++)
            values[f] = get(&timeline->forks[f], figure);
        output_put_vector(output, arena_printf(&arena, GROUP "/%s", figure->name), ELEMENT_F64,
                          timeline->count, values);
    }
    for (const Figure *figure = OF_PROOF; figure < OF_PROOF + COUNT_OF(OF_PROOF); figure++)
        output_real(output, GROUP, figure->name, get(timeline, figure));
    arena_free(&arena);
}

Status timeline_read(Arena *arena, const char *path, Timeline *timeline) {
    StoreFile file;
    double *values;
    *timeline = (Timeline){.arena = arena};
    TRY(store_open_any(arena, path, &file));
    REQUIRE(
        store_has(&file, GROUP) && !store_has_attribute(&file, "/", "projected_ranks"),
        "%s has no times of forks; make it with `prove --profile` or `bench -o`, in format 2 and "
        "with no checkpoint to resume",
        path);
    TRY(store_load(&file, GROUP "/team", ELEMENT_F64, MAX_FORKS, (void *)&values,
                   &timeline->count));
    timeline->forks = ARENA_ALLOC(arena, ForkRecord, timeline->count);
    for (const Figure *figure = OF_FORKS; figure < OF_FORKS + COUNT_OF(OF_FORKS); figure++) {
        TRY(store_read(&file, arena_printf(arena, GROUP "/%s", figure->name), ELEMENT_F64,
                       timeline->count, values));
        for (size_t f = 0; f < timeline->count; f++)
            TRY(set(&file, &timeline->forks[f], figure, values[f]));
    }
    for (const Figure *figure = OF_PROOF; figure < OF_PROOF + COUNT_OF(OF_PROOF); figure++) {
        double value;
        TRY(store_real(&file, GROUP, figure->name, &value));
        TRY(set(&file, timeline, figure, value));
    }
    TRY(store_text(&file, "/run", "backend", &timeline->backend));
    TRY(store_text(&file, "/run", "devices", &timeline->device));
    bool is_whole = timeline->count && timeline->team_size && timeline->lowered_tensors &&
                    timeline->teams <= PROOF_MAX_RANKS;
    for (size_t f = 0; f < timeline->count; f++)
        is_whole &= timeline->forks[f].team < timeline->teams && timeline->forks[f].size.segments;
    REQUIRE(is_whole, "%s: " GROUP " is damaged", path);
    return STATUS_OK;
}
