// Checking a proof. Needs neither ranks nor a device.
#pragma once

#include "kernels/arith/blake2s.h"
#include "verifier/circuit/circuit.h"

// What is proved, beside the circuit's public tensors. All of it enters the transcript first.
typedef struct {
    const Circuit *circuit; // finished
    // Everything that the circuit was built from, canonically encoded: version, graph, options.
    const void *context;
    size_t context_bytes;
    // Zero-knowledge. Without it, no commitment may have `openings`.
    bool hiding;
} Statement;

typedef struct {
    double bits;  // of security, in the weakest round
    size_t bytes; // no valid proof is longer
} Estimate;
// From the statement's parameters alone.
Estimate statement_estimate(Arena *arena, const Statement *statement);

// `roots` has one entry for each named commitment. STATUS_REJECTED names the check that failed.
// What it works with stays in the arena.
Status proof_verify(Arena *arena, const Statement *statement, const Digest *roots, double min_bits,
                    const uint8_t *proof, size_t proof_bytes);
