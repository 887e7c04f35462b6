// Where segments and forks begin.
#include "verifier/circuit/parts.h"

static Fork *current_fork(Circuit *circuit) {
    return &circuit->forks.items[circuit->forks.count - 1];
}

void circuit_set_fork_cells(Circuit *circuit, uint64_t fork_cells) {
    ASSERT(circuit->cells == 0);
    circuit->fork_cells = fork_cells;
}

void circuit_allow_cut(Circuit *circuit) {
    circuit->cut_due |=
        circuit->cells_since_cut > 0 && circuit->cells_since_cut >= circuit->segment_cells;
}

void circuit_allow_fork(Circuit *circuit, Edge edge) {
    const uint64_t cells = current_fork(circuit)->cells;
    const bool is_fresh = edge == EDGE_FRESH;
    if (!circuit->format->has_forks || cells == 0 ||
        (cells < circuit->fork_cells && (!is_fresh || circuit->fork_is_fresh)))
        return;
    circuit->cut_due = circuit->fork_due = true;
    circuit->next_fork_is_fresh |= is_fresh;
}

static void begin_segment(Circuit *circuit) {
    if (circuit->segments.count == MAX_SEGMENTS)
        circuit_refuse(circuit, "the proof would have over 2^14 segments; make them larger");
    circuit_end_segment(circuit);
    const int segment = (int)circuit->segments.count;
    if (circuit->fork_due ||
        (circuit->format->has_forks && current_fork(circuit)->cells / 2 >= circuit->fork_cells)) {
        if (circuit->forks.count == MAX_FORKS)
            circuit_refuse(circuit, "the proof would have over 2^12 forks; make them larger");
        const size_t strand = current_fork(circuit)->strand;
        LIST_PUSH(circuit->forks, (Fork){.first_segment = segment, .strand = strand});
        circuit->fork_is_fresh = circuit->next_fork_is_fresh;
    }
    current_fork(circuit)->last_segment = segment;
    LIST_PUSH(circuit->segments, (Segment){.first_tensor = (Tensor)circuit->tensors.count,
                                           .fork = (int)circuit->forks.count - 1});
    circuit->cut_due = circuit->fork_due = circuit->next_fork_is_fresh = false;
    circuit->cells_since_cut = 0;
}

// At once, so that not even a public input of the strand belongs to an earlier fork.
void circuit_begin_strand(Circuit *circuit, size_t strand) {
    if (strand == 0)
        return;
    circuit->fork_due = circuit->next_fork_is_fresh = true;
    begin_segment(circuit);
    current_fork(circuit)->strand = strand;
}

// Any other cut waits for the next cells.
void circuit_count_toward_cut(Circuit *circuit, size_t cells) {
    if (circuit->cut_due)
        begin_segment(circuit);
    circuit->cells_since_cut += cells;
    current_fork(circuit)->cells += cells;
}
