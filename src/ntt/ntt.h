// Goldilocks transforms spread over the ranks of a cluster.
#pragma once

#include <stdint.h>

#include "cluster/cluster.h"

// Evaluates `rows` polynomials at the powers of `root`, whose order is n = 2^lg_n, in place.
// The P ranks are a power of two, P <= n, and each holds [rows][n/P] words of device memory.
//
// Before: coefficient i of a row is word i / P of rank i mod P, reduced or not. Coefficients from
// `nonzero` on count as zero, whatever their words hold; 0 < nonzero <= n.
// After: word j of rank q is the canonical value at root^bit_reverse(q * n/P + j, lg_n).
void ntt_with_root(Cluster *cluster, uint64_t *words, size_t rows, unsigned lg_n, size_t nonzero,
                   uint64_t root);

// The same, with the root gl_root_of_unity(GL_GENERATOR, lg_n).
void ntt_forward(Cluster *cluster, uint64_t *words, size_t rows, unsigned lg_n, size_t nonzero);

// One polynomial of n = 2^lg_n >= P^2 coefficients, on P > 1 ranks, at the powers of `root`, whose
// order is n * 2^lg_blowup. It takes two all-to-alls.
//
// Before: rank q's first n/P words are the coefficients from q * n/P on, reduced or not.
// After: it holds block q of the values, as from ntt_with_root.
void ntt_from_blocks(Cluster *cluster, uint64_t *words, unsigned lg_n, unsigned lg_blowup,
                     uint64_t root);
