// The requests of a proof, in a summary.
#pragma once

#include "base/summary.h"
#include "files/request_text.h"

// As members of a list that is open. A private prompt's tokens are null unless they are known.
// `shown` has each one's text, or is NULL.
void summarise_requests(Summary *summary, const Lexicon *lexicon, Requests requests,
                        const Conversation *shown);
// How many there are of each kind, with their tokens and their slack.
void summarise_request_counts(Summary *summary, Requests requests, uint64_t within);
