// Whether a job's proofs fit on its GPUs, as `tessera plan` sees it before they run.
#pragma once

#include "jobs/job_file.h"

// A sweep's points have their own rank counts. Steps whose model or input is yet to be written
// are passed over with a note.
Status memory_check(Arena *arena, const JobFile *job, uint64_t ranks, uint64_t gpu_bytes);
// Whether every proof of the job is known to lose nothing on `more` ranks, beside a power of two.
bool proofs_gain_from(Arena *arena, const JobFile *job, uint64_t fewer, uint64_t more);
