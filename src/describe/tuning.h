// The summary lines about optimisers, frozen bases and lineages.
#pragma once

#include "base/summary.h"
#include "verifier/lineage.h"

// Nothing unless it is present.
void summarise_tuning(Summary *summary, const Tuning *tuning);
// Its base and its state, as far as it has them.
void summarise_model_parts(Summary *summary, const PublicModel *model);
// What a proof of training has shown beyond its steps.
void summarise_training_verdict(Summary *summary, const Verified *verified);
void summarise_lineage(Summary *summary, const Lineage *lineage);
