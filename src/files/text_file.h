// Reading a job file, a site file or a template.
#pragma once

#include "base/memory.h"

// A whole small file, with a NUL after its `count` bytes.
Status text_file_read(Arena *arena, const char *path, size_t max_bytes, Bytes *text);
