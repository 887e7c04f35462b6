// Which steps of a job have finished. A step's stamp is a small file named after its options. It
// holds while the files that the step names keep their size and time, and those it wrote exist.
#pragma once

#include "jobs/job_file.h"

// The path of the stamp. Only a measurement's stamp depends on the ranks and the back end.
const char *stamp_path(Arena *arena, const JobFile *job, const Step *step, uint64_t ranks);
bool stamp_holds(Arena *arena, const char *stamp, const Step *step);
// Takes any old stamp away, and makes the directories that the step and its stamp need.
Status stamp_prepare(Arena *arena, const char *stamp, const Step *step);
// `written` is as in `Run`.
Status stamp_write(Arena *arena, const char *stamp, const Step *step, const Bytes *written);
