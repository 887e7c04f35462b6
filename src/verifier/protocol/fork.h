// Forks: parts of a proof that are made, and checked, at the same time.
//
// A fork's transcript starts from the header's hash and its number, and first absorbs its outputs
// and the root of every commitment that lives in it. It proves its segments, and opens its advice
// and the boundaries that it used. What it claims of the named commitments and of its masks it
// leaves to the closing, which absorbs every fork's final state, joins those claims and opens each
// commitment once. A proof's only fork leaves its advice to the closing as well.
//
// No fork waits for another's challenges. A root fixes one table, whichever fork reads it. So if
// the statement is false, some fork's relations are false on tables that this fork hashed before
// its first challenge, and it must meet a bad challenge or leave a false claim.
#pragma once

#include "verifier/protocol/protocol.h"

enum { MAX_CLOSED_STACKS = CIRCUIT_MAX_COMMITMENTS + 1 };

// `sent`, less the fork's masks under `weights`, which is NULL in a proof that does not hide.
typedef struct {
    Ext sent;
    Vector *weights;
} CarriedValue;

// What a fork leaves. A prover has the state of every fork, and the rest only of its own forks.
typedef struct {
    Digest state;
    struct {
        TensorClaim *claims;
        size_t count;
        CarriedValue sum;
    } closed[MAX_CLOSED_STACKS];
    CarriedValue checks; // all that it put off, as one value that must be zero
} ForkResult;

typedef struct Closing {
    const ForkResult *forks;
    Ext challenge;                     // fork f's claims count with its power f + 1
    size_t imports[MAX_CLOSED_STACKS]; // the masks that stand for the forks' sums
    bool has_own_checks;
} Closing;

// A proof is its masks' root if it hides, each fork's length in 8 bytes, the forks, and the
// closing. A fork starts with the roots of the commitments that it makes.
typedef struct {
    const uint8_t *bytes;
    size_t count;
} ProofPart;
// Gives the forks and then the closing, and puts the masks' root and those of all forks that have
// any bytes into the header. NULL if the lengths do not fit the proof.
ProofPart *proof_split(Arena *arena, Header *header, ProofPart proof);

// Once the header has the masks' root. `channel` has absorbed the statement.
void header_finish(Header *header, Channel *channel);

// `chunks` are the hashes of the fork's outputs. The header has the roots of all that lives in it.
void fork_begin(Protocol *protocol, const Digest *chunks);
// After its last segment. The result's arrays belong to `kept`.
ForkResult fork_end(Protocol *protocol, Arena *kept);
// The verifier's side of a whole fork. Returns the check that failed, or NULL.
const char *fork_read(Arena *arena, const Header *header, size_t number, ProofPart part,
                      Arena *kept, ForkResult *result);

// Joins the forks' claims on each named commitment, which leaves only the opening. Provers that
// share out the forks add up their claims, so only one of them has the closing's own checks among
// them.
void closing_begin(Protocol *protocol, const ForkResult *forks, bool has_own_checks);
// In that opening, joins their claims on the masks to the closing's own, whose weights these are.
void closing_join_masks(Protocol *protocol, Vector *weights);
