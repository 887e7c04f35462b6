// Tessera's C library: hashes, trees, transforms, bootstraps and encrypted search on one device,
// and proofs. Link with -ltessera. docs/c-api.md is the manual, and examples/ has whole programs.
//
// Lengths count 64-bit words. Bulk arrays may be in host or in GPU memory: the library asks CUDA
// which. `stream` is a cudaStream_t, or NULL for the default stream; on the CPU it is NULL.
#ifndef TESSERA_H
#define TESSERA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum {
    TESSERA_OK = 0,
    TESSERA_REJECTED = 1,  // a proof or a path does not hold
    TESSERA_BAD_INPUT = 2, // the context is still good
    TESSERA_FAILED = 3,    // the device failed or is out of memory: close the context
} TesseraStatus;

// Why this thread's last call failed.
const char *tessera_error(void);

// ---- Contexts

// One device, for one thread at a time. A call makes its GPU the thread's current one.
typedef struct TesseraContext TesseraContext;
enum { TESSERA_CPU = -1 };

// Zero without a driver, or in a build without CUDA.
int tessera_gpu_count(void);
// `device` is a CUDA device number, or TESSERA_CPU.
TesseraStatus tessera_open(int device, TesseraContext **context);
// Also frees its hashers and TFHE keys. Wait for asynchronous calls first.
void tessera_close(TesseraContext *context);
// Waits for the stream, and reports what went wrong in asynchronous calls.
TesseraStatus tessera_wait(TesseraContext *context, void *stream);

enum {
    TESSERA_ASYNC = 1 << 0,        // return once the work is queued; no array may be on the host
    TESSERA_STATES = 1 << 1,       // hashes: inputs lie arity + 1 elements apart, as [a, b, _]
    TESSERA_ALIGNED = 1 << 2,      // with STATES: as [_, a, b]
    TESSERA_LOOP = 1 << 3,         // with STATES: also write the digests back, as aligned states
    TESSERA_INVERSE = 1 << 4,      // transforms: from values to coefficients
    TESSERA_BIT_REVERSED = 1 << 5, // tessera_ntt: the order of the values
    TESSERA_HIDE_QUERIES = 1 << 6, // tessera_score: from those who hold only gallery and scores
};

// ---- Poseidon over 256-bit fields. An element is 4 words, least significant first, under p.

typedef struct TesseraHasher TesseraHasher;
typedef enum { TESSERA_BLS12_381, TESSERA_BN254 } TesseraField;
typedef enum { TESSERA_ICICLE, TESSERA_CIRCOM } TesseraVariant;

typedef struct {
    TesseraField field;
    TesseraVariant variant;
    size_t arity;
    // The rest is optional, and in host memory. With t = arity + 1:
    const uint64_t *tag; // one element
    size_t full_rounds, partial_rounds;
    const uint64_t *round_constants; // [full_rounds + partial_rounds][t] elements, not optimised
    size_t round_constant_words;
    const uint64_t *mds; // [t][t] elements
    size_t mds_words;
} TesseraPoseidon;

// The hasher lasts as long as the context.
TesseraStatus tessera_hasher(TesseraContext *context, const TesseraPoseidon *poseidon,
                             TesseraHasher **hasher);
// Makes digest_words / 4 hashes. `inputs` is written only under TESSERA_LOOP.
TesseraStatus tessera_hash(const TesseraHasher *hasher, uint64_t *inputs, size_t input_words,
                           uint64_t *digests, size_t digest_words, unsigned flags, void *stream);

// ---- Plonky2's Merkle tree. A digest is 4 Goldilocks words.

typedef struct {
    size_t leaves, width;
    unsigned cap_height;
} TesseraTree;

// The cap is 2^cap_height digests. `digests` may be NULL, or else gets the 2 (leaves -
// 2^cap_height) under the cap, in Plonky2's order.
TesseraStatus tessera_merkle(TesseraContext *context, TesseraTree tree, const uint64_t *leaves,
                             size_t leaf_words, uint64_t *cap, size_t cap_words, uint64_t *digests,
                             size_t digest_words, void *stream);
// These two take host memory. A path is log2(leaves) - cap_height digests, from the leaf up.
TesseraStatus tessera_merkle_path(TesseraTree tree, const uint64_t *digests, size_t digest_words,
                                  size_t index, uint64_t *path, size_t path_words);
// `tree` must be the verifier's own knowledge. `leaf` is `tree.width` words.
TesseraStatus tessera_merkle_check(TesseraTree tree, const uint64_t *cap, size_t cap_words,
                                   size_t index, const uint64_t *leaf, const uint64_t *path,
                                   size_t path_words);

// ---- Transforms

typedef struct {
    size_t batch, n;
    size_t blowup;      // 0 means 1
    uint64_t generator; // 0 means 7
    uint64_t coset;     // 0 means none
} TesseraNtt;

// Goldilocks, from [batch][n] to [batch][n * blowup]. `output` may be `input`.
TesseraStatus tessera_ntt(TesseraContext *context, TesseraNtt ntt, const uint64_t *input,
                          size_t input_words, uint64_t *output, size_t output_words, unsigned flags,
                          void *stream);
// SEAL's, in place on words / n polynomials. Words must be under the modulus; those in GPU memory
// are not checked.
TesseraStatus tessera_negacyclic(TesseraContext *context, size_t n, uint64_t modulus,
                                 uint64_t *polynomials, size_t words, unsigned flags, void *stream);

// ---- TFHE. A ciphertext is kN + 1 words under the big key, in TFHE-rs's order.

typedef struct TesseraPbsKey TesseraPbsKey;

typedef struct {
    size_t ciphertext_words;
    size_t table_words; // 2^bits, the number of messages
    size_t wave;        // the batch that fills the device once
} TesseraPbsShape;

// Reads the evaluation key that `tessera keygen tfhe` wrote. It lasts as long as the context.
// `shape` may be NULL.
TesseraStatus tessera_pbs_key(TesseraContext *context, const char *path, TesseraPbsKey **key,
                              TesseraPbsShape *shape);

// In host memory, which is free for reuse on return, under TESSERA_ASYNC too.
typedef struct {
    const uint64_t *entries; // [tables][2^bits] messages
    size_t entry_words;
    const uint64_t *index; // the table of each sample; may be NULL if there is one table
    size_t index_words;
} TesseraTables;

// The scratch for a batch of up to `samples`. It stops growing at a few waves.
TesseraStatus tessera_pbs_scratch(const TesseraPbsKey *key, size_t samples, size_t *words);
// Keyswitch and programmable bootstrap. `output` has as many words as `input`, and may be `input`.
// `scratch` is on the device and aligned to 16 bytes, or NULL to have it allocated for the call.
TesseraStatus tessera_pbs(const TesseraPbsKey *key, TesseraTables tables, const uint64_t *input,
                          uint64_t *output, size_t words, uint64_t *scratch, size_t scratch_words,
                          unsigned flags, void *stream);

// ---- CKKS. Keys and ciphertexts stay on the device, and must be freed before their context is
// closed. These calls block, and take arrays in host memory.

typedef struct TesseraCkksKey TesseraCkksKey;
typedef struct TesseraCiphertexts TesseraCiphertexts;
typedef enum { TESSERA_GALLERY, TESSERA_QUERIES, TESSERA_SCORES } TesseraContent;

// Reads either file of `tessera keygen ckks`.
TesseraStatus tessera_ckks_key(TesseraContext *context, const char *path, TesseraCkksKey **key);
void tessera_ckks_key_free(TesseraCkksKey *key);

// From and to the files of the commands: a gallery, queries or scores.
TesseraStatus tessera_ciphertexts_load(TesseraContext *context, const char *path,
                                       TesseraCiphertexts **ciphertexts);
TesseraStatus tessera_ciphertexts_save(const TesseraCiphertexts *ciphertexts, const char *path);
void tessera_ciphertexts_free(TesseraCiphertexts *ciphertexts);

typedef struct {
    TesseraContent content;
    size_t count; // of queries for TESSERA_QUERIES, and otherwise of the gallery's vectors
    // The words are [rows][columns][polynomials][limbs][degree]. Scores have one row per query.
    size_t rows, columns;
    unsigned polynomials, limbs;
    size_t degree, words;
    double scale, max_norm;
    double expected_error; // a standard deviation, or 0 if it is not known
    int seeded;            // it rests on --seed, so nothing in it is secret
    char fingerprint[33];  // of the key set; may be empty
} TesseraCkksShape;

// For sending ciphertexts with no file. `shape` may be NULL, and so may `words`, with a count of 0.
TesseraStatus tessera_ciphertexts_export(const TesseraCiphertexts *ciphertexts,
                                         TesseraCkksShape *shape, uint64_t *words,
                                         size_t word_count);
// Checks the shape and every word. `key` is either key of their set.
TesseraStatus tessera_ciphertexts_import(const TesseraCkksKey *key, const TesseraCkksShape *shape,
                                         const uint64_t *words, size_t word_count,
                                         TesseraCiphertexts **ciphertexts);

typedef struct {
    const double *values; // [count][dim]
    size_t count, dim;
} TesseraVectors;

// Makes a gallery or queries. A `scale_bits` of 0 takes the default of the key's primes.
TesseraStatus tessera_encrypt(const TesseraCkksKey *key, TesseraVectors vectors,
                              TesseraContent content, unsigned scale_bits,
                              TesseraCiphertexts **ciphertexts);

typedef struct {
    TesseraVectors clear;
    const TesseraCiphertexts *encrypted; // in place of `clear`
    const TesseraCkksKey *key; // the public one: for `encrypted`, and TESSERA_HIDE_QUERIES
} TesseraQueries;

TesseraStatus tessera_score(const TesseraCiphertexts *gallery, TesseraQueries queries,
                            unsigned flags, TesseraCiphertexts **scores);
// `values` gets scores as [queries][vectors], or vectors as [vectors][dim]. With `top`, `values`
// and `indices` get each query's best, [queries][top], and either may be NULL. Each has `count`
// elements.
TesseraStatus tessera_decrypt(const TesseraCkksKey *key, const TesseraCiphertexts *ciphertexts,
                              size_t top, double *values, int64_t *indices, size_t count);

// ---- Verifying. These calls need no context.
//
// Set a struct's `size` to its sizeof, and leave what you do not use zero. Later releases add
// fields at the end, also to the structs that the library hands out.

// File names, as `tessera verify` takes them. All but the first two may be NULL.
typedef struct {
    const char *proof, *model, *new_model, *input, *data;
    const char *expect; // a model id, in hexadecimal
    unsigned min_bits;  // 0 means 128
} TesseraProof;

typedef struct {
    uint8_t model_id[32];
    uint8_t new_model_id[32], data_id[32]; // zero where the proof binds none
    size_t samples, steps;                 // no steps for inference
    double security_bits;
    int hiding;
} TesseraVerified;

// `verified` may be NULL.
TesseraStatus tessera_verify(const TesseraProof *proof, TesseraVerified *verified);

// What `tessera verify` prints.
typedef struct {
    size_t size;
    TesseraVerified verified;
    int hides_model, hides_new_model, hides_data; // 0 too where the proof binds none
    size_t secret_weights, weights_reaching_an_output;
    size_t generated_tokens;     // after each prompt, or 0
    double input_rounding_error; // if `input` was given
    // Of training, and otherwise 0 or NULL. `loss` is "mse" or "cross-entropy".
    size_t samples_used, batch, trained_weights;
    double learning_rate;
    const char *loss;
    // A text that does not fit ends with "...". A claim's `json` has all of it.
    char statement[1024];
    char caveats[2048]; // what is not proved, one per line
} TesseraVerdict;

// The same check as `tessera_verify`.
TesseraStatus tessera_verdict(const TesseraProof *proof, TesseraVerdict *verdict);

typedef struct {
    const char *name;   // of the model's input or output; may be NULL for its only input
    const void *values; // in host memory and C order: int64_t if `is_integer`, and otherwise double
    int is_integer;
    size_t rank, shape[8]; // the first axis counts samples
} TesseraArray;

// The other options of `tessera verify`.
typedef struct {
    size_t size;
    TesseraProof files;
    const char *outputs, *expect_new;
    const char *requests; // JSON lines, and not a file's name
    double within;
    const char *const *lineage; // file names
    size_t lineage_count;
} TesseraCheck;

typedef struct {
    const char *id;
    const int64_t *prompt, *answer; // no prompt if it is private, unless `requests` had it
    size_t prompt_tokens, answer_tokens;
} TesseraRequest;

// What was proved, from the verifier's own values.
typedef struct {
    const TesseraVerdict *verdict;
    const char *json; // as `tessera verify --json` prints it
    const TesseraArray *inputs, *outputs;
    size_t input_count, output_count;
    const TesseraRequest *const *requests;
    size_t request_count;
} TesseraClaim;

// The same check again. There is a claim only if the proof holds.
TesseraStatus tessera_claim(const TesseraCheck *check, TesseraClaim **claim);
void tessera_claim_free(TesseraClaim *claim);

// ---- Proving, on one device. These calls block.

typedef struct {
    const char *phase;
    double share, seconds_left; // of the task that is under way; NaN where they are not known
    const char *task;           // "" between tasks
} TesseraProgress;

// The context's calls below tell `listener` of each step, on the calling thread. It must not call
// the library. NULL removes it.
void tessera_listen(TesseraContext *context,
                    void (*listener)(const TesseraProgress *progress, void *user), void *user);

// As `tessera commit`. Only `model` is needed.
typedef struct {
    size_t size;
    const char *model, *public_model, *key;
    size_t budget;
    int no_hiding, renew, force;
    uint64_t segment_cells;
} TesseraCommit;

// `model_id` may be NULL.
TesseraStatus tessera_commit(TesseraContext *context, const TesseraCommit *commit,
                             uint8_t model_id[32]);

// A committed model whose weights stay on the device. Free it before its context is closed.
typedef struct TesseraProver TesseraProver;

// A `key` of NULL is the one beside the model.
TesseraStatus tessera_prover(TesseraContext *context, const char *model, const char *key,
                             TesseraProver **prover);
void tessera_prover_free(TesseraProver *prover);
// Of the key's budget, which all who use the key share. SIZE_MAX if it has none.
size_t tessera_proofs_left(const TesseraProver *prover);

// As `tessera prove`, of inputs or of requests.
typedef struct {
    size_t size;
    const char *output; // the proof's file
    const TesseraArray *inputs;
    size_t input_count;
    int private_input;
    size_t generate;
    const char *requests; // JSON lines, with token ids
    double within;
    uint64_t segment_cells, fork_cells;
} TesseraProve;

TesseraStatus tessera_prove(TesseraProver *prover, const TesseraProve *prove);
// As `tessera answer`, from JSON lines to JSON lines. `served` lasts until the prover's next call.
TesseraStatus tessera_answer(TesseraProver *prover, const char *requests, const char **served);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
