#include "base/top.h"

#include <stdbool.h>

static bool is_worse(const double *scores, int64_t a, int64_t b) {
    return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
}

// Fills the hole at `node` of a heap that has its worst entry at the root.
static void sift_down(int64_t *heap, size_t size, size_t node, int64_t entry,
                      const double *scores) {
    for (size_t child; (child = 2 * node + 1) < size; node = child) {
        child += child + 1 < size && is_worse(scores, heap[child + 1], heap[child]);
        if (!is_worse(scores, heap[child], entry))
            break;
        heap[node] = heap[child];
    }
    heap[node] = entry;
}

void top_scores(int64_t *indices, size_t k, const double *scores, size_t count) {
    for (size_t i = k; i-- > 0;)
        sift_down(indices, k, i, (int64_t)i, scores);
    for (size_t i = k; i < count; i++)
        if (is_worse(scores, indices[0], (int64_t)i))
            sift_down(indices, k, 0, (int64_t)i, scores);
    for (size_t size = k; size-- > 1;) {
        const int64_t last = indices[size];
        indices[size] = indices[0];
        sift_down(indices, size, 0, last, scores);
    }
}
