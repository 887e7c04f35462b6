// The prover's state, and the parts of its work. Each computes the values for the protocol's steps.
#pragma once

#include "executor/executor.h"
#include "kernels/proof.h"
#include "prover/commitment.h"
#include "verifier/protocol/fork.h"
#include "verifier/protocol/opening.h"
#include "verifier/protocol/protocol.h"

// products[a][b] is the inner product of part a of some claims' weights and part b of the cells.
typedef struct {
    Ext products[MAX_PARTS][MAX_PARTS];
} Crossed;

typedef struct {
    const Circuit *circuit;
    Header *header;
    Protocol *protocol; // the transcript under way
    Executor executor;
    Cluster *cluster; // the team
    // In the closing, where each team has only its own forks' claims: the other teams. Else NULL.
    Cluster *across;
    Timeline *timeline; // or NULL
    double lap_start;
    Device *device;
    Arena *arena;
    Commitment **commitments; // by ledger, while they are live
    Crossed **crossed;        // by ledger, of its claims so far
    const Ext *masks;         // only the ranges of this team's forks, and the closing's
    Seed seed;                // bound to the statement
    unsigned lg_gather;
} Prover;

// ---- steps.c: the protocol's steps, and the commitments' lives ----

// A seed for one use in this proof.
Seed prover_seed(const Prover *prover, const char *purpose, uint64_t number);
// In the closing, charges the time since the last call to that part of the timeline.
void closing_lap(Prover *prover, ClosingPart part);
// Each rank of the team hashes a part of the public values of a fork, or of the header.
const Digest *hash_public_values(Prover *prover, Arena *arena, int fork);

// Schedules the named commitments that are not made yet.
Status schedule_statement(Prover *prover, ProverInputs *inputs);
// Runs all that is scheduled, seals those commitments, has `channel` absorb the statement, and in a
// proof that hides commits to the masks. Collective over the teams.
Status complete_statement(Prover *prover, const ProverInputs *inputs, Channel *channel);
// Schedules the advice that lives in these segments and is not at hand; with `only_boundaries`,
// none that lives in them alone.
void schedule_advice(Prover *prover, int first, int last, bool only_boundaries);
// Seals all advice that was scheduled and has been run.
void seal_advice(Prover *prover);
// Frees the advice that lives in no later segment than this.
void drop_advice(Prover *prover, int segment);
// The opening that is due, if any. It fails rather than show columns of other cells.
Status prove_checked_opening(Prover *prover);
// From the roots of the segment's commitments, which are sealed, to its opening.
Status prove_segment(Prover *prover, int segment);
#define CHECKPOINT_MISMATCH                                                                        \
    "the checkpoint is damaged, or is that of another job, whose samples differ; name another "    \
    "directory, or remove it to start again"

// ---- segments.c and forks.c: a whole proof, in a format without forks and with them ----

Status prove_in_segments(Prover *prover, ProverInputs *inputs, Bytes *proof);
Status prove_in_forks(Prover *prover, ProverInputs *inputs, Bytes *proof);

// ---- vectors.c ----

// Vectors on the device. Start from {0}, list them, upload them all at once, and release them.
typedef struct {
    LIST(Vector *) vectors;
    Ext *on_device;
} VectorCopies;
void vectors_list(VectorCopies *copies, Vector *const *vectors, int count);
void vectors_upload(Device *device, VectorCopies *copies);
void vectors_release(Device *device, VectorCopies *copies);

// ---- table_forms.c ----

// A claim, as the outer product of a vector on its leading axes and one on the others.
typedef struct {
    size_t offset;
    Vector *rows, *columns;
    unsigned shift; // of a row; if there is only one, the columns may start anywhere
} FactoredClaim;

// It has one row, or rows of at least 2^least_shift positions.
FactoredClaim claim_factor(Arena *arena, const TensorClaim *claim, unsigned least_shift);

// Claims on one commitment, in the order of their offsets, with their vectors on the device.
typedef struct {
    FactoredClaim *claims;
    size_t count;
    VectorCopies copies;
    Arena arena;
} UploadedClaims;
void claims_upload(Device *device, const TensorClaims *claims, unsigned least_shift,
                   UploadedClaims *uploaded);
void claims_release(Device *device, UploadedClaims *uploaded);
ClaimTerm claim_term(const FactoredClaim *claim);

// The sum of the terms, which are in the order of their origins. The caller sets the parts.
TableForm table_form_upload(Cluster *cluster, const ClaimTerm *terms, size_t count);
void table_form_release(Device *device, const TableForm *form);

// ---- weigh.c ----

// A form in at most two vectors: none if it has no axis, and only columns if it has one.
typedef struct {
    Ext scale; // if it has no axis
    Shape shape;
    FactoredClaim factors;
} Weights;
// Lists the vectors, which are to be uploaded before the weights are used.
Weights weights_of(Arena *arena, const Form *form, VectorCopies *copies);
// Runs the job on this rank's share of a table whose leading axes have these weights.
void weigh(const Cluster *cluster, WeighJob job, const Weights *weights);

// This rank's share of eq(coordinates, .), over 2^variables positions.
void eq_share(Cluster *cluster, const Ext *coordinates, unsigned variables, Ext *out);
// out[batch, kept] = the sum over the free axes of weights x tensor, for runs of its axes. `out` is
// this rank's share of a padded tensor, and has `count` elements.
void bind_axes(Prover *prover, Ext *out, size_t count, Tensor tensor, OperandRuns runs,
               const Weights *weights);

// ---- inner_product.c ----

Tally *tallies_new(Device *device, size_t count);
// Adds up `count` tallies over the ranks.
void tallies_read(Cluster *cluster, const Tally *tallies, size_t count, Ext *sums);
// Adds up values that each team has a part of. `across` may be NULL.
void sum_over_teams(Cluster *across, Ext *values, size_t count);
// Of two tables' shares.
Ext inner_product(Cluster *cluster, const Ext *a, const Ext *b, size_t count);

// A sumcheck on the inner product of two tables of `length` elements, zero up to 2^variables.
// It overwrites them.
typedef struct {
    Ext *a, *b;
    size_t length;
    unsigned variables;
    const Ext *first_round; // its polynomial, if that is known
} InnerProduct;
// Their inner product. The same pass finds the first round, if it can, and keeps it in `room`.
Ext inner_product_begin(Prover *prover, InnerProduct *tables, Ext room[3]);
// Binds every variable, and leaves the two tables' values at the point in `ends`.
void inner_product_prove(Prover *prover, InnerProduct tables, Affine *claim, Ext *point,
                         Ext ends[2]);
// Binds the top `rounds`, and copies what is left of the two shares.
void inner_product_fold(Prover *prover, InnerProduct tables, Affine *claim, unsigned rounds,
                        Ext *point, Ext *folded_a, Ext *folded_b);

// ---- claims.c ----

// For a format that does not reduce claims. This ends a segment's relations: it sends the sums of
// its claims on each commitment.
void prove_claim_sums(Prover *prover);
// Starts the sumcheck of a commitment's claims, by binding up to three of its top variables, at the
// end of `row_point`. Returns the two folded tables, in new memory.
InnerProduct fold_claims(Prover *prover, size_t ledger, Affine *sum, Ext *row_point);

// ---- reduction.c ----

// The same two, for a format that reduces claims. The second runs the piece's whole sumcheck, and
// writes its folded row, and the weights on that, as shares.
void prove_reduced_sums(Prover *prover);
void reduce_claims(Prover *prover, Piece *piece, Ext *row, Ext *weights);

// ---- one file each ----

void prove_lookups(Prover *prover);
void prove_products(Prover *prover, int depth);
// Opens the commitments that the segment is the last to use.
void prove_opening(Prover *prover);
