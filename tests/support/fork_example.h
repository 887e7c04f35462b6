// A small circuit of five forks, and a prover of it that can be watched and made to lie.
// A test that uses it wraps prove_segment, equation_post, masks_add_products, closing_begin and
// closing_join_masks.
#pragma once

#include "prover/prover.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"
#include "verifier/published.h"

// Fork 0 makes the boundary. Forks 1, 2 and 4 use it, with the same relations; fork 3 does not.
enum { FORKS = 5, MAKER = 0, USER = 1, TWIN = 2, BYSTANDER = 3, LAST = 4, CLOSING = FORKS };
enum { WEIGHTS, UNUSED, BOUNDARY, NAMED = BOUNDARY }; // ledgers
enum { CELLS = 6, NO_FORK = -1 };
enum { CROSS_SUM = 0, FIRST_PRODUCT = 3 }; // in a range of masks

typedef struct {
    Circuit *circuit;
    bool hiding;
    Tensor boundary;
    struct {
        Tensor spare, weights, boundary, product; // a free digit, two copies and their product
        int64_t output[CELLS];
    } forks[FORKS];
    int64_t unused_input;
} Example;

// It hides if the test was listed by HIDING.
Example *example(void **state);

// Lies that no `Fault` can tell.
typedef struct {
    int other_weights_in;  // this fork's sum on the weights is that of a first weight greater by 1
    int other_boundary_in; // this fork computes with a first cell of the boundary greater by 1
    bool encodes_again;    // and opens that table's own columns
    int mask_errors[FORKS + 1];
    size_t wrong_mask; // in each range, which gets that error
    // Changes what the verifier holds of the forks, as forks that left other values would.
    void (*leave)(ForkResult *forks);
} ForkLies;
extern ForkLies lie;

// Of the latest proof or check.
typedef struct {
    size_t ranges;
    bool closing_began;
    Ext posted; // the challenge after a segment's sum on the weights
    Ext theta, phi;
    size_t unread_at_phi;
} ForkSightings;
extern ForkSightings seen;

TestProof prove_with(const Example *e, const char *context, ProverInputs inputs);
// `fault` may be NULL.
TestProof prove(const Example *e, const Fault *fault);
TestProof prove_honestly(const Example *e);

#define assert_rejected(proof, check) assert_fails(test_verify(proof), STATUS_REJECTED, check)

// Every fork passes by itself.
void assert_rejected_in_closing(const TestProof *proof);
void assert_rejected_in_fork(const TestProof *proof, const char *check);

typedef struct {
    const TestProof *proof;
    Header *header; // with every root
    ProofPart *parts;
} Split;

Split split(const TestProof *proof);

int be_honest(void **state);
extern char hides;
#define HIDING(test)                                                                               \
    { #test " (hiding)", test, be_honest, NULL, &hides }
#define BOTH(test) cmocka_unit_test_setup(test, be_honest), HIDING(test)
