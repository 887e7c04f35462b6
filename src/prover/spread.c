// Named commitments whose cells are spread over the teams, so that none need hold, or read, them
// all.
#include <stdlib.h>

#include "cluster/peers.h"
#include "prover/commitment.h"

void spread_free(Spread *spread) {
    free(spread->stretches);
    free(spread->starts);
    *spread = (Spread){0};
}

// A tensor of the stack, and which teams use it.
typedef struct {
    size_t place;
    Range cells;
    const bool *users;
} Listed;

static int compare_listed(const void *left, const void *right) {
    const Listed *a = left, *b = right;
    return (a->cells.first > b->cells.first) - (a->cells.first < b->cells.first);
}

static Listed *list_tensors(Arena *arena, const Circuit *circuit, const Stack *stack,
                            const bool *users, size_t teams) {
    Listed *listed = ARENA_ALLOC(arena, Listed, stack->tensors.count);
    for (size_t i = 0; i < stack->tensors.count; i++) {
        const TensorInfo *info = tensor_info(circuit, stack->tensors.items[i]);
        listed[i] =
            (Listed){i, {info->offset, block_length(&(Block){info->shape})}, users + i * teams};
    }
    qsort(listed, stack->tensors.count, sizeof *listed, compare_listed);
    return listed;
}

// The user that keeps least so far; any team, for a tensor that has no user.
static int choose_keeper(const Listed *tensor, const size_t *loads, size_t teams) {
    size_t best = 0;
    for (size_t team = 1; team < teams; team++)
        if (tensor->users[team] != tensor->users[best] ? tensor->users[team]
                                                       : loads[team] < loads[best])
            best = team;
    return (int)best;
}

// Gives the length of this team's table.
static size_t lay_out(Arena *arena, Spread *spread, const Listed *listed) {
    const size_t teams = (size_t)spread->across->size;
    const int own = spread->across->rank;
    size_t *loads = ARENA_ALLOC(arena, size_t, teams), length = 0;
    for (size_t i = 0; i < spread->count; i++) {
        const int keeper = choose_keeper(&listed[i], loads, teams);
        const bool is_held = keeper == own || listed[i].users[own];
        loads[keeper] += listed[i].cells.count;
        spread->stretches[i] = (Stretch){listed[i].cells, is_held ? length : NOT_HELD, keeper};
        spread->starts[listed[i].place] = spread->stretches[i].start;
        length += is_held ? listed[i].cells.count : 0;
    }
    return length;
}

static Parcel parcel_of(const Commitment *commitment, int peer, bool is_sent, Values cells,
                        size_t count) {
    return (Parcel){peer, is_sent, cells.data,
                    share_count(commitment->cluster, count) * value_bytes(cells.type)};
}

static void send_to_users(const Commitment *commitment, const Listed *listed) {
    const Spread *spread = &commitment->spread;
    const int own = spread->across->rank;
    LIST(Parcel) parcels = {0};
    for (size_t i = 0; i < spread->count; i++) {
        const Stretch *stretch = &spread->stretches[i];
        for (int user = 0; user < spread->across->size; user++)
            if (listed[i].users[user] && (user == own) != (stretch->keeper == own))
                LIST_PUSH(parcels,
                          parcel_of(commitment, user == own ? stretch->keeper : user, user != own,
                                    commitment_cells_at(commitment, stretch->cells.first),
                                    stretch->cells.count));
    }
    cluster_trade(spread->across, parcels.items, parcels.count);
    free(parcels.items);
}

Status spread_load(Commitment *commitment, Cluster *across, const Circuit *circuit, size_t stack,
                   const bool *users) {
    Arena arena = {0};
    const size_t count = circuit->stacks.items[stack].tensors.count;
    const Listed *listed =
        list_tensors(&arena, circuit, &circuit->stacks.items[stack], users, (size_t)across->size);
    Spread *spread = &commitment->spread;
    *spread = (Spread){across, HOST_ALLOC(Stretch, count), HOST_ALLOC(size_t, count), count};
    const size_t length = lay_out(&arena, spread, listed);
    size_t *kept = ARENA_ALLOC(&arena, size_t, count);
    for (size_t i = 0; i < count; i++)
        kept[listed[i].place] =
            spread->stretches[i].keeper == across->rank ? spread->stretches[i].start : NOT_HELD;

    Executor executor;
    executor_open(&executor, commitment->cluster, circuit);
    commitment->table =
        values_zeros(commitment->cluster->device, executor_stack_type(&executor, stack),
                     share_count(commitment->cluster, max_size(length, 1)));
    executor_fill(&executor, stack, (StoredCells){commitment->table, commitment->length, kept});
    const Status status = cluster_agree(across, executor_run(&executor));
    executor_close(&executor);
    if (status == STATUS_OK)
        send_to_users(commitment, listed);
    arena_free(&arena);
    return status;
}

bool spread_holds(const Commitment *commitment, const Cluster *across, const bool *users) {
    const Spread *spread = &commitment->spread;
    bool holds = !spread->across || spread->across == across;
    for (size_t i = 0; holds && i < spread->count; i++)
        holds = spread->starts[i] != NOT_HELD ||
                !users[i * (size_t)across->size + (size_t)across->rank];
    return holds;
}

// The last that starts at or before the position.
static const Stretch *stretch_at(const Spread *spread, size_t position) {
    const Stretch *stretch = spread->stretches;
    for (size_t count = spread->count; count > 1; count -= count / 2)
        if (stretch[count / 2].cells.first <= position)
            stretch += count / 2;
    return stretch;
}

Values commitment_cells_at(const Commitment *commitment, size_t position) {
    if (commitment->spread.across) {
        const Stretch *stretch = stretch_at(&commitment->spread, position);
        ASSERT(stretch->start != NOT_HELD);
        position += stretch->start - stretch->cells.first;
    }
    return values_from(commitment->table, position >> commitment->cluster->lg_size);
}

bool commitment_next_kept(const Commitment *commitment, Range *cells) {
    const Spread *spread = &commitment->spread;
    const size_t from = range_end(*cells);
    *cells = (Range){from, spread->across ? 0 : commitment->length - from};
    for (size_t i = 0; spread->across && i < spread->count; i++) {
        const Stretch *stretch = &spread->stretches[i];
        if (stretch->cells.first < from || stretch->keeper != spread->across->rank)
            continue;
        if (cells->count == 0)
            cells->first = stretch->cells.first;
        if (stretch->cells.first == range_end(*cells))
            cells->count += stretch->cells.count;
    }
    return cells->count > 0;
}

static Range overlap(Range a, Range b) {
    const size_t first = max_size(a.first, b.first), end = min_size(range_end(a), range_end(b));
    return (Range){first, end > first ? end - first : 0};
}

Values spread_fetch(const Commitment *commitment, const Range *wanted) {
    Cluster *cluster = commitment->cluster;
    const Spread *spread = &commitment->spread;
    const int own = spread->across->rank;
    const Values cells = values_zeros(cluster->device, commitment->table.type,
                                      share_count(cluster, max_size(wanted[own].count, 1)));
    LIST(Parcel) parcels = {0};
    for (const Stretch *at = spread->stretches; at < spread->stretches + spread->count; at++)
        for (int team = 0; team < spread->across->size; team++) {
            const Range part = overlap(at->cells, wanted[team]);
            if (part.count == 0 || (team != own && at->keeper != own))
                continue;
            const Values place =
                team == own
                    ? values_from(cells, (part.first - wanted[own].first) >> cluster->lg_size)
                    : commitment_cells_at(commitment, part.first);
            const Parcel parcel = parcel_of(commitment, team == own ? at->keeper : team,
                                            team != own, place, part.count);
            if (parcel.peer == own)
                device_copy(cluster->device, parcel.memory,
                            commitment_cells_at(commitment, part.first).data, parcel.bytes);
            else
                LIST_PUSH(parcels, parcel);
        }
    cluster_trade(spread->across, parcels.items, parcels.count);
    free(parcels.items);
    return cells;
}
