// A proof in forks. Each team proves its own, and all join in the closing.
#include <stdlib.h>

#include "base/log.h"
#include "prover/placement.h"
#include "prover/prover.h"
#include "verifier/published.h"

typedef struct {
    Prover *prover;
    const ProverInputs *inputs;
    Cluster *across;
    size_t count;
    const ForkPlaces *placement;
    Range own;
    // By fork.
    ProofPart *parts; // no bytes until it is finished, here or by another team
    const bool *resumed;
    ForkResult *results;
} Forks;

static Status agree(const Forks *forks, Status status) {
    return forks->across ? cluster_agree(forks->across, status) : status;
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
    for (int s = fork->first_segment; s <= fork->last_segment; s++)
        TRY(prove_segment(prover, s));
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
    cluster_phase(prover->cluster, "witness");
    schedule_fork(forks, number);
    TRY(executor_run(&prover->executor));
    Arena scratch = {0};
    const Status status =
        (forks->resumed[number] ? reread_fork : prove_fork)(forks, &scratch, number);
    arena_free(&scratch);
    executor_end_segments(&prover->executor);
    if (forks->count > 1)
        drop_advice(prover, prover->circuit->forks.items[number].last_segment);
    if (forks->count > 1 && !prover->device->dry)
        log_progress("forks", number + 1 - forks->own.first, forks->own.count);
    return status;
}

// ---- Telling the other teams ----

// Copies a field into a parcel, or with `from` out of one.
static void transfer(Bytes *to, const uint8_t **from, void *field, size_t bytes) {
    if (!from) {
        bytes_append(to, field, bytes);
        return;
    }
    memcpy(field, *from, bytes);
    *from += bytes;
}

// A fork's final state, its bytes and its outputs.
static void transfer_fork(Forks *forks, size_t number, Bytes *to, const uint8_t **from) {
    const Circuit *circuit = forks->prover->circuit;
    const Fork *fork = &circuit->forks.items[number];
    ProofPart *part = &forks->parts[number];
    transfer(to, from, &forks->results[number].state, sizeof(Digest));
    transfer(to, from, &part->count, sizeof part->count);
    if (from)
        part->bytes = ARENA_ALLOC(forks->prover->arena, uint8_t, part->count);
    transfer(to, from, (void *)part->bytes, part->count);
    for (Tensor t = fork_first_tensor(circuit, fork); t < segment_end(circuit, fork->last_segment);
         t++) {
        const TensorInfo *info = tensor_info(circuit, t);
        if (tensor_is_output(info))
            transfer(to, from, info->as.values, shape_elements(&info->shape) * sizeof(int64_t));
    }
}

// Of a team's forks, those from its `steps.first`-th on.
static Range forks_in(Range placed, Range steps) {
    const size_t skipped = min_size(steps.first, placed.count);
    return (Range){placed.first + skipped, min_size(steps.count, placed.count - skipped)};
}

static void exchange_forks(Forks *forks, Range steps) {
    Cluster *across = forks->across;
    if (!across || across->device->dry)
        return;
    cluster_phase(across, "exchange");
    Arena arena = {0};
    Bytes *parcel = arena_bytes(&arena);
    const Range own = forks_in(forks->own, steps);
    for (size_t f = own.first; f < own.first + own.count; f++)
        transfer_fork(forks, f, parcel, NULL);
    const size_t teams = (size_t)across->size;
    size_t *lengths = ARENA_ALLOC(&arena, size_t, teams), longest = 0;
    cluster_host_all_gather(across, lengths, &parcel->count, sizeof *lengths);
    for (size_t team = 0; team < teams; team++)
        longest = max_size(longest, lengths[team]);
    bytes_append(parcel, ARENA_ALLOC(&arena, uint8_t, longest - parcel->count),
                 longest - parcel->count);
    uint8_t *all = ARENA_ALLOC(&arena, uint8_t, teams * longest);
    cluster_host_all_gather(across, all, parcel->items, longest);
    for (size_t team = 0; team < teams; team++) {
        const Range theirs = forks_in(forks->placement->forks[team], steps);
        const uint8_t *from = all + team * longest;
        for (size_t f = theirs.first;
             team != (size_t)across->rank && f < theirs.first + theirs.count; f++)
            transfer_fork(forks, f, NULL, &from);
    }
    arena_free(&arena);
}

// ---- The whole ----

// All but the closing. A checkpoint is the same, with no bytes for the forks that are unfinished.
static void write_forks(const Forks *forks, Bytes *proof) {
    const Header *header = forks->prover->header;
    if (header->statement->hiding)
        bytes_append(proof, &header->roots[forks->prover->circuit->stacks.count], sizeof(Digest));
    for (size_t f = 0; f < forks->count; f++)
        bytes_append(proof, &(uint64_t){forks->parts[f].count}, sizeof(uint64_t));
    for (size_t f = 0; f < forks->count; f++)
        bytes_append(proof, forks->parts[f].bytes, forks->parts[f].count);
}

static size_t count_finished(const Forks *forks) {
    size_t finished = 0;
    for (size_t f = 0; f < forks->count; f++)
        finished += forks->parts[f].count > 0;
    return finished;
}

// A team makes again the boundaries that its first fork uses. Were one to differ from its maker's,
// the proof would fail, and would have opened two tables under the same random coefficients.
static Status check_roots(const Forks *forks, const Bytes *written) {
    const Header *own = forks->prover->header;
    Arena arena = {0};
    Header *shown = header_new(&arena, own->statement, NULL);
    proof_split(&arena, shown, (ProofPart){written->items, written->count});
    bool agrees = true;
    for (size_t i = 0; i <= own->statement->circuit->stacks.count; i++) {
        const Digest none = {{0}};
        agrees &= digest_equal(shown->roots[i], none) || digest_equal(own->roots[i], none) ||
                  digest_equal(shown->roots[i], own->roots[i]);
    }
    arena_free(&arena);
    return agree(forks,
                 agrees
                     ? STATUS_OK
                     : FAIL(STATUS_FAILED,
                            "a commitment that was made twice came out differently, so a device is "
                            "faulty; run `tessera doctor`. Nothing more of the proof was written"));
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

// The teams meet after every fork if there is a checkpoint to save, and otherwise only at the end.
static Status finish_all_forks(Forks *forks, size_t teams) {
    size_t steps = 0;
    for (size_t team = 0; team < teams; team++)
        steps = max_size(steps, forks->placement->forks[team].count);
    const size_t stride = forks->inputs->after_part ? 1 : steps;
    for (size_t step = 0; step < steps; step += stride) {
        const size_t before = count_finished(forks);
        const Range own = forks_in(forks->own, (Range){step, stride});
        Status status = STATUS_OK;
        for (size_t f = own.first; f < own.first + own.count && status == STATUS_OK; f++)
            status = finish_fork(forks, f);
        TRY(agree(forks, status));
        exchange_forks(forks, (Range){step, stride});
        const size_t finished = count_finished(forks);
        if (forks->inputs->after_part && finished > before && finished < forks->count)
            TRY(save(forks));
    }
    return STATUS_OK;
}

static Status prove_closing(Forks *forks, Bytes *proof) {
    Prover *prover = forks->prover;
    cluster_phase(prover->cluster, "closing");
    if (forks->count > 1)
        drop_advice(prover, (int)prover->circuit->segments.count);
    begin_transcript(prover, prover->arena, forks->count, proof);
    closing_begin(prover->protocol, forks->results, !forks->across || forks->across->rank == 0);
    prover->across = forks->across;
    return agree(forks, prove_checked_opening(prover));
}

// The saved roots are not kept: a prover opens only commitments that it has made.
static Status read_checkpoint(Forks *forks, Digest *masks_root) {
    Prover *prover = forks->prover;
    const ProverInputs *inputs = forks->inputs;
    Header *saved = header_new(prover->arena, prover->header->statement, NULL);
    forks->parts =
        proof_split(prover->arena, saved, (ProofPart){inputs->earlier, inputs->earlier_bytes});
    REQUIRE(forks->parts && forks->parts[forks->count].count == 0 && count_finished(forks) > 0,
            CHECKPOINT_MISMATCH);
    *masks_root = saved->roots[prover->circuit->stacks.count];
    return STATUS_OK;
}

// The run that completes the statement, in training the whole of it, also yields the first fork.
static Status begin(Forks *forks, ProverInputs *inputs, const Digest *saved_masks_root) {
    Prover *prover = forks->prover;
    TRY(schedule_statement(prover, inputs));
    if (forks->own.count)
        schedule_fork(forks, forks->own.first);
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
    if (count == 1) // the closing needs its advice, so every team makes the whole proof
        inputs->across = NULL;
    const size_t teams = inputs->across ? (size_t)inputs->across->size : 1;
    Forks forks = {.prover = prover,
                   .inputs = inputs,
                   .across = inputs->across,
                   .count = count,
                   .parts = ARENA_ALLOC(prover->arena, ProofPart, count),
                   .results = ARENA_ALLOC(prover->arena, ForkResult, count)};
    Digest saved_masks_root = {{0}};
    if (inputs->earlier_bytes)
        TRY(read_checkpoint(&forks, &saved_masks_root));
    bool *resumed = ARENA_ALLOC(prover->arena, bool, count);
    for (size_t f = 0; f < count; f++)
        resumed[f] = forks.parts[f].count > 0;
    const ForkPlaces placement = place_forks(prover->arena, prover->circuit, resumed, teams);
    forks.resumed = resumed;
    forks.placement = &placement;
    forks.own = placement.forks[inputs->across ? inputs->across->rank : 0];

    TRY(agree(&forks, begin(&forks, inputs, &saved_masks_root)));
    TRY(finish_all_forks(&forks, teams));
    ASSERT(proof->count == 0);
    write_forks(&forks, proof);
    TRY(check_roots(&forks, proof));
    return prove_closing(&forks, proof);
}
