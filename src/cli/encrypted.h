// What the commands on encrypted data, and `info`, say of keys and ciphertexts.
#pragma once

#include "ckks/ckks.h"
#include "cli/command.h"
#include "tfhe/tfhe.h"

void summarise_ckks_parameters(const CkksParameters *parameters, Summary *summary);
void summarise_layout(Summary *summary, const CkksLayout *layout);

void summarise_tfhe_set(const TfheParams *set, Summary *summary);
void summarise_counts(Summary *summary, TfheCounts counts);
void summarise_wrap_around(Summary *summary, const TfheWrapAround *wrap_around);
void summarise_stream(Summary *summary, StreamReport report);
