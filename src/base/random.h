// Secret seeds. A seed is expanded by ChaCha20 (kernels/arith/chacha.h), indexed by global
// position.
#pragma once

#include "base/status.h"
#include "kernels/arith/chacha.h"

Status seed_from_system(Seed *seed);
// For a program. Its memory holds seeds, keys and weights, which no core dump may take to disk.
void forbid_core_dumps(void);
// For `--seed`: reproducible, and therefore not secret.
Seed seed_from_number(uint64_t number);
// An independent seed for one purpose, bound to `context`.
Seed seed_derive(const Seed *parent, const char *purpose, const void *context, size_t bytes);
