// TFHE's key and ciphertext files, which docs/tfhe.md describes.
#pragma once

#include "output/key_set.h"
#include "tfhe/bootstrap.h"

#define TFHE_SECRET_FORMAT "tessera-tfhe-secret-key"
#define TFHE_PUBLIC_FORMAT "tessera-tfhe-evaluation-key"
#define TFHE_CIPHERTEXTS_FORMAT "tessera-tfhe-ciphertexts"
#define TFHE_MODEL_FORMAT "tessera-tfhe-model"
#define TFHE_CLIENT_FORMAT "tessera-tfhe-client"

// The most values in one sample.
enum { TFHE_MOST_WIDTH = 1 << 16 };

// A file of any of those formats.
typedef struct {
    StoreFile store;
    const TfheParams *params;
} TfheFile;

bool tfhe_format(const StoreFile *store);
Status tfhe_file_read(const StoreFile *store, TfheFile *file);
Status tfhe_file_open(Arena *arena, const char *path, const char *format, TfheFile *file);
// Refuses a file that was made for other parameters than the key.
Status tfhe_same_params(const TfheFile *file, const TfheFile *key);

// Creates both files of a new set. Fill them, and finish with `output_commit_all`.
Status tfhe_keys_create(Arena *arena, const Run *run, const char *const paths[2],
                        const Fingerprint *fingerprint, Output *outputs[2]);
void tfhe_keys_put(Output *const outputs[2], const TfheSecret *secret, const TfheSeededKey *seeded);
Status tfhe_secret_read(const TfheFile *file, const TfheSecret **secret);
// Collective. Rank 0 reads the key, and every rank's device holds it until the arena is freed.
Status tfhe_key_read(Arena *arena, Cluster *cluster, const TfheFile *file, TfheKey *key);

// What the importer found of a network's sums leaving their ranges.
typedef struct {
    bool excluded;   // for every input that `encrypt` takes
    size_t held_out; // the samples that `rate` was measured on; none in an older model
    double rate;
} TfheWrapAround;

// What the ciphertexts of one sample stand for.
typedef struct {
    unsigned rank; // of a sample: the first axis, which counts samples, is left out
    size_t dims[ARRAY_MAX_RANK], width;
    // NULL for small integers. Otherwise value i is offset[i] + scale[i] * its phase in turns.
    const double *scale, *offset;
    const char *model_id;       // of the model that takes these as input, or NULL
    TfheWrapAround wrap_around; // of the model that gave these as output
    double tie_margin;          // scores that are closer may have swapped places; 0 if unknown
    // If not NULL, a sample's values are followed by `copies` sets of their fine digits, each value
    // i modulo period[i], and then by `alarms`, which must all be zero for those to count.
    const double *period;
    size_t copies, alarms;
    double refined_tie_margin;
} TfheEncoding;

static inline size_t tfhe_sample_ciphertexts(const TfheEncoding *encoding) {
    return (1 + encoding->copies) * encoding->width + encoding->alarms;
}

static inline bool tfhe_is_model_output(const TfheEncoding *encoding) {
    return encoding->scale && !encoding->model_id;
}

// From the datasets `shape`, `scale` and `offset` of a group; the last two may be absent.
Status tfhe_encoding_read(const StoreFile *file, const char *group, TfheEncoding *encoding);

typedef struct {
    TfheFile file;
    TfheEncoding encoding;
    Array words; // [samples * tfhe_sample_ciphertexts, kN + 1]
    size_t samples;
} TfheCiphertexts;

// Refuses ciphertexts of another key set than `key`.
Status tfhe_ciphertexts_open(Arena *arena, const char *path, const TfheFile *key,
                             TfheCiphertexts *ciphertexts);
// Collective. Writes all but the words, which go to `words`.
Status tfhe_ciphertexts_create(Arena *arena, const Run *run, const char *path, const TfheFile *key,
                               const TfheEncoding *encoding, size_t samples, OutputArray *words);
