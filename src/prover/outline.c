#include "prover/outline.h"

#include <stdlib.h>
#include <string.h>

// ---- One fork ----

typedef struct {
    const Circuit *circuit;
    uint32_t *places; // by tensor, in its named stack
    size_t *seen_by;  // by tensor: one more than the last fork that came to it
    LIST(Tensor) waiting;
    LIST(NamedTensor) uses;
} Walk;

static void walk_open(Arena *arena, const Circuit *circuit, Walk *walk) {
    *walk = (Walk){circuit, ARENA_ALLOC(arena, uint32_t, circuit->tensors.count),
                   ARENA_ALLOC(arena, size_t, circuit->tensors.count)};
    for (int id = 0; id < circuit->named_stacks; id++)
        for (size_t i = 0; i < circuit->stacks.items[id].tensors.count; i++)
            walk->places[circuit->stacks.items[id].tensors.items[i]] = (uint32_t)i;
}

static void wait_for_segment(Walk *walk, const Segment *segment) {
    for (size_t i = 0; i < segment->zeros.count; i++)
        LIST_PUSH(walk->waiting, segment->zeros.items[i]);
    for (size_t i = 0; i < segment->lookups.count; i++) {
        LIST_PUSH(walk->waiting, segment->lookups.items[i].key);
        LIST_PUSH(walk->waiting, segment->lookups.items[i].value);
    }
    for (size_t i = 0; i < segment->tables.count; i++)
        LIST_PUSH(walk->waiting, segment->tables.items[i].values);
}

// Goes back from the fork's relations, through the hints of its advice too, as far as the
// boundaries that live in it and the named commitments.
static void find_uses(Walk *walk, size_t number, ForkSize *size) {
    const Circuit *circuit = walk->circuit;
    const Fork *fork = &circuit->forks.items[number];
    walk->uses.count = 0;
    for (int s = fork->first_segment; s <= fork->last_segment; s++)
        wait_for_segment(walk, &circuit->segments.items[s]);
    while (walk->waiting.count) {
        const Tensor tensor = walk->waiting.items[--walk->waiting.count];
        const TensorInfo *info = tensor_info(circuit, tensor);
        if (walk->seen_by[tensor] == number + 1)
            continue;
        walk->seen_by[tensor] = number + 1;
        const Stack *stack = tensor_is_committed(info) ? &circuit->stacks.items[info->stack] : NULL;
        if (stack && info->stack < circuit->named_stacks) {
            LIST_PUSH(walk->uses, (NamedTensor){(uint32_t)info->stack, walk->places[tensor]});
            size->named_cells += shape_size(&info->shape);
        } else if (!stack || stack_maker(circuit, stack) == number ||
                   !stack_lives_in(stack, fork)) {
            for (int i = 0; i < info->input_count; i++)
                LIST_PUSH(walk->waiting, info->inputs[i]);
            if (info->kind == TENSOR_REMAINDER)
                LIST_PUSH(walk->waiting, info->as.digit.source);
        }
    }
}

static ForkOutline outline_fork(Arena *arena, Walk *walk, size_t number) {
    const Circuit *circuit = walk->circuit;
    const Fork *fork = &circuit->forks.items[number];
    const Tensor first = fork_first_tensor(circuit, fork),
                 end = segment_end(circuit, fork->last_segment);
    ForkSize size = {.cells = fork->cells,
                     .segments = (uint64_t)(fork->last_segment - fork->first_segment) + 1,
                     .tensors = (uint64_t)(end - first)};
    for (Tensor t = first; t < end; t++)
        if (tensor_info(circuit, t)->kind == TENSOR_CELLS)
            size.committed += shape_size(&tensor_info(circuit, t)->shape);
    find_uses(walk, number, &size);
    return (ForkOutline){
        size, arena_copy(arena, walk->uses.items, walk->uses.count * sizeof(NamedTensor)),
        walk->uses.count};
}

static ForkOutline *outline_forks(Arena *arena, const Circuit *circuit) {
    Arena own = {0};
    Walk walk;
    walk_open(&own, circuit, &walk);
    ForkOutline *forks = ARENA_ALLOC(arena, ForkOutline, circuit->forks.count);
    for (size_t f = 0; f < circuit->forks.count; f++)
        forks[f] = outline_fork(arena, &walk, f);
    free(walk.waiting.items);
    free(walk.uses.items);
    arena_free(&own);
    return forks;
}

// ---- Some strands, as bytes ----

// Where a run of strands lies in a circuit.
typedef struct {
    Range forks, segments, stacks;
} Section;

static Section find_section(const Circuit *circuit, Range strands) {
    Section section = {.stacks.first = (size_t)circuit->named_stacks};
    for (const Fork *fork = circuit->forks.items;
         fork < circuit->forks.items + circuit->forks.count; fork++) {
        const size_t segments = (size_t)(fork->last_segment - fork->first_segment) + 1;
        if (fork->strand >= range_end(strands))
            break;
        *(fork->strand < strands.first ? &section.forks.first : &section.forks.count) += 1;
        *(fork->strand < strands.first ? &section.segments.first : &section.segments.count) +=
            segments;
    }
    for (size_t i = section.stacks.first; i < circuit->stacks.count; i++) {
        const size_t maker = stack_maker(circuit, &circuit->stacks.items[i]);
        section.stacks.first += maker < section.forks.first;
        section.stacks.count += maker >= section.forks.first && maker < range_end(section.forks);
    }
    return section;
}

// It is followed by the section's forks, segments, stacks and fork outlines, and then the uses. All
// ranks run one program, so they lie as they do in memory; their pointers mean nothing.
typedef struct {
    Section section;
    VerifierCost cost;
    size_t visits, index_entries;
} Heading;

static void describe(const Lowered *lowered, Range strands, Bytes *to) {
    const Circuit *circuit = lowered->statement.circuit;
    const Section section = find_section(circuit, strands);
    Arena arena = {0};
    const ForkOutline *forks = outline_forks(&arena, circuit) + section.forks.first;
    bytes_append(to, &(Heading){section, circuit->cost, lowered->visits, circuit->index_entries},
                 sizeof(Heading));
    bytes_append(to, circuit->forks.items + section.forks.first,
                 section.forks.count * sizeof(Fork));
    bytes_append(to, circuit->segments.items + section.segments.first,
                 section.segments.count * sizeof(Segment));
    bytes_append(to, circuit->stacks.items + section.stacks.first,
                 section.stacks.count * sizeof(Stack));
    bytes_append(to, forks, section.forks.count * sizeof *forks);
    for (size_t f = 0; f < section.forks.count; f++)
        bytes_append(to, forks[f].uses, forks[f].use_count * sizeof(NamedTensor));
    arena_free(&arena);
}

static const void *take(const uint8_t **from, size_t count, size_t size) {
    const void *taken = *from;
    *from += count * size;
    return taken;
}

static Segment bare_segment(const Segment *segment, int fork_shift) {
    return (Segment){.zeros.count = segment->zeros.count,
                     .leaf_cells = segment->leaf_cells,
                     .trees = segment->trees,
                     .tree_height = segment->tree_height,
                     .depth = segment->depth,
                     .fork = segment->fork + fork_shift};
}

static Stack bare_stack(const Stack *stack, const Format *format, int segment_shift) {
    return (Stack){.spec.format = format,
                   .cells = stack->cells,
                   .first_segment = stack->first_segment + segment_shift,
                   .last_segment = stack->last_segment + segment_shift};
}

typedef struct {
    Circuit *circuit;
    LIST(ForkOutline) forks;
    size_t visits, tensors;
} Assembly;

static void append_section(Assembly *to, const uint8_t **from) {
    Circuit *circuit = to->circuit;
    const Heading *heading = take(from, 1, sizeof *heading);
    const Section *section = &heading->section;
    const int fork_shift = (int)circuit->forks.count - (int)section->forks.first;
    const int segment_shift = (int)circuit->segments.count - (int)section->segments.first;
    const Fork *forks = take(from, section->forks.count, sizeof *forks);
    const Segment *segments = take(from, section->segments.count, sizeof *segments);
    const Stack *stacks = take(from, section->stacks.count, sizeof *stacks);
    const ForkOutline *outlines = take(from, section->forks.count, sizeof *outlines);
    for (size_t f = 0; f < section->forks.count; f++) {
        LIST_PUSH(circuit->forks,
                  (Fork){forks[f].first_segment + segment_shift,
                         forks[f].last_segment + segment_shift, forks[f].cells, forks[f].strand});
        ForkOutline outline = outlines[f];
        outline.uses = take(from, outline.use_count, sizeof *outline.uses);
        LIST_PUSH(to->forks, outline);
        to->tensors += outline.size.tensors;
    }
    for (size_t i = 0; i < section->segments.count; i++)
        LIST_PUSH(circuit->segments, bare_segment(&segments[i], fork_shift));
    for (size_t i = 0; i < section->stacks.count; i++)
        LIST_PUSH(circuit->stacks, bare_stack(&stacks[i], circuit->format, segment_shift));
    circuit->cost.steps += heading->cost.steps;
    circuit->cost.kept += heading->cost.kept;
    circuit->cost.allowed_steps += heading->cost.allowed_steps;
    circuit->cost.allowed_kept += heading->cost.allowed_kept;
    if (heading->cost.scratch > circuit->cost.scratch)
        circuit->cost.scratch = heading->cost.scratch;
    circuit->index_entries += heading->index_entries;
    to->visits += heading->visits;
}

// No rank has lowered the whole claim, so it is held to the verifier's limits here.
static Status assemble(Arena *arena, const Bytes *sections, Outline *outline) {
    const Circuit *own = outline->lowered.statement.circuit;
    Circuit *circuit = circuit_new(arena, own->format, own->segment_cells);
    circuit->forks.count = circuit->segments.count = 0;
    Assembly assembly = {circuit};
    for (int id = 0; id < own->named_stacks; id++) {
        circuit_commitment(circuit, own->stacks.items[id].spec);
        circuit->stacks.items[id].cells = own->stacks.items[id].cells;
    }
    for (const uint8_t *from = sections->items; from < sections->items + sections->count;)
        append_section(&assembly, &from);
    for (int id = 0; id < circuit->named_stacks; id++)
        circuit->stacks.items[id].last_segment = (int)circuit->segments.count - 1;
    arena_defer(arena, free, outline->forks = assembly.forks.items);
    outline->statement =
        (Statement){.circuit = circuit, .hiding = outline->lowered.statement.hiding};
    circuit_check_limits(circuit, assembly.tensors);
    REQUIRE(!circuit->refusal, "%s", circuit->refusal);
    REQUIRE(
        assembly.visits <= CLAIM_MAX_TOKEN_VISITS,
        "its tokens go through the graph in too many parts; prove fewer, or in larger segments");
    return STATUS_OK;
}

static Status lower_strands(Outline *outline, const Claim *claim, Range strands) {
    Claim part = *claim;
    part.strands = outline->lowered_strands = strands;
    outline->has_all_forks = strands.count == outline->strands;
    arena_free(outline->lowered_arena);
    return claim_lower(outline->lowered_arena, &part, &outline->lowered);
}

// The first strand has the sources too, and requests differ in more than their number.
static bool is_like_the_last(const Outline *outline, const Claim *claim, size_t strand) {
    return strand > 1 && claim->requests.count == 0 &&
           outline->samples[strand].count == outline->samples[strand - 1].count;
}

static Status describe_one_by_one(Arena *arena, Outline *outline, const Claim *claim,
                                  Bytes *sections) {
    Bytes *last = arena_bytes(arena);
    for (size_t i = 0; i < outline->strands; i++) {
        if (!is_like_the_last(outline, claim, i)) {
            TRY(lower_strands(outline, claim, (Range){i, 1}));
            last->count = 0;
            describe(&outline->lowered, outline->lowered_strands, last);
        }
        Heading *heading = (Heading *)last->items;
        for (size_t f = 0; f < heading->section.forks.count; f++)
            ((Fork *)(heading + 1))[f].strand = i;
        bytes_append(sections, last->items, last->count);
    }
    return STATUS_OK;
}

// A rank lowers what it is likely to prove. Where several have one strand, the first describes it.
static Status describe_together(Arena *arena, Cluster *peers, const Claim *claim, Outline *outline,
                                Bytes **sections) {
    const size_t rank = (size_t)peers->rank, ranks = (size_t)peers->size;
    const size_t first = rank * outline->strands / ranks;
    const Range own = {first, max_size((rank + 1) * outline->strands / ranks - first, 1)};
    TRY(cluster_agree(peers, lower_strands(outline, claim, own)));
    if (rank == 0 || (rank - 1) * outline->strands / ranks < first)
        describe(&outline->lowered, own, *sections);
    *sections = cluster_collect(arena, peers, *sections, true);
    return STATUS_OK;
}

Status outline_claim(Arena *arena, Cluster *peers, const Claim *claim, bool keeps_all,
                     Outline *outline) {
    *outline = (Outline){.lowered_arena = arena_child(arena)};
    TRY(claim_check(arena, claim));
    outline->samples = claim_strands(arena, claim, &outline->strands);
    Bytes *sections = arena_bytes(arena);
    const bool is_whole = outline->strands == 1 || (!peers && keeps_all);
    TRY(is_whole ? lower_strands(outline, claim, (Range){0, outline->strands})
        : peers  ? describe_together(arena, peers, claim, outline, &sections)
                 : describe_one_by_one(arena, outline, claim, sections));
    outline->weight_cells = outline->lowered.weight_cells;
    if (!is_whole)
        return assemble(arena, sections, outline);
    outline->statement = outline->lowered.statement;
    outline->forks = outline_forks(arena, outline->statement.circuit);
    return STATUS_OK;
}

// ---- Giving a circuit of some strands the forks of the others ----

static void free_segment(Segment *segment) {
    free(segment->zeros.items);
    free(segment->unchecked.items);
    free(segment->tables.items);
    free(segment->lookups.items);
}

static void splice_segments(Circuit *circuit, const Circuit *all, Section own, Section there) {
    Segment *old = circuit->segments.items, *segments = HOST_ALLOC(Segment, all->segments.count);
    for (size_t s = 0; s < all->segments.count; s++) {
        const size_t place = s - there.segments.first;
        segments[s] =
            place < own.segments.count ? old[own.segments.first + place] : all->segments.items[s];
        segments[s].fork = all->segments.items[s].fork;
        if (place >= own.segments.count)
            segments[s].first_tensor = s < there.segments.first
                                           ? old[own.segments.first].first_tensor
                                           : (Tensor)circuit->tensors.count;
    }
    for (size_t s = 0; s < own.segments.first; s++)
        free_segment(&old[s]);
    free(old);
    circuit->segments.items = segments;
    circuit->segments.count = circuit->segments.capacity = all->segments.count;
}

static void splice_stacks(Circuit *circuit, const Circuit *all, Section own, Section there) {
    Stack *old = circuit->stacks.items, *stacks = HOST_ALLOC(Stack, all->stacks.count + 1);
    const size_t named = (size_t)circuit->named_stacks;
    for (size_t i = 0; i < all->stacks.count; i++) {
        const size_t place = i - there.stacks.first;
        stacks[i] = i < named                  ? old[i]
                    : place < own.stacks.count ? old[own.stacks.first + place]
                                               : all->stacks.items[i];
        ASSERT(stacks[i].cells == all->stacks.items[i].cells);
        stacks[i].first_segment = all->stacks.items[i].first_segment;
        stacks[i].last_segment = all->stacks.items[i].last_segment;
        for (size_t j = 0; j < stacks[i].tensors.count; j++)
            circuit->tensors.items[stacks[i].tensors.items[j]].stack = (int)i;
    }
    for (size_t i = named; i < own.stacks.first; i++)
        free(old[i].tensors.items);
    free(old);
    circuit->stacks.items = stacks;
    circuit->stacks.count = circuit->stacks.capacity = all->stacks.count;
}

// The sources' own relations, such as the ranges of private samples, are strand 0's, and go with
// it.
static void splice(Circuit *circuit, const Circuit *all, Range strands) {
    const Section own = find_section(circuit, strands), there = find_section(all, strands);
    ASSERT(own.segments.count == there.segments.count && own.stacks.count == there.stacks.count);
    for (TensorInfo *info = circuit->tensors.items;
         info < circuit->tensors.items + circuit->tensors.count; info++)
        info->segment = (size_t)info->segment < own.segments.first
                            ? 0
                            : info->segment - (int)own.segments.first + (int)there.segments.first;
    splice_segments(circuit, all, own, there);
    splice_stacks(circuit, all, own, there);
    circuit->forks.count = 0;
    for (size_t f = 0; f < all->forks.count; f++)
        LIST_PUSH(circuit->forks, all->forks.items[f]);
}

Status outline_fill(Outline *outline, const Claim *claim, Range strands) {
    const Circuit *all = outline->statement.circuit;
    const Range had = outline->lowered_strands;
    if (strands.count && (strands.first < had.first || range_end(strands) > range_end(had)))
        TRY(lower_strands(outline, claim, strands));
    if (!outline->has_all_forks)
        splice((Circuit *)outline->lowered.statement.circuit, all, outline->lowered_strands);
    outline->has_all_forks = true;
    return STATUS_OK;
}
