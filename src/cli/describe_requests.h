// The requests of a proof, in a summary.
#pragma once

#include "base/summary.h"
#include "verifier/request.h"

// As members of a list that is open. A private prompt's tokens are null unless they are known.
void summarise_requests(Summary *summary, Requests requests);
// How many there are of each kind, with their tokens and their slack.
void summarise_request_counts(Summary *summary, Requests requests, uint64_t within);
