// One round of a sumcheck of degree 2. Each costs 2 bad challenges. The prover passes its
// polynomial's value at 0 and its leading coefficient, and the verifier NULL; the value at 1
// follows from the claim. The claim becomes the polynomial's value at the challenge, which is
// returned.
#pragma once

#include "verifier/protocol/messages.h"

// The claim is h(0) + h(1).
Ext sumcheck_round(Messages *messages, Affine *claim, const Ext polynomial[2]);
// The claim is (1 - z) h(0) + z h(1): the factor eq(z, x) stays out of the polynomial.
Ext sumcheck_round_at(Messages *messages, Affine *claim, Ext z, const Ext polynomial[2]);
// Reads `rounds` plain rounds. The first binds the top variable, point[rounds - 1].
void sumcheck_read(Messages *messages, Affine *claim, unsigned rounds, Ext *point);
