// Which steps of a job have finished. A step's stamp is a small file named after its options, which
// lists every file that the step read or wrote. It holds while none of them has changed, except by
// a later step of the same job. Only rank 0 looks at stamps.
#pragma once

#include "jobs/job_file.h"

// The path of the stamp. Only a measurement's stamp depends on the ranks and the back end.
const char *stamp_path(Arena *arena, const JobFile *job, const Step *step, uint64_t ranks);
// The directory for the checkpoint of a step that names none.
const char *stamp_checkpoint(Arena *arena, const char *stamp);
bool stamp_holds(Arena *arena, const JobFile *job, const char *stamp, const Step *step);
// Takes any old stamp away, and makes the directories that the step and its stamp need.
Status stamp_prepare(Arena *arena, const char *stamp, const Step *step);
Status stamp_write(Arena *arena, const char *stamp, const Touched *touched);
// Removes what a run left that was killed just after it had stamped this step.
Status stamp_tidy(Arena *arena, const char *stamp, const Step *step);
// Checkpoints hold secrets. Removes all, or those of steps that the job no longer has.
void stamps_remove_checkpoints(const JobFile *job, bool all);
