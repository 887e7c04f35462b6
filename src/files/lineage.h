// Checking the files of a lineage: proofs of training and public models, in any order.
#pragma once

#include "files/proofs.h"

enum { LINEAGE_MAX_FILES = 2048 };

// `expected` has the model at which the lineage must end. Sets `verified->lineage`, and lowers its
// security to that of the weakest proof.
Status lineage_verify(Arena *arena, const VerifyRequest *request, const Expected *expected,
                      Verified *verified);
