// What a command says when it ends: lines for a person, or one JSON object under --json.
// Keys are snake_case; inside a list they are NULL.
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/fields.h"
#include "base/status.h"

typedef enum { FOR_ALL, FOR_PEOPLE, FOR_PROGRAMS } Readers;

typedef struct {
    Arena *arena;
    struct SummaryEntry *first, *last;
    unsigned depth;
    Readers readers; // of what is added next; programs read the JSON
    bool silent;     // something else has been printed in its place
    bool collected;  // it goes into another summary, and standard output is not the command's
} Summary;

void summary_text(Summary *summary, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// A text of any number of lines. For a person, it is a block under its key.
void summary_passage(Summary *summary, const char *key, const char *text);
void summary_count(Summary *summary, const char *key, uint64_t value);
void summary_real(Summary *summary, const char *key, double value);
void summary_flag(Summary *summary, const char *key, bool value);
// A count in JSON; KiB, MiB or GiB for a person.
void summary_bytes(Summary *summary, const char *key, uint64_t bytes);
void summary_hex(Summary *summary, const char *key, const void *data, size_t bytes);
// A list on one line, of which a person sees only the ends if it is long. NULL values give null.
void summary_integers(Summary *summary, const char *key, const int64_t *values, size_t count);

void summary_begin_object(Summary *summary, const char *key);
void summary_begin_list(Summary *summary, const char *key);
void summary_end(Summary *summary);

// A copy of `other`, as an object.
void summary_append(Summary *summary, const char *key, const Summary *other);
// For a summary that another process may have to print. Taking replaces what it held.
void summary_put_fields(const Summary *summary, Bytes *bytes);
void summary_take_fields(Summary *summary, Fields *fields);
// A count that has been added, at any depth; 0 if there is none.
uint64_t summary_find_count(const Summary *summary, const char *key);

// Closes whatever is open, and adds the status and this thread's message.
void summary_failure(Summary *summary, Status status);
void summary_print(const Summary *summary, bool json, FILE *stream);
