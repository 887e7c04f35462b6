// The requests in a proof file, and comparing them with a reader's own.
#pragma once

#include "files/store.h"
#include "verifier/statement.h"

#define PROVED_REQUESTS "/requests"

// What a proof shows of them, as JSON lines with one spelling; docs/spec/requests.md has it.
void proved_requests_put(Bytes *out, Requests requests);
// Takes only what that writes.
Status proved_requests_parse(Arena *arena, const char *path, const char *stored, size_t bytes,
                             Requests *requests);
// Fills the header's requests, slack and nonce, of a file that has requests. Refuses any other
// spelling.
Status proved_requests_read(const StoreFile *file, ProofHeader *header);

// From `text` if that is not NULL, and otherwise from the file at `path`.
typedef struct {
    const char *path, *text;
    size_t bytes;
} RequestSource;
// For messages.
const char *request_source_name(RequestSource source);
Status request_source_parse(Arena *arena, RequestSource source, Requests *requests);
// Refuses a private request that has no salt.
Status requests_require_salts(const char *name, Requests requests);

// Requires that each line is among the requests of one of the proofs, as it is given. They are
// about one model. A private request that a line opens gets that line's prompt.
Status proved_requests_compare(Arena *arena, RequestSource source, Verified *proofs, size_t count);
