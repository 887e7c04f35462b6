#include "api/calls.h"

#include <string.h>

#include "base/unicode.h"
#include "kernels/arith/scalar.h"

// A message may quote someone else's file, and its caller will print it.
const char *tessera_error(void) {
    static _Thread_local char text[STATUS_MESSAGE_BYTES];
    memcpy(text, status_message(), strlen(status_message()) + 1);
    unicode_mask_unprintable(text);
    return text;
}

Status take_struct(const char *name, const void *given, void *ours, size_t our_size) {
    enum { MAX_STRUCT_BYTES = 1 << 12 };
    REQUIRE(given, "the %s is NULL; expected one with its `size` set", name);
    const size_t size = *(const size_t *)given;
    REQUIRE(size > sizeof size && size % sizeof size == 0 && size <= MAX_STRUCT_BYTES,
            "the %s has the size %zu; set its `size` to its sizeof", name, size);
    for (size_t i = our_size; i < size; i++)
        REQUIRE(!((const char *)given)[i], "the %s uses a field that needs a newer library", name);
    memset(ours, 0, our_size);
    memcpy(ours, given, min_size(size, our_size));
    return STATUS_OK;
}
