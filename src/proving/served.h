// The steps that a proof of requests adds to a proof's job.
#pragma once

#include "files/proved_requests.h"
#include "proving/proof_job.h"

// Reads the requests into the claim, and checks every line. Not collective.
Status served_open(ProofJob *job);
// Finds the answers that are missing. They shape the circuit, so this comes before the job begins.
Status served_answer(ProofJob *job);
// Commits to the private prompts, and gives them their seals and tags.
Status served_seal(Cluster *team, Claim *claim, Openers *openers, const Seed *fresh);
// After a proof has failed with `status`: if a greedy token was the cause, says what it would need.
Status served_explain(const ProofJob *job, Status status);

// For a plan. An answer that is missing is taken to be as long as it may be.
Status served_plan(Arena *arena, RequestSource source, double within, Claim *claim);
