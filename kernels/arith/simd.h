// When a loop on the CPU is worth threads, and how it gets wide vectors in a portable binary.
#pragma once

#include "kernels/arith/scalar.h"

enum { PARALLEL_WORDS = 1 << 12 }; // under this, waking the threads costs more than they save

// Compiles a function, with all that it calls, once for each vector width; the loader picks one.
// Sanitizers' checks stop vectorisation, and then the copies only take long to compile.
#if defined(__SANITIZE_ADDRESS__)
#define VECTORISED
#elif defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define VECTORISED __attribute__((flatten, target_clones("avx2", "default")))
#else
#define VECTORISED __attribute__((flatten))
#endif
