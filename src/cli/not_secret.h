// Whoever guesses the number behind a key from `keygen --seed` can make that key again, so the
// mark of "not secret" passes from such a key to all that is encrypted or computed under it.
#pragma once

#include "cli/command.h"

// Marks the files that `run` goes on to write, if `input` is marked. `run` is a copy of
// `call->run`, which stays as it is: only --seed itself may fix the randomness.
static inline void inherit_not_secret(const Call *call, const StoreFile *input, Run *run) {
    if (!input->seeded || run->seeded)
        return;
    run->seeded = true;
    log_warning("%s goes back to --seed, so it is not secret, and nor is this result", input->path);
    summary_text(call->summary, "seeded", "rests on --seed, so nothing in it is secret");
}
