// The TFHE halves of `keygen`, `encrypt`, `decrypt` and `infer`.
#pragma once

#include "cli/command.h"
#include "tfhe/files.h"

void list_tfhe_sets(Summary *summary);
Status keygen_tfhe(Call *call);
Status encrypt_tfhe(Call *call);
Status decrypt_tfhe(Call *call);
// Whether `infer` was given a key, or a model that needs one.
bool asks_for_tfhe(const Call *call);
Status infer_tfhe(Call *call);

static inline bool is_integer_below(double value, size_t limit) {
    return value >= 0 && value < (double)limit && value == round_to_even(value);
}

// Names a value for a message: "sample 7", or "sample 7, value 2" where a sample has several.
const char *name_value(Arena *arena, size_t index, size_t width);
