// TFHE from files to files: making keys, encrypting, bootstrapping, inferring and decrypting.
//
// Each call is collective over `run->cluster`, which for making keys and decrypting has one rank.
// Results belong to the arena. Paths that the command line does not require may be NULL.
#pragma once

#include "tfhe/files.h"

typedef struct {
    const char *secret, *public_file;
    const TfheParams *params;
} TfheKeygenRequest;

Status tfhe_keygen_files(Arena *arena, const Run *run, const TfheKeygenRequest *request,
                         Fingerprint *fingerprint);

// What a file of ciphertexts holds.
typedef struct {
    const TfheParams *params;
    size_t samples, ciphertexts;
    const TfheWrapAround *wrap_around; // NULL unless they are a network's outputs
    bool knows_ties, has_fine_digit;
    size_t near_ties, refined; // samples
} TfheCounts;

typedef struct {
    const char *input, *key, *output;
    const char *model; // a client file, if the input is a model's and not small integers
} TfheEncryptRequest;

Status tfhe_encrypt_file(Arena *arena, const Run *run, const TfheEncryptRequest *request,
                         TfheCounts *counts);

typedef struct {
    const char *input, *key, *output;
    size_t top;        // 0 for all the values
    bool indices_only; // needs `top`
} TfheDecryptRequest;

Status tfhe_decrypt_file(Arena *arena, const Run *run, const TfheDecryptRequest *request,
                         TfheCounts *counts);

typedef struct {
    size_t samples, restored; // in all, and from a checkpoint
    double seconds;           // for the others
} StreamReport;

typedef struct {
    const char *input, *key, *tables, *table_index, *output;
    const char *checkpoint; // a directory
} PbsRequest;

typedef struct {
    const TfheParams *params;
    size_t tables;
    StreamReport stream;
} PbsResult;

Status tfhe_pbs_file(Arena *arena, const Run *run, const PbsRequest *request, PbsResult *result);

typedef struct {
    const char *model, *input, *key, *output;
} TfheInferRequest;

typedef struct {
    const char *model_id;
    size_t bootstraps; // per sample
    TfheWrapAround wrap_around;
    StreamReport stream;
} TfheInferResult;

Status tfhe_infer_file(Arena *arena, const Run *run, const TfheInferRequest *request,
                       TfheInferResult *result);
// With no key, from clear samples to clear outputs, with the noise and wrap-around of the above.
Status tfhe_simulate_file(Arena *arena, const Run *run, const TfheInferRequest *request,
                          TfheInferResult *result);
