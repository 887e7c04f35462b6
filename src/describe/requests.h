// The requests of a proof, in a summary.
#pragma once

#include "base/summary.h"
#include "files/request_text.h"

// What tells apart two requests with one id, which different proofs may hold.
typedef struct {
    const char *proof; // its file, or NULL if there is no other
    bool marks_others; // some requests are the reader's own, so the rest are marked
} Provenance;

// As members of a list that is open. A private prompt's tokens are null unless they are known.
// `shown` has each one's text, or is NULL.
void summarise_requests(Summary *summary, const Lexicon *lexicon, Requests requests,
                        const Conversation *shown, Provenance provenance);
// How many there are of each kind, with their tokens and their slack.
void summarise_request_counts(Summary *summary, Requests requests, uint64_t within);
