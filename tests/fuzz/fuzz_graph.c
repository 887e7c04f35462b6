// A graph's text: parsed, printed and parsed again, lowered, and checked against a proof of zeros.
// Two bytes come first, and choose the claim.
#include <string.h>

#include "files/samples.h"
#include "tests/fuzz/fuzz.h"
#include "verifier/circuit/parts.h"

// Honest statements may be far larger. Under these sizes, a slow run or a large allocation is work
// that the verifier's cost leaves out.
enum { MAX_VALUES = 1 << 12, MAX_STEPS = 1 << 20, PROOF_BYTES = 1 << 18 };

// 0, 1, 2, ... suits a table or a list of indices; the scale chooses among other kinds.
static Status read_constant(void *arena, const Node *constant, const int64_t **values) {
    const size_t count = node_elements(constant);
    if (count > MAX_VALUES)
        return FAIL(STATUS_BAD_INPUT, "too large to fuzz");
    int64_t *made = ARENA_ALLOC(arena, int64_t, count);
    for (int64_t i = 0; i < (int64_t)count; i++) {
        const int64_t kinds[] = {i, 1 - i % 2, 7, ((int64_t)1 << 61) - 1 - i, (i - 1) * (1 << 30)};
        made[i] = kinds[(unsigned)constant->scale % COUNT_OF(kinds)];
    }
    *values = made;
    return STATUS_OK;
}

static void check_canonical_text(Arena *arena, const Graph *graph) {
    const char *text = graph_text(arena, graph);
    Graph again;
    fuzz_require(graph_parse(arena, text, strlen(text), read_constant, arena, &again) ==
                         STATUS_OK &&
                     digest_equal(graph_digest(arena, graph), graph_digest(arena, &again)),
                 "the canonical text is another graph");
}

static Status choose_claim(Arena *arena, const Graph *graph, uint64_t form, uint64_t sizes,
                           Claim *claim) {
    const ClaimKind kind = (ClaimKind)(form & 3);
    const bool trains = kind == CLAIM_TRAINING, option = form >> 2 & 1;
    *claim = claim_about(form >> 6 & 1 ? &FORMAT_1 : &FORMAT_2, kind, graph, (Digest){{0}},
                         (Binding){.openings = form >> 3 & 1});
    claim->bindings[ROLE_NEW_MODEL].present = trains || kind == CLAIM_RENEWAL;
    claim->segment_cells = form >> 4 & 1 ? 64 : DEFAULT_SEGMENT_CELLS;
    if (kind == CLAIM_RANGE || kind == CLAIM_RENEWAL)
        return STATUS_OK;
    claim->bindings[ROLE_DATA].present = trains || form >> 5 & 1;
    claim->samples = 1 + (sizes & 3);
    claim->batch = 1 + (sizes >> 2 & 3);
    const size_t few = 1 + (sizes >> 4 & 1), more = 1 + (sizes >> 5);
    if (graph->tokens && !trains) {
        claim->batch = 1;
        return claim_set_prompt(arena, claim, (size_t)1 << (sizes >> 2 & 7), option ? more : 0);
    }
    if (!trains)
        return option ? claim_set_prompt(arena, claim, few, more) : STATUS_OK;
    claim->labelled = true;
    claim->steps = few;
    claim->loss = option ? LOSS_CROSS_ENTROPY : LOSS_MSE;
    claim->learning_rate = 1e6 / (double)((uint64_t)1 << 7 * more);
    return STATUS_OK;
}

static void check_claim(Arena *arena, Claim *claim) {
    static const uint8_t zeros[PROOF_BYTES];
    Lowered lowered;
    if (claim_lower(arena, claim, &lowered) != STATUS_OK ||
        lowered.statement.circuit->cost.steps > MAX_STEPS ||
        nodes_elements(claim->inputs.nodes) + nodes_elements(claim->outputs.nodes) > MAX_VALUES)
        return;
    ports_allocate(arena, &claim->inputs, claim->samples);
    ports_allocate(arena, &claim->outputs, claim->samples);
    claim->continuation = claim->outputs.values[0];
    double bits = 0;
    (void)claim_verify(claim, DEFAULT_MIN_BITS, zeros, sizeof zeros, &bits);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Script script = {data, size};
    const uint64_t form = script_take(&script, 1), sizes = script_take(&script, 1);
    Graph graph;
    Claim claim;
    if (graph_parse(&arena, (const char *)script.at, script.left, read_constant, &arena, &graph) ==
        STATUS_OK) {
        check_canonical_text(&arena, &graph);
        if (choose_claim(&arena, &graph, form, sizes, &claim) == STATUS_OK)
            check_claim(&arena, &claim);
    }
    arena_free(&arena);
    return 0;
}
