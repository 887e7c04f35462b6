// What `info` and `commit` say of the files that are published.
#pragma once

#include "base/summary.h"
#include "files/models.h"

// The canonical text, and what bears on the outputs, of a model or a public model.
Status describe_graph(const StoreFile *file, Summary *summary);
// Of a model whose renewals are known to hold.
void summarise_public_model(Summary *summary, const PublicModel *model);
void summarise_data_commitment(Summary *summary, const DataCommitment *data);
