// A user's clear vectors, and the bounds that keep their scores from wrapping around the modulus.
//
// A score is at most the product of two norms. The server cannot see an encrypted vector's, so a
// file of them records a coarse bound.
#pragma once

#include "cluster/cluster.h"
#include "files/store.h"

typedef struct {
    Array array;
    size_t count, dim;
} Vectors;

// [count, dim], or [dim] for one vector.
Status vectors_open(Arena *arena, const char *spec, Vectors *vectors);
Status vectors_read(const Vectors *vectors, size_t first, size_t count, double *values);

double clear_score(const double *a, const double *b, size_t dim);

typedef struct {
    double norm;
    size_t index;
} Longest;

// Collective. Reads every vector, and so refuses NaN and infinity.
Status vectors_find_longest(Cluster *cluster, const Vectors *vectors, Longest *longest);
// Rounds up to 1.001 times a power of 2^(1/16), so that all normalised data gets the same bound.
double coarse_norm(double norm);
