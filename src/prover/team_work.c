#include "prover/team_work.h"

#include <string.h>

// A trained model's root is in the header, so every team runs the whole of a training first, and
// has its boundaries from that. Forks without boundaries go in runs too, of neighbouring weights.
PlacementRules team_work_rules(const Claim *claim, const Outline *outline, size_t teams,
                               size_t least_crew, const bool *finished) {
    const bool is_divisible = circuit_is_divisible(outline->statement.circuit);
    return (PlacementRules){is_divisible ? teams : 1, least_crew, claim->kind != CLAIM_INFERENCE,
                            finished};
}

static size_t own_team(const TeamWork *work) {
    return work->teams.across ? (size_t)work->teams.across->rank : 0;
}

Status team_work_find(Arena *arena, Teams teams, const Claim *claim, Outline *outline,
                      const bool *finished, TeamWork *work) {
    const PlacementRules rules = team_work_rules(
        claim, outline, teams.across ? (size_t)teams.across->size : 1, teams.least_crew, finished);
    teams.across = rules.teams > 1 ? teams.across : NULL;
    *work = (TeamWork){arena, claim, outline, teams,
                       place_forks(arena, outline->statement.circuit, rules)};
    return teams_agree(teams.across,
                       outline_fill(outline, claim, work->placement.strands[own_team(work)]));
}

bool team_work_spreads_new(const TeamWork *work) {
    return work->teams.across && work->claim->kind != CLAIM_TRAINING;
}

Holders team_work_holders(const TeamWork *work, CommitmentId id) {
    if (!work->teams.across)
        return (Holders){work->teams.team};
    const Circuit *circuit = work->outline->lowered.statement.circuit;
    const size_t teams = work->placement.teams, tensors = circuit->stacks.items[id].tensors.count;
    bool *users = ARENA_ALLOC(work->arena, bool, tensors *teams);
    memset(users, work->claim->kind == CLAIM_TRAINING, tensors * teams);
    for (size_t f = 0; f < circuit->forks.count; f++) {
        const ForkOutline *fork = &work->outline->forks[f];
        for (const NamedTensor *use = fork->uses; use < fork->uses + fork->use_count; use++)
            if (use->stack == (uint32_t)id)
                users[use->place * teams + (size_t)work->placement.team[f]] = true;
    }
    return (Holders){work->teams.team, work->teams.across, users};
}

static Status read_strands(const Claim *claim, const Outline *outline) {
    const Range strands = outline->lowered_strands;
    const size_t first = outline->samples[strands.first].first;
    const size_t count = range_end(outline->samples[range_end(strands) - 1]) - first;
    for (size_t i = 0; claim->reads_inputs && i < claim->inputs.nodes.count; i++) {
        const Node *port = claim->inputs.nodes.at[i];
        const size_t each = node_elements(port);
        TRY(claim->data.read(claim->data.source, port, first * each, count * each,
                             claim->inputs.values[i] + first * each));
    }
    return STATUS_OK;
}

Status team_work_read_inputs(const TeamWork *work) {
    return teams_agree(work->teams.across,
                       cluster_agree(work->teams.team, read_strands(work->claim, work->outline)));
}

// It is followed by the values.
typedef struct {
    size_t port;
    Range elements;
} OutputRun;

static OutputRun find_run(const Claim *claim, const TensorInfo *output) {
    for (size_t port = 0;; port++) {
        ASSERT(port < claim->outputs.nodes.count);
        const size_t first =
            ((uintptr_t)output->as.values - (uintptr_t)claim->outputs.values[port]) /
            sizeof(int64_t);
        if (first < claim->samples * node_elements(claim->outputs.nodes.at[port]))
            return (OutputRun){port, {first, shape_elements(&output->shape)}};
    }
}

void team_work_collect_outputs(const TeamWork *work) {
    const Circuit *circuit = work->outline->lowered.statement.circuit;
    if (!work->teams.across || work->teams.team->rank > 0)
        return;
    Arena arena = {0};
    Bytes *own = arena_bytes(&arena);
    for (size_t t = 1; own_team(work) > 0 && t < circuit->tensors.count; t++) {
        const TensorInfo *info = &circuit->tensors.items[t];
        if (!tensor_is_output(info) ||
            (size_t)work->placement.team[circuit->segments.items[info->segment].fork] !=
                own_team(work))
            continue;
        const OutputRun run = find_run(work->claim, info);
        bytes_append(own, &run, sizeof run);
        bytes_append(own, info->as.values, run.elements.count * sizeof(int64_t));
    }
    const Bytes *all = cluster_collect(&arena, work->teams.across, own, false);
    for (size_t at = 0; at < all->count;) {
        const OutputRun *run = (const OutputRun *)(all->items + at);
        const size_t bytes = run->elements.count * sizeof(int64_t);
        memcpy(work->claim->outputs.values[run->port] + run->elements.first, run + 1, bytes);
        at += sizeof *run + bytes;
    }
    arena_free(&arena);
}
