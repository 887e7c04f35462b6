// What the calls on proofs share. It needs no device, so the verifier's own library has it too.
#pragma once

#include "base/memory.h"
#include "tessera.h"

// Copies a caller's struct, which begins with its size, into ours. What an earlier release's struct
// lacks becomes zero. A later one's must not use a field that we would ignore.
Status take_struct(const char *name, const void *given, void *ours, size_t our_size);
