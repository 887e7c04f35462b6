#include "api/calls.h"

#include <string.h>

#include "kernels/arith/scalar.h"

const char *tessera_error(void) {
    return status_message();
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
