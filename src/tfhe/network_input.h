// The clear samples that a network takes: each value is checked against the model's box, and
// scaled.
#pragma once

#include "tfhe/files.h"

typedef struct {
    const double *low, *high; // of each value of a sample
} TfheBox;

// `model` is a model or its client file, and `spec` names the samples.
Status tfhe_samples_open(const TfheFile *model, const char *spec, Array *samples,
                         TfheEncoding *encoding, TfheBox *box);
// The plaintext of element `index` of the samples. A refusal names the value's place and never the
// value, since logs are read by others.
Status tfhe_samples_encode(Arena *arena, const Array *samples, const TfheEncoding *encoding,
                           const TfheBox *box, size_t index, double value, uint64_t *plaintext);
