// The best of a list of scores.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The indices of the k largest of `count` scores, best first; of equal scores the earlier wins.
// 1 <= k <= count.
void top_scores(int64_t *indices, size_t k, const double *scores, size_t count);
