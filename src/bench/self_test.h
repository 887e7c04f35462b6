// Runs real kernels on one device, at small sizes, and has the CPU check what they give.
#pragma once

#include "kernels/kernels.h"

// Not collective. `names` gets what was checked, and ends with NULL.
Status self_test(Arena *arena, Device *device, const char *const **names);
