// Whole files to and from Microsoft SEAL. A SEAL file is the parameters, followed by a secret key,
// or by public and relinearisation keys, or by ciphertexts in C order. `cpu` is a CPU device.
#pragma once

#include "ckks/files.h"
#include "ckks/seal/stream.h"

// Opens `writer->path` itself.
Status seal_export(Arena *arena, Device *cpu, const CkksFile *file, bool force, SealWriter *writer);

typedef struct {
    const char *path, *output_path;
    const CkksFile *key; // or NULL; with it the file need not start with parameters
    // What SEAL does not record of ciphertexts. A count of 0 means one block, or one query.
    CkksContent content;
    size_t count;
    double max_norm;
} SealImport;

Status seal_import(Arena *arena, const Run *run, Device *cpu, const SealImport *import);
