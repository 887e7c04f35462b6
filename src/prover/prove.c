// The prover: the protocol's steps in order, and the commitments' lives.
#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/random.h"
#include "kernels/proof_steps.h"
#include "prover/prover.h"
#include "verifier/protocol/public_values.h"

// A gathered round of this size costs about as much as the exchange that it saves.
enum { DEFAULT_LG_GATHER = 10 };

Seed prover_seed(const Prover *prover, const char *purpose, uint64_t number) {
    return seed_derive(&prover->seed, purpose, &number, sizeof number);
}

static bool is_advice(const Prover *prover, size_t stack) {
    return stack >= (size_t)prover->protocol->circuit->named_stacks;
}

// Schedules the advice that is live in a segment. Its seeds come later, with the statement.
static void begin_advice(Prover *prover, int segment) {
    const Circuit *circuit = prover->protocol->circuit;
    executor_begin_segment(&prover->executor, segment);
    for (size_t i = 0; i < circuit->stacks.count; i++)
        if (is_advice(prover, i) && !prover->commitments[i] &&
            circuit->stacks.items[i].first_segment <= segment &&
            circuit->stacks.items[i].last_segment >= segment)
            prover->commitments[i] = commitment_schedule(
                &prover->executor, i, prover->protocol->ledgers[i].code, (Seed){{0}});
}

// Each rank hashes a part of the public values that enter the transcript now.
static const Digest *hash_public_values(Prover *prover, int segment) {
    const Circuit *circuit = prover->protocol->circuit;
    Arena *arena = prover->protocol->segment.scratch;
    const Portion part = {(size_t)prover->cluster->rank, (size_t)prover->cluster->size};
    const size_t count = public_values_chunks(circuit, segment, part.count);
    Digest *all = ARENA_ALLOC(arena, Digest, count * part.count);
    if (count)
        cluster_host_all_gather(prover->cluster, all,
                                public_values_hash(arena, circuit, segment, part),
                                count * sizeof *all);
    return all;
}

// The header holds every named root, and in the first format the outputs. So as much of the circuit
// as those rest on runs before the first challenge, and that run also yields the first segment's
// advice. A prover that resumes needs the outputs of the segments that it reads.
static Status complete_statement(Prover *prover, ProverInputs *inputs) {
    Protocol *protocol = prover->protocol;
    const int named = protocol->circuit->named_stacks;
    cluster_phase(prover->cluster, "witness");
    StoredCells stored[CIRCUIT_MAX_COMMITMENTS];
    for (int id = 0; id < named; id++)
        stored[id] = commitment_cells(inputs->commitments[id]);
    TRY(executor_take_statement(&prover->executor, stored));
    for (int id = 0; id < named; id++) {
        if (!inputs->commitments[id])
            inputs->commitments[id] =
                commitment_schedule(&prover->executor, (size_t)id, protocol->ledgers[id].code,
                                    inputs->commitment_seeds[id]);
        prover->commitments[id] = inputs->commitments[id];
    }
    if (!protocol->circuit->format->late_outputs || inputs->earlier_bytes)
        executor_schedule_outputs(&prover->executor);
    if (!inputs->earlier_bytes)
        begin_advice(prover, 0);
    TRY(executor_run(&prover->executor));

    cluster_phase(prover->cluster, "commit");
    Digest roots[CIRCUIT_MAX_COMMITMENTS];
    for (int id = 0; id < named; id++) {
        if (!prover->commitments[id]->sealed)
            commitment_seal_cells(prover->commitments[id], NAMED_CODEWORD_BYTES);
        roots[id] = commitment_root(prover->commitments[id]);
    }
    if (!prover->device->dry)
        protocol_absorb_statement(protocol, roots, hash_public_values(prover, IN_HEADER));
    // The roots stand for every private input, so no other witness can get these masks.
    const Digest statement = blake2s_end(&protocol_channel(protocol)->transcript);
    prover->seed = seed_derive(&inputs->mask_seed, "proof", &statement, sizeof statement);
    return STATUS_OK;
}

static Ext *draw_masks(Prover *prover, size_t length) {
    const MaskCounts counts = prover->protocol->messages.capacity;
    Ext *masks = ARENA_ALLOC(prover->protocol->arena, Ext, length);
    RandomJob job = {
        .stride = 1, .rows = EXT_DEGREE, .columns = 1, .seed = prover_seed(prover, "masks", 0)};
    for (job.first = 0; job.first < mask_count(counts); job.first++) {
        job.matrix = masks[job.first].c;
        random_at(&job, 0);
    }
    masks_add_products(masks, counts);
    return masks;
}

static void commit_masks(Prover *prover) {
    Protocol *protocol = prover->protocol;
    Cluster *cluster = prover->cluster;
    const size_t length = round_up(mask_count(protocol->messages.capacity), pow2(LG_BLOCK_ALIGN));
    protocol->messages.mask_values = draw_masks(prover, length);
    Commitment *commitment =
        commitment_new(cluster, protocol->ledgers[protocol->mask_ledger].code, VALUES_EXT, length,
                       prover_seed(prover, "mask code", 0));
    const Values whole = {
        device_alloc_copy(prover->device, protocol->messages.mask_values, length * sizeof(Ext)),
        VALUES_EXT};
    share_take(cluster, commitment->table, whole, share_count(cluster, length));
    device_free(prover->device, whole.data);
    commitment_seal(commitment);
    prover->commitments[protocol->mask_ledger] = commitment;
}

static Status commit_advice(Prover *prover) {
    Protocol *protocol = prover->protocol;
    cluster_phase(prover->cluster, "witness");
    begin_advice(prover, protocol->segment.number);
    TRY(executor_run(&prover->executor));
    executor_count_lookups(&prover->executor, protocol_segment(protocol));
    if (!prover->device->dry)
        public_values_absorb(protocol->circuit, protocol->segment.number,
                             hash_public_values(prover, protocol->segment.number),
                             &protocol_channel(protocol)->transcript);
    cluster_phase(prover->cluster, "commit");
    for (size_t stack = 0; stack < protocol->mask_ledger; stack++) {
        Commitment *commitment = prover->commitments[stack];
        if (!commitment || commitment->sealed)
            continue;
        commitment->seed = prover_seed(prover, "advice", stack);
        const bool waits =
            protocol->circuit->stacks.items[stack].last_segment > protocol->segment.number + 1;
        commitment_seal_cells(commitment, waits ? WAITING_ADVICE_BYTES : NEVER_WAITS);
        if (protocol_commits_now(protocol, stack))
            protocol_exchange_root(protocol, stack, &commitment->root);
    }
    return STATUS_OK;
}

static Status prove_segment(Prover *prover, int segment) {
    Protocol *protocol = prover->protocol;
    protocol_begin_segment(protocol, segment);
    TRY(commit_advice(prover));
    cluster_phase(prover->cluster, "lookups");
    if (protocol_segment(protocol)->trees)
        prove_lookups(prover);
    cluster_phase(prover->cluster, "products");
    equation_add_zeros(protocol);
    for (int depth = protocol_segment(protocol)->depth; depth > 0; depth--)
        prove_products(prover, depth);
    cluster_phase(prover->cluster, "opening");
    (protocol->circuit->format->reduces_claims ? prove_reduced_sums : prove_claim_sums)(prover);
    prove_opening(prover);
    for (size_t stack = 0; stack < protocol->mask_ledger; stack++)
        REQUIRE(
            !prover->commitments[stack] || !prover->commitments[stack]->damaged,
            "the cells no longer give their commitment: the key or the model is damaged, or the "
            "device is faulty. Nothing of the proof was written");
    for (size_t stack = 0; stack < protocol->mask_ledger; stack++)
        if (is_advice(prover, stack) &&
            protocol->circuit->stacks.items[stack].last_segment == segment) {
            executor_forget(&prover->executor, stack);
            commitment_free(prover->commitments[stack]);
            prover->commitments[stack] = NULL;
        }
    return cluster_agree(prover->cluster, prover->executor.status ? prover->executor.status
                                                                  : device_wait(prover->device));
}

// Verifies the segments proved earlier, which rebuilds the transcript and the open claims.
static Status resume(Prover *prover, const ProverInputs *inputs, int *next_segment) {
    Protocol *protocol = prover->protocol;
    Channel *channel = protocol_channel(protocol);
    Bytes *proof = channel->sent;
    channel->sent = NULL;
    channel->unread = inputs->earlier;
    channel->unread_bytes = inputs->earlier_bytes;
    protocol_read_masks(protocol);
    while (channel->unread_bytes && !channel->failed_check &&
           (size_t)*next_segment + 1 < protocol->circuit->segments.count)
        protocol_read_segment(protocol, (*next_segment)++);
    const Commitment *masks = prover->commitments[protocol->mask_ledger];
    if (channel->failed_check || channel->unread_bytes ||
        (masks &&
         memcmp(&masks->root, &protocol->ledgers[protocol->mask_ledger].root, sizeof(Digest)) != 0))
        return FAIL(STATUS_BAD_INPUT,
                    "the checkpoint is damaged, or is that of another job, whose samples differ; "
                    "name another directory, or remove it to start again");
    channel->sent = proof;
    bytes_append(proof, inputs->earlier, inputs->earlier_bytes);
    return STATUS_OK;
}

static Status prove(Prover *prover, ProverInputs *inputs) {
    Protocol *protocol = prover->protocol;
    const size_t segments = protocol->circuit->segments.count;
    TRY(complete_statement(prover, inputs));
    if (protocol->statement->hiding)
        commit_masks(prover);
    int segment = 0;
    if (inputs->earlier_bytes)
        TRY(resume(prover, inputs, &segment));
    else if (protocol->statement->hiding)
        protocol_exchange_root(protocol, protocol->mask_ledger,
                               &prover->commitments[protocol->mask_ledger]->root);
    for (; (size_t)segment < segments; segment++) {
        TRY(prove_segment(prover, segment));
        if (segments > 1 && !prover->device->dry)
            log_progress("segments", (size_t)segment + 1, segments);
        if (inputs->after_segment && (size_t)segment + 1 < segments)
            TRY(inputs->after_segment(inputs->context, protocol_channel(protocol)->sent));
    }
    return STATUS_OK;
}

Status proof_create(Cluster *cluster, const Statement *statement, ProverInputs *inputs,
                    Bytes *proof) {
    const Circuit *circuit = statement->circuit;
    TRY(shares_check_cluster(cluster));
    for (int id = 0; id < circuit->named_stacks; id++)
        if (circuit->stacks.items[id].spec.openings && !statement->hiding)
            return FAIL(STATUS_BAD_INPUT,
                        "a proof that does not hide would leak a hiding commitment");
    Prover prover = {.cluster = cluster,
                     .device = cluster->device,
                     .commitments = HOST_ALLOC(Commitment *, circuit->stacks.count + 1),
                     .lg_gather = (unsigned)max_size(cluster->lg_size, inputs->lg_gather
                                                                           ? inputs->lg_gather
                                                                           : DEFAULT_LG_GATHER)};
    Arena arena = {0};
    prover.protocol = protocol_new(&arena, statement, (Channel){.sent = proof});
    prover.crossed = ARENA_ALLOC(&arena, Crossed *, circuit->stacks.count + 1);
    executor_open(&prover.executor, cluster, circuit);
    prover.executor.faults = inputs->faults;
    prover.executor.faults_end =
        inputs->fault_count ? inputs->faults + inputs->fault_count : inputs->faults;
    const Status status = prove(&prover, inputs);
    for (size_t i = (size_t)circuit->named_stacks; i <= circuit->stacks.count; i++)
        commitment_free(prover.commitments[i]);
    free(prover.commitments);
    executor_close(&prover.executor);
    arena_free(&arena);
    OPENSSL_cleanse(&prover.seed, sizeof prover.seed);
    return status;
}
