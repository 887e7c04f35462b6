#include "verifier/protocol/channel.h"

#include <stdlib.h>

void channel_require(Channel *channel, bool holds, const char *check) {
    if (!holds && channel_is_reading(channel) && !channel->failed_check)
        channel->failed_check = check;
}

void channel_absorb(Channel *channel, const void *data, size_t bytes) {
    blake2s_update(&channel->transcript, data, bytes);
}

void channel_exchange(Channel *channel, void *data, size_t bytes) {
    if (!channel_is_reading(channel)) {
        bytes_append(channel->sent, data, bytes);
    } else if (bytes > channel->unread_bytes) {
        channel_require(channel, false, "the proof ends early");
        memset(data, 0, bytes);
    } else if (bytes) {
        memcpy(data, channel->unread, bytes);
        channel->unread += bytes;
        channel->unread_bytes -= bytes;
    }
    channel_absorb(channel, data, bytes);
}

void channel_exchange_words(Channel *channel, uint64_t *words, size_t count) {
    channel_exchange(channel, words, count * sizeof *words);
    for (size_t i = 0; i < count; i++) {
        // x < p, or x + p would be a second encoding of x, with other challenges.
        channel_require(channel, words[i] < GL_P, "a field element is not canonical");
        words[i] = gl_canonical(words[i]);
    }
}

void channel_exchange_ext(Channel *channel, Ext *elements, size_t count) {
    for (size_t i = 0; i < count; i++)
        channel_exchange_words(channel, elements[i].c, EXT_DEGREE);
}

Digest channel_squeeze(Channel *channel) {
    const Digest digest = blake2s_end(&channel->transcript);
    channel->transcript = blake2s_begin();
    channel_absorb(channel, &digest, sizeof digest);
    return digest;
}

Ext channel_challenge(Channel *channel) {
    for (;;) {
        const Digest digest = channel_squeeze(channel);
        Ext challenge;
        memcpy(&challenge, &digest, sizeof challenge);
        if (challenge.c[0] < GL_P && challenge.c[1] < GL_P && challenge.c[2] < GL_P)
            return challenge;
    }
}

void channel_challenges(Channel *channel, Ext *challenges, size_t count) {
    for (size_t i = 0; i < count; i++)
        challenges[i] = channel_challenge(channel);
}

static int compare_positions(const void *left, const void *right) {
    const size_t a = *(const size_t *)left, b = *(const size_t *)right;
    return (a > b) - (a < b);
}

size_t channel_positions(Channel *channel, size_t *positions, size_t draws, unsigned bits) {
    Digest digest = {{0}};
    for (size_t i = 0; i < draws; i++) {
        if (i % COUNT_OF(digest.words) == 0)
            digest = channel_squeeze(channel);
        positions[i] = digest.words[i % COUNT_OF(digest.words)] & (pow2(bits) - 1);
    }
    qsort(positions, draws, sizeof *positions, compare_positions);
    size_t distinct = 0;
    for (size_t i = 0; i < draws; i++)
        if (i == 0 || positions[i] != positions[i - 1])
            positions[distinct++] = positions[i];
    return distinct;
}
