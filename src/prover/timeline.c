#include "prover/timeline.h"

#include "verifier/protocol/protocol.h"

ClosingSize closing_size(const Statement *statement) {
    const Circuit *circuit = statement->circuit;
    Arena arena = {0};
    const Header *header = header_new(&arena, statement, NULL);
    ClosingSize size = {0};
    for (size_t i = 0; i < (size_t)closed_stacks(circuit); i++) {
        size.cells += circuit->stacks.items[i].cells;
        const Code code = header_code(header, i);
        size.columns += pow2(code.lg_codeword);
        size.rows = max_size(size.rows, code.rows);
    }
    if (statement->hiding)
        size.columns += pow2(header_code(header, circuit->stacks.count).lg_codeword);
    arena_free(&arena);
    return size;
}
