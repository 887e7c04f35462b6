// BLAKE2s on many messages of one length, side by side in the CPU's vectors.
#pragma once

#include "kernels/arith/digest.h"

// Host memory.
void blake2s_leaves(Digest *digests, Leaves leaves);
// The same in parts. Between them, `digests` holds the states of the hashes.
void blake2s_leaf_parts(Digest *digests, Leaves leaves, LeafPart part);
