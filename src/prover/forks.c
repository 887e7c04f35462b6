// A proof in forks. Each team proves its own, and all join in the closing.
#include <stdlib.h>

#include "base/log.h"
#include "prover/boundaries.h"
#include "verifier/published.h"

enum { CLOSING_ROOM = 4 << 20 }; // so that a long proof need not be moved to make room

typedef struct {
    Prover *prover;
    const ProverInputs *inputs;
    Cluster *across;
    int team;
    size_t count;
    const ForkPlaces *placement;
    Boundaries *boundaries;
    size_t steps, steps_done; // this team's segments, and the closing
    // By fork.
    ProofPart *parts; // with no bytes unless it is this team's, or resumed
    const bool *resumed;
    ForkResult *results;
    ForkRecord *records;
    // Of the gaps between the errands of the fork under way.
    double last_errand, squared_gaps;
} Forks;

static bool is_own(const Forks *forks, size_t number) {
    return forks->placement->team[number] == forks->team;
}

// `count` if there is none.
static size_t next_own(const Forks *forks, size_t from) {
    while (from < forks->count && !is_own(forks, from))
        from++;
    return from;
}

static double time_now(const Forks *forks) {
    return clock_seconds() - (forks->prover->timeline ? forks->prover->timeline->start : 0);
}

static void show_progress(Forks *forks, size_t steps) {
    if (!forks->prover->device->dry)
        log_progress("proving", forks->steps_done += steps, forks->steps);
}

static void run_errand(void *context) {
    Forks *forks = context;
    const double gap = time_now(forks) - forks->last_errand;
    forks->squared_gaps += gap * gap;
    boundaries_serve(forks->boundaries);
    forks->last_errand = time_now(forks);
}

// A fork that is finished already needs only what its verifier absorbs.
static void schedule_fork(const Forks *forks, size_t number) {
    Prover *prover = forks->prover;
    const Fork *fork = &prover->circuit->forks.items[number];
    if (forks->resumed[number])
        executor_schedule_outputs(&prover->executor, fork->first_segment, fork->last_segment);
    else
        executor_begin_segments(&prover->executor, fork->first_segment, fork->last_segment);
    schedule_advice(prover, fork->first_segment, fork->last_segment, forks->resumed[number]);
}

static void begin_transcript(Prover *prover, Arena *arena, size_t number, Bytes *sent) {
    prover->protocol = protocol_new(arena, prover->header, number, (Channel){.sent = sent});
    if (prover->masks)
        prover->protocol->messages.mask_values = prover->masks + prover->header->first_mask[number];
}

static Status prove_fork(Forks *forks, Arena *scratch, size_t number) {
    Prover *prover = forks->prover;
    const Circuit *circuit = prover->circuit;
    const Fork *fork = &circuit->forks.items[number];
    for (int s = fork->first_segment; s <= fork->last_segment; s++)
        executor_count_lookups(&prover->executor, &circuit->segments.items[s]);
    seal_advice(prover);
    Bytes *sent = arena_bytes(prover->arena);
    begin_transcript(prover, scratch, number, sent);
    fork_begin(prover->protocol, hash_public_values(prover, scratch, (int)number));
    for (int s = fork->first_segment; s <= fork->last_segment; s++) {
        TRY(prove_segment(prover, s));
        show_progress(forks, 1);
    }
    forks->results[number] = fork_end(prover->protocol, prover->arena);
    forks->parts[number] = (ProofPart){sent->items, sent->count};
    return STATUS_OK;
}

// A verifier learns this only in the closing. Nothing else checks a hiding fork's last messages.
static bool put_off_checks_hold(const Prover *prover, size_t number, CarriedValue checks) {
    Ext gap = ext_neg(checks.sent);
    for (size_t i = 0; checks.weights && i < checks.weights->count; i++)
        gap = ext_mul_add(checks.weights->values[i],
                          prover->masks[prover->header->first_mask[number] + i], gap);
    return ext_is_zero(gap);
}

// Verifying it rebuilds the claims that it leaves, and shows that it is this statement's.
static Status reread_fork(Forks *forks, Arena *scratch, size_t number) {
    Prover *prover = forks->prover;
    seal_advice(prover);
    ForkResult *result = &forks->results[number];
    REQUIRE(
        !fork_read(scratch, prover->header, number, forks->parts[number], prover->arena, result) &&
            put_off_checks_hold(prover, number, result->checks),
        CHECKPOINT_MISMATCH);
    return STATUS_OK;
}

static Status finish_fork(Forks *forks, size_t number) {
    Prover *prover = forks->prover;
    ForkRecord *record = &forks->records[number];
    record->times.received = time_now(forks);
    cluster_phase(prover->cluster, "witness");
    schedule_fork(forks, number);
    TRY(executor_run(&prover->executor));
    boundaries_offer(forks->boundaries, number);
    record->times.computed = forks->last_errand = time_now(forks);
    forks->squared_gaps = 0;
    Arena scratch = {0};
    prover->cluster->errand = (Errand){run_errand, forks};
    const Status status =
        (forks->resumed[number] ? reread_fork : prove_fork)(forks, &scratch, number);
    cluster_run_errand(prover->cluster);
    prover->cluster->errand = (Errand){0};
    arena_free(&scratch);
    executor_end_segments(&prover->executor);
    const Circuit *circuit = prover->circuit;
    const size_t next = next_own(forks, number + 1);
    if (forks->count > 1) // or else the closing opens its advice
        drop_advice(prover, next < forks->count ? circuit->forks.items[next].first_segment - 1
                                                : (int)circuit->segments.count);
    record->times.finished = time_now(forks);
    // One who asks at a random moment falls into a gap by its length, and waits for half of it.
    record->lag = forks->squared_gaps / 2 / (record->times.finished - record->times.computed);
    return status;
}

// A team that fails, or that is refused a boundary by one that has, proves no more. Only the first
// has a status to tell.
static Status finish_own_forks(Forks *forks, Range waves) {
    Status status = STATUS_OK;
    for (size_t f = next_own(forks, 0); f < forks->count; f = next_own(forks, f + 1)) {
        if (forks->placement->wave[f] - waves.first >= waves.count)
            continue;
        forks->records[f].times.started = time_now(forks);
        if (forks->across)
            cluster_phase(forks->prover->cluster, "exchange");
        if (range_end(waves) >= forks->placement->waves) // or else takers may wait for a meeting
            boundaries_await_takers(forks->boundaries, f);
        if (boundaries_fetch(forks->boundaries, f))
            status = finish_fork(forks, f);
        if (status != STATUS_OK)
            boundaries_give_up(forks->boundaries);
    }
    if (forks->across) {
        cluster_phase(forks->across, "exchange");
        cluster_meet(forks->across, (Errand){boundaries_serve, forks->boundaries});
    }
    return teams_agree(forks->across, status);
}

// ---- Telling the other teams ----

// Some boundaries are sealed by several teams, or again after a checkpoint. Were one to differ from
// its maker's, the proof would fail, and would have opened two tables under the same random
// coefficients. `roots` are those that one team knows.
static Status join_roots(Digest *known, const Digest *roots, size_t count) {
    const Digest none = {{0}};
    for (size_t i = 0; i < count; i++) {
        if (digest_equal(known[i], none))
            known[i] = roots[i];
        if (!digest_equal(roots[i], none) && !digest_equal(roots[i], known[i]))
            return FAIL(STATUS_FAILED,
                        "a commitment that was made twice came out differently, so a device is "
                        "faulty; run `tessera doctor`. Nothing more of the proof was written");
    }
    return STATUS_OK;
}

// What every team learns of a finished fork.
typedef struct {
    size_t number, bytes;
    Digest state;
    ForkRecord record;
} Report;

static void share_reports(Forks *forks, Range waves) {
    Arena arena = {0};
    Bytes *own = arena_bytes(&arena);
    for (size_t f = next_own(forks, 0); f < forks->count; f = next_own(forks, f + 1))
        if (forks->placement->wave[f] - waves.first < waves.count)
            bytes_append(
                own,
                &(Report){f, forks->parts[f].count, forks->results[f].state, forks->records[f]},
                sizeof(Report));
    const Bytes *all = cluster_collect(&arena, forks->across, own, true);
    for (size_t i = 0; i < all->count / sizeof(Report); i++) {
        const Report *report = (const Report *)all->items + i;
        forks->parts[report->number].count = report->bytes;
        forks->results[report->number].state = report->state;
        forks->records[report->number] = report->record;
    }
    arena_free(&arena);
}

// ---- The whole ----

// Gives the first team all but the closing, each fork straight into its place. A checkpoint is the
// same, with no bytes for the forks that are unfinished.
static void write_forks(const Forks *forks, Bytes *proof) {
    const Header *header = forks->prover->header;
    if (header->statement->hiding)
        bytes_append(proof, &header->roots[forks->prover->circuit->stacks.count], sizeof(Digest));
    size_t total = 0;
    for (size_t f = 0; f < forks->count; f++) {
        bytes_append(proof, &(uint64_t){forks->parts[f].count}, sizeof(uint64_t));
        total += forks->team == 0 ? forks->parts[f].count : 0;
    }
    proof->items =
        list_reserve(proof->items, &proof->capacity, proof->count + total + CLOSING_ROOM, 1);
    LIST(Parcel) parcels = {0};
    for (size_t f = 0; f < forks->count; f++) {
        const ProofPart part = forks->parts[f];
        const int maker = forks->resumed[f] ? 0 : forks->placement->team[f];
        if (forks->team == 0 && maker == 0) {
            bytes_append(proof, part.bytes, part.count);
        } else if (forks->team == 0) {
            LIST_PUSH(parcels, (Parcel){maker, false, proof->items + proof->count, part.count});
            proof->count += part.count;
        } else if (forks->team == maker) {
            LIST_PUSH(parcels, (Parcel){0, true, (void *)part.bytes, part.count});
        }
    }
    if (forks->across)
        cluster_host_trade(forks->across, parcels.items, parcels.count);
    free(parcels.items);
}

// Against those in the forks' bytes, which only the first team has.
static Status check_roots(const Forks *forks, const Bytes *written) {
    const Header *own = forks->prover->header;
    const size_t count = own->statement->circuit->stacks.count + 1, bytes = count * sizeof(Digest);
    Arena arena = {0};
    Header *shown = header_new(&arena, own->statement, NULL);
    proof_split(&arena, shown, (ProofPart){written->items, written->count});
    const Bytes roots = {(uint8_t *)own->roots, bytes};
    const Bytes *all =
        forks->across ? cluster_collect(&arena, forks->across, &roots, false) : &roots;
    Status status = STATUS_OK;
    for (size_t at = 0; at < all->count && status == STATUS_OK; at += bytes)
        status = join_roots(shown->roots, (const Digest *)(all->items + at), count);
    arena_free(&arena);
    return teams_agree(forks->across, status);
}

static Status save(const Forks *forks) {
    Bytes saved = {0};
    write_forks(forks, &saved);
    Status status = check_roots(forks, &saved);
    if (status == STATUS_OK)
        status = forks->inputs->after_part(forks->inputs->context, &saved);
    free(saved.items);
    return status;
}

// Whether the waves add to a checkpoint, and leave something to do.
static bool are_worth_saving(const Forks *forks, Range waves) {
    bool adds = false, leaves = false;
    for (size_t f = 0; f < forks->count; f++) {
        adds |= !forks->resumed[f] && forks->placement->wave[f] - waves.first < waves.count;
        leaves |= !forks->resumed[f] && forks->placement->wave[f] >= range_end(waves);
    }
    return adds && leaves;
}

// The teams meet to save a checkpoint, and otherwise only at the end. A meeting empties a crew's
// pipeline, so they take ever more waves between two, until that lasts for a while.
static Status finish_all_forks(Forks *forks) {
    const double enough_seconds = 10;
    const bool saves = forks->inputs->after_part != NULL;
    Range waves = {0, saves ? 1 : forks->placement->waves};
    while (waves.first < forks->placement->waves) {
        const double start = clock_seconds();
        TRY(finish_own_forks(forks, waves));
        if (forks->across)
            share_reports(forks, waves);
        const bool is_saved = saves && are_worth_saving(forks, waves);
        if (is_saved)
            TRY(save(forks));
        waves.first += waves.count;
        if (is_saved && forks->across) {
            const bool was_long = clock_seconds() - start > enough_seconds;
            waves.count <<=
                !cluster_any(forks->across, cluster_any(forks->prover->cluster, was_long));
        }
    }
    return STATUS_OK;
}

static Status prove_closing(Forks *forks, Bytes *proof) {
    Prover *prover = forks->prover;
    cluster_phase(prover->cluster, "closing");
    prover->lap_start = clock_seconds();
    begin_transcript(prover, prover->arena, forks->count, proof);
    closing_begin(prover->protocol, forks->results, forks->team == 0);
    prover->across = forks->across;
    const Status status = prove_checked_opening(prover);
    closing_lap(prover, CLOSING_REST);
    show_progress(forks, 1);
    return teams_agree(forks->across, status);
}

const bool *forks_in_checkpoint(Arena *arena, const Statement *statement,
                                const ProverInputs *inputs) {
    const ProofPart *parts = inputs->earlier_bytes
                                 ? proof_split(arena, header_new(arena, statement, NULL),
                                               (ProofPart){inputs->earlier, inputs->earlier_bytes})
                                 : NULL;
    bool *finished = ARENA_ALLOC(arena, bool, statement->circuit->forks.count);
    for (size_t f = 0; parts && f < statement->circuit->forks.count; f++)
        finished[f] = parts[f].count > 0;
    return finished;
}

// The saved roots are not kept: a prover opens only commitments that it has made.
static Status read_checkpoint(Forks *forks, Digest *masks_root) {
    Prover *prover = forks->prover;
    const ProverInputs *inputs = forks->inputs;
    Header *saved = header_new(prover->arena, prover->header->statement, NULL);
    forks->parts =
        proof_split(prover->arena, saved, (ProofPart){inputs->earlier, inputs->earlier_bytes});
    REQUIRE(forks->parts && forks->parts[forks->count].count == 0 &&
                memchr(forks->resumed, true, forks->count),
            CHECKPOINT_MISMATCH);
    *masks_root = saved->roots[prover->circuit->stacks.count];
    return STATUS_OK;
}

// Where a named commitment rests on the whole run, as in training, that run also yields the first
// fork and the boundaries that it starts from.
static Status begin(Forks *forks, ProverInputs *inputs, const Digest *saved_masks_root) {
    Prover *prover = forks->prover;
    bool makes_commitment = false;
    for (int id = 0; id < prover->circuit->named_stacks; id++)
        makes_commitment |= !inputs->commitments[id];
    TRY(schedule_statement(prover, inputs));
    if (makes_commitment && next_own(forks, 0) < forks->count &&
        (!forks->across || forks->placement->in_runs))
        schedule_fork(forks, next_own(forks, 0));
    Channel start = {0};
    TRY(complete_statement(prover, inputs, &start));
    header_finish(prover->header, &start);
    REQUIRE(!inputs->earlier_bytes ||
                memcmp(saved_masks_root, &prover->header->roots[prover->circuit->stacks.count],
                       sizeof(Digest)) == 0,
            CHECKPOINT_MISMATCH);
    return STATUS_OK;
}

Status prove_in_forks(Prover *prover, ProverInputs *inputs, Bytes *proof) {
    const size_t count = prover->circuit->forks.count;
    Timeline *timeline = prover->timeline;
    Forks forks = {.prover = prover,
                   .inputs = inputs,
                   .across = inputs->across,
                   .team = inputs->across ? inputs->across->rank : 0,
                   .count = count,
                   .parts = ARENA_ALLOC(prover->arena, ProofPart, count),
                   .resumed = forks_in_checkpoint(prover->arena, prover->header->statement, inputs),
                   .results = ARENA_ALLOC(prover->arena, ForkResult, count),
                   .records =
                       timeline ? timeline->forks : ARENA_ALLOC(prover->arena, ForkRecord, count)};
    Digest saved_masks_root = {{0}};
    if (inputs->earlier_bytes)
        TRY(read_checkpoint(&forks, &saved_masks_root));
    if (!inputs->placement) {
        const ForkPlaces runs =
            place_forks(prover->arena, prover->circuit,
                        (PlacementRules){inputs->across ? (size_t)inputs->across->size : 1, 1, true,
                                         forks.resumed});
        inputs->placement = arena_copy(prover->arena, &runs, sizeof runs);
    }
    forks.placement = inputs->placement;
    forks.boundaries = boundaries_new(prover, forks.across, forks.placement);
    for (size_t s = 0; s < prover->circuit->segments.count; s++) {
        const size_t fork = (size_t)prover->circuit->segments.items[s].fork;
        forks.steps += is_own(&forks, fork) && !forks.resumed[fork];
    }
    forks.steps++;
    show_progress(&forks, 0);

    const double begun = time_now(&forks);
    TRY(teams_agree(forks.across, begin(&forks, inputs, &saved_masks_root)));
    if (timeline)
        timeline->statement = time_now(&forks) - begun;
    TRY(finish_all_forks(&forks));
    ASSERT(proof->count == 0);
    write_forks(&forks, proof);
    TRY(check_roots(&forks, proof));
    const Status status = prove_closing(&forks, proof);
    proof->count = forks.team == 0 ? proof->count : 0;
    return status;
}
