// A file of Microsoft SEAL objects, one after another. Each is a 16-byte header and a body, which
// may be compressed. Files are untrusted.
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/status.h"

enum { SEAL_MAGIC = 0xa15e, SEAL_MAJOR = 4 };

typedef enum { SEAL_UNCOMPRESSED, SEAL_ZLIB, SEAL_ZSTD } SealCompression;

typedef struct {
    uint16_t magic;
    uint8_t header_bytes, major, minor, compression;
    uint16_t reserved;
    uint64_t bytes; // with this header
} SealHeader;

SealHeader seal_header(unsigned minor, SealCompression compression, size_t body_bytes);

typedef struct {
    const char *path;
    FILE *file;
    size_t count, next; // objects
    Bytes stored, body;
} SealReader;

// Checks every header, and counts the objects.
Status seal_open(Arena *arena, const char *path, SealReader **reader);
// Goes back or forward to that object.
Status seal_seek(SealReader *reader, size_t object);
// Leaves the next body in `reader->body`, or as much of it as `max_bytes`: `whole` tells which.
Status seal_next(SealReader *reader, size_t max_bytes, bool *whole);
// Puts the file and the last object's number before the message of a failure.
Status seal_blame(const SealReader *reader, Status status);

typedef struct {
    const char *path;
    FILE *file;
    unsigned minor;
    bool zstd;
    size_t count; // objects written
} SealWriter;

Status seal_write(SealWriter *writer, const Bytes *body);
