// What a proof says about a model. The prover and the verifier build one circuit from it.
#pragma once

#include "verifier/graph/graph.h"
#include "verifier/protocol/verify.h"
#include "verifier/request.h"
#include "verifier/tuning.h"

#define DEFAULT_SEGMENT_CELLS ((uint64_t)1 << 27)
#define MAX_SEGMENT_CELLS ((int64_t)1 << 30)
#define MAX_FORK_CELLS ((int64_t)1 << 33)
enum {
    CLAIM_MAX_VALUES = 1 << 28,       // of all inputs, targets and outputs together
    CLAIM_MAX_NODE_VISITS = 1 << 21,  // the graph's nodes times the batches or steps
    CLAIM_MAX_TOKEN_VISITS = 1 << 23, // or times the sheets and pieces
    CLAIM_MAX_OPENINGS = 1 << 20,
};

// These numbers enter the transcript.
typedef enum {
    CLAIM_RANGE,   // the committed weights fit their widths
    CLAIM_RENEWAL, // the new commitment holds the same weights, and they fit
    CLAIM_INFERENCE,
    CLAIM_TRAINING,
    CLAIM_DATA, // never proved; it only lays out a data set's commitment
} ClaimKind;
typedef enum { LOSS_MSE, LOSS_CROSS_ENTROPY } Loss;
extern const char *const LOSS_NAMES[2];

// The commitments that a claim may name.
typedef enum {
    ROLE_MODEL, // its weights, but for a frozen base
    ROLE_NEW_MODEL,
    ROLE_DATA,
    ROLE_BASE,
    ROLE_STATE, // an optimiser's, before training and after
    ROLE_NEW_STATE,
    ROLES
} Role;
extern const char *const ROLE_NAMES[ROLES];
typedef struct {
    bool present;
    uint32_t openings; // 0 if it hides nothing
    Digest root;
    const Format
        *format; // which sets its layout and its code, in any proof; NULL means the claim's
} Binding;

// Gives the prover a range of a secret node's integers, in the order of its dense array.
typedef struct {
    Status (*read)(const void *source, const Node *node, size_t first, size_t count,
                   int64_t *values);
    const void *source;
    // If it is not NULL, it is used instead: all the integers are kept as int16.
    Status (*read_narrow)(const void *source, const Node *node, size_t first, size_t count,
                          int16_t *values);
} Secrets;

// A graph's inputs or outputs as files hold them, with their values as [samples, ...].
typedef struct {
    Nodes nodes;
    int64_t *values[GRAPH_MAX_PORTS];
} Ports;

// The counts of a training line's tokens. The loss covers the answer's.
typedef struct {
    uint32_t prompt, answer;
} Line;

typedef struct {
    const Format *format;
    ClaimKind kind;
    const Graph *graph;
    Digest subject; // the model's id; for a range proof, which is part of that, the graph's digest
    Binding bindings[ROLES];
    uint64_t segment_cells;
    uint64_t fork_cells; // 0 leaves it to the format

    // Inputs are private if the data is bound, and the port then has no values.
    Ports inputs, outputs;
    size_t samples;
    size_t batch;  // the samples of one pass through the graph
    bool labelled; // the data has targets
    size_t steps;
    double learning_rate;
    Loss loss;
    Tuning tuning;
    const Line *lines; // by sample, if a graph with tokens is trained
    // The tokens that follow the prompt, which the graph is given and must give again as outputs.
    size_t generated;
    const int64_t *continuation;
    // With requests, each is a sample, there are no ports, and the data is the private prompts.
    Requests requests;
    uint64_t within; // how far under the best a greedy token's logit may be, in millionths
    Digest nonce;    // of the private prompts

    // For the prover alone.
    Secrets weights, data; // the second reads the inputs, and the targets as the output's node
    Secrets state;         // of the optimiser
    struct LossWatcher *watcher;
    size_t first_sample; // for messages
    bool reads_inputs;   // the public inputs are not read yet, and `data` reads them
    Range strands;       // the only ones to lower; none means all
    // Never in a proof. For greedy requests, gets how far each answer's tokens are under the best.
    int64_t *shortfalls;
} Claim;

// With the default segment size and the graph's own ports, and with the model bound. A frozen base
// is bound in the same way, for the caller to replace; a range proof or a renewal leaves it out.
Claim claim_about(const Format *format, ClaimKind kind, const Graph *graph, Digest subject,
                  Binding model);
// Makes the input a prompt of `prompt` tokens, and the output its next `generated` tokens. A graph
// with tokens always needs this; without `generated`, it then has its outputs at every place.
Status claim_set_prompt(Arena *arena, Claim *claim, size_t prompt, size_t generated);
// In place of a prompt.
void claim_set_requests(Claim *claim, Requests requests);
// Refuses a claim that generates tokens, unless its graph can be shown causal at their places.
Status claim_check_causal(Arena *arena, const Claim *claim);
// The prompt's length, or 0 if the claim has none.
size_t claim_prompt(const Claim *claim);
// The tokens that a graph with tokens is given: the prompt, and all generated ones but the last.
size_t claim_tokens(const Claim *claim);
// Refuses sizes past the limits above; call it before allocating values.
Status claim_check(Arena *arena, const Claim *claim);
// Whether its proof is zero-knowledge, as it must be if any of its commitments hides.
bool claim_is_masked(const Claim *claim);
// A few steps on a large data set use only some of its samples. Unless they are shuffled, or start
// elsewhere, those are its first.
size_t claim_samples_used(const Claim *claim);
bool claim_uses_first_samples(const Claim *claim);
CommitmentId claim_commitment(const Claim *claim, Role role);
const Format *claim_commitment_format(const Claim *claim, Role role);

// The strands of an inference are runs of samples that share no fork and no advice, so a prover
// need lower only those that it proves. Any other claim is one strand. Gives each one's samples.
Range *claim_strands(Arena *arena, const Claim *claim, size_t *count);

// Covers the job but for its samples, which a proof that resumes finds in its own transcript.
Digest claim_digest(const Claim *claim);

typedef struct {
    Statement statement;
    uint64_t weight_cells, cells; // `cells` leaves out the weights
    size_t visits;                // of nodes, by the sheets and pieces of a graph with tokens
    const Tensor *weights;        // by place among the graph's weights: the model's, dense
} Lowered;

// The result belongs to the arena, and refers to the claim's arrays.
Status claim_lower(Arena *arena, const Claim *claim, Lowered *lowered);
