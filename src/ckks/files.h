// The HDF5 files of CKKS keys and ciphertexts; docs/ckks.md lists their datasets.
#pragma once

#include "ckks/scheme.h"
#include "output/key_set.h"
#include "output/stream.h"

#define CKKS_SECRET_FORMAT "tessera-ckks-secret-key"
#define CKKS_PUBLIC_FORMAT "tessera-ckks-public-key"
#define CKKS_CIPHERTEXTS_FORMAT "tessera-ckks-ciphertexts"
enum { CKKS_FORMAT_VERSION = 1 };

// What every such file starts with.
typedef struct {
    StoreFile store;
    CkksParameters parameters; // checked
    Fingerprint fingerprint;   // empty for what came from SEAL, and was not tied to a key
} CkksFile;

// Takes a file of any of the three formats.
Status ckks_file_read(const StoreFile *store, CkksFile *file);
Status ckks_file_open(Arena *arena, const char *path, CkksFile *file);
bool ckks_file_is(const CkksFile *file, const char *format);
// Refuses a file that was made under other parameters, or with another key.
Status ckks_file_match(const CkksFile *file, const CkksFile *other);
void ckks_file_begin(Output *output, const CkksParameters *parameters, Fingerprint key);

// Refuses ciphertexts.
Status ckks_key_open(Arena *arena, const char *path, CkksFile *file);
// The keys that the file has, on the device until the arena is freed.
Status ckks_keys_load(Arena *arena, const CkksFile *file, const CkksContext *context,
                      CkksKeys *keys);
// Refuses a key with a coefficient other than -1, 0 and 1. The fingerprint is a hash of them, so
// that it survives a trip through SEAL.
Status ckks_identify_secret(const CkksContext *context, RnsBatch secret, Fingerprint *id);

Status ckks_key_create(Arena *arena, const Run *run, const char *path, bool secret,
                       Output **output);
// Writes the keys that have words.
void ckks_keys_put(Output *output, const CkksContext *context, Fingerprint id,
                   const CkksKeys *keys);

typedef enum { CKKS_GALLERY, CKKS_QUERIES, CKKS_SCORES } CkksContent;
extern const char *const ckks_content_names[3];

// A file holds [rows, columns] ciphertexts, laid out as evaluate.h says.
typedef struct {
    CkksContent content;
    size_t count; // of queries in a file of queries, and else of the gallery's vectors
    size_t rows, columns;
    unsigned parts, limbs;
    bool has_seeds; // in place of the second parts
    double scale;
    double max_norm; // no vector is longer; 0 for scores
    double error; // the standard deviation that a decrypted value is expected to have; 0 if unknown
} CkksLayout;

Status ckks_check_layout(const CkksParameters *parameters, const CkksLayout *layout);

typedef struct {
    CkksFile file;
    CkksLayout layout;
    Array words, seeds;
} Ciphertexts;

Status ciphertexts_read(const CkksFile *file, Ciphertexts *ciphertexts);
Status ciphertexts_open(Arena *arena, const char *path, Ciphertexts *ciphertexts);
// As they are stored, into host memory; `out` has one part if the file has seeds.
Status ciphertexts_read_stored(const Ciphertexts *ciphertexts, size_t first, RnsBatch out,
                               MaskSeed *seeds);
// Whole, onto the device. Ciphertexts count in C order.
Status ciphertexts_load(Stream *stream, const Ciphertexts *ciphertexts, const CkksContext *context,
                        size_t first, RnsBatch out);

typedef struct {
    Output *output;
    OutputArray words, seeds;
    bool has_seeds;
} CiphertextsOutput;

// These are collective.
Status ciphertexts_create(Arena *arena, const Run *run, const char *path,
                          const CkksParameters *parameters, Fingerprint key,
                          const CkksLayout *layout, CiphertextsOutput *out);
// From the device, leaving out the second parts if the file has seeds, which are in host memory.
// `out` stays in place until the stream is settled.
Status ciphertexts_write(Stream *stream, const CiphertextsOutput *out, const CkksContext *context,
                         size_t first, RnsBatch batch, const MaskSeed *seeds);
