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
// Under `parent`, which is "" for the model's own.
void write_editions(Output *output, const char *parent, const PublicModel *model);
// As int32 if they all fit, which halves most files.
void write_integers(Output *output, const char *dataset, const Node *node, const int64_t *values);
void write_graph(Output *output, const Graph *graph, const char *text, size_t bytes,
                 bool is_public);
void write_proof(Output *output, const Claim *claim, Digest graph, const Bytes *proof);
