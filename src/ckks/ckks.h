// CKKS from files to files: making keys, encrypting, scoring and decrypting.
//
// Each call is collective over `run->cluster`, which for making keys and decrypting has one rank.
// Results belong to the arena.
#pragma once

#include "ckks/files.h"

typedef struct {
    const char *secret, *public_file;
    CkksParameters parameters; // checked
} CkksKeygenRequest;

Status ckks_keygen_files(Arena *arena, const Run *run, const CkksKeygenRequest *request,
                         Fingerprint *fingerprint);

typedef struct {
    const char *input, *output;
    const StoreFile *key; // secret or public
    CkksContent content;  // a gallery or queries
    unsigned scale_bits;  // 0 for the default of the key's primes
} CkksEncryptRequest;

Status ckks_encrypt_file(Arena *arena, const Run *run, const CkksEncryptRequest *request,
                         CkksLayout *layout);

typedef struct {
    const char *gallery, *queries, *output;
    const char *key;   // the public file, which encrypted queries need
    bool hide_queries; // from those who hold only the files; it needs the key too
    size_t memory;     // bytes of the device for batches; 0 for the default
} ScoreRequest;

typedef struct {
    CkksLayout layout;
    size_t gallery_batches, query_batches;
} ScoreResult;

Status ckks_score_file(Arena *arena, const Run *run, const ScoreRequest *request,
                       ScoreResult *result);

typedef struct {
    const char *input, *output;
    const StoreFile *key;
    size_t top;        // 0 for all the values
    bool indices_only; // needs `top`
} CkksDecryptRequest;

Status ckks_decrypt_file(Arena *arena, const Run *run, const CkksDecryptRequest *request,
                         CkksLayout *layout);
