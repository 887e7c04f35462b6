// What `verify` says of proofs that hold, for the program and for the library.
#pragma once

#include "base/summary.h"
#include "verifier/verdict.h"

// `hiding`, which is true only if every commitment hides, and `hides`, with an entry for each.
void summarise_hiding(Summary *summary, const Claim *claim, const bool hides[ROLES]);
// The proofs are of one model. Only several need their `paths`. With `shows_text`, requests have
// their text too, if the model has a tokenizer.
Status summarise_verdicts(Summary *summary, const char *const *paths, const Verified *verified,
                          size_t count, bool shows_text);
