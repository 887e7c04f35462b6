// The /run group: how a file was made. docs/files.md lists what it holds.
#pragma once

#include "output/output.h"

// Collective.
void run_group_write(Output *output, const Run *run, Audience audience);
