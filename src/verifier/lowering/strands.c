// Where an inference's strands begin. That follows from the shapes alone, with nothing lowered.
#include <stdlib.h>

#include "verifier/lowering/lower.h"

// A node's elements come to about as many cells, so a strand has at least about this many forks.
enum { FORKS_PER_STRAND = 2 };

// The samples from `first` on that go through the graph together.
static Bundle bundle_at(const Claim *claim, size_t first) {
    if (claim->graph->tokens)
        return sequence_group(claim, first);
    const size_t samples = min_size(claim->batch, claim->samples - first);
    return (Bundle){samples, samples};
}

static uint64_t rows_per_strand(const Claim *claim) {
    const Nodes nodes = claim->graph->nodes;
    uint64_t elements = 0;
    for (size_t i = 0; i < nodes.count; i++)
        elements += nodes.at[i]->op->forward ? node_elements(nodes.at[i]) : 0;
    const uint64_t fork_cells = claim->fork_cells
                                    ? claim->fork_cells
                                    : claim->segment_cells * claim->format->segments_per_fork;
    return div_ceil(FORKS_PER_STRAND * fork_cells, max_size(elements, 1));
}

Range *claim_strands(Arena *arena, const Claim *claim, size_t *count) {
    const bool splits = claim->kind == CLAIM_INFERENCE && claim->format->has_forks;
    const uint64_t enough = splits ? rows_per_strand(claim) : 0;
    LIST(Range) strands = {0};
    LIST_PUSH(strands, (Range){0, splits ? 0 : claim->samples});
    for (size_t first = 0, rows = 0; splits && first < claim->samples;) {
        if (rows >= enough) {
            LIST_PUSH(strands, (Range){first, 0});
            rows = 0;
        }
        const Bundle bundle = bundle_at(claim, first);
        strands.items[strands.count - 1].count += bundle.samples;
        first += bundle.samples;
        rows += bundle.rows;
    }
    arena_defer(arena, free, strands.items);
    *count = strands.count;
    return strands.items;
}
