// Writing the files that files/models.h and files/proofs.h read. Collective, as output.h is.
#pragma once

#include "files/models.h"
#include "output/output.h"
#include "prover/claim.h"

void write_digest(Output *output, const char *dataset, Digest digest);
// Files of format 1 do not name it.
void write_format(Output *output, const char *object, const Format *format);
// Nothing if there are no tokens.
void write_prompt(Output *output, size_t tokens);
void write_binding(Output *output, const char *group, Binding binding);
void write_data_commitment(Output *output, const DataCommitment *data);
void write_public_model(Output *output, const PublicModel *model);
// `model` with the weights of a commitment that was made for it, and that `binding` describes.
Status write_trained_model(Output *output, Cluster *cluster, const Model *model, Binding binding,
                           Commitment *commitment);
void write_proof(Output *output, const Claim *claim, Digest graph, const Bytes *proof);
