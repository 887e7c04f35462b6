// Adding to a tally from several threads.
#pragma once

#include "kernels/arith/extension.h"

static inline void tally_add_shared(Tally *tally, Ext value) {
#pragma omp critical(tally)
    tally_add(tally, value);
}
