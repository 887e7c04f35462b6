// A user's clear vectors, and the norms that bound their scores.
//
// A score is at most the product of two norms. The server cannot see an encrypted vector's, so a
// file of them records a coarse bound.
#pragma once

#include "output/stream.h"

typedef struct {
    Array array;
    size_t count, dim;
} Vectors;

// [count, dim], or [dim] for one vector.
Status vectors_open(Arena *arena, const char *spec, Vectors *vectors);
Status vectors_read(const Vectors *vectors, size_t first, size_t count, double *values);
Status vectors_load(Stream *stream, const Vectors *vectors, Range range, double *on_device);

double clear_score(const double *a, const double *b, size_t dim);

typedef struct {
    double norm;
    size_t index;
} Extreme;

// Start from {0}. Vectors of zeros are left out, and of equal norms the first counts.
typedef struct {
    Extreme longest, shortest;
} Norms;

// Takes in `range` of the vectors, from `values`. A NaN makes its vector infinitely long.
void norms_add(Norms *norms, const double *values, Range range, size_t dim);
// Collective. Reads every vector, and so refuses NaN and infinity.
Status vectors_measure(Cluster *cluster, const Vectors *vectors, Norms *norms);
// Rounds up to 1.001 times a power of 2^(1/16), so that all normalised data gets the same bound.
double coarse_norm(double norm);
