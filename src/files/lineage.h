// Checking the files of a lineage: proofs of training and public models, in any order.
#pragma once

#include "files/proofs.h"
#include "verifier/lineage.h"

enum { LINEAGE_MAX_FILES = 2048 };

// Sets `verified->lineage` to one that has been checked, and lowers its security to that of the
// weakest proof.
void lineage_attach(const Lineage *lineage, Verified *verified);
// `expected` has the model at which the lineage must end. Attaches it, if it holds.
Status lineage_verify(Arena *arena, const VerifyRequest *request, const Expected *expected,
                      Verified *verified);
