#include "prover/boundaries.h"

#include <stdlib.h>

// A notice's words. Every question gets one answer, so no notice is left over when the teams meet.
enum { KIND, STACK, FORK };
typedef enum { NO_ANSWER, WANTED, NOT_WANTED, COMING, NOT_COMING } NoticeKind;

typedef struct {
    Values copy; // while other teams have yet to take it
    size_t takers;
    bool is_asked_for; // by this team
} Passed;

struct Boundaries {
    Prover *prover;
    Cluster *across;
    const ForkPlaces *placement;
    Passed *stacks;
    LIST(Notice) questions;
    size_t waiting_fork; // SIZE_MAX unless this rank is waiting for an answer
    NoticeKind answer;
    size_t oldest_strand; // that may still have offers, while this rank waits for takers
    bool has_given_up;
};

static void withdraw(Boundaries *boundaries, size_t stack) {
    device_free(boundaries->prover->device, boundaries->stacks[stack].copy.data);
    boundaries->stacks[stack].copy.data = NULL;
}

static void free_boundaries(void *object) {
    Boundaries *boundaries = object;
    for (size_t i = 0; i < boundaries->prover->circuit->stacks.count; i++)
        withdraw(boundaries, i);
    free(boundaries->questions.items);
}

Boundaries *boundaries_new(Prover *prover, Cluster *across, const ForkPlaces *placement) {
    const Circuit *circuit = prover->circuit;
    Boundaries *boundaries = ARENA_ALLOC(prover->arena, Boundaries, 1);
    *boundaries = (Boundaries){.prover = prover,
                               .across = placement->in_runs ? NULL : across,
                               .placement = placement,
                               .stacks = ARENA_ALLOC(prover->arena, Passed, circuit->stacks.count),
                               .waiting_fork = SIZE_MAX};
    arena_defer(prover->arena, free_boundaries, boundaries);
    size_t *counted =
        ARENA_ALLOC(prover->arena, size_t, placement->teams); // its last stack, plus 1
    for (size_t i = (size_t)circuit->named_stacks; boundaries->across && i < circuit->stacks.count;
         i++) {
        const Stack *stack = &circuit->stacks.items[i];
        const size_t maker = stack_maker(circuit, stack);
        for (size_t f = maker; f < maker + stack_forks(circuit, stack); f++) {
            boundaries->stacks[i].takers += f > maker && counted[placement->team[f]] != i + 1;
            counted[placement->team[f]] = i + 1;
        }
    }
    return boundaries;
}

static size_t share_bytes(const Prover *prover, size_t stack, ValueType type) {
    return share_count(prover->cluster, prover->circuit->stacks.items[stack].cells) *
           value_bytes(type);
}

static void move(const Boundaries *boundaries, int peer, bool is_sent, size_t stack, Values cells) {
    cluster_trade(
        boundaries->across,
        &(Parcel){peer, is_sent, cells.data, share_bytes(boundaries->prover, stack, cells.type)},
        1);
}

// Two ranks that sent to each other at once would both wait for ever. So one that is waiting itself
// sends only for an earlier fork than its own. The earliest fork that waits is always served.
static bool answer(Boundaries *boundaries, Notice question) {
    const size_t stack = question.words[STACK];
    Passed *passed = &boundaries->stacks[stack];
    const bool sends = question.words[KIND] == WANTED && !boundaries->has_given_up;
    if (sends && (!passed->copy.data || question.words[FORK] > boundaries->waiting_fork))
        return false;
    cluster_notify(boundaries->across, (Notice){question.peer, {sends ? COMING : NOT_COMING}});
    if (sends)
        move(boundaries, question.peer, true, stack, passed->copy);
    if (--passed->takers == 0)
        withdraw(boundaries, stack);
    return true;
}

void boundaries_serve(void *context) {
    Boundaries *boundaries = context;
    if (!boundaries->across || !boundaries->across->transport)
        return;
    for (Notice notice; cluster_take_notice(boundaries->across, &notice);)
        if (notice.words[KIND] >= COMING)
            boundaries->answer = (NoticeKind)notice.words[KIND];
        else
            LIST_PUSH(boundaries->questions, notice);
    size_t open = 0;
    for (size_t i = 0; i < boundaries->questions.count; i++)
        if (!answer(boundaries, boundaries->questions.items[i]))
            boundaries->questions.items[open++] = boundaries->questions.items[i];
    boundaries->questions.count = open;
}

static bool is_answered(void *context) {
    boundaries_serve(context);
    return ((Boundaries *)context)->answer != NO_ANSWER;
}

static bool ask(Boundaries *boundaries, int maker, size_t stack, size_t fork) {
    if (!boundaries->across->transport) // a dry run
        return true;
    boundaries->answer = NO_ANSWER;
    boundaries->waiting_fork = fork;
    cluster_notify(boundaries->across,
                   (Notice){maker, {boundaries->has_given_up ? NOT_WANTED : WANTED, stack, fork}});
    cluster_poll(boundaries->across, is_answered, boundaries);
    boundaries->waiting_fork = SIZE_MAX;
    return boundaries->answer == COMING;
}

static void receive(const Boundaries *boundaries, int maker, size_t stack) {
    Prover *prover = boundaries->prover;
    Commitment *commitment = prover->commitments[stack] =
        commitment_new(prover->cluster, header_code(prover->header, stack),
                       executor_stack_type(&prover->executor, stack),
                       prover->circuit->stacks.items[stack].cells, (Seed){{0}});
    move(boundaries, maker, false, stack, commitment->table);
    executor_take(&prover->executor, stack, commitment_cells(commitment));
}

// A rank goes on serving until its whole team has its shares. Were it to wait in the team's next
// collective instead, two teams could each hold up a rank of the other.
bool boundaries_fetch(Boundaries *boundaries, size_t fork) {
    Prover *prover = boundaries->prover;
    const Circuit *circuit = prover->circuit;
    bool has_asked = false;
    for (size_t i = (size_t)circuit->named_stacks; boundaries->across && i < circuit->stacks.count;
         i++) {
        const Stack *stack = &circuit->stacks.items[i];
        const int maker = boundaries->placement->team[stack_maker(circuit, stack)];
        if (maker == boundaries->across->rank || boundaries->stacks[i].is_asked_for ||
            !stack_lives_in(stack, &circuit->forks.items[fork]))
            continue;
        has_asked = boundaries->stacks[i].is_asked_for = true;
        if (ask(boundaries, maker, i, fork))
            receive(boundaries, maker, i);
        else
            boundaries_give_up(boundaries);
    }
    if (has_asked) {
        cluster_meet(prover->cluster, (Errand){boundaries_serve, boundaries});
        boundaries->has_given_up = cluster_any(prover->cluster, boundaries->has_given_up);
    }
    return !boundaries->has_given_up;
}

void boundaries_offer(Boundaries *boundaries, size_t fork) {
    Prover *prover = boundaries->prover;
    const Circuit *circuit = prover->circuit;
    for (size_t i = (size_t)circuit->named_stacks; i < circuit->stacks.count; i++) {
        if (!boundaries->stacks[i].takers ||
            stack_maker(circuit, &circuit->stacks.items[i]) != fork)
            continue;
        const Values cells = prover->commitments[i]->table;
        boundaries->stacks[i].copy = (Values){
            device_alloc_copy(prover->device, cells.data, share_bytes(prover, i, cells.type)),
            cells.type};
        if (!boundaries->across->transport) // nobody will ask, so a dry run counts it here
            boundaries->across->counters.bytes_sent +=
                boundaries->stacks[i].takers * share_bytes(prover, i, cells.type);
    }
    boundaries_serve(boundaries);
}

// In a dry run, the offers are taken as late as they can be.
static bool old_offers_are_taken(void *context) {
    Boundaries *boundaries = context;
    const Circuit *circuit = boundaries->prover->circuit;
    boundaries_serve(boundaries);
    for (size_t i = (size_t)circuit->named_stacks; i < circuit->stacks.count; i++) {
        if (circuit->forks.items[stack_maker(circuit, &circuit->stacks.items[i])].strand >=
            boundaries->oldest_strand)
            break;
        if (boundaries->stacks[i].copy.data && boundaries->across->transport)
            return false;
        withdraw(boundaries, i);
    }
    return true;
}

void boundaries_await_takers(Boundaries *boundaries, size_t fork) {
    const Fork *own = &boundaries->prover->circuit->forks.items[fork];
    if (!boundaries->across || own->strand <= boundaries->oldest_strand + 1)
        return;
    boundaries->oldest_strand = own->strand - 1;
    cluster_poll(boundaries->across, old_offers_are_taken, boundaries);
    cluster_meet(boundaries->prover->cluster, (Errand){boundaries_serve, boundaries});
}

void boundaries_give_up(Boundaries *boundaries) {
    boundaries->has_given_up = true;
}
