// From the phases of a network's last layer to its outputs, and how far those can be trusted.
#pragma once

#include "tfhe/files.h"

typedef struct {
    bool refined;  // it has the fine digit
    bool near_tie; // its two best scores, or its one score and zero, are within the tie margin
} TfheReading;

// One sample: `tfhe_sample_ciphertexts` phases give `encoding->width` values.
TfheReading tfhe_decode_sample(const TfheEncoding *encoding, const uint64_t *phases,
                               double *values);
