// The proof as a stream, and the Fiat-Shamir transcript over it. The prover and the verifier make
// the same calls: the one writes what the other reads, and every byte is absorbed as it passes.
#pragma once

#include "base/memory.h"
#include "kernels/arith/blake2s.h"
#include "kernels/arith/extension.h"

typedef struct {
    Blake2s transcript;
    Bytes *sent; // NULL while reading
    const uint8_t *unread;
    size_t unread_bytes;
    const char *failed_check; // the first; reading goes on, with zeros once the proof runs out
} Channel;

static inline bool channel_is_reading(const Channel *channel) {
    return channel->sent == NULL;
}

// A prover checks nothing.
void channel_require(Channel *channel, bool holds, const char *check);

// Something that both sides know.
void channel_absorb(Channel *channel, const void *data, size_t bytes);
// Sends `data`, or fills it.
void channel_exchange(Channel *channel, void *data, size_t bytes);
// The same for field elements, which must be canonical.
void channel_exchange_words(Channel *channel, uint64_t *words, size_t count);
void channel_exchange_ext(Channel *channel, Ext *elements, size_t count);

// Hashes all that was absorbed; the digest starts the next message, so none serves twice.
Digest channel_squeeze(Channel *channel);
Ext channel_challenge(Channel *channel);
void channel_challenges(Channel *channel, Ext *challenges, size_t count);
// Draws `draws` positions under 2^bits, and leaves the distinct ones in order. Returns their count.
size_t channel_positions(Channel *channel, size_t *positions, size_t draws, unsigned bits);
