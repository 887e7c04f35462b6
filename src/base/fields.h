// Small private records, such as a job's stamps: texts and numbers, each ending in a NUL.
#pragma once

#include <stdbool.h>

#include "base/memory.h"

void fields_put_text(Bytes *bytes, const char *text);
void fields_put_number(Bytes *bytes, int64_t number);

// Reading past the end gives "" and 0, and sets `overrun`.
typedef struct {
    const char *next;
    size_t bytes_left;
    bool overrun;
} Fields;

Fields fields_of(const Bytes *bytes);
const char *fields_text(Fields *fields);
int64_t fields_number(Fields *fields);
