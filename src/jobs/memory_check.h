// Whether a job's proofs fit on its GPUs, as `tessera plan` sees it before they run.
#pragma once

#include "jobs/job_file.h"

// A sweep's points have their own rank counts. Steps whose model or input is yet to be written
// are passed over with a note.
Status memory_check(Arena *arena, const JobFile *job, uint64_t ranks, uint64_t gpu_bytes);
// Whether one of its proofs is known not to fit `more` ranks, and needs less on a power of two.
bool proofs_need_power_of_two(Arena *arena, const JobFile *job, uint64_t power, uint64_t more,
                              uint64_t gpu_bytes);
