#include "verifier/protocol/fork.h"

#include "verifier/protocol/public_values.h"

static bool take(ProofPart *from, void *to, size_t count) {
    if (count > from->count)
        return false;
    memcpy(to, from->bytes, count);
    *from = (ProofPart){from->bytes + count, from->count - count};
    return true;
}

ProofPart *proof_split(Arena *arena, Header *header, ProofPart proof) {
    const Circuit *circuit = header->statement->circuit;
    const size_t forks = circuit->forks.count;
    uint64_t *lengths = ARENA_ALLOC(arena, uint64_t, forks);
    if ((header->statement->hiding &&
         !take(&proof, &header->roots[circuit->stacks.count], sizeof(Digest))) ||
        !take(&proof, lengths, forks * sizeof *lengths))
        return NULL;
    ProofPart *parts = ARENA_ALLOC(arena, ProofPart, forks + 1);
    size_t stack = (size_t)circuit->named_stacks;
    for (size_t f = 0; f < forks; f++) {
        if (lengths[f] > proof.count)
            return NULL;
        ProofPart roots = parts[f] = (ProofPart){proof.bytes, lengths[f]};
        proof = (ProofPart){proof.bytes + lengths[f], proof.count - lengths[f]};
        for (; stack < circuit->stacks.count &&
               circuit->stacks.items[stack].first_segment == circuit->forks.items[f].first_segment;
             stack++)
            if (lengths[f] && !take(&roots, &header->roots[stack], sizeof(Digest)))
                return NULL;
    }
    parts[forks] = proof;
    return parts;
}

void header_finish(Header *header, Channel *channel) {
    if (header->statement->hiding)
        channel_absorb(channel, &header->roots[header->statement->circuit->stacks.count],
                       sizeof(Digest));
    header->hash = channel_squeeze(channel);
}

// The number keeps a fork from standing in for another that has the same relations.
static void begin_transcript(Protocol *protocol) {
    Channel *channel = protocol_channel(protocol);
    const uint64_t number = protocol->number;
    channel->transcript = blake2s_begin();
    channel_absorb(channel, &protocol->header->hash, sizeof(Digest));
    channel_absorb(channel, &number, sizeof number);
}

// The roots that the fork makes follow with its first segment.
void fork_begin(Protocol *protocol, const Digest *chunks) {
    const Circuit *circuit = protocol->circuit;
    Channel *channel = protocol_channel(protocol);
    begin_transcript(protocol);
    public_values_absorb(circuit, (int)protocol->number, chunks, &channel->transcript);
    for (size_t i = (size_t)circuit->named_stacks; i < circuit->stacks.count; i++)
        if (circuit->stacks.items[i].first_segment < protocol->fork->first_segment &&
            stack_lives_in(&circuit->stacks.items[i], protocol->fork))
            channel_absorb(channel, &protocol->ledgers[i].root, sizeof(Digest));
}

ForkResult fork_end(Protocol *protocol, Arena *kept) {
    Messages *messages = &protocol->messages;
    const size_t masks = mask_count(messages->capacity);
    ForkResult result = {0};
    for (int id = 0; id < closed_stacks(protocol->circuit); id++) {
        const Ledger *ledger = &protocol->ledgers[id];
        const size_t count = result.closed[id].count = ledger->claims.count;
        TensorClaim *claims = result.closed[id].claims = ARENA_ALLOC(kept, TensorClaim, count);
        for (size_t i = 0; i < count; i++) {
            claims[i] = ledger->claims.items[i];
            for (int axis = 0; axis < claims[i].form.rank; axis++)
                claims[i].form.axes[axis] =
                    vector_keep(kept, claims[i].form.axes[axis],
                                !channel_is_reading(protocol_channel(protocol)));
        }
        CarriedValue *sum = &result.closed[id].sum;
        *sum = (CarriedValue){ledger->sum.sent, ledger->sum.masks ? vector_new(kept, masks) : NULL};
        if (sum->weights)
            affine_weights(messages, ledger->sum, sum->weights->values);
    }
    if (protocol->statement->hiding) {
        result.checks.weights = vector_new(kept, masks);
        result.checks.sent = messages_settle(messages, result.checks.weights->values);
    }
    result.state = channel_squeeze(protocol_channel(protocol));
    return result;
}

const char *fork_read(Arena *arena, const Header *header, size_t number, ProofPart part,
                      Arena *kept, ForkResult *result) {
    Protocol *protocol = protocol_new(arena, header, number,
                                      (Channel){.unread = part.bytes, .unread_bytes = part.count});
    Channel *channel = protocol_channel(protocol);
    fork_begin(protocol, public_values_hash(arena, protocol->circuit, (int)number, WHOLE));
    for (int s = protocol->fork->first_segment;
         s <= protocol->fork->last_segment && !channel->failed_check; s++)
        protocol_read_segment(protocol, s);
    if (!channel->failed_check)
        *result = fork_end(protocol, kept);
    channel_require(channel, channel->unread_bytes == 0, "bytes trail a fork");
    return channel->failed_check;
}

// Nothing is summed across forks before this challenge, or one fork's free value could cancel
// another's error. A false claim survives for at most as many challenges as there are forks.
void closing_begin(Protocol *protocol, const ForkResult *forks, bool has_own_checks) {
    const Circuit *circuit = protocol->circuit;
    Channel *channel = protocol_channel(protocol);
    begin_transcript(protocol);
    for (size_t f = 0; f < circuit->forks.count; f++)
        channel_absorb(channel, &forks[f].state, sizeof(Digest));
    Closing *closing = ARENA_ALLOC(protocol->arena, Closing, 1);
    *closing = (Closing){
        .forks = forks, .challenge = channel_challenge(channel), .has_own_checks = has_own_checks};
    protocol->closing = closing;
    for (int id = 0; id < closed_stacks(circuit); id++) {
        Ledger *ledger = &protocol->ledgers[id];
        Ext power = ext_of(1), sent = ext_of(0);
        for (size_t f = 0; f < circuit->forks.count; f++) {
            power = ext_mul(power, closing->challenge);
            sent = ext_mul_add(power, forks[f].closed[id].sum.sent, sent);
            for (size_t i = 0; i < forks[f].closed[id].count; i++) {
                TensorClaim claim = forks[f].closed[id].claims[i];
                claim.form.scale = ext_mul(claim.form.scale, power);
                LIST_PUSH(ledger->claims, claim);
            }
        }
        ledger->sum = message_import(&protocol->messages, sent, &closing->imports[id]);
    }
}

static void claim_masks(Protocol *protocol, size_t fork, Ext scale, Vector *weights) {
    if (weights)
        LIST_PUSH(protocol->ledgers[protocol->mask_ledger].claims,
                  (TensorClaim){.offset = protocol->header->first_mask[fork],
                                .form = {.scale = scale, .rank = 1, .axes = {weights}}});
}

// An import's weight moves to the masks that it stood for. Fork f's own checks join with the power
// f + 1 of a challenge that is drawn after every masked message, the closing's included.
void closing_join_masks(Protocol *protocol, Vector *weights) {
    const Circuit *circuit = protocol->circuit;
    const Closing *closing = protocol->closing;
    Ext *sum = &protocol->ledgers[protocol->mask_ledger].sum.sent;
    const Ext challenge = channel_challenge(protocol_channel(protocol));
    Ext power = ext_of(1), claims_power = ext_of(1);
    for (size_t f = 0; f < circuit->forks.count; f++) {
        const ForkResult *fork = &closing->forks[f];
        power = ext_mul(power, challenge);
        claims_power = ext_mul(claims_power, closing->challenge);
        *sum = ext_mul_add(power, fork->checks.sent, *sum);
        claim_masks(protocol, f, power, fork->checks.weights);
        for (int id = 0; id < closed_stacks(circuit); id++)
            claim_masks(protocol, f, ext_mul(weights->values[closing->imports[id]], claims_power),
                        fork->closed[id].sum.weights);
    }
    for (int id = 0; id < closed_stacks(circuit); id++)
        weights->values[closing->imports[id]] = ext_of(0);
    if (!closing->has_own_checks)
        memset(weights->values, 0, weights->count * sizeof *weights->values);
}
