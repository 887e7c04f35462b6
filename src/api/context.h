// What the functions of tessera.h share. Their statuses have the numbers of Status.
#pragma once

#include "base/memory.h"
#include "kernels/negacyclic.h"
#include "tessera.h"

struct TesseraContext {
    Device device;
    void *own_stream;
    Arena arena;
    uint64_t *invalid; // device: two Poseidon256Batch flags, for blocking and asynchronous calls
    LIST(Negacyclic) rings;
    LIST(const struct CkksContext *) chains;
    struct Stream *downloads; // opened when it is first needed
    void (*listener)(const TesseraProgress *, void *user);
    void *listener_user;
};

// Checks the flags, and queues the device's work on the caller's stream until the next call.
Status context_enter(TesseraContext *context, unsigned flags, unsigned allowed, void *stream);
// Waits, unless the call is asynchronous.
Status context_leave(TesseraContext *context, unsigned flags);
// Frees what is on the device, even if that has failed, so that its memory is given back.
void context_release(TesseraContext *context, Arena *arena);

// Refuses an array that is missing, or whose length is not rows * length.
Status expect_words(const char *name, const void *array, size_t words, size_t rows, size_t length);
Status expect_apart(const char *name, const uint64_t *array, size_t words, const char *other_name,
                    const uint64_t *other, size_t other_words);

bool resident(TesseraContext *context, const void *array);
bool on_host(TesseraContext *context, const void *array);
// Refuses an array in host memory if the call is asynchronous.
Status expect_resident(TesseraContext *context, const char *name, const void *array,
                       unsigned flags);
Status expect_on_host(TesseraContext *context, const char *name, const void *array);

// A caller's array as the kernels need it: itself if it is on the device, and otherwise a copy.
typedef struct {
    uint64_t *words;
    void *host; // NULL if it is no copy
} Staged;

// Uploads the first `given` of `count` words.
Staged stage(TesseraContext *context, const uint64_t *array, size_t count, size_t given);
// Downloads the first `changed` words, and frees the copy.
void unstage(TesseraContext *context, Staged staged, size_t changed);
