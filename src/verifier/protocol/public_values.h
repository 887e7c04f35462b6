// Checking and hashing a circuit's public tensors. The ranks of a prover each take one part.
#pragma once

#include "kernels/arith/blake2s.h"
#include "verifier/circuit/circuit.h"

typedef struct {
    size_t index, count;
} Portion;
#define WHOLE ((Portion){0, 1})

// Gives `failure` if a public value, or with `outputs` an output, is outside its bounds.
Status public_values_check(const Circuit *circuit, Portion part, bool outputs, Status failure);

// The rest is for the tensors that enter the transcript of a fork, or of the header.
enum { IN_HEADER = -1 };

// Each tensor is cut into chunks, which are numbered through. This many fall to each part.
size_t public_values_chunks(const Circuit *circuit, int fork, size_t parts);
// The hashes of the part's chunks.
Digest *public_values_hash(Arena *arena, const Circuit *circuit, int fork, Portion part);
// Takes the tensor's chunks from the front of `chunks`. False if it has none at this moment.
bool public_values_digest(const Circuit *circuit, int fork, Tensor tensor, const Digest **chunks,
                          Digest *digest);
// Appends each tensor's digest to the transcript, given the hashes of all chunks.
void public_values_absorb(const Circuit *circuit, int fork, const Digest *chunks,
                          Blake2s *transcript);
