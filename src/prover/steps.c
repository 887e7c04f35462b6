// The steps that every proof takes, and the lives of its commitments.
#include <stdlib.h>

#include "base/log.h"
#include "base/random.h"
#include "cluster/peers.h"
#include "kernels/proof_steps.h"
#include "prover/prover.h"
#include "verifier/protocol/public_values.h"

Seed prover_seed(const Prover *prover, const char *purpose, uint64_t number) {
    return seed_derive(&prover->seed, purpose, &number, sizeof number);
}

void closing_lap(Prover *prover, ClosingPart part) {
    if (!prover->timeline || prover->protocol->fork)
        return;
    (void)device_wait(prover->device); // a failure stays on the device
    const double now = clock_seconds();
    prover->timeline->closing[part] += now - prover->lap_start;
    prover->lap_start = now;
}

const Digest *hash_public_values(Prover *prover, Arena *arena, int fork) {
    const Portion part = {(size_t)prover->cluster->rank, (size_t)prover->cluster->size};
    const size_t count = public_values_chunks(prover->circuit, fork, part.count);
    Digest *all = ARENA_ALLOC(arena, Digest, count * part.count);
    if (count && !prover->device->dry)
        cluster_host_all_gather(prover->cluster, all,
                                public_values_hash(arena, prover->circuit, fork, part),
                                count * sizeof *all);
    return all;
}

Status schedule_statement(Prover *prover, ProverInputs *inputs) {
    const int named = prover->circuit->named_stacks;
    cluster_phase(prover->cluster, "witness");
    StoredCells stored[CIRCUIT_MAX_COMMITMENTS];
    for (int id = 0; id < named; id++)
        stored[id] = commitment_cells(inputs->commitments[id]);
    TRY(teams_agree(inputs->across, executor_take_statement(&prover->executor, stored)));
    for (int id = 0; id < named; id++) {
        if (!inputs->commitments[id])
            inputs->commitments[id] = commitment_schedule(&prover->executor, (size_t)id,
                                                          header_code(prover->header, (size_t)id),
                                                          inputs->commitment_seeds[id]);
        prover->commitments[id] = inputs->commitments[id];
    }
    executor_schedule_notes(&prover->executor);
    return STATUS_OK;
}

// Every transcript has a range of its own, with its own products.
static void draw_masks(const Prover *prover, size_t number, Ext *masks) {
    const MaskCounts counts = count_masks(prover->circuit, number);
    const size_t first = prover->header->first_mask[number], count = mask_count(counts);
    const Seed seed = prover_seed(prover, "masks", 0);
#pragma omp parallel for if (count > 1 << 12)
    for (size_t i = first; i < first + count; i++)
        random_at(&(RandomJob){.matrix = masks[i].c,
                               .stride = 1,
                               .rows = EXT_DEGREE,
                               .columns = 1,
                               .first = i,
                               .seed = seed},
                  0);
    masks_add_products(masks + first, counts);
}

// This rank's share of a table that has the masks of its team's forks. The closing's count as the
// first team's.
static void fill_masks(Prover *prover, const ProverInputs *inputs, Commitment *commitment) {
    const Header *header = prover->header;
    const size_t forks = prover->circuit->forks.count;
    const int own = inputs->across ? inputs->across->rank : 0;
    Ext *masks = ARENA_ALLOC(prover->arena, Ext, commitment->length);
    const Values whole = values_zeros(prover->device, VALUES_EXT, commitment->length);
    for (size_t number = 0;
         !prover->device->dry && header->first_mask[number] < header_mask_count(header); number++) {
        const int team = inputs->across && number < forks ? inputs->placement->team[number] : 0;
        const size_t first = header->first_mask[number];
        if (team == own || number == forks)
            draw_masks(prover, number, masks);
        if (team == own)
            device_copy(prover->device, values_from(whole, first).data, masks + first,
                        mask_count(count_masks(prover->circuit, number)) * sizeof *masks);
    }
    share_take(prover->cluster, commitment->table, whole,
               share_count(prover->cluster, commitment->length));
    device_free(prover->device, whole.data);
    prover->masks = masks;
}

// With more, the masks' codeword would take the forks' room, so its opening makes it again.
enum { FEW_FORKS = 16 };

static void commit_masks(Prover *prover, const ProverInputs *inputs) {
    Cluster *cluster = prover->cluster;
    const size_t ledger = prover->circuit->stacks.count;
    const size_t length = round_up(header_mask_count(prover->header), pow2(LG_BLOCK_ALIGN));
    Commitment *commitment =
        commitment_new(cluster, header_code(prover->header, ledger), VALUES_EXT, length,
                       prover_seed(prover, "mask code", 0));
    fill_masks(prover, inputs, commitment);
    values_sum_over(inputs->across, commitment->table, share_count(cluster, length));
    commitment_seal(commitment);
    if (prover->circuit->forks.count > FEW_FORKS)
        commitment_drop_codeword(commitment);
    prover->commitments[ledger] = commitment;
    prover->header->roots[ledger] = commitment->root;
}

// The first team of each crew has the public values of the crew's strands, and tells the others.
static void absorb_public_values(Prover *prover, const ProverInputs *inputs, Channel *channel) {
    const Circuit *circuit = prover->circuit;
    const bool is_shared = inputs->across && !inputs->placement->in_runs;
    Range told = {0, SIZE_MAX};
    if (is_shared) {
        const Range *own = &inputs->placement->strands[inputs->across->rank];
        told = inputs->across->rank == 0 || range_end(own[-1]) <= own->first ? *own : (Range){0};
    }
    Arena arena = {0};
    const Digest *chunks = hash_public_values(prover, &arena, IN_HEADER);
    Bytes *digests = arena_bytes(&arena);
    Digest digest;
    for (Tensor t = 1; (size_t)t < circuit->tensors.count; t++) {
        const Segment *segment = &circuit->segments.items[tensor_info(circuit, t)->segment];
        if (public_values_digest(circuit, IN_HEADER, t, &chunks, &digest) &&
            circuit->forks.items[segment->fork].strand - told.first < told.count)
            bytes_append(digests, &digest, sizeof digest);
    }
    if (is_shared)
        digests = cluster_collect(&arena, inputs->across, digests, true);
    if (digests->count)
        blake2s_update(&channel->transcript, digests->items, digests->count);
    arena_free(&arena);
}

Status complete_statement(Prover *prover, const ProverInputs *inputs, Channel *channel) {
    TRY(teams_agree(inputs->across, executor_run(&prover->executor)));
    cluster_phase(prover->cluster, "commit");
    for (int id = 0; id < prover->circuit->named_stacks; id++) {
        if (!prover->commitments[id]->sealed)
            commitment_seal_cells(prover->commitments[id], NAMED_CODEWORD_BYTES);
        prover->header->roots[id] = commitment_root(prover->commitments[id]);
    }
    channel->transcript = blake2s_begin();
    header_absorb_context(prover->header, channel);
    absorb_public_values(prover, inputs, channel);
    // The roots stand for every private input, so no other witness can get these masks.
    const Digest statement = blake2s_end(&channel->transcript);
    prover->seed = seed_derive(&inputs->mask_seed, "proof", &statement, sizeof statement);
    if (prover->header->statement->hiding)
        commit_masks(prover, inputs);
    return STATUS_OK;
}

// Its seeds come later, with the statement.
void schedule_advice(Prover *prover, int first, int last, bool only_boundaries) {
    const Circuit *circuit = prover->circuit;
    const Fork now = {.first_segment = first, .last_segment = last};
    for (size_t i = (size_t)circuit->named_stacks; i < circuit->stacks.count; i++) {
        const Stack *stack = &circuit->stacks.items[i];
        const bool is_own = stack->first_segment >= first && stack->last_segment <= last;
        if (!prover->commitments[i] && stack_lives_in(stack, &now) && !(only_boundaries && is_own))
            prover->commitments[i] = commitment_schedule(
                &prover->executor, i, header_code(prover->header, i), (Seed){{0}});
    }
}

// A codeword is kept through one more segment, at most.
void seal_advice(Prover *prover) {
    const Circuit *circuit = prover->circuit;
    cluster_phase(prover->cluster, "commit");
    for (size_t i = (size_t)circuit->named_stacks; i < circuit->stacks.count; i++) {
        Commitment *commitment = prover->commitments[i];
        const Stack *stack = &circuit->stacks.items[i];
        if (!commitment || commitment->sealed)
            continue;
        commitment->seed = prover_seed(prover, "advice", i);
        commitment_seal_cells(commitment, stack->last_segment > stack->first_segment + 1
                                              ? NAMED_CODEWORD_BYTES
                                              : NEVER_WAITS);
        prover->header->roots[i] = commitment->root;
    }
}

void drop_advice(Prover *prover, int segment) {
    const Circuit *circuit = prover->circuit;
    for (size_t i = (size_t)circuit->named_stacks; i < circuit->stacks.count; i++)
        if (prover->commitments[i] && circuit->stacks.items[i].last_segment <= segment) {
            executor_forget(&prover->executor, i);
            commitment_free(prover->commitments[i]);
            prover->commitments[i] = NULL;
        }
}

Status prove_checked_opening(Prover *prover) {
    prove_opening(prover);
    for (size_t stack = 0; stack < prover->circuit->stacks.count; stack++)
        REQUIRE(
            !prover->commitments[stack] || !prover->commitments[stack]->damaged,
            "the cells no longer give their commitment: the key or the model is damaged, or the "
            "device is faulty. Nothing of the proof was written");
    return cluster_agree(prover->cluster, prover->executor.status ? prover->executor.status
                                                                  : device_wait(prover->device));
}

Status prove_segment(Prover *prover, int segment) {
    Protocol *protocol = prover->protocol;
    cluster_run_errand(prover->cluster);
    protocol_begin_segment(protocol, segment);
    for (size_t stack = 0; stack < protocol->mask_ledger; stack++)
        if (protocol_commits_now(protocol, stack))
            protocol_exchange_root(protocol, stack, &prover->commitments[stack]->root);
    cluster_phase(prover->cluster, "lookups");
    if (protocol_segment(protocol)->trees)
        prove_lookups(prover);
    cluster_phase(prover->cluster, "products");
    cluster_run_errand(prover->cluster);
    equation_add_zeros(protocol);
    for (int depth = protocol_segment(protocol)->depth; depth > 0; depth--)
        prove_products(prover, depth);
    cluster_phase(prover->cluster, "opening");
    cluster_run_errand(prover->cluster);
    (protocol->circuit->format->reduces_claims ? prove_reduced_sums : prove_claim_sums)(prover);
    return prove_checked_opening(prover);
}
