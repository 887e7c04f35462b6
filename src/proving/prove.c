#include "proving/served.h"

Status proving_prove(Arena *arena, const Run *run, const ProveRequest *request,
                     ProveResult *result) {
    ProofJob *job;
    TRY(proof_job_open(arena, run, request, NULL, &job));
    TRY(served_answer(job));
    TRY(claim_choose_batch(&job->claim, job->claim.segment_cells));
    TRY(proof_job_begin(job));
    ports_allocate(arena, &job->claim.outputs, job->claim.samples);
    TRY(proof_job_run(job));
    return proof_job_finish(job, &job->output, 1, result);
}
