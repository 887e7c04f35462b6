#include "verifier/private_prompt.h"

static Blake2s begin_hash(const char *purpose, const void *key) {
    _Static_assert(SALT_BYTES == sizeof(Digest), "a salt is hashed as a digest is");
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, purpose, strlen(purpose));
    blake2s_update(&hash, key, sizeof(Digest));
    return hash;
}

static Digest derive(const char *purpose, Digest key, const uint64_t *numbers, size_t count) {
    Blake2s hash = begin_hash(purpose, &key);
    blake2s_update(&hash, numbers, count * sizeof *numbers);
    return blake2s_end(&hash);
}

// A difference of two tokens has at most lg V - 1 factors of 2, which leaves each tag 33 bits.
int prompt_tag_bits(const Graph *graph) {
    return (int)lg_ceil((uint64_t)graph->tokens->attributes.vocabulary) + 32;
}

static int64_t word_of(const Claim *claim, Digest digest) {
    return (int64_t)((uint64_t)digest.words[1] << 32 | digest.words[0]) >>
           (64 - prompt_tag_bits(claim->graph));
}

static Digest secret_of(const Claim *claim, size_t number, const Request *held) {
    const uint64_t numbers[] = {number, held->prompt.count};
    Blake2s hash = begin_hash("tessera prompt secret 2", held->salt);
    blake2s_update(&hash, &claim->nonce, sizeof claim->nonce);
    blake2s_update(&hash, numbers, sizeof numbers);
    blake2s_update(&hash, held->prompt.at, held->prompt.count * sizeof(int64_t));
    return blake2s_end(&hash);
}

Digest prompt_seal(const Claim *claim, size_t number, const Request *held) {
    return derive("tessera prompt seal 2", secret_of(claim, number, held), NULL, 0);
}

void prompt_pads(const Claim *claim, size_t number, const Request *held,
                 int64_t pads[PROMPT_TAGS]) {
    const Digest secret = secret_of(claim, number, held);
    for (uint64_t k = 0; k < PROMPT_TAGS; k++)
        pads[k] = word_of(claim, derive("tessera prompt pad 2", secret, &k, 1));
}

// It covers all that says which cells a prompt is, and which prompt its holder has.
Digest prompts_challenge(const Claim *claim) {
    const Binding *data = &claim->bindings[ROLE_DATA];
    const Digest requests = requests_digest(claim->requests, claim->within, claim->nonce);
    const uint64_t code[] = {data->openings, claim_commitment_format(claim, ROLE_DATA)->version};
    Blake2s hash = begin_hash("tessera prompt challenge 2", &requests);
    blake2s_update(&hash, &claim->subject, sizeof claim->subject);
    blake2s_update(&hash, &data->root, sizeof data->root);
    blake2s_update(&hash, code, sizeof code);
    return blake2s_end(&hash);
}

int64_t *prompt_coefficients(Arena *arena, const Claim *claim, Digest challenge, size_t number) {
    const size_t length = claim->requests.at[number].prompt.count;
    int64_t *rows = ARENA_ALLOC(arena, int64_t, PROMPT_TAGS * length);
    for (size_t i = 0; i < PROMPT_TAGS * length; i++)
        rows[i] = word_of(claim, derive("tessera prompt row 2", challenge,
                                        (uint64_t[]){number, i / length, i % length}, 3));
    return rows;
}

void prompt_tags(const Claim *claim, Digest challenge, size_t number, const Request *held,
                 int64_t tags[PROMPT_TAGS]) {
    Arena arena = {0};
    const int64_t *row = prompt_coefficients(&arena, claim, challenge, number);
    prompt_pads(claim, number, held, tags);
    for (size_t k = 0; k < PROMPT_TAGS; k++, row += held->prompt.count) {
        uint64_t sum = (uint64_t)tags[k];
        for (size_t i = 0; i < held->prompt.count; i++)
            sum += (uint64_t)row[i] * (uint64_t)held->prompt.at[i];
        tags[k] = (int64_t)(sum & (pow2((unsigned)prompt_tag_bits(claim->graph)) - 1));
    }
    arena_free(&arena);
}

// The seal shows that the prompt was fixed before the challenge, and the tags that it is the one in
// the circuit.
bool prompt_opens(const Claim *claim, Digest challenge, size_t number, const Request *held) {
    const Request *proved = &claim->requests.at[number];
    const Digest seal = prompt_seal(claim, number, held);
    if (held->prompt.count != proved->prompt.count ||
        memcmp(&seal, &proved->seal, sizeof seal) != 0)
        return false;
    int64_t tags[PROMPT_TAGS];
    prompt_tags(claim, challenge, number, held, tags);
    return memcmp(tags, proved->tags, sizeof tags) == 0;
}
