// Where the decoder's weights lie: in a commitment, in its own memory, or shared out over a team.

// ranks: 2 4
#include <string.h>

#include "decoder/decoder.h"
#include "proving/proving.h"
#include "tests/support/harness.h"

enum { REQUESTS = 3, ANSWER = 5, WEIGHT_BYTES = 2 * (2 * 1001 * 576 + 61 * 576 + 576 * 1001) };

// No count of ranks divides 1,001 or 61, and a commitment holds a width of 576 in two pieces.
static const char TEXT[] = "tokens t vocabulary=61 max=16\n"
                           "weight words shape=61,576 scale=0 bits=16\n"
                           "weight left shape=1001,576 scale=0 bits=16\n"
                           "weight right shape=1001,576 scale=0 bits=16\n"
                           "weight down shape=576,1001 scale=0 bits=16\n"
                           "lookup x words t\n"
                           "linear a x left\n"
                           "linear b x right\n"
                           "sub c a b\n"
                           "rescale d c scale=-18 bits=22\n"
                           "linear e d down\n"
                           "rescale f e scale=-38 bits=22\n"
                           "linear logits f words\n"
                           "output logits logits\n";

static Status read_weight(const void *source, const Node *node, size_t first, size_t count,
                          int64_t *values) {
    (void)source;
    assert_true(first + count <= node_elements(node));
    for (size_t i = 0; i < count; i++) {
        const uint64_t mixed = (first + i + (node->index << 24)) * 0x9e3779b97f4a7c15;
        values[i] = (int64_t)((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9) >> 48;
    }
    return STATUS_OK;
}

static Claim model(void) {
    Graph *graph = ARENA_ALLOC(test_arena(), Graph, 1);
    assert_ok(graph_parse(test_arena(), TEXT, strlen(TEXT), NULL, NULL, graph));
    Claim claim = claim_about(FORMAT_LATEST, CLAIM_RANGE, graph, (Digest){{0}},
                              binding_for_budget(FORMAT_LATEST, 0));
    claim.weights = (Secrets){.read = read_weight};
    return claim;
}

// Requires the answers of one CPU that has its own weights. Gives the most memory that it took.
static size_t answer(Cluster *cluster, const Cluster *team, const Claim *claim,
                     const StoredCells *stored) {
    static const int64_t prompts[] = {5, 60, 17, 0};
    Request found[REQUESTS], expected[REQUESTS];
    for (size_t i = 0; i < REQUESTS; i++)
        found[i] = expected[i] = (Request){.prompt = {prompts + i, 2}, .max_tokens = ANSWER - i};
    Cluster oracle = cluster_alone(test_oracle());
    assert_ok(
        decoder_fill(test_arena(), &oracle, &oracle, claim, NULL, (Requests){expected, REQUESTS}));
    Device *device = cluster->device;
    const size_t held = device->peak_bytes = device->bytes_held;
    assert_ok(
        decoder_fill(test_arena(), cluster, team, claim, stored, (Requests){found, REQUESTS}));
    for (size_t i = 0; i < REQUESTS; i++) {
        assert_int_equal(found[i].answer.count, ANSWER - i);
        assert_memory_equal(found[i].answer.at, expected[i].answer.at,
                            (ANSWER - i) * sizeof(int64_t));
    }
    assert_int_not_equal(found[0].answer.at[0], found[1].answer.at[0]);
    assert_int_equal(device->bytes_held, held);
    return device->peak_bytes - held;
}

static void a_commitment_lends_its_weights(void **state) {
    (void)state;
    Arena arena = {0};
    Claim claim = model();
    Cluster alone = cluster_alone(test_device());
    Openers *openers = openers_new(&arena);
    StoredCells stored[ROLES];
    assert_ok(claim_commit(&alone, &claim, ROLE_MODEL, openers));
    openers_cells(openers, &claim, stored);
    assert_true(answer(test_cluster(), &alone, &claim, stored) < WEIGHT_BYTES / 16);
    assert_true(answer(&alone, &alone, &claim, NULL) >= WEIGHT_BYTES);
    arena_free(&arena);
}

// Four ranks make two teams.
static void ranks_share_weights_that_none_could_hold(void **state) {
    (void)state;
    const Claim claim = model();
    Cluster *cluster = test_cluster();
    const size_t capacity = cluster->device->capacity;
    cluster->device->capacity = cluster->device->bytes_held + (size_t)WEIGHT_BYTES / 10 * 9;
    const size_t taken = answer(cluster, cluster, &claim, NULL);
    cluster->device->capacity = capacity;
    assert_in_range(taken, WEIGHT_BYTES / 2, WEIGHT_BYTES / 10 * 6);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_commitment_lends_its_weights),
        ON_SEVERAL_RANKS(ranks_share_weights_that_none_could_hold),
    };
    return RUN_ON_BACKEND(tests);
}
