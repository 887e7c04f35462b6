// Passing boundaries from the team that computes them to the teams that use them.
//
// NCCL moves data only while both ends wait for it, and the maker is mostly busy proving. So a user
// asks, with a notice, and the maker answers from its errand, between two steps of its own work.
// Each rank deals with the rank at its own place in the other team.
#pragma once

#include "cluster/peers.h"
#include "prover/prover.h"

typedef struct Boundaries Boundaries;

// It belongs to the prover's arena. `across` may be NULL, and then nothing is ever passed.
Boundaries *boundaries_new(Prover *prover, Cluster *across, const ForkPlaces *placement);
// Gets the boundaries that the fork needs of other teams. False if one of those teams has failed.
// A team that has given up still calls this for each of its forks, and then asks for nothing.
bool boundaries_fetch(Boundaries *boundaries, size_t fork);
// Once the fork's cells are computed: keeps a copy of its boundary until all its users have it.
void boundaries_offer(Boundaries *boundaries, size_t fork);
// Waits until the offers of all but the last strand before the fork's are taken, which bounds them.
void boundaries_await_takers(Boundaries *boundaries, size_t fork);
// From now on, those who ask are told that there is nothing to be had.
void boundaries_give_up(Boundaries *boundaries);
// Answers those who have asked; an errand.
void boundaries_serve(void *boundaries);
