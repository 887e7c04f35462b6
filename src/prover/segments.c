// A proof without forks: one transcript, through the segments in turn.
#include "base/log.h"
#include "prover/prover.h"

static void schedule_segment(Prover *prover, int segment) {
    executor_begin_segments(&prover->executor, segment, segment);
    schedule_advice(prover, segment, segment, false);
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
    const size_t masks = protocol->mask_ledger;
    REQUIRE(!channel->failed_check && !channel->unread_bytes &&
                memcmp(&prover->header->roots[masks], &protocol->ledgers[masks].root,
                       sizeof(Digest)) == 0,
            CHECKPOINT_MISMATCH);
    channel->sent = proof;
    bytes_append(proof, inputs->earlier, inputs->earlier_bytes);
    return STATUS_OK;
}

static Status commit_and_prove(Prover *prover, int segment) {
    cluster_phase(prover->cluster, "witness");
    schedule_segment(prover, segment);
    TRY(executor_run(&prover->executor));
    executor_count_lookups(&prover->executor, &prover->circuit->segments.items[segment]);
    seal_advice(prover);
    TRY(prove_segment(prover, segment));
    drop_advice(prover, segment);
    return STATUS_OK;
}

// The statement holds the outputs. So the whole circuit runs before the first challenge, and that
// run also yields the first segment's advice. If there are several teams, each makes the whole
// proof.
Status prove_in_segments(Prover *prover, ProverInputs *inputs, Bytes *proof) {
    const size_t segments = prover->circuit->segments.count;
    TRY(schedule_statement(prover, inputs));
    executor_schedule_outputs(&prover->executor, 0, (int)segments - 1);
    if (!inputs->earlier_bytes)
        schedule_segment(prover, 0);
    Channel start = {.sent = proof};
    TRY(complete_statement(prover, inputs, &start));
    Protocol *protocol = prover->protocol = protocol_new(prover->arena, prover->header, 0, start);
    protocol->messages.mask_values = prover->masks;
    int segment = 0;
    if (inputs->earlier_bytes)
        TRY(resume(prover, inputs, &segment));
    else if (protocol->statement->hiding)
        protocol_exchange_root(protocol, protocol->mask_ledger,
                               &prover->header->roots[protocol->mask_ledger]);
    for (; (size_t)segment < segments; segment++) {
        TRY(commit_and_prove(prover, segment));
        if (segments > 1 && !prover->device->dry)
            log_progress("segments", (size_t)segment + 1, segments);
        if (inputs->after_part && (size_t)segment + 1 < segments)
            TRY(inputs->after_part(inputs->context, proof));
    }
    return STATUS_OK;
}
