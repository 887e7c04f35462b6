#include "base/random.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kernels/arith/blake2s.h"

Status seed_from_system(Seed *seed) {
    if (getentropy(seed, sizeof *seed) != 0)
        return FAIL(STATUS_FAILED, "the system gave no randomness: %s", strerror(errno));
    return STATUS_OK;
}

void forbid_core_dumps(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    // A dump that is piped to a collector ignores the limit, but holds only what this filter names.
    FILE *filter = fopen("/proc/self/coredump_filter", "w");
    if (filter) {
        fputs("0", filter);
        fclose(filter);
    }
}

Seed seed_from_number(uint64_t number) {
    return seed_derive(&(Seed){{0}}, "test seed", &number, sizeof number);
}

Seed seed_derive(const Seed *parent, const char *purpose, const void *context, size_t bytes) {
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, parent, sizeof *parent);
    blake2s_update(&hash, purpose, strlen(purpose) + 1);
    blake2s_update(&hash, context, bytes);
    const Digest digest = blake2s_end(&hash);
    Seed seed;
    memcpy(&seed, &digest, sizeof seed);
    return seed;
}
