// JSON lines, as a user's and as a proof's. A user's must be read the same after `answer` has
// written them again.
#include <string.h>

#include "files/proved_requests.h"
#include "files/requests.h"
#include "tests/fuzz/fuzz.h"

static Digest digest_of(Requests requests) {
    static const int64_t none[1];
    for (Request *request = requests.at; request < requests.at + requests.count; request++) {
        request->prompt.at = request->prompt.at ? request->prompt.at : none;
        request->answer.at = request->answer.at ? request->answer.at : none;
    }
    return requests_digest(requests, 0, (Digest){{0}});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Requests read, again;
    (void)proved_requests_parse(&arena, "proof", (const char *)data, size, &read);
    if (requests_parse(&arena, "lines", (const char *)data, size, &read) == STATUS_OK) {
        Bytes *text = arena_bytes(&arena);
        for (size_t i = 0; i < read.count; i++)
            request_write(text, &read.at[i]);
        const Status status =
            requests_parse(&arena, "again", (const char *)text->items, text->count, &again);
        fuzz_require(status == STATUS_OK, "what was written is unreadable");
        fuzz_require(digest_equal(digest_of(read), digest_of(again)), "the requests have changed");
        for (size_t i = 0; i < read.count; i++)
            fuzz_require(memcmp(read.at[i].salt, again.at[i].salt, SALT_BYTES) == 0,
                         "a salt has changed");
    }
    arena_free(&arena);
    return 0;
}
