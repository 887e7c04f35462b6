// The verifier: the protocol's steps in order, with nothing to send.
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "verifier/protocol/fork.h"
#include "verifier/protocol/lookups.h"
#include "verifier/protocol/opening.h"
#include "verifier/protocol/products.h"
#include "verifier/protocol/public_values.h"
#include "verifier/protocol/sumcheck.h"

static void read_lookups(Protocol *protocol) {
    Lookups lookups;
    lookups_begin(protocol, &lookups);
    lookups_sum_roots(protocol, &lookups, NULL);
    while (lookups.level < protocol_segment(protocol)->tree_height) {
        lookups_join_claims(protocol, &lookups);
        for (unsigned variable = lookups.level; variable-- > 0;)
            lookups_round(protocol, &lookups, variable, NULL);
        lookups_descend(protocol, &lookups, NULL);
    }
    lookups_end(protocol, &lookups);
}

static void read_products(Protocol *protocol, int depth) {
    Products products;
    if (!products_begin(protocol, &products, depth))
        return;
    products_send_sum(protocol, &products, NULL);
    sumcheck_read(&protocol->messages, &products.claim, products.variables,
                  products.point.coordinates);
    products_end(protocol, &products, NULL);
}

void protocol_read_masks(Protocol *protocol) {
    if (protocol->statement->hiding)
        protocol_exchange_root(protocol, protocol->mask_ledger, NULL);
}

void protocol_read_segment(Protocol *protocol, int segment) {
    protocol_begin_segment(protocol, segment);
    for (size_t stack = 0; stack < protocol->mask_ledger; stack++)
        if (protocol_commits_now(protocol, stack))
            protocol_exchange_root(protocol, stack, NULL);
    if (protocol_segment(protocol)->trees)
        read_lookups(protocol);
    equation_add_zeros(protocol);
    for (int depth = protocol_segment(protocol)->depth; depth > 0; depth--)
        read_products(protocol, depth);
    equation_post(protocol, NULL);
    opening_verify(protocol);
}

// Unread bytes would let anyone make a second valid proof out of the first.
static Status conclude(Channel *channel) {
    channel_require(channel, channel->unread_bytes == 0, "bytes trail the proof");
    ACCEPT_IF(!channel->failed_check, "%s", channel->failed_check);
    return STATUS_OK;
}

static Status read_segments(Arena *arena, const Header *header, Channel start) {
    Protocol *protocol = protocol_new(arena, header, 0, start);
    Channel *channel = protocol_channel(protocol);
    protocol_read_masks(protocol);
    for (size_t s = 0; s < protocol->circuit->segments.count && !channel->failed_check; s++)
        protocol_read_segment(protocol, (int)s);
    return conclude(channel);
}

typedef struct {
    const Header *header;
    size_t number;
    ProofPart part;
    Arena *scratch, *kept; // an arena serves one thread
    ForkResult *result;
    Status status;
    char message[STATUS_MESSAGE_BYTES];
} ForkCheck;

static Status check_fork(void *context) {
    const ForkCheck *check = context;
    const char *failed = fork_read(check->scratch, check->header, check->number, check->part,
                                   check->kept, check->result);
    ACCEPT_IF(!failed, "%s", failed);
    return STATUS_OK;
}

// The first fork that fails gives the message, whichever thread gets there first.
static Status check_forks(ForkCheck *checks, size_t count) {
    _Atomic size_t first_failed = count;
#pragma omp parallel for schedule(dynamic) if (count > 1)
    for (size_t f = 0; f < count; f++) {
        if (f > first_failed)
            continue;
        checks[f].status = guarded(check_fork, &checks[f]);
        arena_free(checks[f].scratch);
        if (checks[f].status == STATUS_OK)
            continue;
        (void)snprintf(checks[f].message, sizeof checks[f].message, "%s", status_message());
#pragma omp critical
        first_failed = min_size(first_failed, f);
    }
    return first_failed < count
               ? FAIL(checks[first_failed].status, "%s", checks[first_failed].message)
               : STATUS_OK;
}

static Status read_forks(Arena *arena, Header *header, Channel start) {
    const size_t forks = header->statement->circuit->forks.count;
    const ProofPart *parts =
        proof_split(arena, header, (ProofPart){start.unread, start.unread_bytes});
    ACCEPT_IF(parts, "the proof ends early");
    header_finish(header, &start);
    ForkResult *results = ARENA_ALLOC(arena, ForkResult, forks);
    ForkCheck *checks = ARENA_ALLOC(arena, ForkCheck, forks);
    for (size_t f = 0; f < forks; f++)
        checks[f] = (ForkCheck){.header = header,
                                .number = f,
                                .part = parts[f],
                                .scratch = arena_child(arena),
                                .kept = arena_child(arena),
                                .result = &results[f]};
    const size_t at_once = circuit_forks_at_once(header->statement->circuit);
    for (size_t first = 0; first < forks; first += at_once) {
        log_progress("checking forks", first, forks);
        TRY(check_forks(checks + first, min_size(at_once, forks - first)));
    }
    log_progress("checking forks", forks, forks);
    Protocol *closing =
        protocol_new(arena, header, forks,
                     (Channel){.unread = parts[forks].bytes, .unread_bytes = parts[forks].count});
    closing_begin(closing, results, true);
    opening_verify(closing);
    return conclude(protocol_channel(closing));
}

Status proof_verify(Arena *arena, const Statement *statement, const Digest *roots, double min_bits,
                    const uint8_t *proof, size_t proof_bytes) {
    const double bits = statement_estimate(arena, statement).bits;
    if (!(bits >= min_bits))
        return FAIL(STATUS_REJECTED, "the proof gives %.1f bits of security, and %.1f are required",
                    bits, min_bits);
    TRY(public_values_check(statement->circuit, WHOLE, true, STATUS_REJECTED));
    Header *header = header_new(arena, statement, roots);
    Channel start = {.transcript = blake2s_begin(), .unread = proof, .unread_bytes = proof_bytes};
    header_absorb_context(header, &start);
    public_values_absorb(statement->circuit, IN_HEADER,
                         public_values_hash(arena, statement->circuit, IN_HEADER, WHOLE),
                         &start.transcript);
    return statement->circuit->format->has_forks ? read_forks(arena, header, start)
                                                 : read_segments(arena, header, start);
}
