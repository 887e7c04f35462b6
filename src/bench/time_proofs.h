#pragma once

#include "bench/workload.h"
#include "verifier/claim.h"

// Commits to the claim's model, times its proofs, and verifies the last.
Status bench_proofs(Bench *bench, Teams teams, Claim *claim);
